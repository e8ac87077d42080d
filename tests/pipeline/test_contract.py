"""What every kind of model must do, whether it is ours or a registered one."""

import copy
import pickle
from importlib import import_module

import numpy as np
import pytest
import torch

import lmk
from lmk.geometry import box_to_image, transform
from lmk.workflows.train.trainers import model_kinds
from tests.support.animals import QUICK_UNET
from tests.support.samples import QUICK, QUICK_NEURAL, as_batch, assert_near, fields_of, points_of

import_module("examples.extension.my_model")

CASCADE = ["start", "r1", "r2", "r3"]
PRUNING = ["s1", "s2", "s3"]
NO_LOCATOR = [*QUICK_NEURAL, "model.locates=false"]
# For each kind: the fixture that holds it or else its overrides, its stages, its error in pixels at most, and whether
# it has scores and expected errors.
KINDS = {
    "linear": ("model", CASCADE, 1, True, True),
    "sdm": (QUICK, CASCADE, 1, True, True),
    "sparse": ([*QUICK, "sparsity.theta=[1,0.6,0]"], CASCADE, 1, True, True),
    "pruning": ("pruning_model", PRUNING, 1.5, False, False),
    "fast": (NO_LOCATOR, CASCADE, 1, True, True),
    "accurate": (NO_LOCATOR, CASCADE, 1, True, True),
    "hybrid": ("hybrid_model", PRUNING + CASCADE, 1, True, True),
    "finetune": ("finetuned_model", None, 1, True, True),  # the data decides its stages
    "deep": ("deep_model", ["peaks", "tree", "refined"], 1, True, True),
    "unet": (
        [*QUICK_UNET, "model.resolution=64", "model.steps=300", "model.centres.steps=150"],
        ["tree"],
        2.5,
        True,
        True,
    ),
}
REGISTERED = ([], ["final"], 4.5, False, False)


@pytest.fixture(scope="module", params=[name for name in model_kinds() if name != "auto"])  # which gives one of these
def kind(request):
    return request.param


@pytest.fixture(autouse=True)
def _without_onnx_graphs(monkeypatch):
    """They take seconds at each save, and only lmk-runtime reads them."""
    monkeypatch.setattr("lmk.pipeline.onnx_graphs.OnnxGraphs.of", lambda *parts: None)


@pytest.fixture(scope="module")
def trained(kind, faces, request):
    source = KINDS.get(kind, REGISTERED)[0]
    return (
        request.getfixturevalue(source)
        if isinstance(source, str)
        else lmk.train(faces, kind, None, "cpu", overrides=source)
    )


def test_it_predicts_traces_evaluates_and_saves(kind, trained, new_faces, device, tmp_path):
    _, stages, most_error, has_scores, has_errors = KINDS.get(kind, REGISTERED)
    stages = stages or trained.method.cascade.stage_names
    model = copy.deepcopy(trained).to(device)
    found, traces = model.predict(new_faces.images, new_faces.boxes), model.trace(new_faces.images, new_faces.boxes)
    first = found[0]
    assert (first.points.shape, first.scores.shape, first.expected_errors.shape) == ((1, 18, 2), (1,), (1, 18))
    assert all(field.dtype == torch.float32 and field.device.type == "cpu" for field in fields_of(first))
    assert first.visibility.shape == (1, 18) and first.visibility.isnan().all() == (kind not in ("deep", "unet"))
    assert first.boxes.equal(new_faces.boxes[:1])
    assert (first.scores.isfinite().all(), first.expected_errors.isfinite().all()) == (has_scores, has_errors)
    assert model.predict(new_faces.images[0], np.zeros((0, 4)))[0].points.shape == (0, 18, 2)

    points = torch.cat([each.points for each in found])
    error = float((points - new_faces.points).norm(dim=2).mean())
    mean_shapes = transform(box_to_image(new_faces.boxes), model.method.mean.cpu().expand(12, -1, -1))
    assert error < min(most_error, 0.9 * (mean_shapes - new_faces.points).norm(dim=2).mean())
    assert lmk.evaluate(model, new_faces, normaliser="pixels").mean_error == pytest.approx(error, abs=0.01)
    assert not has_errors or 0.5 < torch.cat([each.expected_errors for each in found]).mean() / error < 2
    assert_near(model(as_batch(new_faces).to(device), new_faces.boxes.to(device)).cpu(), points)

    assert list(traces[0]) == stages
    kept = {stage: torch.cat([trace[stage] for trace in traces]) for stage in stages}
    assert all(each.shape[:2] == (12, 18) and each.shape[3] == 2 for each in kept.values())
    if stages == CASCADE:
        errors = [float((each[:, :, 0] - new_faces.points).norm(dim=2).mean()) for each in kept.values()]
        assert errors == sorted(errors, reverse=True) and errors[0] > 4
    if stages != PRUNING:  # whose last step fuses the candidates
        assert_near(kept[stages[-1]], points[:, :, None])

    model.save(tmp_path / "model.safetensors")
    again = lmk.load(tmp_path, device)
    assert points_of(again, new_faces.images, new_faces.boxes).equal(points)
    assert (again.scheme, again.origin) == (new_faces.scheme, model.origin) and again.origin["model"] == kind


