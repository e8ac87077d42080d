"""CUDA graphs, which replay a run of launches at the cost of one. A small batch would else wait for Python."""

import threading
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from lmk.backend import fall_back, faults, first_line, is_capturing
from lmk.features.kernels.twins import largest_difference

BUCKETS = 1, 8, 32, 128, 512  # a batch is padded to the next of these. A larger one keeps a GPU busy anyway
_PART = "CUDA graphs"

Output = TypeVar("Output")  # a tensor, what has tensors and an ``each`` to change them, or a plain tuple of these

_in_callers_graphs: dict[int, object] = {}
_capture_is_ours = ContextVar("capture_is_ours", default=False)


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Any


class GraphedFunction(Generic[Output]):
    """A function of batches, which small ones run as a graph. Threads and streams may share it.

    Args:
        function: takes the inputs, leaves them unchanged, and gives a row for each of theirs, whatever the others hold.
        new_inputs: makes empty inputs for a number of rows.
        buckets: the sizes of its graphs, in rising order.
    """

    def __init__(
        self,
        function: Callable[..., Output],
        new_inputs: Callable[[int], list[Tensor]],
        device: torch.device,
        buckets: Sequence[int] = (),
    ) -> None:
        self._function, self._new_inputs, self._device, self._buckets = function, new_inputs, device, buckets or BUCKETS
        self._graphs: dict[int, _Graph] = {}
        self._turn = threading.Lock()
        self._last_stream: torch.cuda.Stream | None = None

    def __call__(self, count: int, fill: Callable[..., object]) -> Output:
        """``fill`` writes the batch into the inputs. It runs outside the graph, so it may read any tensor."""
        bucket = next((size for size in self._buckets if size >= count), None)
        if not (count and bucket and has_graphs(self._device)) or is_capturing(self._device):
            fill(*(inputs := self._new_inputs(count)))
            return self._function(*inputs)
        with self._turn, torch.cuda.device(self._device), torch.inference_mode(False), torch.no_grad():
            self._follow_last_stream()
            if bucket not in self._graphs:
                return self._first_run(bucket, count, fill)
            graph, inputs, output = self._graphs[bucket]
            fill(*(each[:count] for each in inputs))
            graph.replay()
            return _each(output, lambda rows: rows[:count].clone())

    def _first_run(self, bucket: int, count: int, fill: Callable[..., object]) -> Output:
        """Plain launches give the result, and compile the kernels. The graph is kept only if it gives the same."""
        inputs = [each.zero_() for each in self._new_inputs(bucket)]
        fill(*(each[:count] for each in inputs))
        expected = _each(self._function(*inputs), lambda rows: rows[:count])
        try:
            graph, output = _captured(self._function, inputs)
            _each(output, Tensor.zero_)
            graph.replay()
            differs = largest_difference(_first_rows(output, count), _first_rows(expected, count))
            fault = "a replay differs from plain launches" if differs else None
        except torch.OutOfMemoryError:
            return expected
        except Exception as error:
            fault = f"the capture fails ({first_line(error)})"
        if fault:
            fall_back(_PART, fault, "plain launches")
        else:
            self._graphs[bucket] = _Graph(graph, inputs, output)
        return expected

    def _follow_last_stream(self) -> None:
        """That stream may still be using the buffers, and the allocator must know of each stream that does."""
        stream = torch.cuda.current_stream()
        if self._last_stream is not None and self._last_stream != stream:
            stream.wait_stream(self._last_stream)
            for graph in self._graphs.values():
                for each in graph.inputs:
                    each.record_stream(stream)
        self._last_stream = stream


def has_graphs(device: torch.device) -> bool:
    return device.type == "cuda" and _PART not in faults


def keep_for_graph(weights: object, device: torch.device) -> None:
    """A caller's graph reads them for as long as the caller likes. Our own graphs go when the weights do."""
    if is_capturing(device) and not _capture_is_ours.get():
        _in_callers_graphs[id(weights)] = weights


def _each(output: Any, change: Callable[[Tensor], object]) -> Any:
    if type(output) is tuple:
        return tuple(_each(part, change) for part in output)
    return change(output) if isinstance(output, Tensor) else output.each(change)


def _first_rows(output: Any, count: int) -> tuple[Tensor, ...]:
    tensors: list[Tensor] = []
    _each(output, tensors.append)
    return tuple(each[:count] for each in tensors)


def _captured(function: Callable[..., Output], inputs: Sequence[Tensor]) -> tuple[torch.cuda.CUDAGraph, Output]:
    """``torch.cuda.graph`` would empty the allocator's cache, and keeps one stream for all devices."""
    graph = torch.cuda.CUDAGraph()
    torch.cuda.current_stream().synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin(capture_error_mode="thread_local")  # other threads, such as a data loader's, may go on
        token = _capture_is_ours.set(True)
        try:
            output = function(*inputs)
        finally:
            _capture_is_ours.reset(token)
            graph.capture_end()
    return graph, output
