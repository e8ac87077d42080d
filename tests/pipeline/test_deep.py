import copy

import pytest
import torch

import lmk
from lmk.errors import LmkWarning
from tests.support.specimens import specimens


@pytest.fixture(scope="module")
def model(quick_deep):
    return lmk.train(specimens(15, 0, hidden_every=3), "deep", device="cpu", overrides=quick_deep)


def test_it_says_when_a_point_is_hidden(model):
    data = specimens(8, 1, hidden_every=2)
    found, tracker = model.predict(data.images), lmk.Tracker(model, smoothing=0.1)
    for points in [each.points for each in found], [tracker.update(image).points for image in data.images]:
        assert torch.cat(points).isnan().equal(data.points.isnan())
        assert (torch.cat(points) - data.points).norm(dim=2).nanmean() < 1.5
    assert torch.cat([each.expected_errors for each in found]).isnan().equal(data.points[..., 0].isnan())
    visibility, hides = torch.cat([each.visibility for each in found]), data.points[..., 0].isnan().any(0)
    assert (visibility < 0.5)[:, hides].equal(data.points[:, hides, 0].isnan())
    assert model.trace(data.images[0])[0]["refined"].isfinite().all()


def test_a_labelled_point_that_it_hides_is_missed_and_not_guessed(model):
    covered, shown = specimens(4, 1, hidden_every=2), specimens(4, 1)
    result = lmk.evaluate(model, lmk.Annotations(covered.images, shown.points))
    assert result.errors.isinf().equal(covered.points[..., 0].isnan()) and result.mean_error < 1.5
    assert (result.missed, result.missed_points, result.failure_rate) == (0, int(result.errors.isinf().sum()), 0.5)


def test_the_tree_prefers_a_peak_that_fits_the_others_to_a_hotter_one(model):
    model, data = copy.deepcopy(model), specimens(1, 2)
    real = model.method.network.candidates

    def with_a_false_peak(seen):
        *both, focus = real(seen)
        for places, log_heat in both:
            places[0, 1], log_heat[0, 1] = places[0, 0], log_heat[0, 0] - 0.5
            places[0, 0] += torch.tensor([0.2, 0])
        return *both, focus

    model.method.network.candidates = with_a_false_peak
    errors = {name: (each[0, 0, 0] - data.points[0, 0]).norm() for name, each in model.trace(data.images[0])[0].items()}
    assert errors["peaks"] > 15 and errors["tree"] < 3


def test_its_file_gives_the_same_points(model, tmp_path):
    image = specimens(1, 2).images[0]
    model.save(tmp_path)
    assert lmk.load(tmp_path, "cpu").predict(image)[0].points.equal(model.predict(image)[0].points)


def test_without_the_transformer_it_warns_and_trains(quick_deep, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    with pytest.warns(LmkWarning, match="could not download nobody/nothing.*goes on without"):
        model = lmk.train(
            specimens(8, 0), "deep", overrides=[*quick_deep[:-1], "model.heatmap.transformer=nobody/nothing"]
        )
    assert lmk.evaluate(model, specimens(4, 1)).mean_error < 2


def test_it_finds_a_turned_specimen_when_asked(model):
    assert lmk.evaluate(model, specimens(2, 1, free=True), rotation="any").image_errors.max() < 2


def test_fine_tuning_changes_every_kernel_of_the_backbone_and_stays_accurate(model, quick_deep):
    options = [*quick_deep, "model.heatmap.finetuning_steps=15"]
    tuned, data = lmk.train(specimens(15, 0, hidden_every=3), "deep", device="cpu", overrides=options), specimens(8, 1)
    before, after = (dict(each.method.network.backbone.named_parameters()) for each in (model, tuned))
    assert all(0 < (after[name] - each).abs().max() < 0.01 for name, each in before.items())
    assert lmk.evaluate(tuned, data).image_errors.mean() < 1.5
