"""The cascade: one loop of stages, each a descriptor and a head."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lmk.errors import require
from lmk.features.constants import PATCH
from lmk.features.crops import pyramid
from lmk.features.framing import MAX_LEVEL, Crop
from lmk.features.hog import hog
from lmk.geometry import compose, fit_similarity, invert, transform


class Estimate(NamedTuple):
    """Current shapes, each in a frame of its own, where it lies close to the mean shape."""

    frames: Tensor  # (N, 2, 3), to box units
    shapes: Tensor  # (N, K, 2)

    def in_box_units(self) -> Tensor:
        return transform(self.frames, self.shapes)


@dataclass(frozen=True)
class Descriptor:
    """HOG of patches that are ``patch`` box sides wide, read from one level of the crop's pyramid."""

    patch: float
    level: int

    def __post_init__(self) -> None:
        sound = isinstance(self.level, int) and 0 <= self.level <= MAX_LEVEL
        require(sound and 0 < self.patch < math.inf, f"{self} is out of range")

    def __call__(self, crop: Crop, levels: Sequence[Tensor], index: Tensor, estimate: Estimate) -> Tensor:
        """``(N, K, 128)``."""
        pixel, size = self.patch / PATCH, crop.size >> self.level
        frames = estimate.frames * (size / crop.extent)
        frames[..., :2] *= pixel
        frames[..., 2] += (size - 1) / 2
        return hog(levels[self.level], index, frames, estimate.shapes / pixel)


class Stage(nn.Module):
    def __init__(self, descriptor: Descriptor, head: nn.Module) -> None:
        super().__init__()
        self.descriptor = descriptor
        self.head = head


class Cascade(nn.Module):
    """From crops to shapes, in box units.

    Args:
        mean: ``(K, 2)``, the start, in box units.
        aligns: whether each stage first turns and scales its frame to the current shape. That takes three points.
    """

    mean: Tensor
    kept = 1  # shapes, after each stage

    def __init__(self, mean: Tensor, crop: Crop, aligns: bool, stages: Sequence[Stage] = ()) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.crop = crop
        self.aligns = aligns
        self.stages = nn.ModuleList(stages)

    def __iter__(self) -> Iterator[Stage]:
        return (stage for stage in self.stages if isinstance(stage, Stage))

    @property
    def stage_names(self) -> list[str]:
        return ["start", *(f"r{number + 1}" for number in range(len(self.stages)))]

    def start(self, frames: Tensor) -> Estimate:
        return Estimate(frames, self.mean.expand(len(frames), -1, -1))

    def align(self, estimate: Estimate) -> Estimate:
        """The same shapes, in the frames where they fit the mean best."""
        if not self.aligns:
            return estimate
        pose = fit_similarity(self.mean, estimate.shapes)
        return Estimate(compose(estimate.frames, pose), transform(invert(pose), estimate.shapes))

    def steps(self, crops: Tensor) -> Iterator[Estimate]:
        """The start, then each stage's estimate, for ``(N, size, size)`` crops."""
        levels = pyramid(crops, 1 + max(stage.descriptor.level for stage in self))
        index = torch.arange(len(crops), device=crops.device)
        estimate = self.start(torch.eye(2, 3, dtype=torch.float32, device=crops.device).expand(len(crops), 2, 3))
        yield estimate
        for stage in self:
            estimate = self.align(estimate)
            features = stage.descriptor(self.crop, levels, index, estimate)
            estimate = Estimate(estimate.frames, estimate.shapes + stage.head(features, estimate.shapes - self.mean))
            yield estimate

    def trace(self, crops: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Each stage's ``(N, K, 2)`` shapes, and what it kept: the same, as ``(N, K, 1, 2)``."""
        for estimate in self.steps(crops):
            shapes = estimate.in_box_units()
            yield shapes, shapes[:, :, None]

    def forward(self, crops: Tensor) -> Tensor:
        """``(N, K, 2)``."""
        *_, last = self.steps(crops)
        return last.in_box_units()
