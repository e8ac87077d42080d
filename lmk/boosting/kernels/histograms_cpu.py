"""``weighted_histograms_reference`` as a fused CPU kernel."""

import numpy as np
import torch
from torch import Tensor

from lmk.backend import split_over_threads
from lmk.boosting.detectors import BINS
from lmk.features.kernels.compiling import kernel

_TOGETHER = 4


def weighted_histograms(bins: Tensor, weights: Tensor) -> Tensor:
    histograms = torch.empty(len(bins), BINS, dtype=torch.long)
    samples = weights.nonzero()[:, 0]
    arrays = [tensor.contiguous().numpy() for tensor in (bins, samples, weights[samples], histograms)]
    split_over_threads(lambda start, stop: _count(*arrays, start, stop), len(bins))
    return histograms


@kernel
def _count(bins: np.ndarray, samples: np.ndarray, weights: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """Several features at once, so that adding to one bin never waits for the last addition to it."""
    sums = np.empty((_TOGETHER, BINS), np.int64)
    for first in range(start, stop, _TOGETHER):
        sums[:] = 0
        a, b, c, d = (
            bins[first],
            bins[min(first + 1, stop - 1)],
            bins[min(first + 2, stop - 1)],
            bins[min(first + 3, stop - 1)],
        )
        for at in range(len(samples)):
            sample, weight = np.uint64(samples[at]), weights[at]
            sums[0, a[sample]] += weight
            sums[1, b[sample]] += weight
            sums[2, c[sample]] += weight
            sums[3, d[sample]] += weight
        for row in range(min(_TOGETHER, stop - first)):
            for place in range(BINS):
                out[first + row, place] = sums[row, place]
