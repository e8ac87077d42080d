"""A stage of ``model=linear``: projected descriptors and the current shape, cross-validated throughout."""

from functools import cache

import torch
from torch import Tensor

from lmk.regression.heads import ProjectedHead, project
from lmk.regression.least_squares import (
    Moments,
    Regressor,
    mean_distance,
    solve_blocks,
    solve_ridge,
    variances,
    walk_downhill,
)
from lmk.regression.samples import Batch, Findings, Fit, Samples, thinned
from lmk.regression.settings import LinearSettings

_LOCAL_SHARES = (0, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 1)
_SHAPE_EMPHASIS = 15  # the shape's inputs are few and free of noise, so the ridge should spare them
_MOST_INPUTS = 6144  # across a Gram matrix; schemes with many landmarks keep fewer dimensions of each


def fit_linear(samples: Samples, settings: LinearSettings) -> Fit:
    """Blend one regressor that sees everything with regressors that see and move one landmark each.

    Every training shape is moved by regressors that never saw its photo, so the next stage meets errors as large as it
    will on new images. Gram matrices add, which makes the folds nearly free.
    """
    landmarks = samples.offsets.shape[1]
    width = max(1, min(settings.dimensions, _MOST_INPUTS // landmarks - 4))
    projection = _principal_axes(samples, thinned(torch.cat(list(samples.folds))), width)

    def inputs(batch: Batch) -> Tensor:
        return project(batch.features, batch.offsets, projection)

    validation, *grams = (samples.gram(rows, inputs) for rows in samples.folds)
    training = sum(grams[1:], start=grams[0])
    total = validation.add_(training)
    scale = _scales(total, landmarks, width)
    moments = Moments.of(training, scale)

    rows = thinned(samples.folds[0])
    held_out = samples.collect(rows, inputs)

    def error(weight: Tensor) -> float:
        return mean_distance(moments.regressor(weight)(held_out), samples.targets[rows])

    joint = cache(lambda ridge: solve_ridge(moments.covariance, moments.cross, ridge))
    local = cache(lambda ridge: _solve_local(moments, width, ridge))
    ridge = walk_downhill(settings.ridges, lambda ridge: error(joint(ridge)))
    local_ridge = walk_downhill(settings.ridges, lambda ridge: error(local(ridge)))
    share = walk_downhill(_LOCAL_SHARES, lambda share: error(joint(ridge).lerp(local(local_ridge), share)))

    def regressor(moments: Moments) -> Regressor:
        weight = solve_ridge(moments.covariance, moments.cross, ridge)
        return moments.regressor(weight.lerp(_solve_local(moments, width, local_ridge), share))

    # The validation fold moves no shape. If it did, later stages would learn to undo its part, and score worse on it.
    others = (training - gram if len(grams) > 1 else training for gram in grams)
    movers = [regressor(moments), *(regressor(Moments.of(gram, scale)) for gram in others)]
    everything = Moments.of(total, scale)
    described = everything.covariance[: landmarks * width, : landmarks * width]
    choices = {"ridge": ridge, "local_ridge": local_ridge, "local_share": share}
    findings = Findings.of(described, (tuple(range(landmarks)),), choices)
    return Fit(ProjectedHead(projection, *regressor(everything)), samples.moves(movers, inputs), findings)


def _principal_axes(samples: Samples, rows: Tensor, width: int) -> Tensor:
    """``(K, 128, width)``: the directions in which each landmark's descriptor varies most."""
    sums = products = samples.targets.new_zeros(())
    for batch in samples.batches(rows):
        features = batch.features.transpose(0, 1)
        sums, products = sums + features.sum(1, keepdim=True), products + features.mT @ features
    sums, products = samples.team.summed(sums), samples.team.summed(products)
    return torch.linalg.eigh(products - sums.mT * sums / len(rows)).eigenvectors[..., -width:].flip(2)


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
