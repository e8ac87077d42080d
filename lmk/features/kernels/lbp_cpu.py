"""``lbp_reference``, and the product of its histograms with weights, as fused CPU kernels."""

import numpy as np
import torch
from torch import Tensor

from lmk.backend import split_over_threads
from lmk.features.kernels.compiling import kernel
from lmk.features.lbp import BLOCKS, GRID, NEIGHBOURS, PATTERNS, SAMPLES


def lbp(integrals: Tensor, points: Tensor, bins: Tensor) -> Tensor:
    samples = torch.empty(*points.shape[:2], SAMPLES, dtype=torch.uint8)
    arrays = [tensor.contiguous().numpy() for tensor in (integrals, points, bins, samples)]
    split_over_threads(lambda start, stop: _describe(*arrays, start, stop), len(points))
    return samples


@kernel
def _describe(
    integrals: np.ndarray, points: np.ndarray, bins: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    stride = integrals.shape[3]
    sums, codes = np.empty(stride * stride, np.int32), np.empty(stride * stride, np.uint8)
    for n in range(start, stop):
        integral = integrals[n, 0].ravel()
        for scale, block in enumerate(BLOCKS):
            # Rows run on into each other, which spoils only the ends that no pattern reads.
            right, below, across = integral[block:], integral[block * stride :], integral[block * stride + block :]
            for at in range(len(across)):
                sums[at] = across[at] - below[at] - right[at] + integral[at]
            centre = sums[block * stride + block :]
            count = len(across) - 2 * (block * stride + block)
            codes[:] = 0
            for bit, (x, y) in enumerate(NEIGHBOURS):
                other, value = sums[(1 + y) * block * stride + (1 + x) * block :], np.uint8(1 << bit)
                for at in range(count):
                    codes[at] |= value if other[at] > centre[at] else np.uint8(0)
            last = stride - 3 * block - 1
            for p in range(points.shape[1]):
                for row in range(GRID):
                    y = min(max(points[n, p, 1] + (row - GRID // 2 - 1) * block, 0), last)
                    for column in range(GRID):
                        x = min(max(points[n, p, 0] + (column - GRID // 2 - 1) * block, 0), last)
                        sample = (row // 2 * 3 + column // 2) * 4 + row % 2 * 2 + column % 2
                        out[n, p, scale * GRID * GRID + sample] = bins[codes[np.uint64(y * stride + x)]]


def sum_weights(samples: Tensor, weights: Tensor) -> Tensor:
    scores = torch.empty(samples.shape[:3], dtype=torch.float32)
    arrays = [tensor.contiguous().numpy() for tensor in (samples, weights, scores)]
    split_over_threads(lambda start, stop: _sum_weights(*arrays, start, stop), len(samples))
    return scores


@kernel
def _sum_weights(samples: np.ndarray, weights: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    for n in range(start, stop):
        for k in range(samples.shape[1]):
            for c in range(samples.shape[2]):
                total = np.float32(0)
                for cell in range(SAMPLES // 4):
                    first, at = np.uint64(cell * PATTERNS), 4 * cell
                    total += (
                        weights[k, first + samples[n, k, c, at]] + weights[k, first + samples[n, k, c, at + 1]]
                    ) + (weights[k, first + samples[n, k, c, at + 2]] + weights[k, first + samples[n, k, c, at + 3]])
                out[n, k, c] = total
