import json
import shutil

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from matplotlib import cbook
from PIL import Image

import lmk
from lmk.cli.main import main
from lmk.pipeline.method import Method
from lmk.workflows.export import export_onnx
from tests.support.manual import examples_of, run
from tests.support.random_models import HEADS, file_of, random_model
from tests.support.samples import ROOT

PORTRAIT = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
BOX = np.float32([[165, 110, 360, 320]])


def assert_agrees(model, path, atol=0.05):
    """In colour and in grey, at other sizes, and with an index outside the batch."""
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path)
    colour = np.array(Image.open(PORTRAIT)).transpose(2, 0, 1)[None]
    greys = np.concatenate([colour[:, :1, :400, 20:], colour[:, 1:2, 30:430, :-20]])
    for images, boxes, index in (colour, BOX, [0]), (greys, BOX + np.float32([[0], [-20], [9]]), [1, 0, 2]):
        inputs = {"images": images, "boxes": boxes, "image_index": np.int64(index)}
        expected = model(*map(torch.from_numpy, inputs.values()))
        np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=atol, rtol=0)
    assert expected[2].isnan().all() and expected[:2].isfinite().all()
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["names"]) == list(model.scheme.names)
    assert metadata["terms"] == (model.terms or "")
    return session, inputs


def test_the_manuals_example(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    assert main(["export", "face68-fast", "face68-fast.onnx"]) == 0
    shutil.copy(PORTRAIT, "portrait.jpg")
    names = run(examples_of(ROOT / "docs/how-to/ship-a-model.md")[-1])
    assert "onnxruntime" not in capfd.readouterr().err
    (expected,) = lmk.load("face68-fast", "cpu").predict("portrait.jpg", names["inputs"]["boxes"])
    np.testing.assert_allclose(names["points"], expected.points, atol=0.05, rtol=0)


@pytest.mark.parametrize("name", ["face68-fast", "face68"])
def test_the_bundled_models_whole(name, tmp_path):
    export_onnx(model := lmk.load(name, "cpu"), tmp_path / "model.onnx")
    session, inputs = assert_agrees(model, tmp_path / "model.onnx")
    nothing = inputs | {"boxes": BOX[:0], "image_index": np.int64([])}
    assert session.run(None, nothing)[0].shape == (0, 68, 2)


@pytest.mark.parametrize("head", HEADS)
@pytest.mark.parametrize(("seed", "landmarks"), [(0, 9), (1, 2), (3, 5)])  # odd seeds restart; two cannot align
def test_every_kind_of_head(head, seed, landmarks, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(file_of(*random_model(seed, head, landmarks)))
    export_onnx(model := lmk.load(tmp_path, "cpu"), tmp_path / "model.onnx")
    assert_agrees(model, tmp_path / "model.onnx", atol=0.02)


def test_a_users_own_model_is_traced(tmp_path):
    class Brightness(Method):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.tensor([[-0.2, 0.1], [0.3, 0]]))

        def forward(self, crops):
            return self.mean + crops[:, 20:22, 30:32]

    model = lmk.Landmarker(Brightness(), None, lmk.Scheme(["left", "right"]), {}, "Free.")
    export_onnx(model, tmp_path / "model.onnx")
    assert_agrees(model, tmp_path / "model.onnx")


def test_what_cannot_be_exported_is_named(model, pruning_model, tmp_path):
    with pytest.raises(lmk.LmkError, match="only a cascade"):
        export_onnx(pruning_model, tmp_path / "model.onnx")
    with pytest.raises(lmk.LmkError, match=r"ends in \.onnx"):
        export_onnx(model, tmp_path / "model.safetensors")
