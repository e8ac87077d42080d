"""Real AdaBoost (Schapire and Singer), with look-up tables (LUTs) as weak learners."""

from typing import NamedTuple

import torch
from torch import Tensor

from lmk import core
from lmk.backend import kernels_for
from lmk.boosting.detectors import BINS, Learners, to_bins
from lmk.features.haar import patch_responses

# Weights are summed as integers, so that the order of a GPU's additions cannot change the model.
_WEIGHT_UNIT = 1 << 24
_PATCHES_AT_ONCE = 2048
_BINNED_DEVIATIONS = 2.5  # the bins reach this far on both sides of a feature's mean


class BoostedLevel(NamedTuple):
    learners: Learners
    losses: Tensor  # (T,): the exponential loss after each learner, as a share of the loss before the first


def weighted_histograms(bins: Tensor, weights: Tensor) -> Tensor:
    """``(F, BINS)``: for each row of ``(F, N)`` uint8 bins, the sum of the ``(N,)`` int64 weights in each bin."""
    if kernels_for(bins.device) == "core":
        samples, histograms = weights.nonzero()[:, 0], torch.empty(len(bins), BINS, dtype=torch.long)
        core.weighted_histograms(bins, len(weights), samples, weights[samples], len(samples), histograms)
        return histograms
    return weights.new_zeros(len(bins), BINS).scatter_add_(1, bins.long(), weights.expand(len(bins), -1))


def fit_lut(positive: Tensor, negative: Tensor, smoothing: float) -> tuple[Tensor, Tensor]:
    """The LUT weak learner: the feature that lowers the exponential loss most, and half the log odds of each bin.

    Args:
        positive, negative: ``(F, BINS)``, each class's weight in each feature's bins.
    """
    best = (positive * negative).sqrt().sum(1).argmin(0, keepdim=True)
    return best, ((positive[best] + smoothing) / (negative[best] + smoothing)).log()[0] / 2


def boost(
    patches: tuple[Tensor, Tensor],
    log_weights: tuple[Tensor, Tensor],
    features: Tensor,
    rounds: int,
    smoothing: float,
) -> BoostedLevel:
    """Add ``rounds`` learners. Each round scores every feature, and takes the one that lowers the loss most.

    Args:
        patches: the positives and the negatives, each ``(n, window, window)`` uint8.
        log_weights: ``(n,)`` for each. Both classes get the same total weight.
        features: ``(F, 2, 4)``, to choose from.
        smoothing: added to each bin's weight of both classes, to keep a nearly empty bin's score small.
    """
    sample = torch.cat([patch_responses(each[:: 1 + len(each) // 512], features) for each in patches], 1)
    scale = BINS / (2 * _BINNED_DEVIATIONS * sample.std(1) + 1e-3)
    binning = torch.stack([scale, BINS / 2 - sample.mean(1) * scale], 1)
    bins = [_binned(each, features, binning) for each in patches]

    def histograms(own: Tensor, weights: Tensor) -> Tensor:
        return weighted_histograms(own, (weights * _WEIGHT_UNIT).round().long()) / _WEIGHT_UNIT

    weights = [each.softmax(0) for each in log_weights]
    chosen, tables, shrinkages = [], [], []
    for _ in range(rounds):
        positive, negative = map(histograms, bins, weights)
        best, table = fit_lut(positive, negative, smoothing)
        fallen = [each[best][0] for each in bins]
        weights = [
            weight * (sign * table)[each.long()].exp()
            for sign, weight, each in zip((-1, 1), weights, fallen, strict=True)
        ]
        totals = [weight.sum() for weight in weights]
        weights = [weight / total for weight, total in zip(weights, totals, strict=True)]
        chosen.append(best)
        tables.append(table)
        shrinkages.append((totals[0] * totals[1]).sqrt())
    picks = torch.cat(chosen)
    return BoostedLevel(
        Learners(features[picks], binning[picks], torch.stack(tables)), torch.stack(shrinkages).cumprod(0)
    )


def _binned(patches: Tensor, features: Tensor, binning: Tensor) -> Tensor:
    """``(F, n)``. The kernel takes bytes, and a scatter takes long integers."""
    dtype = torch.uint8 if patches.is_cpu else torch.long
    bins = torch.empty(len(features), len(patches), dtype=dtype, device=patches.device)
    for some in (slice(start, start + _PATCHES_AT_ONCE) for start in range(0, len(patches), _PATCHES_AT_ONCE)):
        bins[:, some] = to_bins(patch_responses(patches[some], features), binning)
    return bins


def boosting_bytes(patches: int, window: int, features: int) -> int:
    """What ``boost`` holds on the CPU, with that many patches of both classes."""
    return patches * (window**2 + features) + _PATCHES_AT_ONCE * (9 * features + 8 * (window + 1) ** 2)


def patch_scores(learners: Learners, patches: Tensor) -> Tensor:
    """``(n,)``: what one cascade's learners add to each patch's score."""
    return learners.tables.gather(1, _binned(patches, learners.features, learners.binning).long()).sum(0)
