"""``init=``, as users meet it."""

import copy
import json
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from PIL import Image

import lmk
import lmk_runtime
from lmk.cli.main import main
from lmk.geometry import box_centre, box_side, boxes_around
from lmk.regression.finetuning import adaptation
from lmk.regression.finetuning.transfer import StudentMLP
from lmk.workflows.train.initial_model import InitialModel
from tests.support.samples import QUICK_FINETUNE, assert_near, points_of
from tests.support.simulated_device import DEVICE, SimulatedDevice
from tests.workflows.test_resuming import assert_same_weights

pytestmark = pytest.mark.usefixtures("no_pictures")


def finetune(data, init, *overrides, device="cpu", **options):
    return lmk.train(data, init=init, device=device, overrides=[*QUICK_FINETUNE, *overrides], **options)


def relabelled(data, points, scale=1.0):
    boxes = boxes_around(box_centre(data.boxes), box_side(data.boxes) * scale) if scale else None
    return lmk.Annotations(data.images, points(data.points), boxes)


def few(points):
    """The eyes' centres and the middle of the nose, which the initial model lacks, and three points that it has."""
    return torch.cat([(points[:, [0, 2, 8]] + points[:, [1, 3, 10]]) / 2, points[:, [11, 13, 16]]], 1)


def many(points):
    return torch.cat([few(points)[:, :3], points.flip(1)], 1)


def error(model, data):
    return float((points_of(model, data.images, data.boxes) - data.points).norm(dim=2).mean())


@pytest.mark.parametrize(("points", "scale"), [(few, 1.35), (many, 0.8)])
def test_it_learns_other_landmarks_and_boxes_from_partial_labels(neural_model, faces, new_faces, points, scale):
    data, unseen = relabelled(faces[:16], points, scale), relabelled(new_faces, points, scale)
    data.points[torch.arange(12), torch.arange(12) % 6] = torch.nan
    before = copy.deepcopy(neural_model)
    model = finetune(data, neural_model)
    assert error(model, unseen) < 1.5 * error(neural_model, new_faces)
    assert_same_weights(neural_model, before)
    assert_same_weights(model.locator.refinement, neural_model.locator.refinement)


def test_it_learns_where_the_labels_sit_differently(model, faces, new_faces):
    def lowered(points):
        return points.lerp(points[:, [16]], 0.06)

    unseen = relabelled(new_faces, lowered)
    tuned = finetune(relabelled(faces[:16], lowered), model)
    assert error(tuned, unseen) < 0.5 * error(model, unseen)
    assert tuned.predict(unseen.images[0], unseen.boxes[0])[0].scores.isfinite().all()


def test_without_boxes_it_is_an_ordinary_model_with_the_initial_locator(hybrid_model, faces, new_faces, tmp_path):
    init = copy.deepcopy(hybrid_model)
    init.terms = "For research only."
    finetune(relabelled(faces[:16], many, None), init, output=tmp_path)
    model, image = lmk.load(tmp_path, "cpu"), new_faces.images[0]
    assert model.terms == "For research only." and not model.whole_image
    assert model.origin["model"] == "finetune" and model.origin["init"]["origin"] == hybrid_model.origin
    assert json.loads((tmp_path / "metrics.json").read_text())["validation"]["boxes"] == "labels"

    found, in_core = model.predict(image)[0], lmk_runtime.load(tmp_path).predict(image)[0]
    assert (found.points[0] - many(new_faces.points)[0]).norm(dim=1).mean() < 2
    assert found.scores[0] > 0.5 and (found.expected_errors > 0).all()
    np.testing.assert_allclose(in_core.points, found.points, atol=1e-3)
    assert_near(model.trace(image)[0].popitem()[1][:, :, 0], found.points, 0.05)


def test_the_command_resumes_to_the_model_of_the_call(neural_model, faces, tmp_path, monkeypatch, capsys):
    original = copy.deepcopy(neural_model)
    original.terms = "Theirs."
    original.save(init := tmp_path / "Flügel (1), 2.safetensors")
    data = lmk.Annotations([tmp_path / f"{row}.png" for row in range(8)], few(faces.points[:8]), faces.boxes[:8])
    for image, path in zip(faces.images, data.images, strict=False):
        Image.fromarray(image).save(path)
    lmk.write_annotations(data, labels := tmp_path / "labels.csv")
    command = ["train", f"init={init}", "data=custom", f"data.train={labels}", "device=cpu", *QUICK_FINETUNE]
    command += [f"output={tmp_path / 'run'}", "resume=true", "data.terms=Ours."]
    with monkeypatch.context() as patch:
        patch.setattr(adaptation, "fit_linear", Mock(side_effect=KeyboardInterrupt))
        assert main(command) == 130

    monkeypatch.setattr(StudentMLP, "refit", Mock(side_effect=AssertionError("a finished stage was fitted again")))
    changed = copy.deepcopy(original)
    changed.method.cascade.mean *= 1.01
    changed.save(init)
    assert main(command) == 1 and "began from other weights" in capsys.readouterr().err
    original.save(init)
    assert main(command) == 0
    monkeypatch.undo()
    assert_same_weights(resumed := lmk.load(tmp_path / "run", "cpu"), finetune(lmk.read_annotations(labels), init))
    assert resumed.origin["init"]["name"] == init.name and resumed.terms == "Theirs.\nOurs."


def test_it_runs_on_the_device(neural_model, faces):
    tiny = (
        "model.samples=10",
        "model.initial_shapes.at_least=0",
        "model.confidence={samples:10,negatives:10,optimizer:{epochs:1}}",
    )
    with SimulatedDevice():
        model = finetune(relabelled(faces[:6], few), neural_model, *tiny, device=DEVICE)
        assert all(buffer.device == DEVICE for buffer in model.buffers())


def test_what_cannot_be_fine_tuned_is_refused(model, pruning_model, neural_model, faces):
    data = faces[:6]
    for message, arguments in {
        "only a cascade": (pruning_model, data),
        "init: nowhere: no such model": ("nowhere", data),
        "not int": (3, data),
        "no locator, and the data has no boxes": (model, relabelled(data, few, None)),
        "two or more landmarks": (neural_model, relabelled(data, lambda points: points[:, :1])),
    }.items():
        with pytest.raises(lmk.LmkError, match=message):
            InitialModel.of(*arguments)
    for message, options in {
        "model=fast trains a new one": {"init": neural_model, "model": "fast"},
        "say which model to start from": {"model": "finetune"},
        "serve its own landmarks alone": {"init": model, "data": relabelled(data, few)},
    }.items():
        with pytest.raises(lmk.LmkError, match=message):
            lmk.train(**{"data": data} | options, device="cpu")
