"""Holding tracked points still without making them lag: the further one moves, the more of the move it makes."""

import torch
from torch import Tensor

from lmk.geometry import compose, invert, transform

# Moves this long are made by half, in expected errors: the whole shape's, and then each point's own.
_SHAPE_NOISE, _POINT_NOISE = 0.3, 0.34
_MEMORY = 24  # frames over which a still point is averaged


def smooth(
    before: Tensor, measured: Tensor, poses: tuple[Tensor, Tensor], errors: Tensor, strength: float, frames: float
) -> Tensor:
    """The next ``(n, K, 2)`` points. A lag is at most a share of the error that a point is expected to have anyway.

    Args:
        poses: of the points before, and of the measured ones.
        errors: ``(n, K)``, expected, in pixels.
        frames: the time since the points before, in thirtieths of a second.
    """
    if not strength:
        return measured

    def share(distances: Tensor, noise: Tensor) -> Tensor:
        kept = (1 - 1 / (1 + _MEMORY * strength)) ** frames / (1 + (distances / (noise * strength + 1e-6)) ** 4)
        return (1 - kept)[..., None]

    carried = transform(compose(poses[1], invert(poses[0])), before)
    whole, own = carried - before, measured - carried
    whole_share = share(whole.norm(dim=2).nanmean(1, keepdim=True), _SHAPE_NOISE * errors.mean(1, keepdim=True))
    smoothed = before + whole_share * whole + share(own.norm(dim=2), _POINT_NOISE * errors) * own
    return torch.where(smoothed.isfinite(), smoothed, measured)
