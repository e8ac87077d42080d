"""The simulated device, with CUDA graphs."""

from contextlib import ExitStack, nullcontext
from functools import partial
from unittest import mock

from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves, tree_map_only

from tests.support.simulated_device import DeviceTensor, SimulatedDevice


class SimulatedGraphs(SimulatedDevice):
    """As on a GPU, a capture may not touch the host, and a replay repeats its work on the very same tensors."""

    replays, recording = 0, None

    def __enter__(self):
        self.patches, stream = ExitStack(), mock.Mock()
        replacements = {
            "torch.cuda.CUDAGraph": lambda: _Graph(self),
            "torch.cuda.Stream": mock.Mock,
            "torch.cuda.current_stream": lambda: stream,
            "torch.cuda.stream": nullcontext,
            "torch.cuda.device": nullcontext,
            "torch.cuda.device_of": nullcontext,
        }
        for module in "graphs", "search":
            replacements[f"lmk.pipeline.{module}.has_graphs"] = lambda device: device.type != "cpu"
        for module in "pipeline.graphs", "pipeline.search", "pipeline.fused", "parts.watching":
            replacements[f"lmk.{module}.is_capturing"] = lambda _: self.recording is not None
        for name, replacement in replacements.items():
            self.patches.enter_context(mock.patch(name, replacement))
        return super().__enter__()

    def __exit__(self, *error):
        self.patches.close()
        return super().__exit__(*error)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = super().__torch_dispatch__(func, types, args, kwargs)
        if self.recording is not None and not func.is_view:
            self.recording.append(partial(_repeat, func, args, kwargs or {}, result))
        return result


def _repeat(func, args, kwargs, result):
    args, kwargs = tree_map_only(DeviceTensor, lambda each: each.real_values, (args, kwargs))
    if outputs := [each.real_values for each in tree_leaves(result) if isinstance(each, DeviceTensor)]:
        with _disable_current_modes():
            again = func(*args, **kwargs | ({"device": "cpu"} if "device" in kwargs else {}))
            for output, values in zip(outputs, tree_leaves(again), strict=True):
                if output.data_ptr() != values.data_ptr() and "empty" not in func.__name__:
                    output.copy_(values)


class _Graph:
    def __init__(self, simulation):
        self._simulation, self._work = simulation, []

    def capture_begin(self, capture_error_mode=None):
        self._simulation.recording, self._no_host = self._work, self._simulation.no_host
        self._simulation.no_host = True

    def capture_end(self):
        self._simulation.recording, self._simulation.no_host = None, self._no_host

    def replay(self):
        self._simulation.replays += 1
        for each in self._work:
            each()
