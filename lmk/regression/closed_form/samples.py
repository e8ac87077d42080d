"""What a stage's solver is given, and what it gives back."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from lmk.features.constants import FEATURES
from lmk.regression.closed_form.least_squares import Regressor, gram_matrix
from lmk.regression.closed_form.sparsity import Components, block_correlation, membership
from lmk.regression.heads import CustomHead, LinearHead, ProjectedHead
from lmk.training.batching import Batcher
from lmk.training.distributed import Distributed
from lmk.training.run import Tensors, under

_BATCH, _BATCH_PATCHES = 1024, 1 << 18
_TUNING_SAMPLES = 4096
_PICTURE_SIDE = 600
_STORED = "covariance", "gamma", "members", "mixing"  # of the diagnostics, in a checkpoint
_ONE = torch.ones(1)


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
    per_image: int = 1
    distributed: Distributed = field(default_factory=Distributed)
    batcher: Batcher = field(default_factory=Batcher)

    def gram(self, rows: Tensor, inputs: Callable[[Batch], Tensor]) -> Tensor:
        return self.distributed.all_reduce(gram_matrix((inputs(batch), batch.targets) for batch in self.batches(rows)))

    def collect(self, rows: Tensor, inputs: Callable[[Batch], Tensor]) -> Tensor:
        """Of all these rows, whichever process owns them."""
        own = torch.cat([inputs(batch) for batch in self.batches(rows)])
        if self.distributed.world_size == 1:
            return own
        whole = own.new_zeros(len(rows), *own.shape[1:])
        whole[self.distributed.takes(rows // self.per_image)] = own
        return self.distributed.all_reduce(whole)

    def batches(self, rows: Tensor) -> Iterator[Batch]:
        """Of those that this process owns."""
        if self.distributed.world_size > 1:  # picking them waits for the device
            rows = rows[self.distributed.takes(rows // self.per_image)]

        def batch(some: slice) -> Batch:
            return Batch(part := rows[some], self.describe(part), self.offsets[part], self.targets[part])

        return self.batcher.each("computing descriptors", batch, len(rows), _at_once(self.offsets.shape[1]))

    def moves(self, regressors: Sequence[Regressor], inputs: Callable[[Batch], Tensor]) -> Tensor:
        """``(V, 2 * K)``: what each fold's own regressor predicts for it."""
        moves = torch.zeros_like(self.targets)
        for rows, regressor in zip(self.folds, regressors, strict=True):
            for batch in self.batches(rows):
                moves[batch.rows] = regressor(inputs(batch))
        return self.distributed.all_reduce(moves)


def _at_once(landmarks: int) -> int:
    return min(_BATCH, _BATCH_PATCHES // landmarks)


def descriptor_bytes(samples: int, landmarks: int) -> tuple[int, int]:
    """The descriptors' bytes in a batch, and in the ``thinned`` part of that many samples."""
    each = 4 * FEATURES * landmarks
    return each * min(_at_once(landmarks), samples), each * min(_TUNING_SAMPLES, samples)


def thinned(rows: Tensor) -> Tensor:
    """Enough of these rows, evenly spread, to tune on."""
    step = math.ceil(len(rows) / _TUNING_SAMPLES)
    return rows[:: step | 1]  # odd, since plain and mirrored samples alternate


@dataclass(frozen=True)
class StageDiagnostics:
    """What a stage's solver saw and chose, on the CPU."""

    covariance: Tensor  # of the descriptors, averaged down to a picture's size
    gamma: Tensor  # (K, K)
    components: Components
    choices: dict[str, float]
    mixing: Tensor  # each component's weight

    def tensors(self) -> Tensors:
        """Choices travel as the bits of their float64, which not every device has."""
        bits = torch.tensor([*self.choices.values()], dtype=torch.float64).view(torch.long).split(1)
        own = self.covariance, self.gamma, membership(self.components), self.mixing
        return dict(zip([*_STORED, *(f"choice.{name}" for name in self.choices)], [*own, *bits], strict=True))

    @classmethod
    def restored(cls, tensors: Tensors) -> "StageDiagnostics":
        covariance, gamma, members, mixing = (tensors[name].cpu() for name in _STORED)
        choices = {key: float(x.cpu().view(torch.float64)) for key, x in sorted(under("choice.", tensors).items())}
        return cls(covariance, gamma, tuple(tuple(row.nonzero()[:, 0].tolist()) for row in members), choices, mixing)

    @classmethod
    def of(cls, covariance: Tensor, groups: Components, choices: dict[str, float], mixing: Tensor = _ONE) -> Self:
        picture = nn.functional.avg_pool2d(covariance[None], math.ceil(len(covariance) / _PICTURE_SIDE))[0]
        gamma = block_correlation(covariance, sum(map(len, groups)))
        return cls(picture.float().cpu(), gamma.float().cpu(), groups, choices, mixing.cpu())


class Fit(NamedTuple):
    head: LinearHead | ProjectedHead | CustomHead
    moves: Tensor  # (V, 2 * K), for the training shapes; the validation fold's by a regressor that never saw it
    diagnostics: StageDiagnostics | None = None  # a refit has none, and nor has a user's head

    def tensors(self) -> Tensors:
        """For a checkpoint."""
        found = self.diagnostics.tensors() if self.diagnostics else {}
        return {**self.head.state_dict(prefix="head."), "moves": self.moves, **found}

    @classmethod
    def of(cls, tensors: Tensors, custom_head: str | None) -> "Fit":
        weights, kind = under("head.", tensors), ProjectedHead if "head.projection" in tensors else LinearHead
        head = CustomHead.of(custom_head, weights) if custom_head else kind(**weights)
        return cls(head, tensors["moves"], StageDiagnostics.restored(tensors) if "gamma" in tensors else None)


Solver = Callable[[Samples], Fit]
