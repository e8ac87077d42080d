"""``Detectors.scan_reference`` as a fused CPU kernel: 16 windows at a time, until none of them is left."""

import numpy as np
import torch
from torch import Tensor

from lmk.backend import split_over_threads
from lmk.boosting.detectors import BINS, REJECTION, Detectors
from lmk.features.haar import VARIANCE_FLOOR
from lmk.features.kernels import simd
from lmk.features.kernels.compiling import inlined, kernel
from lmk.features.kernels.haar_cpu import difference, flatten_features
from lmk.features.kernels.simd import LANES, Places, Vector

_FEWEST_ROWS = 32  # that are worth a thread


def scan(detectors: Detectors, integrals: Tensor, origins: Tensor, spans: tuple[int, int]) -> Tensor:
    scores = torch.empty(len(integrals), len(origins), *spans, dtype=torch.float32)
    arrays = [tensor.contiguous().numpy() for tensor in (integrals, origins, scores)]
    cascades = packed(detectors, integrals.shape[3]), np.array(detectors.levels), detectors.window
    rows = len(integrals) * len(origins) * spans[0]
    split_over_threads(lambda start, stop: _scan(*arrays, *cascades, start, stop), rows, _FEWEST_ROWS)
    return scores


def packed(detectors: Detectors, stride: int) -> tuple[np.ndarray, ...]:
    """All the learners' corners and weights, their tables, and the thresholds."""
    offsets, weights = flatten_features(detectors.features.numpy(), stride)
    binning = detectors.binning.numpy().reshape(-1, 2)
    weights = np.concatenate([weights * binning[:, :1], binning[:, 1:]], 1)
    return offsets, weights, detectors.tables.numpy(), detectors.thresholds.numpy()


@kernel
def _scan(
    integrals: np.ndarray,
    origins: np.ndarray,
    out: np.ndarray,
    learners: tuple,
    levels: np.ndarray,
    window: int,
    start: int,
    stop: int,
) -> None:
    stride, rows, columns = integrals.shape[3], out.shape[2], out.shape[3]
    plane = integrals.shape[2] * stride
    for task in range(start, stop):
        n, g = divmod(task // rows, len(origins))
        for column in range(0, columns, LANES):
            at = 2 * n * plane + (origins[g, 1] + task % rows) * stride + origins[g, 0] + column
            contrast = inverse_contrast(integrals, at, plane, stride, window)
            simd.store(out, task * columns + column, score_windows(integrals, at, contrast, learners, levels, g))


@inlined
def inverse_contrast(integrals: np.ndarray, at: int, plane: int, stride: int, window: int) -> Vector:
    """Of 16 neighbouring windows. The sums of squares lie ``plane`` after the sums."""
    down, share = window * stride, 1 / window**2
    mean = simd.box_sums(integrals, at, 0, window, down, down + window) * share
    square = simd.box_sums(integrals, at + plane, 0, window, down, down + window) * share
    return 1 / simd.sqrt(square - mean * mean + VARIANCE_FLOOR)


@inlined
def score_windows(
    integrals: np.ndarray, at: int, contrast: Vector, learners: tuple, levels: np.ndarray, g: int
) -> Vector:
    """These levels of cascade ``g``, on 16 neighbouring windows."""
    (_, _, tables, thresholds), score = learners, simd.lane_numbers() * 0
    alive, first = score + 1, g * tables.shape[1]
    for level in range(len(levels)):
        score = score + votes(integrals, at, contrast, learners, first, first + levels[level]) * alive
        alive, first = alive * simd.at_least(score, thresholds[g, level]), first + levels[level]
        if simd.bits(alive) == 0:
            return score - (len(levels) - level) * REJECTION
        score = score - (1 - alive) * REJECTION
    return score


@inlined
def votes(integrals: np.ndarray, at: Places, contrast: Vector, learners: tuple, first: int, stop: int) -> Vector:
    """What a range of learners adds to 16 windows' scores."""
    (offsets, weights, tables, _), gain = learners, simd.lane_numbers() * 0
    for f in range(first, stop):
        bins = difference(integrals, at, offsets, weights, f) * contrast + simd.element(weights, 3 * f + 2)
        gain = gain + simd.look_up(simd.load(tables, f * BINS), simd.minimum(simd.maximum(bins, 0), BINS - 1))
    return gain