def every_path(model, faces):
    image, box, tracker = faces.images[0], faces.boxes[:1], lmk.Tracker(model, threshold=0, max_count=1)
    return [
        vars(model.predict(image, box)[0]),
        model(as_batch(faces[:1]), box),
        model.trace(image, box),
        [tracker.update(image, boxes).points for boxes in (box, None)],
        model.locator and vars(model.predict(image, threshold=0)[0]),
    ]


def nudged(state):
    return {key: value * 0.97 if value.is_floating_point() else value for key, value in state.items()}


def in_place(tensors):
    for tensor in tensors:
        if tensor.is_floating_point():
            tensor.mul_(0.97)


def one_layer_replaced(model):
    for module in model.modules():
        for name, tensor in list(module.named_buffers(recurse=False)):
            if name in ("bias", "texture", "shapes", "grey"):
                setattr(module, name, tensor.roll(1, -1))


CHANGES = {
    "load_state_dict": lambda model, held: model.load_state_dict(nudged(held)),
    "assign": lambda model, held: model.load_state_dict(nudged(held), assign=True),
    "in place": lambda model, held: in_place(held.values()),
    "data": lambda model, held: in_place(each.data for each in held.values()),
    "setattr": lambda model, held: one_layer_replaced(model),
    "bfloat16": lambda model, held: model.bfloat16(),
}


@pytest.mark.parametrize("change", CHANGES)
def test_every_path_predicts_from_changed_weights(trained, new_faces, change, tmp_path):
    model = copy.deepcopy(trained)
    held = model.state_dict()
    before = every_path(model, new_faces)
    CHANGES[change](model, held)
    after = every_path(model, new_faces)
    copy.deepcopy(model).float().save(tmp_path)
    torch.testing.assert_close(after[:4], every_path(fresh := lmk.load(tmp_path, "cpu"), new_faces)[:4], equal_nan=True)
    if model.locator:
        torch.testing.assert_close(after[4], every_path(fresh, new_faces)[4], equal_nan=True)
    assert not after[0]["points"].equal(before[0]["points"])


def test_a_live_tracker_follows_changed_weights_and_keeps_its_ids(trained, new_faces):
    model, image, boxes = copy.deepcopy(trained), new_faces.images[0], new_faces.boxes[:1]
    tracker = lmk.Tracker(model, smoothing=0, threshold=0, max_count=1)
    for given in boxes + 500, boxes:
        tracker.update(image, given)
    unchanged = copy.deepcopy(tracker)
    in_place(held := list(model.state_dict().values()))
    tracker.update(image)
    in_place(held)
    again, found = pickle.loads(pickle.dumps(tracker)), tracker.update(image)
    assert found.ids.tolist() == [1] and found.points.equal(again.update(image).points)
    unchanged.update(image)
    assert not found.points.equal(unchanged.update(image).points)


def test_double_precision_and_inference_mode_change_nothing(trained, new_faces, tmp_path):
    expected = points_of(trained, new_faces.images, new_faces.boxes)
    assert points_of(copy.deepcopy(trained).double(), new_faces.images, new_faces.boxes).equal(expected)
    trained.save(tmp_path)
    with torch.inference_mode():
        assert points_of(lmk.load(tmp_path, "cpu"), new_faces.images, new_faces.boxes).equal(expected)
