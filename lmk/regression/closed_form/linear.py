"""A stage of ``model=linear``: projected descriptors and the current shape, cross-validated throughout."""

from collections.abc import Callable, Iterator
from functools import cache, reduce
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.features.constants import FEATURES
from lmk.regression.closed_form.least_squares import (
    Moments,
    Regressor,
    line_search,
    mean_distance,
    principal_axes,
    solve_blocks,
    solve_ridge,
    solving_bytes,
    variances,
)
from lmk.regression.closed_form.samples import Batch, Fit, Samples, StageDiagnostics, descriptor_bytes, thinned
from lmk.regression.heads import ProjectedHead, project
from lmk.regression.settings import LinearSettings

_LOCAL_SHARES = (0, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 1)
_SHAPE_EMPHASIS = 15  # the shape's inputs are few and free of noise, so the ridge should spare them
_MOST_INPUTS = 6144  # across a Gram matrix; schemes with many landmarks keep fewer dimensions of each


def fit_linear(samples: Samples, settings: LinearSettings) -> Fit:
    """Mix one regressor that sees everything with regressors that see and move one landmark each.

    Every training shape is moved by regressors that never saw its photo, so the next stage meets errors as large as it
    will on new images. Gram matrices add, which makes the folds nearly free.
    """
    landmarks = samples.offsets.shape[1]
    width = _width(landmarks, settings)
    projection = _projection(samples, thinned(torch.cat(list(samples.folds))), width)

    def inputs(batch: Batch) -> Tensor:
        return project(batch.features, batch.offsets, projection)

    validation, *grams = (samples.gram(rows, inputs) for rows in samples.folds)
    training = reduce(Tensor.add_, grams[1:], grams[0].clone())
    total = validation.add_(training)
    scale = _scales(total, landmarks, width)
    rows = thinned(samples.folds[0])
    held_out, truth = samples.collect(rows, inputs), samples.targets[rows]

    def tuned() -> tuple[_Mixture, list[Regressor]]:
        """The validation fold moves no shape. If it did, later stages would learn to undo its part, and score worse."""
        mixture = _Mixture.tuned(Moments.of(training, scale), width, settings.ridges, held_out, truth)
        others = (training - gram if len(grams) > 1 else training for gram in grams)
        return mixture, [mixture.solve(Moments.of(gram, scale)) for gram in chain([training], others)]

    mixture, movers = tuned()
    if settings.outlier:
        limits = settings.outlier * _by_point(truth - movers[0](held_out)).norm(dim=2, keepdim=True).median(0).values
        for fold, (some, mover) in enumerate(zip(samples.folds, movers, strict=True)):
            excess = samples.distributed.all_reduce(_excess(samples.batches(some), inputs, mover, limits))
            for gram in [total, training, grams[fold - 1]] if fold else [total]:
                gram[: len(scale), len(scale) : -1] -= excess[:-1]
                gram[-1, len(scale) : -1] -= excess[-1]
        mixture, movers = tuned()

    everything = Moments.of(total, scale)
    described = everything.covariance[: landmarks * width, : landmarks * width]
    choices = {"ridge": mixture.ridge, "local_ridge": mixture.local_ridge, "local_share": mixture.local_share}
    diagnostics = StageDiagnostics.of(described, (tuple(range(landmarks)),), choices)
    return Fit(ProjectedHead(projection, *mixture.solve(everything)), samples.moves(movers, inputs), diagnostics)


def linear_bytes(samples: int, landmarks: int, settings: LinearSettings) -> float:
    """What ``fit_linear`` holds: a Gram matrix for each fold, and a few more while it solves."""
    side, (batch, tuning) = landmarks * (_width(landmarks, settings) + 4), descriptor_bytes(samples, landmarks)
    weights = 8 * side * landmarks * 2 * (len(settings.ridges) + settings.folds)
    held = 4 * side**2 * (settings.folds + 1) + weights + tuning * side / (landmarks * FEATURES)
    return held + max(3 * batch, 8 * side**2 + solving_bytes(side, settings.ridges))


def _width(landmarks: int, settings: LinearSettings) -> int:
    return max(1, min(settings.dimensions, _MOST_INPUTS // landmarks - 4))


class _Mixture(NamedTuple):
    width: int  # of a landmark's inputs
    ridge: float
    local_ridge: float
    local_share: float

    @classmethod
    def tuned(cls, moments: Moments, width: int, ridges: list[float], held_out: Tensor, truth: Tensor) -> "_Mixture":
        def error(weight: Tensor) -> float:
            return mean_distance(moments.regressor(weight)(held_out), truth)

        joint = cache(lambda ridge: solve_ridge(moments.covariance, moments.cross, ridge))
        local = cache(lambda ridge: _solve_local(moments, width, ridge))
        ridge = line_search(ridges, lambda ridge: error(joint(ridge)))
        local_ridge = line_search(ridges, lambda ridge: error(local(ridge)))
        share = line_search(_LOCAL_SHARES, lambda share: error(joint(ridge).lerp(local(local_ridge), share)))
        return cls(width, ridge, local_ridge, share)

    def solve(self, moments: Moments) -> Regressor:
        weight = solve_ridge(moments.covariance, moments.cross, self.ridge)
        return moments.regressor(weight.lerp(_solve_local(moments, self.width, self.local_ridge), self.local_share))


def _excess(batches: Iterator[Batch], inputs: Callable[[Batch], Tensor], mover: Regressor, limits: Tensor) -> Tensor:
    """``(F + 1, 2 * K)``: what a Gram matrix loses if each target is drawn to within its limit of the prediction.

    That is one step towards Huber's loss, so that a few wayward labels cannot bend the regressor.
    """
    products = limits.new_zeros(())
    for batch in batches:
        values = inputs(batch)
        residuals = _by_point(batch.targets - mover(values))
        beyond = residuals * (1 - limits / residuals.norm(dim=2, keepdim=True).clamp(min=1e-12)).clamp(min=0)
        products = products + torch.cat([values.T @ beyond.flatten(1), beyond.flatten(1).sum(0, keepdim=True)])
    return products


def _by_point(moves: Tensor) -> Tensor:
    return moves.unflatten(1, (-1, 2))


def _projection(samples: Samples, rows: Tensor, width: int) -> Tensor:
    """``(K, 128, width)``: the directions in which each landmark's descriptor varies most."""
    sums = products = samples.targets.new_zeros(())
    for batch in samples.batches(rows):
        features = batch.features.transpose(0, 1)
        sums, products = sums + features.sum(1, keepdim=True), products + features.mT @ features
    sums, products = samples.distributed.all_reduce(sums), samples.distributed.all_reduce(products)
    return principal_axes(products - sums.mT * sums / len(rows))[1][..., -width:].flip(2)


def _scales(gram: Tensor, landmarks: int, width: int) -> Tensor:
    """One scale for all descriptors and one for the shape, so that the ridge falls hardest on the weak axes."""
    described, shape = variances(gram, landmarks * (width + 2)).split([landmarks * width, landmarks * 2])
    shape_scale = (shape.mean() + 1e-6).sqrt() / _SHAPE_EMPHASIS  # at the first stage, shapes do not vary at all
    return torch.cat([(described.mean() + 1e-10).sqrt().expand_as(described), shape_scale.expand_as(shape)])


def _solve_local(moments: Moments, width: int, ridge: float) -> Tensor:
    landmarks = moments.cross.shape[1] // 2
    weight = solve_blocks(moments, [(landmark,) for landmark in range(landmarks)], width, ridge)
    sees, moves = (torch.arange(count, device=weight.device) for count in weight.shape)
    return weight * (sees[:, None] // width == moves // 2)
