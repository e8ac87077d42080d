"""Pyramid LBP: histograms of uniform local binary patterns, in 3×3 cells at three scales.

A descriptor is held as the bins of its 108 samples, a fifteenth of the numbers that its histograms have.
"""

from functools import cache

import torch
from torch import Tensor

from lmk import core
from lmk.backend import kernels_for

BLOCKS = (2, 4, 6)  # at each scale, a pattern compares the sums of 3×3 blocks this many pixels wide
GRID = 6  # samples across a scale, one block apart; a cell holds 2×2
SAMPLES = len(BLOCKS) * GRID * GRID
PATTERNS = 59  # the 58 with at most two changes around the circle, and all the others
FEATURES = SAMPLES // 4 * PATTERNS
NEIGHBOURS = ((-1, -1), (0, -1), (1, -1), (1, 0), (1, 1), (0, 1), (-1, 1), (-1, 0))


def lbp(integrals: Tensor, points: Tensor) -> Tensor:
    """``(N, P, 108)`` uint8, ordered so that each four samples in a row are a cell.

    Args:
        integrals: ``(N, 2, S + 1, S + 1)``, of square crops. A pattern that would leave the crop is moved inside.
        points: ``(N, P, 2)``, whole pixels.
    """
    if kernels_for(integrals.device) == "core":
        samples = torch.empty(*points.shape[:2], SAMPLES, dtype=torch.uint8)
        core.lbp(integrals, points, integrals.shape[3], points.shape[1], uniform_bins(), samples)
        return samples
    integral, device = integrals[:, 0], integrals.device
    sample = torch.arange(GRID * GRID, device=device)
    cell = sample // 4
    steps = torch.stack([cell % 3 * 2 + sample % 2, cell // 3 * 2 + sample // 2 % 2], 1) - GRID // 2 - 1
    scales = []
    for block in BLOCKS:
        sums = integral[:, block:, block:] - integral[:, block:, :-block]
        sums = sums - integral[:, :-block, block:] + integral[:, :-block, :-block]
        side = sums.shape[1] - 2 * block
        centre, *others = (
            sums[:, (1 + y) * block :, (1 + x) * block :][:, :side, :side] for x, y in ((0, 0), *NEIGHBOURS)
        )
        codes = torch.stack([(other > centre).to(torch.uint8) << bit for bit, other in enumerate(others)])
        x, y = (points[:, :, None] + steps * block).clamp(0, side - 1).flatten(1, 2).unbind(2)
        scales.append(codes.sum(0).flatten(1).gather(1, y * side + x).unflatten(1, (-1, GRID * GRID)))
    return _uniform_bins(device)[torch.cat(scales, 2)]


def _uniform_bins(device: torch.device) -> Tensor:
    """Each of the 256 codes' bin."""
    codes = torch.arange(256, device=device)
    changes = codes ^ ((codes >> 1) | ((codes & 1) << 7))
    uniform = ((changes[:, None] >> torch.arange(8, device=device)) & 1).sum(1) <= 2
    return torch.where(uniform, uniform.cumsum(0) - 1, PATTERNS - 1).to(torch.uint8)


@cache
def uniform_bins() -> Tensor:
    return _uniform_bins(torch.device("cpu"))


def summed_histograms(samples: Tensor) -> Tensor:
    """``(K, 1593)``: the histograms of ``(N, K, 108)`` samples, each scaled to a length of about 1, summed over N."""
    features = _features(samples.transpose(0, 1).contiguous()).flatten(1)
    counts = features.new_zeros(len(features), FEATURES)
    return counts.scatter_add_(1, features, features.new_ones(1, 1).expand_as(features)) / SAMPLES**0.5


def histogram_scores(samples: Tensor, weights: Tensor) -> Tensor:
    """``(N, K, C)``: the histograms of ``(N, K, C, 108)`` samples times ``(K, 1593)`` weights, without making them."""
    weights = weights / SAMPLES**0.5
    if kernels_for(samples.device) == "core":
        scores = torch.empty(samples.shape[:3], dtype=torch.float32)
        core.histogram_scores(samples, *samples.shape[1:3], weights, scores)
        return scores
    looked_up = weights.expand(len(samples), -1, -1).gather(2, _features(samples).flatten(2))
    return looked_up.view(samples.shape).sum(3)


def _features(samples: Tensor) -> Tensor:
    return samples + torch.arange(SAMPLES, device=samples.device) // 4 * PATTERNS
