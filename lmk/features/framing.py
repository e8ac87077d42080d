"""The square around a box that a model sees."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from lmk.errors import require
from lmk.features.constants import LATTICE
from lmk.geometry import box_centre, box_side

MAX_CROP = 2048
MAX_LEVEL = 4
CROP_STEP = 2 << MAX_LEVEL  # a crop's side is a multiple of this, so that every level is whole and 2 pixels or more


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

    def lattice(self) -> Tensor:
        """``(256, 2)`` in box units, row by row, from the centre of its first pixel to that of its last."""
        steps = self.to_box_units(torch.linspace(0, self.size - 1, LATTICE))
        return torch.cartesian_prod(steps, steps).flip(1)

    def to_pixels(self, points: Tensor) -> Tensor:
        """From box units."""
        return points * (self.size / self.extent) + (self.size - 1) / 2

    def to_box_units(self, pixels: Tensor) -> Tensor:
        return (pixels - (self.size - 1) / 2) * (self.extent / self.size)
