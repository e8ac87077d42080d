"""The cascade: one loop of stages, each a descriptor and a head."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lmk.errors import require
from lmk.features.constants import PATCH
from lmk.features.crops import pyramid
from lmk.features.framing import MAX_LEVEL, Crop
from lmk.features.hog import hog, level_for
from lmk.features.patches import describe_patches
from lmk.geometry import box_to_image, compose, fit_similarity, identity, invert, scale_of, transform
from lmk.registry import registered
from lmk.regression.heads import Head
from lmk.regression.neural.mlp import MLPHead
from lmk.regression.uncertainty.calibration import UncertaintyCalibration, calibration_inputs
from lmk.regression.uncertainty.descriptor_distance import DescriptorDistance
from lmk.shapes import ScoredShapes

MAX_RESTARTS = 8


class Estimate(NamedTuple):
    """Current shapes, each in a frame of its own, where it lies close to the mean shape."""

    frames: Tensor  # (N, 2, 3), to box units
    shapes: Tensor  # (N, K, 2)

    def in_box_units(self) -> Tensor:
        return transform(self.frames, self.shapes)


@dataclass(frozen=True)
class Descriptor:
    """HOG, or a registered ``kind``, of patches that are ``patch`` box sides wide, on one level of the pyramid."""

    patch: float
    level: int
    kind: str = "hog"

    def __post_init__(self) -> None:
        sound = isinstance(self.level, int) and 0 <= self.level <= MAX_LEVEL
        require(sound and 0 < self.patch < math.inf, f"{self} is out of range")
        if self.kind != "hog":
            registered("descriptor", self.kind)

    @classmethod
    def planned(cls, patch: float, crop: Crop, kind: str = "hog") -> "Descriptor":
        return cls(patch, min(level_for(patch * crop.size / crop.extent), MAX_LEVEL), kind)

    def __call__(
        self, crop: Crop, crops: Tensor, index: Tensor, estimate: Estimate, sampling_points: Tensor | None = None
    ) -> Tensor:
        """``(N, S, 128)``, from crops of its level, at the landmarks numbered in ``sampling_points`` or at all."""
        points = estimate.shapes if sampling_points is None else estimate.shapes.index_select(1, sampling_points)
        pixel, size = self.patch / PATCH, crop.size >> self.level
        frames = estimate.frames * (size / crop.extent)
        frames[..., :2] *= pixel
        frames[..., 2] += (size - 1) / 2
        describe = hog if self.kind == "hog" else partial(describe_patches, registered("descriptor", self.kind))
        return describe(crops, index, frames, points / pixel)


class Stage(nn.Module):
    def __init__(self, descriptor: Descriptor, head: Head) -> None:
        super().__init__()
        self.descriptor = descriptor
        self.head = head


class Cascade(nn.Module):
    """From crops to shapes, in box units.

    Args:
        mean: ``(K, 2)``, the initial shape, in box units.
        aligns: whether each stage first turns and scales its frame to the current shape. That takes three points.
        restarts: how often the first stage starts anew, from the pose that it found. That forgives a poor box.

    Attributes:
        confidence_head: gives each landmark the logarithm of its expected error, and a logit that the object is there.
        uncertainty: calibrates those expected errors.
        visibility_head: gives each landmark two logits, which must both hold for it to be seen.
    """

    def __init__(self, mean: Tensor, crop: Crop, aligns: bool, stages: Sequence[Stage] = (), restarts: int = 0) -> None:
        super().__init__()
        self.mean: Tensor = nn.Buffer(mean)
        self.crop = crop
        self.aligns = aligns
        self.stages = nn.ModuleList(stages)
        self.restarts = restarts
        self.confidence_head: MLPHead | DescriptorDistance | None = None
        self.uncertainty: UncertaintyCalibration | None = None
        self.visibility_head: MLPHead | None = None

    def __iter__(self) -> Iterator[Stage]:
        return (stage for stage in self.stages if isinstance(stage, Stage))

    @property
    def stage_names(self) -> list[str]:
        return ["start", *(f"r{number + 1}" for number in range(len(self.stages)))]

    @property
    def last_points(self) -> Tensor:
        """The landmarks that the last stage describes, and so those that a confidence or a visibility head reads."""
        points = list(self)[-1].head.sampling_points
        return torch.arange(len(self.mean), device=self.mean.device) if points is None else points.clone()

    def start(self, frames: Tensor) -> Estimate:
        return Estimate(frames, self.mean.expand(frames.shape[0], -1, -1))

    def align(self, estimate: Estimate) -> Estimate:
        """The same shapes, in the frames where they fit the mean best."""
        if not self.aligns:
            return estimate
        pose = fit_similarity(self.mean, estimate.shapes)
        return Estimate(compose(estimate.frames, pose), transform(invert(pose), estimate.shapes))

    def pyramid(self, crops: Tensor, *more: Descriptor) -> list[Tensor]:
        """As deep as the stages, and these descriptors, read."""
        return pyramid(crops, 1 + max(each.level for each in (*(stage.descriptor for stage in self), *more)))

    def advance(self, stage: Stage, levels: list[Tensor], index: Tensor, estimate: Estimate) -> tuple[Estimate, Tensor]:
        """One stage's estimate, and the descriptors that it saw."""
        frames, shapes = estimate = self.align(estimate)
        features = stage.descriptor(
            self.crop, levels[stage.descriptor.level], index, estimate, stage.head.sampling_points
        )
        return Estimate(frames, shapes + stage.head(features, shapes - self.mean)), features

    def steps(
        self, crops: Tensor, start: Estimate | None = None, index: Tensor | None = None
    ) -> Iterator[tuple[Estimate, Tensor]]:
        """``advance`` through the stages, from the box or from initial shapes on the indexed crops."""
        levels, count = self.pyramid(crops), crops.shape[0]  # len() would fix the size in an exported graph
        index = torch.arange(count, device=crops.device) if index is None else index
        estimate = start or self.start(identity(count, crops.device))
        for _ in range(self.restarts):
            estimate = self.start(self.align(self.advance(next(iter(self)), levels, index, estimate)[0]).frames)
        for stage in self:
            estimate, features = self.advance(stage, levels, index, estimate)
            yield estimate, features

    def last_step(self, *given: Any) -> tuple[Estimate, Tensor]:
        return deque(self.steps(*given), 1)[0]

    def trace(self, crops: Tensor, start: Estimate | None = None) -> list[Tensor]:
        """The ``(N, K, 2)`` shapes at the start and after each stage."""
        start = start or self.start(identity(len(crops), crops.device))
        return [start.in_box_units(), *(estimate.in_box_units() for estimate, _ in self.steps(crops, start))]

    def forward(self, crops: Tensor, start: Estimate | None = None) -> Tensor:
        """``(N, K, 2)``, from ``(N, size, size)`` crops."""
        return self.last_step(crops, start)[0].in_box_units()

    def fit(self, crops: Tensor, boxes: Tensor, frames: Tensor | None, scored: bool) -> ScoredShapes:
        """In the image's pixels, from the crops of ``(N, 4)`` boxes. ``frames`` may give the poses to start from."""
        start = None if frames is None else self.start(frames)
        if not scored or self.confidence_head is None:
            return ScoredShapes.of(transform(box_to_image(boxes), self(crops, start)))
        return self.scored(crops, start)[0].mapped(box_to_image(boxes))

    def scored(self, crops: Tensor, start: Estimate | None = None) -> tuple[ScoredShapes, Tensor]:
        """With the calibration's inputs. The confidence head reads the last stage's descriptors, so it costs little."""
        assert self.confidence_head is not None
        passed = []
        for step in self.steps(crops, start):
            estimate, features = step
            passed.append(estimate.in_box_units())
        scales, offsets = scale_of(estimate.frames), estimate.shapes - self.mean
        log_errors, logits = self.confidence_head(features, offsets).unbind(2)
        path = torch.stack(passed).diff(dim=0).norm(dim=3).mean(2).sum(0)
        seen = calibration_inputs(log_errors.clamp(max=0).exp(), offsets, path / scales)
        if self.uncertainty is not None:
            log_errors = log_errors + self.uncertainty(seen)[:, None]
        errors = log_errors.clamp(max=0).exp() * scales[:, None]
        visibility = self.visibility_head(features, offsets).sigmoid().prod(2) if self.visibility_head else None
        return ScoredShapes.of(passed[-1], logits.mean(1).sigmoid(), errors, visibility), seen
