"""Rewiring a cascade must leave what it computes as it was."""

import pytest
import torch
from scipy.linalg import lstsq

import lmk
from lmk.features.constants import FEATURES
from lmk.geometry import box_centre, box_side, boxes_around
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.regression.finetuning.correspondence import Correspondence, interpolation_weights
from lmk.regression.finetuning.reframing import reframed
from lmk.regression.finetuning.transfer import RefittedLayer, StudentMLP, transferred_confidence_head
from tests.support.samples import ROOT, assert_near

STORED = ROOT / "tests/pipeline/stored_models"


def random(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("name", ["doubt", "linear", "sparse", "interpolated"])
def test_a_reframed_cascade_finds_the_same_points_from_larger_boxes(name):
    model, image = lmk.load(STORED / f"v1-{name}.safetensors", "cpu"), STORED / "face.png"
    model.method.cascade.uncertainty, box = None, torch.tensor([[24.0, 26, 104, 106]])
    cascade = reframed(model.method.cascade, 0.5, torch.zeros(2))
    other = lmk.Landmarker(CascadeMethod(cascade), None, model.scheme, {}, None)
    before = model.predict(image, box)[0]
    after = other.predict(image, boxes_around(box_centre(box), 2 * box_side(box)))[0]
    assert_near(after.points, before.points, 0.05)
    if name == "doubt":
        torch.testing.assert_close(after.scores, before.scores, atol=0.01, rtol=0)
        torch.testing.assert_close(after.expected_errors, before.expected_errors, atol=0, rtol=0.02)


def test_with_all_its_teachers_landmarks_an_mlp_computes_the_same(neural_model):
    cascade = neural_model.method.cascade
    count = len(cascade.mean)
    order = torch.randperm(count + 2, generator=torch.Generator().manual_seed(0))
    extra = torch.stack([cascade.mean[:2].mean(0), cascade.mean[2:4].mean(0)])
    correspondence = Correspondence.of(cascade.mean, torch.cat([cascade.mean, extra])[order])
    assert correspondence.partners.equal(order.where(order < count, -1)) and correspondence.is_complete

    features, offsets = random(5, count + 2, FEATURES).abs() * 0.1, random(5, count + 2, 2, seed=1) * 0.02
    places = order.argsort()[:count]

    def both(teacher, student):
        found = student(features[:, order][:, student.sampling_points], offsets[:, order])
        return teacher(features[:, teacher.sampling_points], offsets[:, :count]), found

    for stage in cascade:
        expected, found = both(stage.head, StudentMLP(stage.head, correspondence).head())
        torch.testing.assert_close(found[:, places], expected, atol=1e-5, rtol=1e-4)
    expected, found = both(head := cascade.confidence_head, transferred_confidence_head(head, correspondence))
    torch.testing.assert_close(found[:, places, 0], expected[..., 0], atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(found[..., 1].mean(1), expected[..., 1].mean(1), atol=0.05, rtol=0.02)


def test_a_refit_is_ridge_regression_towards_the_old_weights():
    inputs, targets, old, ridge = random(40, 6) + 1, random(40, 3, seed=1), random(6, 3, seed=2), 0.7
    layer = RefittedLayer(old, torch.ones(1, 3))
    layer.refit(inputs, targets, ridge)
    penalty = (ridge * 40 * inputs.var(0, correction=0).mean()).sqrt()
    system = torch.cat([torch.cat([inputs, torch.ones(40, 1)], 1), penalty * torch.eye(6, 7)])
    expected = torch.from_numpy(lstsq(system.numpy(), torch.cat([targets, penalty * old]).numpy())[0])
    torch.testing.assert_close(torch.cat([layer.weight, layer.bias]), expected, atol=1e-4, rtol=0)


def test_interpolation_follows_an_affine_map():
    known, wanted, matrix = random(12, 2) * 0.3, random(7, 2, seed=1) * 0.2, random(2, 2, seed=2)
    assert_near(interpolation_weights(known, wanted, 1.0) @ (known @ matrix + 1), wanted @ matrix + 1, 0.005)


def test_a_landmark_far_from_all_the_teachers_takes_no_partner():
    square = torch.tensor([[0.0, 0], [1, 0], [0, 1], [1, 1]])
    correspondence = Correspondence.of(square, torch.tensor([[0.95, 1], [0.5, 0.5], [0.9, 1]]))
    assert correspondence.partners.tolist() == [3, -1, -1]
    assert_near(correspondence.mean, torch.tensor([[1, 1], [0.5, 0.5], [0.9, 1]]), 0.005)
