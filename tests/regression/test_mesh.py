"""A mesh with random weights, through every interface."""

import csv
import json

import numpy as np
import onnxruntime
import pytest
import torch
from matplotlib import cbook
from PIL import Image

import lmk
import lmk_runtime
from lmk.cli.main import main
from lmk_runtime import core
from lmk_runtime.model import fit
from tests.support.random_models import file_of, random_model, with_mesh

PHOTO = np.array(Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)).reduce(3))
BOXES = np.float32([[55, 35, 120, 105], [70, 60, 110, 95], [20, 30, 160, 150], [0, 0, 170, 199], [60, 40, 110, 110]])
CONTROL = random_model(1, "neural", 7, "neural", "convolutional")
DENSE = with_mesh(*CONTROL)


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "dense.safetensors").write_bytes(file_of(*DENSE))
    return path


def by_the_manual(found):
    """The forward pass of a mesh in complex numbers, from a result of the cascade alone."""
    mesh = {name.removeprefix("mesh."): tensor for name, tensor in DENSE[1].items()}
    control, mean = found.points @ [1, 1j], mesh["mean"] @ [1, 1j]
    pose, shift = np.linalg.lstsq(np.column_stack([mean, np.ones(7)]), control.T)[0][..., None]
    values = 16 * ((control - shift) / pose - mean).copy().view(float)
    for number in range(4):
        codes, scale, bias = (mesh[f"layers.{number}.{name}"] for name in ("codes", "scale", "bias"))
        values = (values @ (codes * scale) + bias).clip(0 if number < 2 else -np.inf)
    x, y, depths, logits = values.reshape(-1, 21, 4).transpose(2, 0, 1)
    points = (control[:, mesh["neighbours"]] * mesh["weights"]).sum(2) + pose * (x + 1j * y)
    errors, seen = ((each[:, mesh["neighbours"]] * mesh["shares"]).sum(2) for each in estimates_of(found)[2:])
    depths = (depths - depths.mean(1, keepdims=True)) * abs(pose)
    return np.stack([points.real, points.imag], 2), depths, errors * mesh["error_gains"], seen / (1 + np.exp(-logits))


def estimates_of(found):
    return found.points, found.depths, found.expected_errors, found.visibility


def assert_same(found, expected, pixels=0.02):
    assert len(expected[0])
    for own, other, share in zip(estimates_of(found), expected, (0, 0, pixels / 2, 0), strict=True):
        np.testing.assert_allclose(own, other, atol=pixels, rtol=share, equal_nan=False)


def test_every_call_gives_the_mesh_of_its_control_points(file):
    control, dense = lmk_runtime.Model(file_of(*CONTROL)), lmk_runtime.load(file)
    assert (control.has_depths, dense.has_depths, control.predict(PHOTO, BOXES)[0].depths) == (False, True, None)
    for boxes, options in (BOXES, {}), (BOXES[0], {}), (BOXES, {"rotation": "any"}), (None, {"threshold": 0}):
        expected = by_the_manual(control.predict(PHOTO, boxes, **options)[0])
        for model in dense, lmk.load(file, "cpu"):
            assert_same(model.predict(PHOTO, boxes, **options)[0], expected)
    assert dense.predict(PHOTO, np.zeros((0, 4)))[0].depths.shape == (0, 21)


def test_the_tensor_ops_agree_with_the_core(file, device, monkeypatch):
    (expected,) = lmk_runtime.load(file).predict(PHOTO, BOXES)
    monkeypatch.setenv("LMK_KERNELS", "torch")
    model, images = lmk.load(file, device), torch.from_numpy(PHOTO).permute(2, 0, 1)[None].to(device)
    assert_same(model.predict(PHOTO, BOXES)[0], estimates_of(expected), 0.1)
    assert model.predict(PHOTO, np.zeros((0, 4)))[0].depths.shape == (0, 21)
    called = model(images, torch.from_numpy(BOXES).to(device), torch.zeros(5, dtype=torch.long, device=device))
    for points in (
        called.cpu(),
        model.trace(PHOTO, BOXES)[0]["r2"][:, :, 0],
        model.half().predict(PHOTO, BOXES)[0].points,
    ):
        np.testing.assert_allclose(points, expected.points, atol=0.2)


