import copy

import numpy as np
import onnxruntime
import pytest
import torch

import lmk
from lmk.workflows.export import export_onnx


def test_onnx_runtime_agrees_at_any_sizes(model, new_faces, tmp_path):
    model = copy.deepcopy(model)
    del model.method.stages[1:]  # each takes seconds to export; the manual's example has a whole model
    export_onnx(model, tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    images = np.stack(new_faces.images).transpose(0, 3, 1, 2)
    for some, index in (images[:, :, :120], [3, 3, 0, 11, 12]), (images[:1, :1, :, :117], [0]):
        inputs = {"images": some.copy(), "boxes": new_faces.boxes.numpy()[np.minimum(index, 11)]}
        inputs["image_index"] = np.int64(index)
        expected = model(*map(torch.from_numpy, inputs.values()))
        np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=0.02)


def test_what_cannot_be_exported_is_named(model, pruning_model, tmp_path):
    with pytest.raises(lmk.LmkError, match="only a cascade"):
        export_onnx(pruning_model, tmp_path / "model.onnx")
    with pytest.raises(lmk.LmkError, match=r"ends in \.onnx"):
        export_onnx(model, tmp_path / "model.safetensors")
