"""The graph of a model with parts that were registered. Only PyTorch's exporter can read those, and it is slow."""

import logging
import warnings
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from lmk.features.crops import grey_of, resampled
from lmk.features.framing import Crop
from lmk.pipeline.inputs import within_batch
from lmk.pipeline.method import ImageBatch, Method
from lmk.shapes import Poses
from lmk.workflows.export.graph import OPSET


class _ExportedImages(ImageBatch):
    """With no loop or branch on a size, so that one graph serves them all."""

    def crops(self, crop: Crop, boxes: Tensor) -> Tensor:
        assert isinstance(self.images, Tensor) and self.index is not None
        colour = self.images.index_select(1, torch.arange(3).clamp(max=self.images.shape[1] - 1))
        return resampled(grey_of(colour), self.index, crop.windows(boxes), crop.size)


class _TensorCall(nn.Module):
    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method

    def forward(self, images: Tensor, boxes: Tensor, image_index: Tensor) -> Tensor:
        boxes, index = within_batch(images, boxes, image_index)
        return self.method.predict(_ExportedImages(images, index), Poses(boxes), scored=False).shapes


def traced_graph(method: Method) -> onnx.ModelProto:
    images, boxes = torch.zeros(2, 3, 40, 50, dtype=torch.uint8), torch.tensor([[5.0, 5, 30, 30]] * 5)
    sizes = dict(enumerate(["batch", "channels", "height", "width"])), {0: "instances"}, {0: "instances"}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it lists the optional libraries that it misses
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            _TensorCall(method).eval(),
            (images, boxes, torch.zeros(len(boxes), dtype=torch.long)),
            input_names=["images", "boxes", "image_index"],
            output_names=["points"],
            opset_version=OPSET,
            dynamic_shapes=sizes,
            dynamo=True,
            optimize=False,  # runtimes do that as they load, and much sooner
            verbose=False,
        )
    assert program is not None
    _tidy(program.model)
    return program.model_proto


def _tidy(model: Any) -> None:
    import onnx_ir
    from onnx_ir.passes.common import ShapeInferencePass

    ShapeInferencePass(check_type=False, strict_mode=False, data_prop=False)(model)
    for node in model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of this install
        if node.op_type == "CastLike" and (like := node.inputs[1].dtype) is not None:  # ONNX Runtime warns of each
            node.op_type, node.attributes["to"] = "Cast", onnx_ir.AttrInt64("to", like)
            node.resize_inputs(1)
