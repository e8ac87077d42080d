"""The paper's stages against NumPy's least squares, in float64 and with no Gram matrix."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

import lmk
from lmk.regression.closed_form.paper import fit_sdm, fit_sparse, refit_sdm, refit_sparse
from lmk.workflows.config.composition import compose_config
from lmk.workflows.config.settings import TrainJob, model_settings, read_job

RECIPE = "model.ridges=[0]", "model.precision=float64", "model.align=false", "model.scatter=false"


@cache
def settings(*overrides, model="sparse"):
    return model_settings(read_job(TrainJob, compose_config("train", [f"model={model}", *overrides])))


def with_ridge(ridge, model="sparse"):
    return replace(settings(model=model), ridges=[ridge])


def standardised(features, rows=slice(None)):
    inputs = features.flatten(1).double().numpy()
    return (inputs - inputs.mean(0)) / np.sqrt(inputs[rows].var(0) + 1e-6)


def predictions(inputs, targets, ridge, rows=slice(None)):
    """For all samples, less the targets' mean, by a regressor fitted to those in ``rows``."""
    centred, wanted = inputs - inputs[rows].mean(0), targets[rows] - targets[rows].mean(0)
    penalty = np.sqrt(ridge * len(wanted)) * np.eye(inputs.shape[1])
    stacked = np.vstack([centred[rows], penalty]), np.vstack([wanted, np.zeros((len(penalty), wanted.shape[1]))])
    return centred @ np.linalg.lstsq(*stacked)[0]


@pytest.mark.parametrize("ridge", [1e-6, 0.5])
def test_theta_0_equals_dense_least_squares(problem, ridge):
    samples, features = problem
    fit, targets = fit_sparse(samples, [0], with_ridge(ridge)), samples.targets.double().numpy()
    expected = predictions(standardised(features), targets, ridge) + targets.mean(0)
    np.testing.assert_allclose(
        refit_sparse(samples, fit.diagnostics, settings()).head(features, samples.offsets).flatten(1),
        expected,
        atol=2e-3,
    )


@pytest.mark.parametrize(("theta", "groups"), [(1, ((0,), (1,), (2,), (3,))), (0.5, ((0, 1), (2,), (3,)))])
def test_components_are_separate_regressors_mixed_on_validation_and_refitted(problem, theta, groups):
    samples, features = problem
    fit, targets = fit_sparse(samples, [theta], with_ridge(0.1)), samples.targets.double().numpy()
    blocks = [features[:, list(group)] for group in groups]
    validation, rest = slice(500), slice(500, None)
    partial = np.stack([predictions(standardised(block, rest), targets, 0.1, rest) for block in blocks], -1)
    wanted = targets[validation] - targets[rest].mean(0)
    mixing = np.linalg.lstsq(partial[validation].reshape(-1, len(groups)), wanted.ravel())[0]
    refitted = np.stack([predictions(standardised(block), targets, 0.1) for block in blocks], -1)

    assert fit.diagnostics.components == groups
    assert fit.diagnostics.choices["mixing_sum"] == pytest.approx(mixing.sum(), abs=1e-3)
    np.testing.assert_allclose(fit.moves, partial @ mixing + targets[rest].mean(0), atol=2e-3)
    np.testing.assert_allclose(
        refit_sparse(samples, fit.diagnostics, settings()).head(features, samples.offsets).flatten(1),
        refitted @ mixing + targets.mean(0),
        atol=2e-3,
    )


def test_the_greedy_search_takes_the_best_theta_on_validation(problem):
    samples, _ = problem

    def error(fit):
        return (fit.moves - samples.targets)[samples.folds[0]].view(-1, 2).norm(dim=1).mean()

    errors = {theta: error(fit_sparse(samples, [theta], with_ridge(0.1))) for theta in (0, 0.5, 1)}
    assert len(set(map(float, errors.values()))) == 3
    assert fit_sparse(samples, [0.5, 0, 1], with_ridge(0.1)).diagnostics.choices["theta"] == min(errors, key=errors.get)


