"""Stages of the paper's models: the sparsified covariance, and its baseline, SDM with PCA.

A stage is first fitted without the validation fold, which chooses its settings. Its refit then repeats it with
those settings in a second cascade, on all the data. One cascade cannot do both: training shapes are moved by regressors
that saw them (eq. 3), so validation shapes lag far behind them, and would rule a fit that took both.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.features.constants import FEATURES
from lmk.regression.closed_form.least_squares import (
    VANISHING_RIDGE,
    Moments,
    Regressor,
    line_search,
    mean_distance,
    principal_axes,
    solve_blocks,
    solving_bytes,
    variances,
)
from lmk.regression.closed_form.samples import Batch, Fit, Samples, StageDiagnostics, descriptor_bytes, thinned
from lmk.regression.closed_form.sparsity import Components, block_correlation, components, membership, mixing_weights
from lmk.regression.heads import LinearHead
from lmk.regression.settings import PaperSettings, SdmSettings, SparseSettings

_ROUNDING = 1e-4  # box sides. Shapes that are this near to the truth, on average, have been fitted exactly.


@dataclass(frozen=True)
class _Trial:
    """Least squares without the validation fold, and that fold's samples."""

    moments: Moments
    rows: Tensor  # (n,)
    inputs: Tensor  # (n, K * 128)
    targets: Tensor  # (n, 2 * K)

    @classmethod
    def of(cls, samples: Samples, settings: PaperSettings) -> "_Trial":
        rows, moments = thinned(samples.folds[0]), _moments(samples, samples.folds[1:], settings)
        return cls(moments, rows, samples.collect(rows, _inputs), samples.targets[rows])

    def error(self, weights: Sequence[Tensor], parts: Sequence[Tensor]) -> float:
        """Each part of the validation fold is predicted with its own weights."""
        moves = torch.empty_like(self.targets)
        for weight, part in zip(weights, parts, strict=True):
            held = torch.isin(self.rows, part)
            moves[held] = _regressor(self.moments, weight)(self.inputs[held])
        return mean_distance(moves, self.targets)


class _Solution(NamedTuple):
    error: float
    ridge: float
    mixing: Tensor  # (C,), fitted to the whole validation fold
    weight: Tensor  # (K * 128, 2 * K), mixed by those
    weights_by_part: list[Tensor]  # the same, mixed as the other parts of that fold suggest


def fit_sparse(samples: Samples, thetas: Sequence[float], settings: SparseSettings) -> Fit:
    """Let each component of the sparsified covariance predict the whole shape, and mix the predictions.

    With several ``thetas`` this is one step of the greedy search.
    """
    trial, parts = _Trial.of(samples, settings), _validation_parts(samples, settings.mixing_folds)
    gamma = block_correlation(trial.moments.covariance, samples.offsets.shape[1])
    theta_of = {components(gamma, theta): theta for theta in sorted(thetas, reverse=True)}  # many cut the graph alike
    candidates = {groups: _tune(trial, parts, groups, settings.ridges) for groups in theta_of}
    groups = min(candidates, key=lambda groups: candidates[groups].error)
    _, ridge, mixing, weight, weights_by_part = candidates[groups]
    choices = {"ridge": ridge, "theta": theta_of[groups], "mixing_sum": float(mixing.sum())}
    diagnostics = StageDiagnostics.of(trial.moments.covariance, groups, choices, mixing)
    fit = _fit(replace(samples, folds=[*parts, *samples.folds[1:]]), trial.moments, weight, weights_by_part)
    return fit._replace(diagnostics=diagnostics)


def refit_sparse(samples: Samples, found: StageDiagnostics, settings: SparseSettings) -> Fit:
    moments = _moments(samples, samples.folds, settings)
    weight = solve_blocks(moments, found.components, FEATURES, found.choices["ridge"])
    return _fit(samples, moments, _mixed(weight, found.components, found.mixing.to(weight)))


def fit_sdm(samples: Samples, settings: SdmSettings) -> Fit:
    """Dense least squares on the principal components that hold ``energy`` of the features' variance."""
    trial = _Trial.of(samples, settings)
    solve, dimensions = _on_principal_axes(trial.moments, settings.energy)
    ridge = line_search(settings.ridges, lambda ridge: trial.error([solve(ridge)], [trial.rows]))
    everything = (tuple(range(samples.offsets.shape[1])),)
    diagnostics = StageDiagnostics.of(trial.moments.covariance, everything, {"ridge": ridge, "dimensions": dimensions})
    return _fit(samples, trial.moments, solve(ridge))._replace(diagnostics=diagnostics)


def refit_sdm(samples: Samples, found: StageDiagnostics, settings: SdmSettings) -> Fit:
    moments = _moments(samples, samples.folds, settings)
    return _fit(samples, moments, _on_principal_axes(moments, settings.energy)[0](found.choices["ridge"]))


