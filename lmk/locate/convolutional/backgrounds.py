"""Photos in which every instance is boxed, or that hold none. All their other windows are negatives."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lmk.geometry import box_to_image, boxes_around, invert, transform
from lmk.io.images import ImageLike

_TILE = 0.55  # of a photo's longer side. A scene then has about the scale at which that photo is scanned
_LEAST_TILE = 256  # pixels, in a photo that has them


@dataclass(frozen=True)
class Backgrounds:
    images: Sequence[ImageLike]
    sizes: Tensor  # (N, 2): width and height
    boxes: Sequence[Tensor]  # each (n, 4), around the instances in a photo
    weights: Tensor  # (N,): how often each is drawn

    def tiles(self, extent: float, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """``count`` squares, each ``extent`` box sides wide.

        Returns:
            Each one's photo, in rising order; its box; and the ``(count, M, 4)`` instances there, in its box units.
        """
        marks = (torch.arange(count) + 0.5) / count * self.weights.sum()
        photos = torch.searchsorted(self.weights.cumsum(0), marks).clamp(max=len(self.weights) - 1)
        sizes, uniform = self.sizes[photos].float(), torch.rand(count, 3, generator=generator)
        sides = (_TILE * sizes.amax(1) * (uniform[:, 2] - 0.5).exp()).clamp(min=_LEAST_TILE).minimum(sizes.amin(1))
        boxes = boxes_around((sizes - sides[:, None]) * uniform[:, :2] + sides[:, None] / 2, sides / extent)
        padded = pad_sequence([torch.cat([each, torch.zeros(1, 4)]) for each in self.boxes], batch_first=True)
        corners = transform(invert(box_to_image(boxes)), padded[photos].view(count, -1, 2))
        return photos, boxes, corners.reshape(count, -1, 4)
