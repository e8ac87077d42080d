"""Semilandmarks come evenly spaced through every way in, and their error is measured to the curve."""

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from scipy.spatial.distance import cdist

import lmk
import lmk_runtime
from lmk.metrics import find_normaliser
from lmk.training.examples import Examples
from lmk.workflows.export import export_onnx
from lmk_runtime.curves import evenly_spaced
from lmk_runtime.scheme import Curve
from tests.support.random_models import file_of, random_model

CURVES = [Curve("loop", [7, 2, 3], 0, 0), Curve("loose", [4, 5, 6, 8]), Curve("short", [9], None, 1)]
IMAGE = np.array(Image.fromarray(np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8)).resize((90, 90)))
BOX = np.float32([[-0.5, -0.5, 89.5, 89.5]])


def along(line, count):
    lengths = np.cumsum([0, *np.linalg.norm(np.diff(line, axis=0), axis=1)])
    return np.stack([np.interp(np.linspace(0, lengths[-1], count), lengths, axis) for axis in line.T], 1)


def model_file(folder, curves):
    document, tensors = random_model(0, "projected", 10)
    document["parts"].insert(0, {"type": "whole_image"})
    document["scheme"]["curves"] = curves
    (path := folder / f"{len(curves)}.safetensors").write_bytes(file_of(document, tensors))
    return path


def test_every_way_in_spaces_them_alike(tmp_path, monkeypatch):
    expected = lmk_runtime.load(model_file(tmp_path, [])).predict(IMAGE)[0].points
    plain, path = expected.copy(), model_file(tmp_path, CURVES)
    for curve in CURVES:
        expected[0, curve.chain] = along(expected[0, curve.chain], len(curve.chain))
    assert abs(expected - plain).max() > 5

    light, frames = lmk_runtime.load(path), IMAGE.transpose(2, 0, 1)[None]
    found = [light.predict(IMAGE)[0].points, light.predict(IMAGE, BOX)[0].points]
    found += [lmk_runtime.Tracker(light).update(IMAGE).points]
    for kernels in "", "torch":
        monkeypatch.setenv("LMK_KERNELS", kernels)
        model = lmk.load(path, "cpu")
        assert bool(model.in_core()) != bool(kernels)
        found += [model.predict(IMAGE)[0].points, model.predict(IMAGE, BOX)[0].points]
        found += [model(torch.tensor(frames), torch.tensor(BOX)), model.detect(torch.tensor(frames)).points[:, 0]]
        found += [lmk.Tracker(model).update(IMAGE).points]
    export_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    found += session.run(None, {"images": frames, "boxes": BOX, "image_index": np.int64([0])})
    np.testing.assert_allclose(np.stack(found), [expected] * len(found), atol=0.05)
    assert session.run(None, {"images": frames, "boxes": BOX[:0], "image_index": np.int64([])})[0].shape == (0, 10, 2)


@pytest.mark.parametrize("curves", [[["a", [10], None, None]], [["a", 1, 0, 2]], [["a", [1], 0.5, 2]], [3], {"a": 1}])
def test_the_core_refuses_a_damaged_curve(tmp_path, curves):
    with pytest.raises(lmk.LmkError, match="curve"):
        lmk_runtime.load(model_file(tmp_path, curves))


def test_a_curve_that_lacks_a_point_or_a_length_stays():
    points = np.random.default_rng(0).uniform(0, 9, (1, 10, 2))
    points[0, 2], points[0, [4, 5, 6, 8]] = np.nan, 3
    np.testing.assert_allclose(evenly_spaced(points, CURVES, np), points)


def test_a_sliding_points_error_is_its_distance_from_the_labelled_curve():
    found, truth = np.random.default_rng(0).uniform(0, 50, (2, 5, 10, 2))
    expected = np.linalg.norm(found - truth, axis=2)
    for row, chain in ((row, curve.chain) for row in range(5) for curve in CURVES):
        expected[row, chain[1:-1]] = cdist(found[row, chain[1:-1]], along(truth[row, chain], 20_000)).min(1)
    truth[0, 7] = np.nan
    found, truth, scheme = torch.tensor(found), torch.tensor(truth), lmk.Scheme(list("abcdefghij"), curves=CURVES)
    errors = find_normaliser(truth, scheme, None, None).score(found, truth, "given").errors
    np.testing.assert_allclose(errors[1:], expected[1:], atol=0.01)
    assert errors[0].isnan().tolist() == [k == 7 for k in range(10)]


def test_training_asks_for_the_whole_way_to_the_curve_and_half_the_way_along_it():
    truth, current = torch.tensor([[[0.0, 0], [4, 0], [8, 0]]]), torch.tensor([[[2.0, 1], [6, 1], [8, 0]]])
    examples = Examples(
        [], torch.ones(1, 4), truth, torch.zeros(1), None, torch.ones(1), curves=[Curve("a", [1], 0, 2)]
    )
    assert examples.targets(current, truth).tolist() == [[[-2, -1], [-1, -1], [0, 0]]]
