"""``hog_reference`` as one fused CPU kernel: warp, gradients, orientations, cells and normalisation."""

import numpy as np
import torch
from torch import Tensor

from lmk.backend import split_over_threads
from lmk.features.constants import BLOCKS, CELLS, FARTHEST, FEATURES, NOISE_FLOOR, ORIENTATIONS, REACH
from lmk.features.kernels import simd
from lmk.features.kernels.compiling import inlined, kernel
from lmk.features.kernels.simd import LANES, Vector

# Blocks across a landmark's own tile: one more than it reads, for the gradients at the edge.
_TILE = BLOCKS + 1


def hog(crops: Tensor, index: Tensor, frames: Tensor, points: Tensor) -> Tensor:
    features = torch.empty(*points.shape[:2], FEATURES, dtype=torch.float32)
    arrays = [tensor.contiguous().numpy() for tensor in (crops, index, frames, points, features)]
    split_over_threads(lambda start, stop: describe(*arrays, start, stop), len(points))
    return features


@kernel
def describe(
    crops: np.ndarray, index: np.ndarray, frames: np.ndarray, points: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    landmarks = points.shape[1]
    room = landmarks * _TILE * _TILE
    phases = np.empty(4 * (room + 2 * LANES), np.float32)
    blocks = np.empty((room + LANES) * ORIENTATIONS, np.float32)
    first = np.empty((2, landmarks), np.int64)
    offset = np.empty((2, landmarks), np.float32)
    for n in range(start, stop):
        for k in range(landmarks):
            for axis in range(2):
                value = points[n, k, axis]
                position = np.float32(min(value, FARTHEST) if value > -FARTHEST else -FARTHEST) / 2 - REACH
                first[axis, k] = np.floor(position)
                offset[axis, k] = position - first[axis, k]
        left, top = first[0].min(), first[1].min()
        width, height = first[0].max() - left + _TILE, first[1].max() - top + _TILE
        # Crowded landmarks share one tile; scattered ones cost less with a tile each.
        shared = width * height <= room
        if not shared:
            width = height = _TILE
        for k in range(landmarks):
            if not shared:
                left, top = first[0, k], first[1, k]
            if k == 0 or not shared:
                _warp(crops, index[n], frames[n], left, top, width, height, phases)
                _sum_orientations(phases, width, height, blocks)
            corner = (first[1, k] - top) * width + first[0, k] - left
            _pool(blocks, corner, width, offset[0, k], offset[1, k], out, (n * landmarks + k) * FEATURES)


@kernel
def _warp(
    crops: np.ndarray, crop: int, frame: np.ndarray, left: int, top: int, width: int, height: int, phases: np.ndarray
) -> None:
    """Sample a tile into four planes, one for each place in a 2×2 block, so that later sums need no shuffles.

    Plane ``2 * p + q`` holds, at ``row * width + column``, frame pixel ``(2 * column + q - 1, 2 * row + p - 1)``.
    """
    plane = len(phases) // 4
    xx, xy, x0, yx, yy, y0 = frame[0, 0], frame[0, 1], frame[0, 2], frame[1, 0], frame[1, 1], frame[1, 2]
    for at in range(0, width * height + LANES, LANES):
        column = simd.lane_numbers() + at % width
        wraps = simd.floor((column + 0.5) * (1 / width))
        column, row = column - wraps * width, wraps + at // width
        for phase in range(4):
            u = column * 2 + (2 * left + (phase & 1) - 1)
            v = row * 2 + (2 * top + (phase >> 1) - 1)
            simd.store(phases, phase * plane + at, simd.sample(crops, crop, u * xx + x0 + v * xy, u * yx + y0 + v * yy))


@inlined
def _pixels(phases: np.ndarray, width: int, at: int, row: int, column: int) -> Vector:
    """Of 16 blocks, the pixel at (row, column) of the 4×4 that hold a block and its border."""
    plane = (row & 1) * 2 + (column & 1)
    return simd.load(phases, plane * (len(phases) // 4) + at + (row >> 1) * width + (column >> 1))


@kernel
def _sum_orientations(phases: np.ndarray, width: int, height: int, blocks: np.ndarray) -> None:
    """Each block's 8 orientation sums, side by side. The tile's last row and column stay meaningless."""
    zero = simd.lane_numbers() * 0
    for at in range(0, width * (height - 1), LANES):
        e = se = s = sw = w = nw = n = ne = zero
        for row in range(1, 3):
            for column in range(1, 3):
                dx = _pixels(phases, width, at, row, column + 1) - _pixels(phases, width, at, row, column - 1)
                dy = _pixels(phases, width, at, row + 1, column) - _pixels(phases, width, at, row - 1, column)
                back, up, wide, tall = zero - dx, zero - dy, simd.absolute(dx), simd.absolute(dy)
                e, w = e + simd.maximum(dx - tall, zero), w + simd.maximum(back - tall, zero)
                s, n = s + simd.maximum(dy - wide, zero), n + simd.maximum(up - wide, zero)
                se = se + simd.maximum(simd.minimum(dx, dy), zero)
                sw = sw + simd.maximum(simd.minimum(back, dy), zero)
                nw = nw + simd.maximum(simd.minimum(back, up), zero)
                ne = ne + simd.maximum(simd.minimum(dx, up), zero)
        root = 2**0.5
        ordered = simd.interleave((e, se * root, s, sw * root, w, nw * root, n, ne * root))
        for part in range(ORIENTATIONS):
            simd.store(blocks, at * ORIENTATIONS + part * LANES, ordered[part])


@inlined
def _down_a_cell(blocks: np.ndarray, at: int, stride: int, below: float) -> Vector:
    """Two neighbouring columns of blocks, summed under a cell's vertical window."""
    half, one = below * np.float32(0.5), np.float32(0.5)
    return (
        simd.load(blocks, at) * (one - half)
        + simd.load(blocks, at + stride) * (one + one - half)
        + simd.load(blocks, at + 2 * stride) * (one + half)
        + simd.load(blocks, at + 3 * stride) * half
    )


@inlined
def _pool(blocks: np.ndarray, corner: int, width: int, right: float, below: float, out: np.ndarray, at: int) -> None:
    """One landmark's descriptor. A vector holds the orientations of two blocks, or of two cells."""
    stride = width * ORIENTATIONS
    rising = simd.low_halves((1 - right) / 2, (2 - right) / 2)
    falling = 1 - rising
    sums = rising * 0
    for row in range(CELLS):
        source = corner * ORIENTATIONS + 2 * row * stride
        before = _down_a_cell(blocks, source, stride, below)
        for pair in range(CELLS // 2):
            middle = _down_a_cell(blocks, source + (2 * pair + 1) * LANES, stride, below)
            after = _down_a_cell(blocks, source + (2 * pair + 2) * LANES, stride, below)
            a, b = before * rising + middle * falling, middle * rising + after * falling
            cells = simd.low_halves(a, b) + simd.high_halves(a, b)
            simd.store(out, at + (2 * row + pair) * LANES, cells)
            sums, before = sums + cells, after
    share = 1 / (simd.total(sums) + NOISE_FLOOR)
    for part in range(at, at + FEATURES, LANES):
        simd.store(out, part, simd.sqrt(simd.load(out, part) * share))
