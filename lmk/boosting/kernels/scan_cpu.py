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

_FEWEST_ROWS = 32  # that are worth a thread


def scan(detectors: Detectors, integrals: Tensor, origins: Tensor, spans: tuple[int, int]) -> Tensor:
    scores = torch.empty(len(integrals), len(origins), *spans, dtype=torch.float32)
    offsets, weights = flatten_features(detectors.features.flatten(0, 1), integrals.shape[3])
    binning = detectors.binning.flatten(0, 1)
    learners = offsets, torch.cat([weights * binning[:, :1], binning[:, 1:]], 1), detectors.tables
    arrays = [tensor.contiguous().numpy() for tensor in (integrals, origins, *learners, detectors.thresholds, scores)]
    levels, window = np.array(detectors.levels), detectors.window
    rows = len(integrals) * len(origins) * spans[0]
    split_over_threads(lambda start, stop: _scan(*arrays, levels, window, start, stop), rows, _FEWEST_ROWS)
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
    stride, rows, columns = integrals.shape[3], out.shape[2], out.shape[3]
    plane, down, share = integrals.shape[2] * stride, window * stride, 1 / window**2
    zero = simd.lane_numbers() * 0
    for task in range(start, stop):
        n, g = divmod(task // rows, len(origins))
        for column in range(0, columns, LANES):
            at = 2 * n * plane + (origins[g, 1] + task % rows) * stride + origins[g, 0] + column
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
            simd.store(out, task * columns + column, score)
