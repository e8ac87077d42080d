"""``Detectors.scan_reference`` as one Triton kernel. A program scans neighbouring windows until none is left."""

import triton
import triton.language as tl
from torch import Tensor

from lmk.boosting import detectors as definition
from lmk.features import haar
from lmk.features.kernels.hog_triton import clamp
from lmk.features.kernels.twins import launch

_AT_ONCE = 64
_WINDOWS = tl.constexpr(_AT_ONCE)
_BINS = tl.constexpr(definition.BINS)
_REJECTION = tl.constexpr(definition.REJECTION)
_VARIANCE_FLOOR = tl.constexpr(haar.VARIANCE_FLOOR)


def launch_scan(detectors: definition.Detectors, integrals: Tensor, origins: Tensor, spans: tuple[int, int]) -> Tensor:
    scores = detectors.tables.new_empty(len(integrals), len(origins), *spans)
    tiles = triton.cdiv(spans[0] * spans[1], _AT_ONCE)
    tensors = integrals.contiguous(), origins.contiguous(), *detectors.buffers(), scores
    sizes = *detectors.tables.shape[:2], len(detectors.levels), detectors.window, *integrals.shape[2:], *spans, tiles
    launch(score_windows, (len(integrals) * len(origins) * tiles,), *tensors, *sizes, num_warps=2)
    return scores


@triton.jit(
    do_not_specialize=["groups", "learners", "levels", "window", "height", "stride", "rows", "columns", "tiles"]
)
def score_windows(
    integrals: tl.tensor,
    origins: tl.tensor,
    features: tl.tensor,
    binning: tl.tensor,
    tables: tl.tensor,
    thresholds: tl.tensor,
    ends: tl.tensor,
    scores: tl.tensor,
    groups: tl.tensor,
    learners: tl.tensor,
    levels: tl.tensor,
    window: tl.tensor,
    height: tl.tensor,
    stride: tl.tensor,
    rows: tl.tensor,
    columns: tl.tensor,
    tiles: tl.tensor,
) -> None:
    grid = (tl.program_id(0) // tiles).to(tl.int64)
    group, places = grid % groups, tl.program_id(0) % tiles * _WINDOWS + tl.arange(0, _WINDOWS)
    inside = places < rows * columns
    x, y = tl.load(origins + 2 * group) + places % columns, tl.load(origins + 2 * group + 1) + places // columns
    sums = integrals + (grid // groups * 2 * height + y) * stride + x
    mean = _mean(sums, stride, 0, 0, window, window, inside)
    square = _mean(sums + height * stride, stride, 0, 0, window, window, inside)
    contrast = 1 / tl.sqrt(square - mean * mean + _VARIANCE_FLOOR)

    score, alive, level, learner = tl.zeros((_WINDOWS,), tl.float32), inside, 0, group * learners
    while level < levels:
        end = tl.where(tl.max(alive.to(tl.int32)) > 0, group * learners + tl.load(ends + level), learner)
        while learner < end:
            response = _rectangle(sums, stride, features + 8 * learner, alive)
            response -= _rectangle(sums, stride, features + 8 * learner + 4, alive)
            bins = response * contrast * tl.load(binning + 2 * learner) + tl.load(binning + 2 * learner + 1)
            score += tl.load(tables + learner * _BINS + clamp(bins, 0.0, _BINS - 1.0).to(tl.int32), alive, 0.0)
            learner += 1
        alive = alive & (score >= tl.load(thresholds + group * levels + level))
        score = tl.where(alive, score, score - _REJECTION)
        level += 1
    tl.store(scores + grid * rows * columns + places, score, inside)


@triton.jit
def _rectangle(sums: tl.tensor, stride: tl.tensor, edges: tl.tensor, mask: tl.tensor) -> tl.tensor:
    return _mean(sums, stride, tl.load(edges), tl.load(edges + 1), tl.load(edges + 2), tl.load(edges + 3), mask)


@triton.jit
def _mean(
    sums: tl.tensor, stride: tl.tensor, x0: tl.tensor, y0: tl.tensor, x1: tl.tensor, y1: tl.tensor, mask: tl.tensor
) -> tl.tensor:
    upper = tl.load(sums + y0 * stride + x1, mask, 0) - tl.load(sums + y0 * stride + x0, mask, 0)
    lower = tl.load(sums + y1 * stride + x1, mask, 0) - tl.load(sums + y1 * stride + x0, mask, 0)
    return (lower - upper).to(tl.float32) / ((x1 - x0) * (y1 - y0)).to(tl.float32)
