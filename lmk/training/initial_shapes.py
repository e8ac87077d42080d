"""The initial shapes that a cascade is trained from.

Each is given as a frame, an affine map to box units. The mean shape stays as it is, and the image lies shifted,
rotated, sheared or mirrored under it. So one crop serves all the initial shapes of an instance.
"""

import math
from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
from torch import Tensor

from lmk.geometry import affine, compose, turned
from lmk.ranges import Share, Within
from lmk.training.examples import Examples


@dataclass(frozen=True)
class Jitter:
    """How far a frame strays. Each range is uniform, and reaches as far on both sides."""

    shift: Share  # of the shape's size
    scale: Share  # a natural logarithm
    rotation: Annotated[float, Within(0, 180)]  # degrees
    shear: Annotated[float, Within(0, 0.5)]


@dataclass(frozen=True)
class InitialShapeSettings(Jitter):
    """How initial shapes are drawn."""

    per_image: Annotated[int, Within(1, 10**6)]
    at_least: int  # in all; small sets get more for each image
    mirror: bool  # every other one, where the scheme has mirror pairs


class InitialShapes(NamedTuple):
    """``per_image`` rows for each instance in turn. The first of them is its box as given."""

    per_image: int
    frames: Tensor  # (V, 2, 3), to box units
    shapes: Tensor  # (N, K, 2), in box units
    mirror_order: Tensor | None

    @property
    def truth(self) -> Tensor:
        return self.oriented(self.shapes)

    def oriented(self, shapes: Tensor) -> Tensor:
        """``(V, K, 2)`` from ``(N, K, 2)``. In a mirrored sample, each landmark has its twin's number."""
        return self._twinned(shapes[:, None].repeat(1, self.per_image, 1, 1)).flatten(0, 1)

    def consensus(self, found: Tensor) -> Tensor:
        """``(N, K, 2)``: the median of the predictions from each instance's initial shapes."""
        return self._twinned(found.unflatten(0, (-1, self.per_image)).clone()).median(1).values

    def _twinned(self, shapes: Tensor) -> Tensor:
        if self.mirror_order is not None:
            shapes[:, 1::2] = shapes[:, 1::2, self.mirror_order]
        return shapes


def draw_initial_shapes(
    examples: Examples,
    size: float,
    settings: InitialShapeSettings,
    generator: torch.Generator,
    most: float = 1e12,
    scatter: bool = True,
) -> InitialShapes:
    """``size`` is the shape's, in box units. Past ``most`` in all, each image gets fewer, down to two."""
    shapes, order = examples.shapes, examples.mirror_order
    per_image = shapes_per_image(len(shapes), settings, most)
    number = torch.arange(per_image).repeat(len(shapes))
    frames = draw_frames(examples, size, settings, number > 0, generator, scatter)
    if order is not None:
        frames[number % 2 == 1, 0] *= -1
    return InitialShapes(per_image, frames, shapes, order)


def shapes_per_image(instances: int, settings: InitialShapeSettings, most: float = 1e12) -> int:
    wanted = max(settings.per_image, math.ceil(settings.at_least / instances))
    return min(wanted, max(int(most / instances) // 2 * 2, 2))


def draw_frames(
    examples: Examples, size: float, jitter: Jitter, amounts: Tensor, generator: torch.Generator, scatter: bool = True
) -> Tensor:
    """``(n, 2, 3)``, each straying by its share of the ranges. Drawn on the CPU, so alike on every device."""
    noise = (torch.rand(len(amounts), 6, generator=generator, dtype=torch.float32) * 2 - 1) * amounts[:, None]

    # Loose boxes, and whole images above all, need initial shapes at least as scattered as the labels.
    reach = (examples.shapes.mean(1).std(0) * scatter).clamp(min=jitter.shift * size)
    scale, angle = (noise[:, 2] * jitter.scale).exp(), noise[:, 3] * math.radians(jitter.rotation)
    stretch, skew = (noise[:, 4:] * jitter.shear).unbind(1)
    zero, centre = torch.zeros_like(skew), examples.mean.mean(0).expand(len(amounts), 2)
    shear = torch.stack([1 + stretch, skew, zero, skew, 1 - stretch, zero], 1).unflatten(1, (2, 3))
    pose = turned(angle, scale, centre + noise[:, :2] * reach)
    return compose(pose, compose(shear, affine(zero + 1, -centre)))
