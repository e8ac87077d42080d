"""A stage whose head a user has registered."""

import math

import torch

from lmk.features.constants import FEATURES
from lmk.registry import registered
from lmk.regression.closed_form.samples import Fit, Samples
from lmk.regression.heads import CustomHead

_MOST_PATCHES = 1 << 20  # whose descriptors are held at once: 512 MB


def custom_bytes(samples: int, landmarks: int) -> int:
    """The descriptors that ``fit_custom`` collects. What the head itself takes is not known."""
    return 2 * 4 * FEATURES * min(samples * landmarks, _MOST_PATCHES)


def fit_custom(samples: Samples, name: str) -> Fit:
    """It never sees the validation fold."""
    rows = torch.cat(list(samples.folds[1:]))
    rows = rows[:: math.ceil(len(rows) * samples.offsets.shape[1] / _MOST_PATCHES) | 1]  # odd, as mirroring alternates
    features, moves = samples.collect(rows, lambda batch: batch.features), torch.zeros_like(samples.targets)
    with torch.enable_grad():
        fitted = registered("head", name).fit(
            features, samples.offsets[rows], samples.targets[rows].unflatten(1, (-1, 2))
        )
    head = CustomHead(name, fitted.eval())
    for batch in samples.batches(torch.cat(list(samples.folds))):
        moves[batch.rows] = head(batch.features, batch.offsets).flatten(1)
    return Fit(head, samples.distributed.all_reduce(moves))
