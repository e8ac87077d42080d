import numpy as np
import pytest
import torch

from lmk import Evaluation, LmkError, Scheme
from lmk.metrics import cross_fitted_offsets, find_normaliser

EYES = Scheme(list("abcd"), distances={"outer_corners": [[0], [3]], "eye_centres": [[0, 1], [2, 3]]})
TRUTH = torch.tensor([[[0.0, 0], [30, 0], [70, 0], [100, 0]]])
BOX, PIXEL_SIZE = torch.tensor([[0.0, 0, 100, 400]]), torch.tensor([0.1])


@pytest.mark.parametrize(
    ("name", "error", "threshold"),
    [
        ("outer_corners", 0.05, 0.08),
        ("eye_centres", 5 / 70, 0.08),
        ("box", 0.025, 0.08),
        ("pixels", 5, 10),
        ("mm", 0.5, 4),
    ],
)
def test_each_normaliser(name, error, threshold):
    result = find_normaliser(TRUTH, EYES, BOX, PIXEL_SIZE, name).score(TRUTH + torch.tensor([3, 4]), TRUTH, "given")
    assert (result.mean_error, result.threshold) == (pytest.approx(error), threshold)


def test_the_default_is_the_first_that_is_known():
    plain = Scheme.numbered(4)
    cases = [(EYES, BOX, PIXEL_SIZE), (plain, BOX, PIXEL_SIZE), (plain, BOX, None), (plain, None, None)]
    assert [find_normaliser(TRUTH, *case).name for case in cases] == ["outer_corners", "mm", "box", "pixels"]
    with pytest.raises(LmkError, match=r"'mm'.*use pixels"):
        find_normaliser(TRUTH, plain, None, None, "mm")


def test_curve_area_and_failures_equal_counting():
    errors = torch.rand(200, 5, generator=torch.Generator().manual_seed(0)) * 0.14
    result, means, levels = Evaluation(errors, "box", "given", 0.08), errors.mean(1), torch.linspace(0, 0.08, 4001)
    counted = (means <= levels[:, None]).float().mean(1)
    torch.testing.assert_close(result.curve(levels), counted)
    assert result.auc == pytest.approx(float(torch.trapezoid(counted, levels)) / 0.08, abs=1e-4)
    assert result.failure_rate == pytest.approx(1 - float(counted[-1]))
    torch.testing.assert_close(result.point_errors, errors.mean(0))


def test_unlabelled_points_are_skipped_but_unpredicted_ones_fail():
    truth = TRUTH.repeat(3, 1, 1)
    predicted = truth + torch.tensor([0, 1.0])
    truth[0, 1] = truth[1, 0] = predicted[2, 1] = torch.nan
    result = find_normaliser(truth, EYES, None, None).score(predicted, truth, "given")
    assert result.image_errors.tolist() == pytest.approx([0.01, float("nan"), 0.01], nan_ok=True)
    assert (result.count, result.failure_rate, result.missed_points, result.missed) == (2, 0.5, 1, 0)


def test_table_1s_measures():
    nan = float("nan")
    shifts = torch.tensor([[[3, 4], [30, 40], [nan, nan]], [[0, 20], [nan, nan], [nan, nan]]])
    truth = TRUTH.repeat(2, 1, 1)
    statistics = find_normaliser(truth, EYES, None, None).survey(truth[:, :, None] + shifts[:, None], truth)
    assert [float(each[0]) for each in statistics] == pytest.approx([1.5, 0.35, 0.5])


def test_the_root_mean_square():
    result = Evaluation(torch.tensor([[1.0, 7.0, torch.nan]]), "pixels", "given", 10)
    assert result.root_mean_square().mean_error == 5


def test_offsets_come_from_the_other_half_and_scale_with_the_face():
    lengths = torch.tensor([10.0, 10, 20, 40])
    predicted = (torch.tensor([0.1, 0.3, 0.1, 0.3]) * lengths)[:, None, None].expand(4, 1, 2)
    assert cross_fitted_offsets(predicted, torch.zeros(4, 1, 2), lengths)[:, 0, 0].tolist() == pytest.approx(
        [3, 1, 6, 4]
    )


@pytest.mark.parametrize("count", [1, 2, 7, 8])
def test_the_median_is_numpys_without_what_was_missed_or_unlabelled(count):
    errors = torch.rand(count, 3, generator=torch.Generator().manual_seed(count))
    others = torch.tensor([[torch.inf] * 3, [torch.nan] * 3])
    result = Evaluation(torch.cat([errors, others]), "pixels", "locator", 1)
    assert result.median_error == pytest.approx(np.median(errors.mean(1).numpy()))
