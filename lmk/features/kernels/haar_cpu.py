"""Integral images, and Haar-like features of many patches, as fused CPU kernels."""

import numpy as np
import torch
from torch import Tensor

from lmk.backend import split_over_threads
from lmk.features.kernels import simd
from lmk.features.kernels.compiling import inlined, kernel
from lmk.features.kernels.simd import LANES, Places, Vector


def integral_images(grey: Tensor) -> Tensor:
    integrals = torch.empty(len(grey), 2, grey.shape[1] + 1, grey.shape[2] + 1, dtype=torch.int32)
    source, target = grey.contiguous().numpy(), integrals.numpy()
    split_over_threads(lambda start, stop: _integrate(source[start:stop], target[start:stop]), len(grey))
    return integrals


@kernel
def _integrate(grey: np.ndarray, integrals: np.ndarray) -> None:
    for n in range(len(grey)):
        sums, squares = integrals[n, 0], integrals[n, 1]
        sums[0], squares[0] = 0, 0
        for y in range(grey.shape[1]):
            sums[y + 1, 0] = squares[y + 1, 0] = row_sum = row_square = 0
            for x in range(grey.shape[2]):
                value: int = grey[n, y, x] + 0  # widened, before it is squared
                row_sum, row_square = row_sum + value, row_square + value * value
                sums[y + 1, x + 1], squares[y + 1, x + 1] = sums[y, x + 1] + row_sum, squares[y, x + 1] + row_square


def patch_responses(integrals: Tensor, features: Tensor, contrast: Tensor) -> Tensor:
    count, side = len(integrals), integrals.shape[3]
    spare = -count % LANES
    # With 16 patches side by side, they are one wide image, and a feature of them all is one vector.
    lanes = torch.nn.functional.pad(integrals[:, 0].flatten(1), (0, 0, 0, spare)).unflatten(0, (-1, LANES)).mT
    out = torch.empty(len(features), count + spare, dtype=torch.float32)
    offsets, weights = flatten_features(features.numpy(), side)
    scales = torch.nn.functional.pad(contrast, (0, spare))
    arrays = lanes.contiguous().numpy(), offsets * LANES, weights, scales.contiguous().numpy(), out.numpy()
    split_over_threads(lambda start, stop: _respond(*arrays, start, stop), len(lanes))
    return out[:, :count]


def flatten_features(features: np.ndarray, stride: int) -> tuple[np.ndarray, np.ndarray]:
    """Of F features, ``(…, 2, 4)``: their ``(F, 8)`` corners' offsets, and one over their ``(F, 2)`` areas."""
    x0, y0, x1, y1 = features.reshape(-1, 4).T
    offsets = np.stack([y0 * stride + x0, y0 * stride + x1, y1 * stride + x0, y1 * stride + x1], 1)
    return offsets.reshape(-1, 8), 1 / ((x1 - x0) * (y1 - y0)).astype(np.float32).reshape(-1, 2)


@inlined
def difference(integral: np.ndarray, at: Places, offsets: np.ndarray, weights: np.ndarray, f: int) -> Vector:
    """Feature ``f`` in 16 windows, before their contrast is divided out."""
    first = simd.box_sums(integral, at, offsets[f, 0], offsets[f, 1], offsets[f, 2], offsets[f, 3])
    second = simd.box_sums(integral, at, offsets[f, 4], offsets[f, 5], offsets[f, 6], offsets[f, 7])
    return first * weights[f, 0] - second * weights[f, 1]


@kernel
def _respond(
    lanes: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    scales: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    for group in range(start, stop):
        at, scale = group * lanes.shape[1] * LANES, simd.load(scales, group * LANES)
        for f in range(len(offsets)):
            simd.store(out, f * out.shape[1] + group * LANES, difference(lanes, at, offsets, weights, f) * scale)
