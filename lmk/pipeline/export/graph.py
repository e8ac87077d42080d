"""Writing an ONNX graph as Python expressions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partialmethod
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from lmk.pipeline.onnx_graphs import OPSET

_IR_VERSION = 8  # the oldest that has this opset, so that old engines open the file


class Graph:
    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix  # of its names, to tell them from another graph's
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
            self._constants[key] = numpy_helper.from_array(array, f"{self._prefix}constant_{len(self._constants)}")
        return Value(self, self._constants[key].name)

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> "Value":
        names = [(each if isinstance(each, Value) else self.constant(each)).name for each in inputs]
        output = f"{self._prefix}{operator.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, names, [output], **attributes))
        return Value(self, output)

    where = partialmethod(apply, "Where")
    isnan = partialmethod(apply, "IsNaN")

    def concatenate(self, values: Sequence["Value"], axis: int) -> "Value":
        return self.apply("Concat", *values, axis=axis)

    def append_to(self, model: onnx.ModelProto, output: str, change: Callable[["Value"], "Value"]) -> None:
        """Put ``change`` between a model and one of its outputs."""
        for names in (each for node in model.graph.node for each in (node.input, node.output)):
            names[:] = [self._prefix + name if name == output else name for name in names]
        result = change(Value(self, self._prefix + output))
        model.graph.node.extend([*self._nodes, helper.make_node("Identity", [result.name], [output])])
        model.graph.initializer.extend(self._constants.values())

    def finish(self, **results: tuple["Value", list[Any]]) -> onnx.ModelProto:
        """With each output's value and shape, by its name."""
        nodes, outputs = list(self._nodes), []
        for name, (result, shape) in results.items():
            nodes.append(helper.make_node("Identity", [result.name], [name]))
            outputs.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape))
        graph = helper.make_graph(nodes, "lmk", self._inputs, outputs, list(self._constants.values()))
        opsets = [helper.make_opsetid("", OPSET)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="lmk")


@dataclass(frozen=True)
class Value:
    """A tensor of a graph. The other operand of an operator is a value too, or a constant of the same type."""

    graph: Graph
    name: str

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Value":
        return self.graph.apply(operator, self, *others, **attributes)

    __add__ = partialmethod(apply, "Add")
    __sub__ = partialmethod(apply, "Sub")
    __mul__ = partialmethod(apply, "Mul")
    __truediv__ = partialmethod(apply, "Div")
    __matmul__ = partialmethod(apply, "MatMul")
    __pow__ = partialmethod(apply, "Pow")
    cumsum = partialmethod(apply, "CumSum")
    clip = partialmethod(apply, "Clip")

    def __getitem__(self, parts: tuple[slice, ...]) -> "Value":
        """Only the last axis that is named may be cut."""
        start, stop, axis = parts[-1].start or 0, parts[-1].stop or 2**31, len(parts) - 1
        return self.apply("Slice", [start], [stop], [axis])

    def swapaxes(self, one: int, other: int) -> "Value":
        """Of three."""
        return self.permute(*({one: other, other: one}.get(axis, axis) for axis in range(3)))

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
