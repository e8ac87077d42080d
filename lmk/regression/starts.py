"""Training starts.

A start is a frame: the mean shape stays as it is, and the image lies shifted, turned, sheared or mirrored under it.
So no augmented image is ever made, and one pyramid serves all of an instance's starts.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.geometry import affine, compose
from lmk.regression.settings import Starts


class Views(NamedTuple):
    """``per_image`` rows for each instance in turn. The first of them is its box as given."""

    per_image: int
    frames: Tensor  # (V, 2, 3), to box units
    truth: Tensor  # (V, K, 2), in box units, renumbered where the frame mirrors


def mirrored(shapes: Tensor, order: Tensor) -> Tensor:
    """``(N, K, 2)`` shapes in box units, as a mirror shows them."""
    return shapes[:, order] * torch.tensor([-1, 1])


def draw_views(
    shapes: Tensor, mean: Tensor, size: float, order: Tensor | None, settings: Starts, generator: torch.Generator
) -> Views:
    """Draw on the CPU, so that a seed gives the same starts on every device.

    Args:
        shapes: ``(N, K, 2)``, the labels in box units.
        mean: ``(K, 2)``, and ``size`` its larger side.
        order: each landmark's mirror twin, or None for no mirroring.
    """
    per_image = max(settings.per_image, math.ceil(settings.at_least / len(shapes)))
    number = torch.arange(per_image).repeat(len(shapes))
    noise = (torch.rand(len(number), 6, generator=generator, dtype=torch.float32) * 2 - 1) * (number > 0)[:, None]

    # Loose boxes, and whole images above all, need starts at least as scattered as the labels are.
    reach = shapes.mean(1).std(0).clamp(min=settings.shift * size)
    scale, angle = (noise[:, 2] * settings.scale).exp(), noise[:, 3] * math.radians(settings.rotation)
    stretch, skew = (noise[:, 4:] * settings.shear).unbind(1)
    zero, centre = torch.zeros_like(skew), mean.mean(0).expand(len(number), 2)
    shear = torch.stack([1 + stretch, skew, zero, skew, 1 - stretch, zero], 1).unflatten(1, (2, 3))
    pose = affine(scale * angle.cos(), centre + noise[:, :2] * reach, scale * angle.sin())
    frames = compose(pose, compose(shear, affine(zero + 1, -centre)))

    truth = shapes.repeat_interleave(per_image, 0)
    if order is not None:
        flipped = number % 2 == 1
        frames[flipped, 0] *= -1
        truth[flipped] = truth[flipped][:, order]
    return Views(per_image, frames, truth)
