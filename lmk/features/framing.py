"""The square around a box that a model sees."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from lmk.errors import require
from lmk.features.crops import cut_each, pyramid
from lmk.geometry import box_centre, box_side
from lmk.progress import Observer, Progress

MAX_CROP = 2048
MAX_LEVEL = 4
CROP_STEP = 2 << MAX_LEVEL  # a crop's side is a multiple of this, so that every level is whole and 2 pixels or more
_IMAGES_AT_ONCE = 8


@dataclass(frozen=True)
class Crop:
    """A square around a box, ``extent`` box sides wide, at ``size`` pixels."""

    extent: float
    size: int

    def __post_init__(self) -> None:
        sound = isinstance(self.size, int) and self.size in range(CROP_STEP, MAX_CROP + 1, CROP_STEP)
        require(sound and 0 < self.extent < math.inf, f"{self} is out of range")

    def windows(self, boxes: Tensor) -> Tensor:
        """``(N, 3)``, as ``features.crops`` takes them."""
        width = box_side(boxes)[:, None] * self.extent
        return torch.cat([box_centre(boxes) - width / 2, width / self.size], 1)

    def to_pixels(self, points: Tensor) -> Tensor:
        """From box units."""
        return points * (self.size / self.extent) + (self.size - 1) / 2

    def to_box_units(self, pixels: Tensor) -> Tensor:
        return (pixels - (self.size - 1) / 2) * (self.extent / self.size)

    def cut_pyramids(self, images: Iterable[Tensor], boxes: Tensor, levels: int, observer: Observer) -> list[Tensor]:
        """All that training keeps of its images, on the device of ``boxes``. It holds only a few of them at a time."""
        total, images, windows = len(boxes), iter(images), self.windows(boxes)
        sides = [self.size >> level for level in range(levels)]
        pyramids = [torch.empty(total, side, side, dtype=torch.int16, device=boxes.device) for side in sides]
        for start in range(0, total, _IMAGES_AT_ONCE):
            rows = slice(start, start + _IMAGES_AT_ONCE)
            crops = cut_each(list(islice(images, _IMAGES_AT_ONCE)), windows[rows], self.size)
            for level, copies in zip(pyramids, pyramid(crops, levels), strict=True):
                level[rows] = copies
            observer(Progress("reading images", min(rows.stop, total), total))
        return pyramids
