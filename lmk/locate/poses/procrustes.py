"""Generalised Procrustes analysis of the labels, which tells how freely the specimens lie."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lmk.geometry import box_centre, box_side, fit_frames, invert, is_mirrored, roll_of, scale_of, transform
from lmk.morphometry import as_complex, as_real, consensus, is_reflected, one_handed
from lmk.training.examples import Examples

_RIGID = 0.15  # sizes: the most that any landmark strays from the mean shape, in three specimens of four
_SYMMETRIC = 0.05  # sizes: how near a mirrored landmark comes to its twin on average. The worst may be twice as far
_LINED_UP = math.radians(30), 0.35, math.log(1.4)  # the most that nine in ten stray: in roll, place and size
_FEW, _FAR = 0.02, math.radians(70)  # a share that may be mirrored or turned further: a few may be mislabelled
_EXPLAINED = 2.5  # how many times the superimposition must shrink the landmarks' scatter


@dataclass(frozen=True)
class Superimposition:
    """In object units, the mean shape's bounding box has its centre at the origin and a longer side of 1."""

    mean: Tensor  # (K, 2)
    frames: Tensor  # (N, 2, 3), from object units to pixels. A mirrored specimen's has a negative determinant
    residuals: Tensor  # (N, K): each landmark's distance from the mean shape's
    twins: Tensor | None  # (K,), if a mirror only swaps landmarks. The mean shape is then symmetric about x = 0

    @classmethod
    def of(cls, examples: Examples) -> "Superimposition":
        points, shapes = examples.points, as_complex(examples.points)
        middle = np.nan_to_num(consensus(one_handed(shapes)))
        mean = normalised(torch.from_numpy(as_real(middle)).float())
        flipped = torch.from_numpy(is_reflected(shapes, middle)[:, 0])
        twins = _twins(mean) if examples.mirror_order is None else examples.mirror_order
        flipped &= twins is None
        mean = normalised(_in_object_units(mean, points, flipped).mean(0))
        if twins is not None:
            mean = normalised(mean, across=mean - mean[twins])
        residuals = (_in_object_units(mean, points, flipped) - mean).norm(dim=2)
        return cls(mean, fit_frames(mean, points, flipped), residuals, twins)

    @property
    def is_rigid(self) -> bool:
        """Enough for one template to find it."""
        return bool(self.residuals.amax(1).quantile(0.75) < _RIGID and self.frames.isfinite().all())

    @property
    def rolls(self) -> Tensor:
        """``(N,)``: the radians by which each specimen is turned from the usual direction."""
        rolls = roll_of(self.frames)
        return (rolls - self.usual_roll + math.pi) % math.tau - math.pi

    @property
    def usual_roll(self) -> float:
        return float(roll_of(self.frames.mean(0, keepdim=True)))

    def is_lined_up(self, examples: Examples) -> bool:
        """Whether the specimens lie alike in their images, or else their poses explain little of how they differ."""
        boxes = examples.boxes
        sizes = scale_of(self.frames) / box_side(boxes)
        places = (self.frames[..., 2] - box_centre(boxes)) / box_side(boxes)[:, None]
        strays = self.rolls, (places - places.mean(0)).norm(dim=1) / sizes.median(), (sizes / sizes.median()).log()
        near = all(each.abs().quantile(0.9) < most for each, most in zip(strays, _LINED_UP, strict=True))
        near &= bool((is_mirrored(self.frames) | (self.rolls.abs() > _FAR)).float().mean() < _FEW)
        shapes = examples.shapes / sizes.median()
        return bool(near or (shapes - shapes.mean(0)).norm(dim=2).mean() < _EXPLAINED * self.residuals.mean())


def normalised(shape: Tensor, across: Tensor | None = None) -> Tensor:
    """In object units, with its long axis level, or else the main direction of the vectors ``across``."""
    centred = shape - shape.mean(0)
    u, v = (centred if across is None else across).unbind(1)
    angle, (x, y) = torch.atan2(2 * (u * v).sum(), (u * u - v * v).sum()) / 2, centred.unbind(1)
    level = torch.stack([x * angle.cos() + y * angle.sin(), y * angle.cos() - x * angle.sin()], 1)
    low, high = level.aminmax(dim=0)
    return (level - (low + high) / 2) / (high - low).max().clamp(min=1e-9)


def pose_distances(shape: Tensor, frames: Tensor, others: Tensor) -> Tensor:
    """``(N, M)``: how far apart two frames put a shape's points, as a root mean square in the other's sizes."""
    points = torch.nn.functional.pad(shape, [0, 1], value=1)
    moments = points.T @ points / len(points)
    gaps = frames[:, None] - others
    return (gaps[..., None] * moments * gaps[..., None, :]).sum((2, 3, 4)).clamp(min=0).sqrt() / scale_of(others)


def _in_object_units(mean: Tensor, points: Tensor, flipped: Tensor) -> Tensor:
    return transform(invert(fit_frames(mean, points, flipped)), points).nan_to_num(0, 0, 0)


def _twins(mean: Tensor) -> Tensor | None:
    """If it is symmetric about its long axis or its short one, with at least one pair of landmarks changing places."""
    centred = mean - mean.mean(0)
    for signs in [1, -1], [-1, 1]:
        gaps, twins = torch.cdist(centred * torch.tensor(signs), centred).min(1)
        near = gaps.mean() < _SYMMETRIC and gaps.max() < 2 * _SYMMETRIC
        if near and twins[twins].equal(order := torch.arange(len(mean))) and not twins.equal(order):
            return twins
    return None