def paper_bytes(samples: int, landmarks: int, settings: PaperSettings) -> float:
    """What a stage holds: the covariance, and the work of its eigendecomposition or of its blocks' factors."""
    side, itemsize = landmarks * FEATURES, 4 if settings.precision == "float32" else 8
    batch, tuning = descriptor_bytes(samples, landmarks)
    held_out = descriptor_bytes(samples // settings.folds, landmarks)[1]
    covariance = itemsize * side**2
    if isinstance(settings, SdmSettings):
        solving = 4.0 * covariance
    else:
        mixing = held_out * itemsize / 4 * (2 + 6 * landmarks / FEATURES)
        solving = max(covariance + solving_bytes(side, settings.ridges, itemsize), mixing)
    return covariance + held_out + max(solving, covariance + 4 * batch * itemsize / 4, 3 * tuning)


def _on_principal_axes(moments: Moments, energy: float) -> tuple[Callable[[float], Tensor], int]:
    """The solution for a ridge, and how many components it uses. Their covariance is diagonal, so it only divides."""
    values, vectors = principal_axes(moments.covariance)
    dropped = int((values[:-1].cumsum(0) <= (1 - energy) * values.sum()).sum())
    basis, kept = vectors[:, dropped:], values[dropped:, None]
    cross = basis.T @ moments.cross
    return lambda ridge: basis @ (cross / (kept + (ridge or VANISHING_RIDGE))), len(kept)


def _inputs(batch: Batch) -> Tensor:
    return batch.features.flatten(1)


def _moments(samples: Samples, folds: Sequence[Tensor], settings: PaperSettings) -> Moments:
    """Of standardised features. A feature may never vary, so each variance is raised clear of its rounding."""
    rows, width = torch.cat(list(folds)), samples.offsets.shape[1] * FEATURES
    if settings.precision == "float32":
        gram = samples.gram(rows, _inputs)
        return Moments.of(gram, (variances(gram, width) + 1e-6).sqrt())
    centre = samples.collect(thinned(rows), _inputs).mean(0, dtype=torch.float64)  # Moments takes off what this leaves
    gram = samples.gram(rows, lambda batch: _inputs(batch) - centre)
    moments = Moments.of(gram, (variances(gram, width) + 1e-20).sqrt())
    if samples.targets[rows].abs().mean() < _ROUNDING:  # with no ridge, this stage would magnify mere rounding errors
        moments.cross.zero_()
    return replace(moments, input_mean=moments.input_mean + centre)


def _validation_parts(samples: Samples, count: int) -> list[Tensor]:
    """Its rows, dealt by instance into ``count`` parts, or as many as there are instances."""
    rows = samples.folds[0]
    numbers = (rows // samples.per_image).unique(return_inverse=True)[1] % count
    return [rows[numbers == number] for number in numbers.unique()]


def _tune(trial: _Trial, parts: Sequence[Tensor], groups: Components, ridges: Sequence[float]) -> _Solution:
    @cache
    def candidate(ridge: float) -> _Solution:
        weight = solve_blocks(trial.moments, groups, FEATURES, ridge)
        mixing, *by_part = _fit_mixing(trial, parts if len(parts) > 1 else [], groups, weight)
        mixed = [_mixed(weight, groups, each) for each in by_part or [mixing]]
        return _Solution(trial.error(mixed, parts), ridge, mixing, _mixed(weight, groups, mixing), mixed)

    return candidate(line_search(ridges, lambda ridge: candidate(ridge).error))


def _fit_mixing(trial: _Trial, parts: Sequence[Tensor], groups: Components, weight: Tensor) -> list[Tensor]:
    """The mixing weights that suit the whole validation fold, and then those that suit it without each part."""
    if len(groups) == 1:  # nothing to mix: this is plain least squares
        return [weight.new_ones(1)] * (1 + len(parts))
    moments = trial.moments
    standardised = ((trial.inputs - moments.input_mean) / moments.scale).unflatten(1, (-1, FEATURES))
    by_landmark = standardised.transpose(0, 1) @ weight.unflatten(0, (-1, FEATURES))  # (K, n, 2 * K): eq. 5
    by_component = (membership(groups).to(weight) @ by_landmark.flatten(1)).unflatten(1, trial.targets.shape)
    targets, others = trial.targets - moments.target_mean, [~torch.isin(trial.rows, part) for part in parts]
    without_each = [mixing_weights(by_component[:, rows], targets[rows]) for rows in others]
    return [mixing_weights(by_component, targets), *without_each]


def _mixed(weight: Tensor, groups: Components, mixing: Tensor) -> Tensor:
    """The one matrix of eq. 7. Dividing a block of the covariance by its weight (eq. 8) multiplies its rows here."""
    return weight * (mixing @ membership(groups).to(weight)).repeat_interleave(FEATURES)[:, None]


def _regressor(moments: Moments, weight: Tensor) -> Regressor:
    return Regressor(*(each.float() for each in moments.regressor(weight)))


def _fit(samples: Samples, moments: Moments, weight: Tensor, held_out: Sequence[Tensor] = ()) -> Fit:
    """The first folds are moved by the ``held_out`` weights, which they had no part in mixing."""
    regressors = [_regressor(moments, each) for each in (*held_out, *[weight] * (len(samples.folds) - len(held_out)))]
    return Fit(LinearHead(*_regressor(moments, weight)), samples.moves(regressors, _inputs))
