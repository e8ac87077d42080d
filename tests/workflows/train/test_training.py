import json

import numpy as np
import pytest
import torch
from hydra import compose, initialize

import lmk
from lmk.datasets.face_sets import ThreeHundredW
from lmk.workflows.config.composition import compose_config, config_folder, method_keys
from lmk.workflows.config.keys import flattened
from lmk.workflows.config.settings import TrainJob, data_set, model_settings, read_job
from tests.support.samples import QUICK

pytestmark = pytest.mark.usefixtures("no_pictures")

OWNERS = {"sparsity": ["model=sparse"], "pruning": ["model=pruning"]}


def settings_of(*overrides):
    return model_settings(read_job(TrainJob, compose_config("train", overrides)))


@pytest.mark.parametrize("file", sorted(config_folder().glob("*/*.yaml")), ids=lambda file: file.stem)
def test_every_choice_in_conf_fits_its_dataclass(file):
    group = file.parent.name
    needed = ["init=face68"] if file.stem == "finetune" else OWNERS.get(group, [])
    job = read_job(TrainJob, compose_config("train", [f"{group}={file.stem}", *needed]))
    assert model_settings(job).folds and data_set(job).name
    assert set(flattened({key: getattr(job, key) or {} for key in ("model", *OWNERS)})) <= set(method_keys())
    assert group == "experiment" or getattr(job, group)["name"] == file.stem


@pytest.mark.parametrize(
    ("overrides", "thetas"),
    [
        ([], [1, 0.75, 0.5, 0.25, 0]),
        (["sparsity=increasing"], [0, 0.25, 0.5, 0.75, 1]),
        (["sparsity=dense"], [0] * 5),
        (["sparsity=independent"], [1] * 5),
        (["sparsity=constant", "sparsity.theta=0.3"], [0.3] * 5),
    ],
)
def test_the_schedules(overrides, thetas):
    assert settings_of("model=sparse", *overrides).thetas == [[theta] for theta in thetas]


def test_a_callers_own_hydra_survives():
    with initialize(None, version_base="1.3"):
        assert settings_of().folds > 1
        assert compose(overrides=["+mine=1"]) == {"mine": 1}


def test_the_seed_alone_decides_the_model(faces, model):
    torch.manual_seed(123)
    before = torch.get_rng_state()
    same, other = (lmk.train(faces, device="cpu", seed=seed, overrides=QUICK).state_dict() for seed in (0, 1))
    assert all(same[name].equal(weights) for name, weights in model.state_dict().items())
    assert not other["method.cascade.stages.0.head.weight"].equal(same["method.cascade.stages.0.head.weight"])
    assert torch.get_rng_state().equal(before)


def test_given_validation_is_reported_and_never_trained_on(faces, new_faces, model, tmp_path):
    again = lmk.train(faces, validation=new_faces, device="cpu", output=tmp_path, overrides=QUICK)
    assert all(again.state_dict()[name].equal(weights) for name, weights in model.state_dict().items())
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert list(metrics) == ["validation"]
    assert metrics["validation"].items() >= lmk.evaluate(model, new_faces).summary().items()
    with pytest.raises(lmk.LmkError, match="finished run"):
        lmk.train(faces, output=tmp_path)


def test_the_held_out_error_cannot_be_learned_by_heart(tmp_path):
    rng = np.random.default_rng(0)
    noise = lmk.Annotations(list(rng.integers(0, 256, (30, 64, 64), np.uint8)), rng.normal(32, 3, (30, 2, 2)))
    by_heart = [
        "model.patches=[0.5]",
        "model.ridges=[0.001]",
        "model.initial_shapes.per_image=1",
        "model.initial_shapes.at_least=0",
    ]
    model = lmk.train(noise, output=tmp_path, overrides=by_heart)
    assert lmk.evaluate(model, noise).mean_error < 1
    assert json.loads((tmp_path / "metrics.json").read_text())["validation"]["mean_error"] > 2.5


@pytest.mark.parametrize("landmarks", [[9], [0, 3], list(range(18))])
def test_without_boxes_a_model_takes_whole_images(faces, new_faces, landmarks):
    train, test = (lmk.Annotations(data.images, data.points[:, landmarks]) for data in (faces, new_faces))
    model = lmk.train(train, overrides=[*QUICK, "model.initial_shapes.per_image=30"])
    result = lmk.evaluate(model, test)
    assert (result.normaliser, result.boxes) == ("pixels", "whole_image") and result.mean_error < 2
    assert model.predict(test.images[0])[0].boxes.tolist() == [[-0.5, -0.5, 127.5, 127.5]]


def test_evaluation_equals_distances_from_predict(model, new_faces):
    points, truth = (
        torch.cat([each.points for each in model.predict(new_faces.images, new_faces.boxes)]),
        new_faces.points,
    )
    expected = (points - truth).norm(dim=2) / (truth[:, 0] - truth[:, 3]).norm(dim=1)[:, None]
    close = {"atol": 1e-4, "rtol": 0}  # predict runs in the core, which rounds the weights to 16 bits
    torch.testing.assert_close(lmk.evaluate(model, new_faces).errors, expected, **close)

    picked = [3, 9, 0]
    named = lmk.Annotations(new_faces.images, truth[:, picked], new_faces.boxes, scheme=new_faces.scheme.select(picked))
    torch.testing.assert_close(lmk.evaluate(model, named).errors, expected[:, picked], **close)

    boxless = lmk.evaluate(model, lmk.Annotations(new_faces.images, truth))
    assert (boxless.boxes, boxless.normaliser) == ("labels", "outer_corners") and boxless.mean_error < 0.03
    with pytest.raises(lmk.LmkError, match=r"18 points.*have 3"):
        lmk.evaluate(model, lmk.Annotations(new_faces.images, truth[:, :3], new_faces.boxes))


def test_data_that_cannot_train_is_refused(faces):
    holed = faces[:5]
    holed.points[:, 7] = torch.nan
    for data, message in (
        (holed, "is never labelled"),
        (faces[[0, 0]], "two or more"),
        (faces[:0], "no inst"),
    ):
        with pytest.raises(lmk.LmkError, match=message):
            lmk.train(data)
    assert faces.points.isfinite().all()


def test_two_images_are_enough_to_run(faces):
    trace = lmk.train(faces[:2], overrides=QUICK).trace(faces.images[0], faces.boxes[0])[0]
    start, end = ((trace[stage][0, :, 0] - faces.points[0]).norm(dim=1).mean() for stage in ("start", "r3"))
    assert end < start


def test_real_faces(data_root):
    source = ThreeHundredW("300w", str(data_root), None)
    model = lmk.train(source.training_split()[::8], overrides=[*QUICK, "model.dimensions=24"])
    result = lmk.evaluate(model, source.test_splits()["common"])
    assert (result.count, result.normaliser) == (554, "outer_corners")
    assert result.mean_error < 0.055  # the mean shape alone is at 0.15
