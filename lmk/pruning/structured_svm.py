"""Training a structure classifier: the structured SVM with the mean-deviation loss (Zhao et al., eq. 7 and 8)."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.augment.row_store import RowStore
from lmk.augment.transfers import upload
from lmk.pruning.pruner import Candidates, StructureClassifier
from lmk.pruning.tree import infer, pick
from lmk.training.distributed import Distributed

_LOSS_UNIT = 0.1  # of the eyes' distance


class CandidateBatch(NamedTuple):
    candidates: Candidates
    described: Tensor  # (n, K, C, …)
    deviations: Tensor  # (n, K, C) from the truth, as shares of the eyes' distance; infinite where pruned


class Risk:
    """The mean, over instances, of the worst violation of the margin (the ξ of eq. 7), with a subgradient.

    The truth is seldom a candidate, and may have been pruned, so the nearest surviving shape stands in for it.
    Calling this sets the classifier's weights.

    Args:
        batches: this process's share of them. Their sums are added in one order, however many processes there are.
        resident: the most bytes of descriptors to keep in the host's memory.
    """

    def __init__(
        self,
        classifier: StructureClassifier,
        batches: Iterable[CandidateBatch],
        resident: float,
        distributed: Distributed | None = None,
    ) -> None:
        self._classifier, self._distributed = classifier, distributed or Distributed()
        self._batches, nearest = [], []
        for candidates, described, deviations in batches:
            positions = classifier.positions(candidates)
            nearest.append(self._features(described, positions, deviations.argmin(2)))
            store = RowStore(described.shape, described.dtype, described.device, resident)
            store.append(described)
            self._batches.append((store, positions, self._loss(deviations)))
            resident -= store.host_bytes
            del described  # or it would stay while the next batch is described
        own = torch.tensor([len(self._batches), sum(len(losses) for *_, losses in self._batches)])
        self._all_batches, self._count = self._distributed.all_reduce(upload(own, nearest[0].device)).cpu().tolist()
        self._wanted = self._distributed.gathered(torch.stack(nearest), self._all_batches).sum(0)

    def __call__(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        classifier, own = self._classifier, weights.new_empty(len(self._batches), 1 + len(weights))
        set_weights(classifier, weights)
        for sums, (store, positions, losses) in zip(own, self._batches, strict=True):
            described = store.take(torch.arange(len(store)))[0]
            unary = classifier.descriptor.scores(described, classifier.texture) + losses
            worst = infer(classifier.tree, unary, positions, classifier.deformation, marginals=False).choice
            sums[0], sums[1:] = pick(losses, worst).sum(), self._features(described, positions, worst)
        loss, slope = weights.new_zeros(()), -self._wanted
        for sums in self._distributed.gathered(own, self._all_batches):
            loss, slope = loss + sums[0], slope + sums[1:]
        return (loss + slope @ weights) / self._count, slope / self._count

    @staticmethod
    def _loss(deviations: Tensor) -> Tensor:
        """What each candidate adds to a shape's mean deviation (eq. 8), beyond the nearest one's; -inf where pruned."""
        excess = deviations - deviations.amin(2, keepdim=True)
        return excess.nan_to_num(posinf=-torch.inf) / (_LOSS_UNIT * deviations.shape[1])

    def _features(self, described: Tensor, positions: Tensor, choice: Tensor) -> Tensor:
        """Ψ of a batch's chosen shapes, summed."""
        texture = self._classifier.descriptor.total(pick(described, choice))
        deformation = self._classifier.tree.deformations(pick(positions, choice)).sum(0)
        return torch.cat([texture.flatten(), deformation.flatten()])


def set_weights(classifier: StructureClassifier, weights: Tensor) -> None:
    texture, deformation = weights.split([classifier.texture.numel(), classifier.deformation.numel()])
    classifier.texture.copy_(texture.view_as(classifier.texture))
    classifier.deformation.copy_(deformation.view_as(classifier.deformation))


def score_against_deviation(
    classifier: StructureClassifier, batch: CandidateBatch, generator: torch.Generator
) -> Tensor:
    """``(shapes, 2)``: random shapes' largest deviation and score on the first instance. The nearest comes first."""
    deviations, count = batch.deviations[:1], 1500
    bounds = torch.linspace(0, 0.4, count, device=deviations.device)[:, None, None]
    uniform = torch.rand(count, *deviations.shape[1:], generator=generator, dtype=torch.float32)
    choice = torch.where(deviations < bounds, -upload(uniform, deviations.device), deviations).argmin(2)

    def chosen(values: Tensor) -> Tensor:
        return pick(values[:1].expand(count, *values.shape[1:]), choice)

    deformations = classifier.tree.deformations(chosen(classifier.positions(batch.candidates)))
    scores = chosen(classifier.unary(batch.described, batch.candidates)).sum(1)
    return torch.stack(
        [chosen(deviations).amax(1), scores + (deformations * classifier.deformation).sum((1, 2))], 1
    ).cpu()
