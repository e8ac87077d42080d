"""Each instance's pose, from its labels alone: where it is, how large, and which way it faces."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from lmk.annotations.photos import rows_by_image
from lmk.geometry import affine, box_side, box_to_image, compose, invert, mirrored, scale_of, transform
from lmk.training.examples import Examples

_ROUNDS = 8
_GUESSED = 0.01  # the weight of a point that is a guess
_STEADY = 0.04  # sizes: a landmark that strays less than this counts no more for it
_RIGID = 0.12  # sizes: how far the median landmark may stray, for the shape to tell a direction
_TURNING = 0.9  # directions whose mean is shorter than this differ by more than about 25 degrees
_ONE_SIZE = math.log(1.35)  # sizes that stay this near to their median differ by posture or by sex, not by zoom
_SYMMETRIC = 0.06  # sizes
_LONE_POINT = 0.1  # image sides: the size of an instance whose points tell none
_LEAST_SIZE = 12  # pixels
_FILLS = 0.55  # of an image's side: with an instance that spans as much, a closer look would gain little


@dataclass(frozen=True)
class BodyFrames:
    """In a body frame, a typical instance has its centre at the origin and a longer side of 1."""

    poses: Tensor  # (N, 2, 3), from body frames to pixels
    points: Tensor  # (N, K, 2) in pixels, with guesses
    oriented: bool  # whether the poses turn with the instances, or else stay upright
    twins: Tensor | None  # (K,), if instances may be mirrored about x = 0
    images: Tensor  # (N,): the number of each instance's image
    whole_image: bool = False  # the frames are the images' own

    @classmethod
    def of(cls, examples: Examples, whole_image: bool | None = None) -> "BodyFrames":
        """``whole_image`` is by default true for lone specimens that fill much of their images."""
        frames, alone = _around_the_points(examples), not examples.boxed
        if whole_image is None:
            spans = 2 * frames.reach.max() * scale_of(frames.poses) / box_side(examples.boxes)
            whole_image = alone and bool(spans.median() > _FILLS) and not frames.oriented
        if not whole_image:
            return frames
        twins = _usable_twins(examples.shapes, examples.mirror_order)
        return cls(box_to_image(examples.boxes), examples.points, False, twins, frames.images, True)

    @cached_property
    def shapes(self) -> Tensor:
        """``(N, K, 2)``"""
        return transform(invert(self.poses), self.points)

    @cached_property
    def reach(self) -> Tensor:
        """``(2,)``: nearly every point stays this near to the origin, along x and along y."""
        return self.shapes.abs().amax(1).quantile(0.98, dim=0)

    @property
    def turning(self) -> bool:
        """Whether the instances face different ways."""
        return _are_turning(torch.view_as_complex(self.poses[..., 0].contiguous()))

    def neighbours(self, frames: Tensor, rows: Tensor, most: int) -> Tensor:
        """``(S, most, 2, 3)``: the nearest poses in each of S frames' own units, nearest first, padded with NaN.

        Args:
            rows: ``(S,)``, an instance in each frame's image.
        """
        found = torch.full([len(frames), most, 2, 3], torch.nan)
        for number, back in enumerate(invert(frames).split(1)):
            poses = compose(back, self.poses[self.images == self.images[rows[number]]])
            found[number, : min(len(poses), most)] = poses[poses[..., 2].norm(dim=1).argsort()[:most]]
        return found


def _around_the_points(examples: Examples) -> BodyFrames:
    points, twins = torch.view_as_complex(examples.points.contiguous()), examples.mirror_order
    known = torch.ones(points.shape) if examples.known is None else examples.known.float().clamp(min=_GUESSED)
    spans, images = _span(points), torch.zeros(len(points), dtype=torch.long)
    for number, rows in enumerate(rows_by_image(examples.images)):
        images[rows] = number
    if points.shape[1] > 1 and spans.median() > 1:
        mean, turns, centres, strays = _procrustes(points, known, twins)
        if (examples.crowded or _are_turning(turns)) and strays.median() < _RIGID:
            sizes = _settled(turns.abs())
            turns = torch.polar(sizes, turns.angle())
            poses, shape = affine(turns.real, torch.view_as_real(centres), turns.imag), torch.view_as_real(mean)
            symmetric = twins is not None and (shape - mirrored(shape, twins)).norm(dim=1).mean() < _SYMMETRIC
            return BodyFrames(poses, examples.points, True, twins if symmetric else None, images)
        # With one camera, a lone animal's span changes with its posture alone.
        fixed = not examples.boxed and len(examples.boxes.unique(dim=0)) == 1
        sizes = spans.quantile(0.75).expand(len(spans)) if fixed else spans
    else:
        sizes = box_side(examples.boxes) * (1 if examples.boxed else _LONE_POINT)
    poses = affine(_settled(sizes), torch.view_as_real(_middle(points)))
    twins = _usable_twins(transform(invert(poses), examples.points), twins)
    return BodyFrames(poses, examples.points, False, twins, images)


def _procrustes(points: Tensor, known: Tensor, twins: Tensor | None) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Generalised Procrustes analysis, in which legs, wings and tails count for little, since they stray.

    Returns:
        The complex mean shape, each instance's factor and centre, and how far each landmark strays.
    """
    mean, weights = points[(known.sum(1) * _span(points)).argsort()[len(points) * 3 // 4]], known
    for _ in range(_ROUNDS):
        mean = _upright(mean, twins)
        shares = weights / weights.sum(1, keepdim=True)
        source = mean - (shares * mean).sum(1, keepdim=True)
        turns = (shares * source.conj() * points).sum(1) / (shares * source.abs().square()).sum(1).clamp(min=1e-12)
        turns = turns.where(turns.abs() > 1e-3, 1e-3)
        centres = (shares * (points - turns[:, None] * mean)).sum(1)
        shapes = (points - centres[:, None]) / turns[:, None]
        strays, fitted = (shapes - mean).abs().median(0).values, mean
        mean = torch.view_as_complex(torch.view_as_real(shapes).median(0).values)
        weights = known / (strays.square() + _STEADY**2)
    return fitted, turns, centres, strays


def _upright(shape: Tensor, twins: Tensor | None) -> Tensor:
    """With twins side by side, or else with its long axis along y."""
    axes = 1j * (shape - shape.mean()) if twins is None else shape - shape[twins]
    shape = shape * torch.exp(-0.5j * axes.square().sum().angle())
    return (shape - _middle(shape)) / _span(shape).clamp(min=1e-9)


def _are_turning(turns: Tensor) -> bool:
    return bool(turns.sgn().mean().abs() < _TURNING)


def _span(points: Tensor) -> Tensor:
    low, high = torch.view_as_real(points).aminmax(dim=-2)
    return (high - low).amax(-1)


def _middle(points: Tensor) -> Tensor:
    low, high = torch.view_as_real(points).aminmax(dim=-2)
    return torch.view_as_complex((low + high) / 2)


def _settled(sizes: Tensor) -> Tensor:
    sizes = sizes.clamp(min=_LEAST_SIZE)
    return (
        sizes.median().expand(len(sizes)) if (sizes / sizes.median()).log().abs().quantile(0.9) < _ONE_SIZE else sizes
    )


def _usable_twins(shapes: Tensor, twins: Tensor | None) -> Tensor | None:
    """Mirroring only wastes effort on an animal that is always seen from one side."""
    if twins is None:
        return None
    mean = shapes.mean(0)
    gap, scatter = (mean - mirrored(mean, twins)).norm(dim=1).mean(), (shapes - mean).norm(dim=2).mean()
    return twins if gap < _SYMMETRIC + 1.5 * scatter else None
