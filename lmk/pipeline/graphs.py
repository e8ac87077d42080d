"""CUDA graphs, which replay a run of launches at the cost of one. A small batch would else wait for Python."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.backend import fall_back, faults, first_line, is_capturing
from lmk.features.kernels.twins import largest_difference

BUCKETS = 1, 8, 32, 128, 512  # a batch is padded to the next of these. A larger one keeps a GPU busy anyway
_PART = "CUDA graphs"


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class GraphedFunction:
    """A function of batches, which small ones run as a graph. Threads and streams may share it.

    Args:
        function: takes the inputs, leaves them unchanged, and gives a row for each of theirs, whatever the others hold.
        new_inputs: makes empty inputs for a number of rows.
    """

    def __init__(
        self, function: Callable[..., Tensor], new_inputs: Callable[[int], list[Tensor]], device: torch.device
    ) -> None:
        self._function, self._new_inputs, self._device = function, new_inputs, device
        self._graphs: dict[int, _Graph] = {}
        self._turn = threading.Lock()
        self._last_stream: torch.cuda.Stream | None = None

    def __call__(self, count: int, fill: Callable[..., object]) -> Tensor:
        """``fill`` writes the batch into the inputs. It runs outside the graph, so it may read any tensor."""
        bucket = next((size for size in BUCKETS if size >= count), None)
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
            return output[:count].clone()

    def _first_run(self, bucket: int, count: int, fill: Callable[..., object]) -> Tensor:
        """Plain launches give the result, and compile the kernels. The graph is kept only if it gives the same."""
        inputs = [each.zero_() for each in self._new_inputs(bucket)]
        fill(*(each[:count] for each in inputs))
        expected = self._function(*inputs)[:count]
        try:
            graph, output = _captured(self._function, inputs)
            output.zero_()
            graph.replay()
            fault = "a replay differs from plain launches" if largest_difference(output[:count], expected) else None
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


def _captured(function: Callable[..., Tensor], inputs: Sequence[Tensor]) -> tuple[torch.cuda.CUDAGraph, Tensor]:
    """``torch.cuda.graph`` would empty the allocator's cache, and keeps one stream for all devices."""
    graph = torch.cuda.CUDAGraph()
    torch.cuda.current_stream().synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        graph.capture_begin(capture_error_mode="thread_local")  # other threads, such as a data loader's, may go on
        try:
            output = function(*inputs)
        finally:
            graph.capture_end()
    return graph, output
