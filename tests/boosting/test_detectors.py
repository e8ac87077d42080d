import itertools

import pytest
import torch

from lmk.boosting.adaboost import patch_scores
from lmk.boosting.detectors import REJECTION, Detectors, Learners, is_accepted
from lmk.features.haar import integral_images, random_features


@pytest.mark.parametrize("kernels", ["", "torch"])
def test_a_scan_equals_scoring_each_window_alone(device, monkeypatch, kernels):
    generator = torch.Generator().manual_seed(0)
    grey = torch.randint(0, 256, (2, 45, 50), generator=generator, dtype=torch.uint8)
    grey[1, :20] = 90  # flat windows, and whole strips that are rejected together
    binning = torch.tensor([9.0, 7.7]).expand(2, 7, 2)
    learners = Learners(
        random_features(14, 11, generator).view(2, 7, 2, 4), binning, torch.randn(2, 7, 16, generator=generator)
    )
    thresholds, origins = torch.tensor([[0.0, 0.5], [-1, 1]]), torch.tensor([[0, 3], [8, 1]])

    expected = torch.empty(2, 2, 32, 32)
    for n, (g, (x, y)) in itertools.product(range(2), enumerate(origins.tolist())):
        windows = grey[n].unfold(0, 11, 1).unfold(1, 11, 1)[y : y + 32, x : x + 32].flatten(0, 1)
        first, second = (
            patch_scores(Learners(*(each[g, some] for each in learners)), windows) for some in (slice(3), slice(3, 7))
        )
        passed = first + second - REJECTION * (first + second < thresholds[g, 1])
        expected[n, g] = torch.where(first < thresholds[g, 0], first - 2 * REJECTION, passed).view(32, 32)

    monkeypatch.setenv("LMK_KERNELS", kernels)
    detectors = Detectors(11, [3, 4], *learners, thresholds).to(device)
    found = detectors(integral_images(grey.to(device)), origins.to(device), (29, 32)).cpu()
    assert 0.05 < is_accepted(expected).float().mean() < 0.95
    assert ((found - expected[:, :, :29]).abs() > 1e-3).sum() <= 2  # rounding can tip a response over a bin's edge
