"""Grey values of crops at any places, and the patches that users' own descriptors see."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from lmk.errors import require
from lmk.features.constants import FEATURES, PATCH, WHITE
from lmk.geometry import transform

_SIDE = 2 * PATCH


def sample(crops: Tensor, index: Tensor, places: Tensor) -> Tensor:
    """Bilinear values at ``(N, P, 2)`` places. The border repeats outward."""
    size = crops.shape[1]
    places = places.nan_to_num(0).clamp(0, size - 1)
    corner = places.floor().clamp(max=size - 2)
    right, below = (places - corner).unbind(2)
    x, y = corner.long().unbind(2)
    at, flat = (index[:, None] * size + y) * size + x, crops.flatten()
    upper, lower = (torch.lerp(flat[row].float(), flat[row + 1].float(), right) for row in (at, at + size))
    return torch.lerp(upper, lower, below)


def describe_patches(
    describe: Callable[[Tensor], Tensor], crops: Tensor, index: Tensor, frames: Tensor, points: Tensor
) -> Tensor:
    """``(N, K, 128)``: what a function makes of ``(N, K, 32, 32)`` patches, padded. The rest is as for ``hog``."""
    steps = (torch.arange(_SIDE, device=points.device) - (_SIDE - 1) / 2) * (PATCH / _SIDE)
    lattice = points[:, :, None, None] + torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2)
    patches = sample(crops, index, transform(frames, lattice.flatten(1, 3))).reshape(lattice.shape[:4]) / WHITE
    features = describe(patches)
    sound = features.ndim == 3 and features.shape[1] == points.shape[1] and features.shape[2] <= FEATURES
    require(
        sound, f"a descriptor returns (N, K, D) with D up to {FEATURES}, not (N, {str(list(features.shape[1:]))[1:-1]})"
    )
    return functional.pad(features.float(), [0, FEATURES - features.shape[2]])
