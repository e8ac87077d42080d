"""``message_reference`` as a fused CPU kernel, which stores no pair's score."""

import numpy as np
import torch
from torch import Tensor

from lmk.backend import split_over_threads
from lmk.features.kernels import simd
from lmk.features.kernels.simd import LANES, kernel

_WORTH_A_THREAD = 64  # instances


def message(scores: Tensor, sources: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    best = torch.empty(targets.shape[:2], dtype=torch.float32)
    arrays = [tensor.contiguous().numpy() for tensor in (scores, sources, targets, weights, best)]
    split_over_threads(lambda start, stop: _message(*arrays, start, stop), len(best), least=_WORTH_A_THREAD)
    return best


@kernel
def _message(
    scores: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    count = targets.shape[1]
    xs, ys, best = (
        np.zeros(count + LANES, np.float32),
        np.zeros(count + LANES, np.float32),
        np.empty(count + LANES, np.float32),
    )
    for n in range(start, stop):
        for target in range(count):
            xs[target], ys[target], best[target] = targets[n, target, 0], targets[n, target, 1], -np.inf
        for source in range(sources.shape[1]):
            score, x, y = scores[n, source], sources[n, source, 0], sources[n, source, 1]
            if score > -np.inf:
                for at in range(0, count, LANES):
                    dx, dy = x - simd.load(xs, at), y - simd.load(ys, at)
                    pair = dx * (dx * weights[2] + weights[0]) + (dy * (dy * weights[3] + weights[1]) + score)
                    simd.store(best, at, simd.maximum(pair, simd.load(best, at)))
        for target in range(count):
            out[n, target] = best[target]
