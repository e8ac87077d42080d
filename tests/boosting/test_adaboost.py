import numpy as np
import pytest
import torch

from lmk.boosting.adaboost import boost, patch_scores, weighted_histograms
from lmk.boosting.detectors import to_bins
from lmk.features.haar import patch_responses, random_features


@pytest.fixture
def task():
    """Positives have a faint spot."""
    generator = torch.Generator().manual_seed(0)
    positives, negatives = (
        torch.randint(0, 200, (n, 9, 9), generator=generator, dtype=torch.uint8) for n in (300, 400)
    )
    positives[:, 3:6, 3:6] += 40
    log_weights = torch.rand(300, generator=generator), torch.rand(400, generator=generator)
    return (positives, negatives), log_weights, random_features(40, 9, generator)


@pytest.mark.parametrize("kernels", ["", "torch"])
def test_histograms_equal_bincount(device, monkeypatch, kernels):
    monkeypatch.setenv("LMK_KERNELS", kernels)
    rng = np.random.default_rng(0)
    bins, weights = rng.integers(0, 16, (11, 200), np.uint8), rng.integers(0, 5, 200)
    found = weighted_histograms(torch.from_numpy(bins).to(device), torch.from_numpy(weights).to(device))
    assert found.tolist() == [np.bincount(row, weights, 16).tolist() for row in bins]


def test_each_table_equals_the_closed_form(task):
    patches, log_weights, features = task
    learners = boost(patches, log_weights, features, 4, smoothing=0.01).learners
    bins = [to_bins(patch_responses(each, learners.features), learners.binning).numpy() for each in patches]
    weights = [each.double().exp().numpy() for each in log_weights]
    for table, of_positives, of_negatives in zip(learners.tables.numpy(), *bins, strict=True):
        positive = np.bincount(of_positives, weights[0], 16) / weights[0].sum()
        negative = np.bincount(of_negatives, weights[1], 16) / weights[1].sum()
        np.testing.assert_allclose(table, np.log((positive + 0.01) / (negative + 0.01)) / 2, atol=1e-4)
        weights = [weights[0] * np.exp(-table[of_positives]), weights[1] * np.exp(table[of_negatives])]


def test_a_round_takes_the_feature_that_lowers_the_loss_most(task):
    patches, log_weights, features = task
    alone = [float(boost(patches, log_weights, feature[None], 1, 1e-9).losses) for feature in features]
    assert boost(patches, log_weights, features, 1, 1e-9).learners.features[0].equal(features[np.argmin(alone)])


def test_the_reported_loss_is_the_exponential_loss(task):
    patches, log_weights, features = task
    level = boost(patches, log_weights, features, 12, 0.01)
    positive, negative = (
        weights.softmax(0) @ (sign * patch_scores(level.learners, each)).exp()
        for sign, weights, each in zip((-1, 1), log_weights, patches, strict=True)
    )
    assert (level.losses.diff() < 0).all()
    assert float(level.losses[-1]) == pytest.approx(float((positive * negative).sqrt()), rel=1e-4)
