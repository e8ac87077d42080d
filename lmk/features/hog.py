"""Histograms of oriented gradients around landmarks."""

import math

import torch
from torch import Tensor

from lmk import core
from lmk.backend import kernels_for
from lmk.features.constants import BLOCKS, CELLS, FARTHEST, FEATURES, NOISE_FLOOR, PATCH, REACH
from lmk.features.kernels.examples import hog_examples
from lmk.features.kernels.twins import Twins
from lmk.features.patches import sample
from lmk.geometry import transform

_PATCHES_AT_ONCE = 4096


def level_for(patch: float) -> int:
    """The pyramid's level for a patch of so many pixels, where a frame's pixels lie 1.4 to 2.8 of the level's apart.

    Blur costs more accuracy than a little aliasing.
    """
    return max(math.floor(math.log2(patch / PATCH) - 0.5), 0)


def hog(crops: Tensor, index: Tensor, frames: Tensor, points: Tensor) -> Tensor:
    """Describe landmarks with the device's fused kernel. ``hog_reference`` defines the result."""
    if torch.compiler.is_exporting():
        return hog_reference(crops, index, frames, points)
    if kernels_for(crops.device) == "core":
        features = torch.empty(*points.shape[:2], FEATURES, dtype=torch.float32)
        core.hog(crops, crops.shape[1], index, frames, points, points.shape[1], features)
        return features
    return HOG(crops.device, crops, index, frames, points)


def _hog_in_parts(crops: Tensor, index: Tensor, frames: Tensor, points: Tensor) -> Tensor:
    at_once = max(1, _PATCHES_AT_ONCE // points.shape[1])
    parts = zip(index.split(at_once), frames.split(at_once), points.split(at_once), strict=True)
    return torch.cat([hog_reference(crops, *part) for part in parts])


def hog_reference(crops: Tensor, index: Tensor, frames: Tensor, points: Tensor) -> Tensor:
    """The square roots of the shares that 4×4 cells × 8 signed orientations have in a patch's gradients.

    Gradients are taken on the whole-numbered pixels of a frame that all of an instance's landmarks share. Only the
    cells' windows move with a landmark, so a kernel can compute the gradients once for them all.

    Args:
        crops: ``(M, S, S)`` int16.
        index: ``(N,)``, each instance's crop, from 0 to M - 1.
        frames: ``(N, 2, 3)``, from frame pixels to crop pixels.
        points: ``(N, K, 2)``, in frame pixels.
    Returns:
        ``(N, K, 128)``, ordered by cell row, cell column, orientation.
    """
    count, landmarks = points.shape[:2]
    position = points.nan_to_num(-FARTHEST).clamp(-FARTHEST, FARTHEST) / 2 - REACH
    first = position.floor()  # (N, K, 2), in blocks

    steps = torch.arange(-1, 2 * BLOCKS + 1, device=points.device)  # a pixel more on each side, for the gradients
    tile = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2)
    lattice = 2 * first[:, :, None, None] + tile  # (N, K, 22, 22, 2)
    grey = sample(crops, index, transform(frames, lattice.flatten(1, 3))).reshape(lattice.shape[:4])

    channels = _orient(grey[..., 1:-1, 2:] - grey[..., 1:-1, :-2], grey[..., 2:, 1:-1] - grey[..., :-2, 1:-1])
    across, down = _cell_windows(position - first).unbind(2)  # (N, K, 4, 20) each
    cells = torch.einsum("nkay,nkyxo,nkbx->nkabo", down, channels, across).reshape(count, landmarks, FEATURES)
    return (cells / (cells.sum(2, keepdim=True) + NOISE_FLOOR)).sqrt()


def _orient(dx: Tensor, dy: Tensor) -> Tensor:
    """Split each gradient between the two nearest of 8 directions, from +x towards +y, with no angle computed.

    >>> _orient(torch.tensor(3.0), torch.tensor(1.0))
    tensor([2.0000, 1.4142, 0.0000, 0.0000, 0.0000, 0.0000, 0.0000, 0.0000])
    """
    channels = []
    for _ in range(4):
        channels += [dx - dy.abs(), 2**0.5 * torch.minimum(dx, dy)]
        dx, dy = dy, -dx
    return torch.stack(channels, -1).clamp(min=0)


def _cell_windows(offset: Tensor) -> Tensor:
    """Each cell's weight on each of the 20 pixels along an axis, for a landmark ``offset`` blocks past its first."""
    centres = offset[..., None] + 1 + 2 * torch.arange(CELLS, device=offset.device)
    blocks = torch.arange(2 * BLOCKS, device=offset.device) // 2
    return (1 - (blocks - centres[..., None]).abs() / 2).clamp(min=0)


HOG = Twins("HOG", "lmk.features.kernels.hog_triton.hog", _hog_in_parts, hog_examples, 2e-3)
