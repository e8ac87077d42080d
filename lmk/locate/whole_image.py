"""The locator of a model whose specimens each fill an image."""

from collections.abc import Iterator
from dataclasses import replace

from torch import Tensor

from lmk.geometry import whole_image_box
from lmk.locate.locator import Locator
from lmk.parts.part import Entry
from lmk.shapes import Poses
from lmk_runtime.options import Search


class WholeImage(Locator):
    """
    Args:
        fallback: searches where the method does not find a specimen lined up, or none is expected to be.
    """

    part_type, decides, whole_image, follows, colour = "whole_image", True, True, False, False

    def __init__(self, fallback: Locator | None = None) -> None:
        super().__init__()
        self.fallback = fallback

    def serve(self, mean: Tensor) -> None:
        if self.fallback:
            self.fallback.serve(mean)

    def find(self, image: Tensor, options: Search) -> Poses:
        return self.in_boxes([image], whole_image_box(*image.shape[1:])[None].to(image.device), options)

    def attempts(self, options: Search) -> list[tuple[Locator, Search]]:
        if self.fallback is None:
            return [(self, options)]
        return [(self, options), (self.fallback, replace(options, rotation="any"))][options.rotation == "any" :]

    def entries(self) -> Iterator[Entry]:
        yield {"type": self.part_type}, {}
        yield from self.fallback.entries() if self.fallback else ()