@pytest.mark.parametrize("kernels", ["", "torch"])
def test_detect_pads_the_depths(file, kernels, monkeypatch):
    monkeypatch.setenv("LMK_KERNELS", kernels)
    model, images = lmk.load(file, "cpu"), torch.from_numpy(PHOTO[:64, :64]).permute(2, 0, 1)[None]
    (expected,), found = model.predict(PHOTO[:64, :64], threshold=0), model.detect(images, threshold=0, max_count=99)
    assert_same(found.rows((0, slice(len(expected.points)))), estimates_of(expected))
    assert found.depths[0, -1].isnan().all() and model.detect(images[:0]).depths.shape == (0, 8, 21)


@pytest.mark.parametrize("kernels", ["", "torch"])
def test_a_tracker_smooths_the_control_points_and_so_the_depths(file, kernels, monkeypatch):
    monkeypatch.setenv("LMK_KERNELS", kernels)
    control, dense = lmk_runtime.Tracker(lmk_runtime.Model(file_of(*CONTROL))), lmk.Tracker(lmk.load(file, "cpu"))
    for shift in 0, 1, 0, 2:
        frame = np.roll(PHOTO, shift, 1)
        assert_same(dense.update(frame, BOXES[:1]), by_the_manual(control.update(frame, BOXES[:1])), 0.1)
    assert dense.update(frame, np.zeros((0, 4))).depths.shape == (0, 21)


def test_a_fit_starts_from_a_mesh_and_an_empty_box_gives_nan(file):
    control, dense, views = lmk_runtime.Model(file_of(*CONTROL)), lmk_runtime.load(file), [core.view(PHOTO)]
    starts = dense.predict(PHOTO, BOXES)[0].points
    expected = by_the_manual(fit(control, views, bytes(20), BOXES, starts[:, :7].copy()))
    assert_same(fit(dense, views, bytes(20), BOXES, starts), expected)
    assert all(np.isnan(each).all() for each in estimates_of(fit(dense, views, bytes(4), BOXES[:1] * 0)))


def test_it_is_saved_and_exported(file, tmp_path):
    model = lmk.load(file, "cpu")
    model.save(tmp_path)
    (expected,) = model.predict(PHOTO, BOXES)
    assert_same(lmk_runtime.load(tmp_path).predict(PHOTO, BOXES)[0], estimates_of(expected), 0)
    assert main(["export", str(file), str(tmp_path / "dense.onnx")]) == 0
    given = {"images": PHOTO.transpose(2, 0, 1)[None], "boxes": BOXES, "image_index": np.zeros(5, np.int64)}
    points, depths = onnxruntime.InferenceSession(tmp_path / "dense.onnx").run(["points", "depths"], given)
    np.testing.assert_allclose(points, expected.points, atol=0.1)
    np.testing.assert_allclose(depths, expected.depths, atol=0.1)


def test_predict_writes_the_depths_and_its_files_are_still_labels(file, tmp_path):
    Image.fromarray(PHOTO).save(photo := tmp_path / "photo.png")
    (expected,) = lmk_runtime.load(file).predict(photo, threshold=0, max_count=1)
    for output in tmp_path / "out.csv", tmp_path / "out.json":
        options = "--model", file, "--threshold", 0, "--max-count", 1, "--output", output
        assert main(["predict", *map(str, (photo, *options))]) == 0
        np.testing.assert_allclose(lmk.read_annotations(output).points, expected.points, atol=0.01)
    (row,) = csv.DictReader((tmp_path / "out.csv").read_text().splitlines())
    (entry,) = json.loads(output.read_text())["annotations"]
    for depths in [float(row[f"{k}_depth"]) for k in range(21)], entry["depths"]:
        np.testing.assert_allclose(depths, expected.depths[0], atol=0.01)


@pytest.mark.parametrize(
    "change",
    [
        {"mesh.neighbours": np.full((21, 3), 7)},
        {"mesh.nearest": np.full(7, 21)},
        {"mesh.shares": np.ones((21, 2), np.float32)},
        {"mesh.layers.1.codes": np.ones((18, 33), np.int8)},
        {"mesh.mean": np.ones((6, 2), np.float32)},
    ],
)
def test_a_damaged_one_is_refused(file, change):
    file.write_bytes(file_of(DENSE[0], DENSE[1] | change))
    for load in lmk.load, lmk_runtime.load:
        with pytest.raises(lmk.LmkError, match="damaged"):
            load(file)


def test_it_cannot_be_fine_tuned(file, faces):
    with pytest.raises(lmk.LmkError, match="start from face68-open"):
        lmk.train(faces, init=file)
