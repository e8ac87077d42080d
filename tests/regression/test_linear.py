from dataclasses import replace

import pytest
import torch

from lmk.data.starts import Starts
from lmk.regression.linear import fit_linear
from lmk.regression.settings import LinearSettings

SETTINGS = LinearSettings("hog", [0.5], 0, 3, Starts(0, 0, 0, 0, 1, 0, False), [0.01], "projected", dimensions=128)


def test_a_linear_map_of_features_and_shape_is_recovered(problem):
    samples, features = problem
    targets = (features[:, :, :2].flip(1) - samples.offsets).flatten(1)
    fit = fit_linear(replace(samples, targets=targets), replace(SETTINGS, ridges=[1e-4]))
    assert fit.findings.choices["local_share"] == 0
    torch.testing.assert_close(fit.head(features, samples.offsets).flatten(1), targets, atol=1e-3, rtol=0)


def test_local_regressors_take_over_where_context_is_noise(problem):
    samples, features = problem
    targets = (20 * features[:, :, :2]).flatten(1) + torch.randn(1500, 8, generator=torch.Generator().manual_seed(1))
    assert fit_linear(replace(samples, targets=targets), SETTINGS).findings.choices["local_share"] > 0.7


def test_shapes_are_moved_by_regressors_that_never_saw_them(problem):
    samples, features = problem
    noise = torch.randn(1500, 8, generator=torch.Generator().manual_seed(1))
    fit = fit_linear(replace(samples, targets=noise), SETTINGS)

    def correlation(moves, rows):
        return float(torch.corrcoef(torch.stack([moves[rows].flatten(), noise[rows].flatten()]))[0, 1])

    for rows in samples.folds:
        assert correlation(fit.moves, rows) == pytest.approx(0, abs=0.06)
        assert correlation(fit.head(features, samples.offsets).flatten(1), rows) > 0.2
