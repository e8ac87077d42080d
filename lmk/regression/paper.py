"""Stages of the paper's models: the sparsified covariance, and its baseline, SDM with PCA.

Settings are chosen on the first fold, by regressors fitted to the others. Then the regressor is refitted to all.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.features.constants import FEATURES
from lmk.regression.heads import LinearHead
from lmk.regression.least_squares import (
    Moments,
    gram_matrix,
    mean_distance,
    solve_blocks,
    solve_ridge,
    variances,
    walk_downhill,
)
from lmk.regression.samples import Batch, Findings, Fit, Samples, thinned
from lmk.regression.sparsity import Components, block_correlation, components, membership, mixing_weights


class _Problem(NamedTuple):
    """A stage's least squares over standardised features, without the validation fold and with it."""

    partial: Moments
    everything: Moments
    inputs: Tensor  # (n, K * 128), of validation samples
    targets: Tensor  # (n, 2 * K)

    def error(self, weight: Tensor) -> float:
        return mean_distance(self.partial.regressor(weight)(self.inputs), self.targets)


class _Candidate(NamedTuple):
    error: float
    ridge: float
    mixing: Tensor  # (C,)
    weight: Tensor  # (K * 128, 2 * K), mixed, fitted without the validation fold


def fit_sparse(samples: Samples, thetas: Sequence[float], ridges: Sequence[float]) -> Fit:
    """Let each component of the sparsified covariance predict the whole shape, and mix the predictions.

    With several ``thetas`` this is one step of the greedy search.
    """
    problem = _gather(samples)
    gamma = block_correlation(problem.everything.covariance, samples.offsets.shape[1])
    theta_of = {components(gamma, theta): theta for theta in sorted(thetas, reverse=True)}  # many cut the graph alike
    candidates = {groups: _tune(problem, groups, ridges) for groups in theta_of}
    groups = min(candidates, key=lambda groups: candidates[groups].error)
    best = candidates[groups]
    refitted = _mixed(solve_blocks(problem.everything, groups, FEATURES, best.ridge), groups, best.mixing)
    choices = {"ridge": best.ridge, "theta": theta_of[groups], "mixing_sum": float(best.mixing.sum())}
    return _finish(samples, problem, best.weight, refitted, groups, choices)


def fit_sdm(samples: Samples, energy: float, ridges: Sequence[float]) -> Fit:
    """Dense least squares on the principal components that hold ``energy`` of the features' variance."""
    problem = _gather(samples)
    values, vectors = torch.linalg.eigh(problem.everything.covariance)
    values = values.flip(0).clamp(min=0)
    kept = min(int((values.cumsum(0) < energy * values.sum()).sum()) + 1, len(values))
    basis = vectors[:, -kept:].flip(1)
    covariance, cross = basis.T @ problem.partial.covariance @ basis, basis.T @ problem.partial.cross
    solution = cache(lambda ridge: basis @ solve_ridge(covariance, cross, ridge))
    ridge = walk_downhill(ridges, lambda ridge: problem.error(solution(ridge)))
    refitted = basis @ (basis.T @ problem.everything.cross / (values[:kept, None] + ridge))
    groups = (tuple(range(samples.offsets.shape[1])),)
    return _finish(samples, problem, solution(ridge), refitted, groups, {"ridge": ridge, "dimensions": kept})


def _inputs(batch: Batch) -> Tensor:
    return batch.features.flatten(1)


def _gather(samples: Samples) -> _Problem:
    validation, rest = (
        gram_matrix((_inputs(batch), batch.targets) for batch in samples.batches(rows))
        for rows in (samples.folds[0], torch.cat(list(samples.folds[1:])))
    )
    total = validation.add_(rest)
    deviations = (variances(total, samples.offsets.shape[1] * FEATURES) + 1e-8).sqrt()  # a flat patch never varies
    rows = thinned(samples.folds[0])
    inputs = torch.cat([_inputs(batch) for batch in samples.batches(rows)])
    return _Problem(Moments.of(rest, deviations), Moments.of(total, deviations), inputs, samples.targets[rows])


def _tune(problem: _Problem, groups: Components, ridges: Sequence[float]) -> _Candidate:
    @cache
    def candidate(ridge: float) -> _Candidate:
        weight = solve_blocks(problem.partial, groups, FEATURES, ridge)
        mixing = _fit_mixing(problem, groups, weight)
        mixed = _mixed(weight, groups, mixing)
        return _Candidate(problem.error(mixed), ridge, mixing, mixed)

    return candidate(walk_downhill(ridges, lambda ridge: candidate(ridge).error))


def _fit_mixing(problem: _Problem, groups: Components, weight: Tensor) -> Tensor:
    if len(groups) == 1:  # nothing to mix: this is plain least squares
        return weight.new_ones(1)
    moments = problem.partial
    standardised = ((problem.inputs - moments.input_mean) / moments.scale).unflatten(1, (-1, FEATURES))
    by_landmark = standardised.transpose(0, 1) @ weight.unflatten(0, (-1, FEATURES))  # (K, n, 2 * K)
    by_component = membership(groups).to(weight.device) @ by_landmark.flatten(1)
    return mixing_weights(by_component, problem.targets - moments.target_mean)


def _mixed(weight: Tensor, groups: Components, mixing: Tensor) -> Tensor:
    return weight * (mixing @ membership(groups).to(weight.device)).repeat_interleave(FEATURES)[:, None]


def _finish(
    samples: Samples,
    problem: _Problem,
    partial: Tensor,
    refitted: Tensor,
    groups: Components,
    choices: dict[str, float],
) -> Fit:
    """Move the shapes (eq. 3). The validation fold's go by the regressor that never saw them, to stay a fair guide."""
    final = problem.everything.regressor(refitted)
    regressors = [problem.partial.regressor(partial)] * len(samples.folds)
    moves = samples.moves(regressors, _inputs)
    return Fit(LinearHead(*final), moves, 1, Findings.of(problem.everything.covariance, groups, choices))
