"""What a stage's solver is given, and what it gives back."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lmk.regression.heads import Head
from lmk.regression.least_squares import Regressor
from lmk.regression.sparsity import Components, block_correlation

_BATCH = 1024
_TUNING_SAMPLES = 4096
_PICTURE_SIDE = 600


class Batch(NamedTuple):
    rows: Tensor  # (n,)
    features: Tensor  # (n, K, 128)
    offsets: Tensor  # (n, K, 2), of the current shape from the mean
    targets: Tensor  # (n, 2 * K), the moves to the truth


@dataclass(frozen=True)
class Samples:
    """One stage's training samples. Their descriptors are computed a batch at a time, and never all held."""

    describe: Callable[[Tensor], Tensor]  # rows -> (n, K, 128)
    offsets: Tensor  # (V, K, 2)
    targets: Tensor  # (V, 2 * K)
    folds: Sequence[Tensor]  # each fold's rows; the first is for validation

    def batches(self, rows: Tensor) -> Iterator[Batch]:
        for part in rows.split(_BATCH):
            yield Batch(part, self.describe(part), self.offsets[part], self.targets[part])

    def moves(self, regressors: Sequence[Regressor], inputs: Callable[[Batch], Tensor]) -> Tensor:
        """``(V, 2 * K)``: what each fold's own regressor predicts for it."""
        moves = torch.empty_like(self.targets)
        for rows, regressor in zip(self.folds, regressors, strict=True):
            for batch in self.batches(rows):
                moves[batch.rows] = regressor(inputs(batch))
        return moves


def thinned(rows: Tensor) -> Tensor:
    """Enough of these rows, evenly spread, to tune on."""
    step = math.ceil(len(rows) / _TUNING_SAMPLES)
    return rows[:: step | 1]  # odd, since plain and mirrored starts alternate


@dataclass(frozen=True)
class Findings:
    """What a solver saw and chose, on the CPU."""

    covariance: Tensor  # of the descriptors, averaged down to a picture's size
    gamma: Tensor  # (K, K)
    components: Components
    choices: dict[str, float]

    @classmethod
    def of(cls, covariance: Tensor, components: Components, choices: dict[str, float]) -> "Findings":
        picture = nn.functional.avg_pool2d(covariance[None], math.ceil(len(covariance) / _PICTURE_SIDE))[0]
        gamma = block_correlation(covariance, sum(map(len, components)))
        return cls(picture.cpu(), gamma.cpu(), components, choices)


class Fit(NamedTuple):
    head: Head
    moves: Tensor  # (V, 2 * K), for the training shapes; the validation fold's by a regressor that never saw it
    findings: Findings | None = None
    refit: "Solver | None" = None  # if the head left the validation fold out: this stage of a second cascade, on all


Solver = Callable[[Samples], Fit]
