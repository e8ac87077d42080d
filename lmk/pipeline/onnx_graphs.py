"""Tracing modules to ONNX, and the graphs that a U-Net's model file holds for running it without PyTorch."""

import copy
import logging
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lmk.errors import LmkError
from lmk.features.framing import Crop
from lmk.locate.centres.locator import CentreLocator
from lmk.locate.locator import Locator
from lmk.locate.whole_image import WholeImage
from lmk.parts.encoding import encode
from lmk.parts.part import Part
from lmk.pipeline.method import Method
from lmk.pipeline.methods.unet import UNetMethod
from lmk.pipeline.methods.unet_reader import UNetReader
from lmk.scheme import Scheme
from lmk.shapes import ScoredShapes
from lmk_runtime.networks.centres import WINDOW
from lmk_runtime.networks.model import PART, NetworkModel

OPSET = 18


class OnnxGraphs(Part):
    """It is written anew at every save."""

    part_type = PART

    def __init__(self, crop: Crop, graphs: dict[str, Any]) -> None:
        super().__init__()
        self.crop = crop
        for name, graph in graphs.items():
            self.register_buffer(name, torch.frombuffer(bytearray(graph.SerializeToString()), dtype=torch.uint8))

    def describe(self) -> dict[str, Any]:
        return asdict(self.crop)

    @classmethod
    def of(cls, method: Method, locator: Locator | None) -> "OnnxGraphs | None":
        """None for other kinds of model."""
        if not isinstance(method, UNetMethod) or not isinstance(locator, CentreLocator | WholeImage):
            return None
        side, free = max(method.reader.network.size), torch.export.Dim.DYNAMIC
        inputs = {"pictures": torch.zeros(2, side, side), "poses": torch.eye(2, 3).repeat(2, 1, 1)}
        graphs = {"method": traced(_Read(method.reader), inputs, ScoredShapes._fields, [{0: free}] * 2)}
        if isinstance(locator, CentreLocator):
            inputs = {"pictures": torch.zeros(2, WINDOW, 2 * WINDOW, dtype=torch.int16), "windows": torch.ones(2, 3)}
            sizes = [{0: free, 1: free, 2: free}, {0: free}, None]
            graphs["locator"] = traced(locator, inputs | {"focus": torch.zeros(1)}, ["poses", "scores"], sizes)
        return cls(method.view, graphs)


@dataclass(frozen=True)
class StoredGraphs:
    """A loaded model's file. Tracing takes seconds, so only its graphs can spare a CPU the slower tensor ops."""

    content: bytes
    digest: bytes  # of the parts as they were loaded

    @classmethod
    def of(cls, path: Path, method: Method, locator: Locator | None) -> "StoredGraphs | None":
        return cls(path.read_bytes(), _digest(method, locator)) if isinstance(method, UNetMethod) else None

    def model(self, method: Method, locator: Locator | None) -> NetworkModel | None:
        """None if the parts have changed since, or the file has no graphs."""
        with suppress(LmkError):
            return NetworkModel(self.content) if _digest(method, locator) == self.digest else None
        return None


def _digest(method: Method, locator: Locator | None) -> bytes:
    return sha256(encode([locator, method], Scheme(list(map(str, range(len(method.mean))))))).digest()


class _Read(nn.Module):
    def __init__(self, reader: UNetReader) -> None:
        super().__init__()
        self.reader = reader

    def forward(self, pictures: Tensor, poses: Tensor) -> ScoredShapes:
        return self.reader.read(pictures, poses)


def traced(module: nn.Module, inputs: dict[str, Tensor], outputs: Sequence[str], sizes: Sequence[Any]) -> Any:
    """An ``onnx.ModelProto``. PyTorch's exporter takes seconds.

    Args:
        sizes: for each input, the dimensions that may vary.
    """
    for library in "torch.onnx", "onnx_ir", "onnxscript":  # they tell of each pass, and of optional libraries
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            copy.deepcopy(module).to("cpu", torch.float32).eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            opset_version=OPSET,
            dynamic_shapes=tuple(sizes),
            dynamo=True,
            optimize=False,  # runtimes do that as they load, and much sooner
            verbose=False,
        )
    assert program is not None
    _tidy(program.model)
    return program.model_proto


def _tidy(model: Any) -> None:
    import onnx_ir
    from onnx_ir.passes import common as passes

    passes.ShapeInferencePass(check_type=False, strict_mode=False, data_prop=False)(model)
    for node in model.graph:
        node.metadata_props.clear()  # stack traces, with the paths of this install
        if node.op_type == "CastLike" and (like := node.inputs[1].dtype) is not None:  # ONNX Runtime warns of each
            node.op_type, node.attributes["to"] = "Cast", onnx_ir.AttrInt64("to", like)
            node.resize_inputs(1)
        if node.op_type == "Cast" and node.inputs[0].dtype == node.attributes["to"].value:
            node.op_type = "Identity"
            node.attributes.clear()
    passes.IdentityEliminationPass()(model)
    passes.CommonSubexpressionEliminationPass()(model)
    model.graph.metadata_props.clear()
    inner = (value for node in model.graph for value in node.outputs if not value.is_graph_output())
    for number, value in enumerate(inner):  # their names and shapes are most of a small model's graph
        value.name, value.type, value.shape, value.producer().name = f"_{number}", None, None, None
        value.metadata_props.clear()
