"""Hypercolumns: all that is seen at a place, by the backbone's stages, by HOG at four scales, and by a transformer."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lmk.features.constants import PATCH
from lmk.features.framing import MAX_LEVEL, Crop
from lmk.features.hog import hog, level_for
from lmk.heatmap.backbone import STRIDES

_PATCHES = 0.85, 1.7, 3.4, 6.8  # radii
_FAINT = 1e-4  # below this, a root is too steep for gradient descent


@dataclass(frozen=True)
class Hypercolumns:
    """The features of one crop, which can be read anywhere."""

    crop: Crop
    radius: float  # in box units
    levels: list[Tensor]
    maps: list[Tensor]  # (1, C, S, S) for each of the backbone's stages
    tokens: Tensor | None  # (G, G, C) of the transformer, projected

    def at(self, places: Tensor) -> list[Tensor]:
        """``(P, C)`` from each stage and scale, for ``(P, 2)`` places in box units."""
        deep = [self._sampled(each, stride, places) for each, stride in zip(self.maps, STRIDES, strict=True)]
        return deep + [self._described(patch * self.radius, places) for patch in _PATCHES]

    def _sampled(self, values: Tensor, stride: int, places: Tensor) -> Tensor:
        """A strided convolution's first output lies on the first pixel, not amid its cell. Roots even out the sizes."""
        found = sampled(values[0], places * (2 / self.crop.extent) + (1 - 1 / stride) / values.shape[3])
        return found.clamp(min=_FAINT if values.requires_grad else 0).sqrt()

    def _described(self, patch: float, places: Tensor) -> Tensor:
        pixels = self.levels[min(level_for(patch * self.crop.size / self.crop.extent), MAX_LEVEL)]
        size, pixel = pixels.shape[1], patch / PATCH
        frame = torch.eye(2, 3, device=places.device) * (pixel * size / self.crop.extent)
        frame[:, 2] = (size - 1) / 2
        index = torch.zeros(len(places), dtype=torch.long, device=places.device)
        return hog(pixels, index, frame.repeat(len(places), 1, 1), places[:, None] / pixel)[:, 0]


def sampled(values: Tensor, grid: Tensor, mode: str = "bilinear") -> Tensor:
    """``(P, C)`` of ``(C, S, S)`` values, at ``(P, 2)`` places from -1 to 1."""
    if not values.requires_grad:
        return functional.grid_sample(values[None], grid[None, None], mode, "border", False)[0, :, 0].T
    side = values.shape[2]  # on CUDA, the gradient of grid_sample differs from run to run
    at = ((grid + 1) * (side / 2) - 0.5).clamp(0, side - 1)
    tents = (1 - (at[..., None] - torch.arange(side, device=grid.device)).abs()).clamp(min=0)
    return torch.einsum("py,cyx,px->pc", tents[:, 1], values, tents[:, 0])
