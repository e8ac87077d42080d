from dataclasses import replace

import pytest
import torch

import lmk
from lmk.report.summary import outlook
from lmk.workflows.evaluate.scoring import Scored, normaliser_for
from lmk.workflows.train.expectation import _are_frames, expectation
from lmk.workflows.train.interval import mean_error_interval
from lmk.workflows.train.training import _examples
from tests.support.specimens import specimens

QUICK = ["model.initial_shapes.at_least=300", "model.dimensions=12"]


def expected(data, *overrides):
    return lmk.train(data, device="cpu", overrides=[*QUICK, "model.any_pose=false", *overrides]).origin["validation"]


@pytest.mark.parametrize("seed", [0, 1])
def test_every_image_of_a_small_set_is_predicted_unseen(seed):
    """No model can foresee a label's noise, while one that had seen the label would repeat it."""
    data, noise = specimens(10, seed), 1.5 * torch.randn(10, 2, generator=torch.Generator().manual_seed(seed))
    data.points[:, 2] += noise
    found = expected(lmk.Annotations(data.images, data.points, pixel_size=0.5))
    errors = torch.tensor([*found["landmarks"].values()]) / 0.5
    assert (found["count"], found["unit"], found["cross_validated"]) == (10, "mm", True)
    assert float(errors[2]) == pytest.approx(float(noise.norm(dim=1).mean()), rel=0.3)
    assert errors[[0, 1, 3, 4]].max() < 0.5


def test_a_missing_point_has_no_error():
    data = specimens(10, 0, hidden_every=2)
    assert expected(data)["landmarks"][data.scheme.names[4]] < 1.5


@pytest.mark.parametrize(("count", "overrides", "held_out"), [(4, [], 1), (9, ["model.folds=3"], 3), (30, [], 5)])
def test_with_few_folds_or_many_images_it_is_the_validation_folds(count, overrides, held_out):
    found = expected(specimens(count, 0), *overrides)
    assert (found["count"], found["cross_validated"]) == (held_out, False)


def test_a_poor_default_model_ends_with_what_to_try():
    data = specimens(10, 0)
    assert "advice" not in expected(data)
    data.points += 4 * torch.randn(data.points.shape, generator=torch.Generator().manual_seed(0))
    assert "Try model=unet" in outlook({"validation": expected(data)}).splitlines()[-1]


@pytest.mark.parametrize("count", [5, 25, 200])
def test_the_interval_holds_for_errors_with_rare_failures_and_narrows_with_more(count):
    generator = torch.Generator().manual_seed(0)
    errors = (0.4 * torch.randn(200, count + 20, generator=generator)).exp()
    errors[torch.rand(errors.shape, generator=generator) < 0.03] *= 5
    low, high = torch.tensor([mean_error_interval(each[:count], 6 * count, False) for each in errors]).T
    true = errors[:, count:].mean(1)
    assert 0.9 <= ((low < true) & (true < high)).float().mean() < 1
    assert (high / low).median() < 2.5 + 10 / count


def test_a_missed_instance_raises_the_upper_end_and_is_told():
    data, rows = specimens(40, 0), torch.arange(20)
    found = data.points[rows] + 0.1
    held_out = Scored(data[rows], normaliser_for(data[rows], data.scheme, None, None), "locator", {"final": found}, {})
    located = replace(held_out, points={"final": found.index_fill(0, rows[:4], torch.nan)})
    whole, part = (expectation(held_out, x, rows, data, None, _examples(data), "fast") for x in (held_out, located))
    assert part["interval"][0] == whole["interval"][0] and part["interval"][1] > 3 * whole["interval"][1]
    assert part["missed"] == 4 and whole["most_missed"] < 0.2 < part["most_missed"] < 0.5
    assert "It missed 4" in outlook({"validation": part})


@pytest.mark.parametrize(("name", "frames"), [("a/img007.png", True), ("b_frame7.jpg", True), ("IMG_7.jpg", False)])
def test_frames_are_known_by_their_names(name, frames):
    assert _are_frames(lmk.Annotations([name], [[[1, 2]]])) == frames
