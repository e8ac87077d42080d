"""The stages of the pose search, and the poses that it tries.

Here a pose is a frame: a similarity, perhaps mirrored, from object units to pixels.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmk.backend import batch_size
from lmk.errors import require
from lmk.features.constants import FEATURES, PATCH
from lmk.features.crops import cut_each, pyramid
from lmk.features.hog import hog
from lmk.geometry import affine, compose, invert, scale_of, transform, with_mirror

PATCHES = 0.6, 0.38, 0.24  # of each stage, in object units
OUTPUTS = 5  # a logit, and the correction's cosine - 1, sine, x and y
_PLACE_STEP, _ROLL_STEP, _SIZE_STEP = 0.16, math.radians(30), math.log(1.32)
_LEVELS, _MOST_SIDE, _MARGIN = 7, 4096, 1.3
_POSES_AT_ONCE = 1 << 16
_MOST_POSES = 2_000_000
_SMALLEST = 12  # pixels


@dataclass(frozen=True)
class Freedom:
    """The poses to try."""

    roll: float  # the usual one, in radians,
    roll_range: float  # and how far on each side
    pixels: tuple[float, float]  # the least and the greatest size,
    shares: tuple[float, float]  # and the same in image sides, since a new image may be scaled or cropped
    mirrored: bool
    symmetric: bool

    def __post_init__(self) -> None:
        sizes = (*self.pixels, *self.shares)
        sound = len(sizes) == 4 and all(0 < each < 1e6 for each in sizes) and 0 <= self.roll_range <= math.pi
        require(sound and math.isfinite(self.roll), "its range of poses is not one")

    def widest(self) -> "Freedom":
        """Any roll, either handedness, and from half to twice the size."""
        pixels, shares = ((least / 1.8, most * 1.8) for least, most in (self.pixels, self.shares))
        return replace(self, roll_range=math.pi, pixels=pixels, shares=shares, mirrored=not self.symmetric)

    def sizes(self, height: int, width: int) -> list[float]:
        """None is so small that the poses would be too many to try, or far larger than the image."""
        side, longest = math.sqrt(height * width), 1.5 * max(height, width)
        tiniest = side / _PLACE_STEP * math.sqrt(2.5 * len(self.rolls()) * (1 + self.mirrored) / _MOST_POSES)
        least = max(min(self.pixels[0], self.shares[0] * side), tiniest, _SMALLEST)
        most = max(min(max(self.pixels[1], self.shares[1] * side), longest), least)
        count = 1 + round(math.log(most / least) / _SIZE_STEP)
        return [math.sqrt(least * most) * math.exp((step - (count - 1) / 2) * _SIZE_STEP) for step in range(count)]

    def rolls(self) -> list[float]:
        steps = round(self.roll_range / _ROLL_STEP)
        return [self.roll + step * _ROLL_STEP for step in range(-steps, steps + 1)][: round(math.tau / _ROLL_STEP)]

    def grid(self, height: int, width: int, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
        """Columns of poses, some at a time: ``(n, 2, 3)`` frames, and ``(n, m, 2)`` shifts in their object units."""
        rolls, flips = torch.cartesian_prod(torch.tensor(self.rolls()), torch.arange(1.0 + self.mirrored)).to(device).T
        for size in self.sizes(height, width):
            counts = [math.ceil(length / (size * _PLACE_STEP)) for length in (width, height)]
            x, y = (
                (torch.arange(n, device=device) + 0.5) * (length / n)
                for n, length in zip(counts, (width, height), strict=True)
            )
            turns = with_mirror(affine(size * rolls.cos(), x.new_zeros(len(rolls), 2), size * rolls.sin()), flips)
            shifts = transform(invert(turns), functional.pad(y[None, :, None], [1, 0]))
            for some in x.split(max(_POSES_AT_ONCE // shifts[..., 0].numel(), 1)):
                frames = turns + functional.pad(some[:, None, None, None], [2, 0, 0, 1])
                yield frames.flatten(0, 1), shifts.repeat(len(some), 1, 1)


class ImagePyramid(NamedTuple):
    """A whole image with a margin, as square int16 levels."""

    levels: list[Tensor]
    to_level: Tensor  # (1, 2, 3), from the image's pixels to the first level's, counted from its corner

    @classmethod
    def of(cls, image: Tensor, smallest: float, device: torch.device, fill: int | None = None) -> "ImagePyramid":
        """Sharp enough for a specimen of the ``smallest`` size. The margin repeats the border, or has one grey."""
        height, width = image.shape[1:]
        span, unit = _MARGIN * max(height, width), 2**_LEVELS
        side = min(unit * math.ceil(span / max(smallest * PATCHES[-1] / PATCH / 2, 1) / unit), _MOST_SIDE)
        step, corner = span / side, torch.tensor([(width - 1 - span) / 2, (height - 1 - span) / 2])
        pixels = cut_each([image], torch.cat([corner, torch.tensor([step])])[None].to(device), side)
        if fill is not None:
            x, y = (round((span - length) / 2 / step) for length in (width, height))
            pixels[:, :y] = pixels[:, side - y :] = pixels[:, :, :x] = pixels[:, :, side - x :] = fill
        to_level = invert(affine(torch.tensor([step]), corner[None])).to(device)
        return cls(pyramid(pixels, _LEVELS), to_level)

    def describe(self, frames: Tensor, points: Tensor, patch: float) -> Tensor:
        """``(N, P * 128)``: HOG at ``(P, 2)`` points of each frame, from the level that suits its size."""
        features = frames.new_empty(len(frames), len(points) * FEATURES)
        for rows, some in self.described(frames, points.expand(len(frames), 1, -1, -1), patch):
            features[rows] = some
        return features

    def described(self, frames: Tensor, points: Tensor, patch: float) -> Iterator[tuple[Tensor, Tensor]]:
        """The same at ``(N, m, P, 2)`` points, with their rows, as many at a time as stay in the cache."""
        pixel, at_once = patch / PATCH, max(4 * batch_size(frames.device) // points.shape[1], 1)
        frames = compose(self.to_level.expand(len(frames), -1, -1), frames)
        frames[..., :2] *= pixel
        numbers = (scale_of(frames).log2() - 0.5).floor().nan_to_num().clamp(0, _LEVELS - 1).long()
        frames /= 2 ** numbers[:, None, None]
        frames[..., 2] -= 0.5
        places, index = (points / pixel).flatten(1, 2), numbers.new_zeros(at_once)
        for number in numbers.unique().cpu().tolist():
            for rows in (numbers == number).nonzero()[:, 0].split(at_once):
                yield rows, hog(self.levels[number], index[: len(rows)], frames[rows], places[rows]).flatten(1)


class PoseCandidates(NamedTuple):
    frames: Tensor  # (n, 2, 3)
    logits: Tensor  # (n,)

    def best(self, count: int) -> "PoseCandidates":
        logits, rows = self.logits.nan_to_num(-torch.inf).topk(min(count, len(self.logits)))
        return PoseCandidates(self.frames[rows], logits)


class PoseStage(nn.Module):
    """A linear map from descriptors to a pose's logit and its correction.

    Args:
        points: ``(P, 2)``, the sampling points, in object units.
        weight: ``(P * 128, 5)``.
    """

    def __init__(self, patch: float, points: Tensor, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        shapes = points.shape[1:], weight.shape, bias.shape
        require(shapes == ((2,), (len(points) * FEATURES, OUTPUTS), (OUTPUTS,)), "its pose search is misshapen")
        self.patch = patch
        self.points: Tensor = nn.Buffer(points.contiguous())
        self.weight: Tensor = nn.Buffer(weight.contiguous())
        self.bias: Tensor = nn.Buffer(bias.contiguous())

    def forward(self, image: ImagePyramid, frames: Tensor, shifts: Tensor | None = None) -> PoseCandidates:
        """With ``(N, m, 2)`` shifts in object units, each frame stands for m poses, which share their gradients."""
        shifts = frames.new_zeros(len(frames), 1, 2) if shifts is None else shifts
        outputs, weight = frames.new_empty(*shifts.shape[:2], OUTPUTS), self.weight.T.contiguous()
        for rows, features in image.described(frames, shifts[:, :, None] + self.points, self.patch):
            products = weight @ features.view(-1, weight.shape[1]).T  # thrice as fast as the other way round
            outputs[rows] = products.T.unflatten(0, (len(rows), -1))
        outputs = outputs.flatten(0, 1) + self.bias
        moves = outputs[:, 1:].clamp(-0.35, 0.35)
        corrections = affine(1 + moves[:, 0], moves[:, 2:] + shifts.flatten(0, 1), moves[:, 1])
        return PoseCandidates(compose(frames.repeat_interleave(shifts.shape[1], 0), corrections), outputs[:, 0])
