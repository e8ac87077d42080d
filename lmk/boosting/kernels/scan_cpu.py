"""``Detectors.scan_reference`` as a fused CPU kernel: 16 windows at a time, until none of them is left."""

import numpy as np
import torch
from torch import Tensor

from lmk.backend import split_over_threads
from lmk.boosting.detectors import BINS, REJECTION, Detectors
from lmk.features.haar import VARIANCE_FLOOR
from lmk.features.kernels import simd
from lmk.features.kernels.haar_cpu import difference, flatten_features
from lmk.features.kernels.simd import LANES, kernel


def scan(detectors: Detectors, integrals: Tensor, origins: Tensor, span: int) -> Tensor:
    scores = torch.empty(len(integrals), len(origins), span, span, dtype=torch.float32)
    offsets, weights = flatten_features(detectors.features.flatten(0, 1), integrals.shape[3])
    binning = detectors.binning.flatten(0, 1)
    learners = offsets, torch.cat([weights * binning[:, :1], binning[:, 1:]], 1), detectors.tables
    arrays = [tensor.contiguous().numpy() for tensor in (integrals, origins, *learners, detectors.thresholds, scores)]
    levels, window = np.array(detectors.levels), detectors.window
    split_over_threads(lambda start, stop: _scan(*arrays, levels, window, start, stop), len(integrals) * len(origins))
    return scores


@kernel
def _scan(
    integrals: np.ndarray,
    origins: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    tables: np.ndarray,
    thresholds: np.ndarray,
    out: np.ndarray,
    levels: np.ndarray,
    window: int,
    start: int,
    stop: int,
) -> None:
    stride, span = integrals.shape[3], out.shape[3]
    plane, down, share = integrals.shape[2] * stride, window * stride, 1 / window**2
    zero = simd.lane_numbers() * 0
    for task in range(start, stop):
        n, g = divmod(task, len(origins))
        for place in range(0, span * span, LANES):
            at = 2 * n * plane + (origins[g, 1] + place // span) * stride + origins[g, 0] + place % span
            mean = simd.box_sums(integrals, at, at + window, at + down, at + down + window) * share
            on = at + plane
            square = simd.box_sums(integrals, on, on + window, on + down, on + down + window) * share
            contrast = 1 / simd.sqrt(square - mean * mean + VARIANCE_FLOOR)
            score, alive, first = zero, zero + 1, g * tables.shape[1]
            for level in range(len(levels)):
                if simd.total(alive) > 0:
                    gain = zero
                    for f in range(first, first + levels[level]):
                        bins = difference(integrals, at, offsets, weights, f) * contrast + weights[f, 2]
                        bins = simd.minimum(simd.maximum(bins, 0), BINS - 1)
                        gain = gain + simd.look_up(simd.load(tables, f * BINS), bins)
                    score, first = score + gain * alive, first + levels[level]
                    alive = alive * simd.at_least(score, thresholds[g, level])
                score = score - (1 - alive) * REJECTION
            simd.store(out, task * span * span + place, score)
