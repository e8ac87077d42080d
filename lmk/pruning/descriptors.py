"""The local texture that a structure classifier scores at each candidate."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.errors import require
from lmk.features import lbp
from lmk.features.constants import FEATURES, PATCH, WHITE
from lmk.features.haar import integral_images
from lmk.features.hog import hog

_WIDENED_AT_ONCE = 32


class Scene(NamedTuple):
    """N crops, as the stages read them."""

    grey: Tensor  # (N, S, S) uint8
    integrals: Tensor

    @classmethod
    def of(cls, grey: Tensor) -> "Scene":
        return cls(grey, integral_images(grey))


def to_8_bits(crops: Tensor) -> Tensor:
    return ((crops + 64) >> 7).to(torch.uint8)


@dataclass(frozen=True)
class PyramidLbp:
    @property
    def size(self) -> int:
        return lbp.FEATURES

    def describe(self, scene: Scene, pixels: Tensor) -> Tensor:
        """``(N, K, C, …)``, for ``(N, K, C, 2)`` candidates, in whatever form is smallest."""
        return lbp.lbp(scene.integrals, pixels.flatten(1, 2)).unflatten(1, pixels.shape[1:3])

    def total(self, described: Tensor) -> Tensor:
        """``(K, size)``: the features of ``(N, K, …)``, summed over N."""
        return lbp.summed_histograms(described)

    def scores(self, described: Tensor, weights: Tensor) -> Tensor:
        """``(N, K, C)``: the features times ``(K, size)`` weights."""
        return lbp.histogram_scores(described, weights)


@dataclass(frozen=True)
class Hog:
    patches: tuple[float, ...]  # their sides in crop pixels

    def __post_init__(self) -> None:
        require(
            0 < len(self.patches) <= 8 and all(0 < each < math.inf for each in self.patches), f"{self} is out of range"
        )

    @property
    def size(self) -> int:
        return FEATURES * len(self.patches)

    def describe(self, scene: Scene, pixels: Tensor) -> Tensor:
        crops, count, device = scene.grey.to(torch.int16) * (WHITE // 255), len(pixels), pixels.device
        index, unit = torch.arange(count, device=device), torch.eye(2, 3, dtype=torch.float32, device=device)
        steps = [patch / PATCH for patch in self.patches]
        parts = [hog(crops, index, (unit * step).expand(count, 2, 3), pixels.flatten(1, 2) / step) for step in steps]
        return torch.cat(parts, 2).unflatten(1, pixels.shape[1:3])

    def total(self, described: Tensor) -> Tensor:
        return described.float().sum(0)

    def scores(self, described: Tensor, weights: Tensor) -> Tensor:
        if described.dtype != weights.dtype:  # training holds halves; a few at a time widen within the cache
            return torch.cat([self.scores(part.float(), weights) for part in described.split(_WIDENED_AT_ONCE)])
        return (weights[:, None] @ described.mT)[:, :, 0]
