"""Writing an ONNX graph as Python expressions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lmk.pipeline.onnx_graphs import OPSET

_IR_VERSION = 8  # the oldest that has this opset, so that old engines open the file


class Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[tuple[object, ...], onnx.TensorProto] = {}

    def input(self, name: str, dtype: int, shape: list[int | str]) -> "Value":
        self._inputs.append(helper.make_tensor_value_info(name, dtype, shape))
        return Value(self, name)

    def constant(self, numbers: Any) -> "Value":
        """Python's floats become float32, and its integers int64. Equal constants are stored once."""
        array = np.asarray(numbers)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        key = array.dtype, array.shape, array.tobytes()
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(array, f"constant_{len(self._constants)}")
        return Value(self, self._constants[key].name)

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> "Value":
        names = [(each if isinstance(each, Value) else self.constant(each)).name for each in inputs]
        output = f"{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return Value(self, output)

    def finish(self, result: "Value", name: str, shape: list[int | str]) -> onnx.ModelProto:
        nodes = [*self._nodes, helper.make_node("Identity", [result.name], [name])]
        output = helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
        graph = helper.make_graph(nodes, "lmk", self._inputs, [output], list(self._constants.values()))
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="lmk")


@dataclass(frozen=True)
class Value:
    """A tensor of a graph. The other operand of an operator is a value too, or a constant of the same type."""

    graph: Graph
    name: str

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.apply(operator, self, *others, **attributes)

    def __add__(self, other: Any) -> "Value":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Value":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Value":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Value":
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> "Value":
        return self.apply("MatMul", other)

    def to_float(self) -> "Value":
        return self.apply("Cast", to=onnx.TensorProto.FLOAT)

    def reshape(self, *shape: int) -> "Value":
        return self.apply("Reshape", shape)

    def permute(self, *axes: int) -> "Value":
        return self.apply("Transpose", perm=axes)

    def take(self, indices: Any, axis: int) -> "Value":
        return self.apply("Gather", indices, axis=axis)

    def sum(self, *axes: int) -> "Value":
        """The axes are kept."""
        return self.apply("ReduceSum", axes)

    def length(self, axis: int) -> "Value":
        return self.apply("Shape").take(axis, 0)

    def clamp(self, low: float, high: float) -> "Value":
        """NaN becomes ``low``."""
        return self.apply("IsNaN").apply("Where", low, self).apply("Clip", low, high)
