"""Mixing the samples of a batch, by mixup and CutMix. Each sample takes a share of the one before it."""

import math

import torch
from torch import Tensor

from lmk import core
from lmk.augment.transfers import upload
from lmk.backend import kernels_for

_CUT_SHARPNESS = 8  # the slope of the sigmoid across a cut, in a shape of size 1


def cutmix_shares(shares: Tensor, shape: Tensor, chance: float, generator: torch.Generator) -> Tensor:
    """Some rows of ``(n, K)`` shares become 0 on one side of a random line through the shape, and 1 on the other.

    What a landmark looks like then says little of whose the far landmarks are.
    """
    chosen, spot, angle = torch.rand(3, len(shares), 1, generator=generator)
    across = (2 * math.pi * angle).cos() * shape[:, 0] + (2 * math.pi * angle).sin() * shape[:, 1]
    cuts = ((across - across.gather(1, (spot * len(shape)).long())) * _CUT_SHARPNESS).sigmoid()
    return torch.where(upload(chosen < chance, shares.device), upload(cuts, shares.device), shares)


def mixed(values: Tensor, shares: Tensor) -> Tensor:
    """Each row of ``(n,)`` or ``(n, K, …)``, with its ``(n, K)`` shares of the row before it. It works in place."""
    shares = shares.mean(1) if values.ndim == 1 else shares.reshape(*shares.shape, *[1] * (values.ndim - 2))
    return values.lerp_(values.roll(1, 0), shares.to(values.dtype))


def mixed_features(features: Tensor, rows: Tensor, shares: Tensor, noise: Tensor, starts: Tensor) -> Tensor:
    """``(n, S, D)``: these rows of the features, mixed by ``(n, S)`` shares, plus the flat noise from each start."""
    if kernels_for(features.device) == "core" and features.dtype == torch.float16:
        out = torch.empty(features.shape[1], len(rows), features.shape[2], dtype=torch.float32)
        halves = features.view(torch.int16)
        core.mix_features(halves, *features.shape[1:], rows, len(rows), shares, noise, starts, out)
        return out.transpose(0, 1)  # as the first layer reads them
    batch = mixed(features.index_select(0, rows).float(), shares)
    return batch.add_(noise.unfold(0, batch[0].numel(), 1)[starts].view_as(batch))
