"""Hypercolumns: all that is seen at a place, by the backbone's stages and by HOG at four scales."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lmk.features.constants import PATCH, WHITE
from lmk.features.crops import pyramid
from lmk.features.framing import MAX_LEVEL, Crop
from lmk.features.hog import hog, level_for
from lmk.heatmap.backbone import STRIDES, Backbone

_PATCHES = 0.85, 1.7, 3.4, 6.8  # radii
_FAINT = 1e-4  # below this, a root is too steep for gradient descent


@dataclass(frozen=True)
class Hypercolumns:
    """The features of one crop, which can be read anywhere."""

    crop: Crop
    radius: float  # in box units
    levels: list[Tensor]
    maps: list[Tensor]  # (1, C, S, S) for each of the backbone's stages

    @classmethod
    def of(cls, pixels: Tensor, crop: Crop, radius: float, backbone: Backbone, side: int) -> "Hypercolumns":
        """From a ``(size, size)`` int16 crop, which the backbone sees at ``side`` pixels."""
        grey = functional.interpolate(pixels[None, None] / WHITE, [side, side], mode="bilinear", antialias=True)
        return cls(crop, radius, pyramid(pixels[None], MAX_LEVEL + 1), backbone(grey[:, 0]))

    def at(self, places: Tensor) -> list[Tensor]:
        """``(P, C)`` from each source, for ``(P, 2)`` places in box units."""
        deep = [self._sampled(each, stride, places) for each, stride in zip(self.maps, STRIDES, strict=True)]
        return deep + [self._described(patch * self.radius, places) for patch in _PATCHES]

    def _sampled(self, values: Tensor, stride: int, places: Tensor) -> Tensor:
        """A strided convolution's first output lies on the first pixel, not amid its cell. Roots even out the sizes."""
        grid = places * (2 / self.crop.extent) + (1 - 1 / stride) / values.shape[3]
        found = functional.grid_sample(values, grid[None, None], padding_mode="border", align_corners=False)
        return found[0, :, 0].T.clamp(min=_FAINT if values.requires_grad else 0).sqrt()

    def _described(self, patch: float, places: Tensor) -> Tensor:
        pixels = self.levels[min(level_for(patch * self.crop.size / self.crop.extent), MAX_LEVEL)]
        size, pixel = pixels.shape[1], patch / PATCH
        frame = torch.eye(2, 3, device=places.device) * (pixel * size / self.crop.extent)
        frame[:, 2] = (size - 1) / 2
        index = torch.zeros(len(places), dtype=torch.long, device=places.device)
        return hog(pixels, index, frame.repeat(len(places), 1, 1), places[:, None] / pixel)[:, 0]
