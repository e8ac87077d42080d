"""The pose search: try every place, roll, size and handedness, and prune in stages, as Zhao et al. prune shapes.

A pose is a frame: a similarity, perhaps mirrored, from object units to pixels.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lmk.errors import require
from lmk.features.constants import FEATURES, PATCH
from lmk.features.crops import cut_each, pyramid
from lmk.features.hog import hog
from lmk.geometry import affine, compose, invert, scale_of, transform
from lmk.locate.poses.procrustes import pose_distances, with_mirror
from lmk.training.run import Tensors

PATCHES = 0.6, 0.38, 0.24  # of each stage, in object units
OUTPUTS = 5  # a logit, and the correction's cosine - 1, sine, x and y
SAME_POSE = 0.12
_PLACE_STEP, _ROLL_STEP, _SIZE_STEP = 0.16, math.radians(30), math.log(1.32)
_KEPT, _KEPT_SHARE = (600, 150), (0.02, 0.005)  # after the first two stages: at least so many, or this share of all
_REPEATS = 1, 2, 3  # of each stage, since a correction brings a pose only part of the way
_LEVELS, _MOST_SIDE, _MARGIN = 7, 4096, 1.3
_FRAMES_AT_ONCE = 2048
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

    def grid(self, height: int, width: int, device: torch.device) -> Iterator[Tensor]:
        """``(n, 2, 3)`` frames, some at a time."""
        for size in self.sizes(height, width):
            counts = [math.ceil(length / (size * _PLACE_STEP)) for length in (width, height)]
            steps = [(torch.arange(n) + 0.5) * (length / n) for n, length in zip(counts, (width, height), strict=True)]
            places = torch.cartesian_prod(*steps).view(-1, 2).to(device)
            ones, frames = places.new_ones(len(places)), []
            for roll, flipped in product(self.rolls(), range(1 + self.mirrored)):
                turned = affine(ones * (size * math.cos(roll)), places, ones * (size * math.sin(roll)))
                frames.append(with_mirror(turned, ones * flipped))
            yield from torch.cat(frames).split(_FRAMES_AT_ONCE)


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
        pixel = patch / PATCH
        frames = compose(self.to_level.expand(len(frames), -1, -1), frames)
        frames[..., :2] *= pixel
        numbers = (scale_of(frames).log2() - 0.5).floor().nan_to_num().clamp(0, _LEVELS - 1).long()
        features = frames.new_empty(len(frames), len(points) * FEATURES)
        for number in numbers.unique().cpu().tolist():
            rows = (numbers == number).nonzero()[:, 0]
            scaled = frames[rows] / 2**number
            scaled[..., 2] -= 0.5
            places = (points / pixel).repeat(len(rows), 1, 1)
            features[rows] = hog(self.levels[number], torch.zeros_like(rows), scaled, places).flatten(1)
        return features


class Poses(NamedTuple):
    frames: Tensor  # (n, 2, 3)
    logits: Tensor  # (n,)

    def best(self, count: int) -> "Poses":
        logits, rows = self.logits.nan_to_num(-torch.inf).topk(min(count, len(self.logits)))
        return Poses(self.frames[rows], logits)


class PoseStage(nn.Module):
    """A linear map from descriptors to a pose's logit and its correction.

    Args:
        points: ``(P, 2)``, the sampling points, in object units.
        weight: ``(P * 128, 5)``.
    """

    points: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, patch: float, points: Tensor, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        shapes = points.shape[1:], weight.shape, bias.shape
        require(shapes == ((2,), (len(points) * FEATURES, OUTPUTS), (OUTPUTS,)), "its pose search is misshapen")
        self.patch = patch
        for name, tensor in {"points": points, "weight": weight, "bias": bias}.items():
            self.register_buffer(name, tensor.contiguous())

    def forward(self, image: ImagePyramid, frames: Tensor) -> Poses:
        described = (image.describe(some, self.points, self.patch) for some in frames.split(_FRAMES_AT_ONCE))
        outputs = torch.cat([torch.addmm(self.bias, each, self.weight) for each in described])
        moves = outputs[:, 1:].clamp(-0.35, 0.35)
        return Poses(compose(frames, affine(1 + moves[:, 0], moves[:, 2:], moves[:, 1])), outputs[:, 0])


class PoseSearch(nn.Module):
    """Three stages, each with smaller patches and fewer poses than the last.

    Args:
        shape: ``(K, 2)``, the mean shape in object units.
        freedom: what the training specimens had.
    """

    shape: Tensor

    def __init__(self, shape: Tensor, freedom: Freedom, stages: list[PoseStage]) -> None:
        super().__init__()
        self.register_buffer("shape", shape.contiguous())
        self.freedom, self.stages = freedom, nn.ModuleList(stages)

    def describe(self) -> dict[str, Any]:
        return asdict(self.freedom)

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> "PoseSearch":
        parts = [[tensors[f"stages.{n}.{name}"] for name in ("points", "weight", "bias")] for n in range(len(PATCHES))]
        stages = [PoseStage(patch, *each) for patch, each in zip(PATCHES, parts, strict=True)]
        ranges: dict[str, Any] = {name: tuple(description[name]) for name in ("pixels", "shares")}
        return cls(tensors["shape"], Freedom(**description | ranges), stages)

    def forward(self, image: Tensor, freedom: Freedom) -> Poses:
        """The distinct poses that are left in a ``(C, H, W)`` image, best first. There is always one."""
        height, width = image.shape[1:]
        levels = ImagePyramid.of(image, freedom.sizes(height, width)[0], self.shape.device)
        parts = [self.stages[0](levels, frames) for frames in freedom.grid(height, width, self.shape.device)]
        poses = Poses(*map(torch.cat, zip(*parts, strict=True)))
        tried = len(poses.logits)
        for number in range(1, len(self.stages)):
            poses = poses.best(max(_KEPT[number - 1], round(_KEPT_SHARE[number - 1] * tried)))
            poses = self.advance(number, levels, poses.frames)
        return self._distinct(poses.best(4 * _KEPT[0]))

    def advance(self, number: int, image: ImagePyramid, frames: Tensor) -> Poses:
        for _ in range(_REPEATS[number]):
            frames, logits = self.stages[number](image, frames)
        return Poses(frames, logits)

    def placed(self, frames: Tensor) -> Tensor:
        """``(n, K, 2)``: the mean shape in each frame."""
        return transform(frames, self.shape.expand(len(frames), -1, -1))

    def _distinct(self, poses: Poses) -> Poses:
        frames, left, kept = poses.frames.cpu(), torch.ones(len(poses.logits), dtype=torch.bool), []
        while left.any():
            kept.append(row := int(left.int().argmax()))
            left &= pose_distances(self.shape.cpu(), frames, frames[row, None])[:, 0] > SAME_POSE
            left[row] = False
        rows = torch.tensor(kept).to(poses.logits.device)
        return Poses(poses.frames[rows], poses.logits[rows])