def test_sdm_equals_least_squares_on_98_percent_of_the_variance(problem):
    samples, features = problem
    fit, targets = fit_sdm(samples, with_ridge(0.1, "sdm")), samples.targets.double().numpy()
    left, singular, _ = np.linalg.svd(standardised(features), full_matrices=False)
    kept = np.searchsorted(np.cumsum(singular**2) / np.sum(singular**2), 0.98) + 1
    assert kept < 450
    expected = predictions((left * singular)[:, :kept], targets, 0.1) + targets.mean(0)
    np.testing.assert_allclose(
        refit_sdm(samples, fit.diagnostics, settings(model="sdm")).head(features, samples.offsets).flatten(1),
        expected,
        atol=5e-3,
    )


@pytest.mark.parametrize("count", [300, 500, 1400])  # of samples, beside 512 features
def test_with_no_ridge_new_samples_move_as_by_the_pseudo_inverse(problem, count):
    samples, features = problem
    features = features + 30  # a covariance that was not centred in float64 would drown in this
    features[:, 0, 0] = 0.3  # it never varies
    some = replace(samples, describe=lambda rows: features[rows], folds=torch.arange(count).chunk(3))
    fit = refit_sparse(some, fit_sparse(some, [0], settings(*RECIPE)).diagnostics, settings(*RECIPE))

    inputs, targets = features.flatten(1)[:, 1:].double().numpy(), samples.targets[:count].double().numpy()
    inputs = (inputs - inputs[:count].mean(0)) / inputs[:count].std(0)
    weight = np.linalg.pinv(inputs[:count], 1e-10) @ (targets - targets.mean(0))
    found = fit.head.double()(features[count:].double(), None).flatten(1)
    np.testing.assert_allclose(found, inputs[count:] @ weight + targets.mean(0), atol=5e-3)


def test_cross_validated_mixing_moves_each_part_by_the_weights_of_the_others(problem):
    samples, features = problem
    samples = replace(samples, folds=[torch.arange(20), torch.arange(20, 1500)], per_image=5)
    fit, targets = fit_sparse(samples, [1], settings(*RECIPE, "model.mixing_folds=2")), samples.targets.double().numpy()
    rest, second = slice(20, None), np.arange(20) // 5 % 2 == 1
    partial = np.stack([predictions(standardised(features[:, [k]], rest), targets, 0, rest)[:20] for k in range(4)], -1)
    wanted = targets[:20] - targets[rest].mean(0)

    def mixing(rows):
        return np.linalg.lstsq(partial[rows].reshape(-1, 4), wanted[rows].ravel())[0]

    expected = np.where(second[:, None], partial @ mixing(~second), partial @ mixing(second))
    np.testing.assert_allclose(fit.moves[:20], expected + targets[rest].mean(0), atol=1e-4)
    np.testing.assert_allclose(fit.diagnostics.mixing, mixing(slice(None)), atol=1e-5)


@pytest.mark.parametrize(("model", "dense"), [("sparse", "sparsity=dense"), ("sdm", "model.energy=1")])
def test_the_recipe_does_not_align_and_stands_still_after_an_exact_fit(faces, new_faces, tmp_path, model, dense):
    few = lmk.Annotations(faces.images[:20], faces.points[:20, :3], faces.boxes[:20])  # 200 samples, 384 features
    lmk.train(few, model, overrides=[*RECIPE, dense, "model.patches=[0.4,0.3]"]).save(tmp_path)
    trained = lmk.load(tmp_path)
    start, first, second = trained.trace(new_faces.images[0], new_faces.boxes[0])[0].values()
    assert not trained.method.cascade.aligns
    assert (first - start).abs().max() > 0.1 and (second - first).abs().max() < 1e-2


def test_no_ridge_in_float32_is_refused_with_its_cure():
    with pytest.raises(lmk.LmkError, match=r"model\.ridges=\[0\.0\].*model\.precision=float64"):
        settings("model.ridges=[0]")
