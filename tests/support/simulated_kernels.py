"""The simulated device, with Triton's launches and CUDA graphs. It counts what a GPU would have to do."""

from contextlib import ExitStack, nullcontext
from unittest import mock

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves
from triton.runtime.jit import KernelInterface

from lmk.backend import using_kernels
from lmk.features.kernels.twins import Twins
from tests.support.simulated_device import DeviceTensor, SimulatedDevice, Violation

_NO_LAUNCH = "empty", "new_empty", "empty_like", "empty_strided", "_unsafe_view", "lift_fresh", "_local_scalar_dense"


class SimulatedKernels(SimulatedDevice):
    """Each operation that is no view is a launch, and so is each kernel in a graph.

    A launch is taken to read or write the whole of each tensor that it is given, once.

    Args:
        interprets: whether the kernels run, which needs ``TRITON_INTERPRET=1``. Otherwise they write nothing,
            and new small tensors hold zeros, so that an index is one.
    """

    launches = moved = replays = 0

    def __init__(self, interprets):
        super().__init__()
        self._interprets, self._recording = interprets, None

    def __enter__(self):
        self._patches, stream = ExitStack(), mock.Mock()
        replacements = {
            "torch.cuda.CUDAGraph": lambda: _Graph(self),
            "torch.cuda.Stream": mock.Mock,
            "torch.cuda.current_stream": lambda: stream,
            "torch.cuda.stream": nullcontext,
            "torch.cuda.device": nullcontext,
            "torch.cuda.device_of": nullcontext,
            "lmk.pipeline.graphs.has_graphs": lambda device: True,
        }
        for name, replacement in replacements.items():
            self._patches.enter_context(mock.patch(name, replacement))
        launcher = lambda kernel, grid: lambda *arguments, **options: self.launch(kernel, grid, arguments, options)  # noqa: E731
        self._patches.enter_context(mock.patch.object(KernelInterface, "__getitem__", launcher))
        if not self._interprets:
            self._patches.enter_context(mock.patch.object(Twins, "runs_on", lambda *_: True))
            self._patches.enter_context(mock.patch("lmk.pipeline.graphs.largest_difference", lambda *_: 0))
        self._patches.enter_context(using_kernels("triton"))
        return super().__enter__()

    def __exit__(self, *error):
        self._patches.close()
        return super().__exit__(*error)

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = super().__torch_dispatch__(func, types, args, kwargs)
        tensors = [each for each in tree_leaves((args, kwargs, result)) if isinstance(each, DeviceTensor)]
        if not self._interprets and "empty" in func.overloadpacket.__name__ and tensors and result.numel() < 1 << 20:
            result.real_values.zero_()
        if tensors and not (func.is_view or func.overloadpacket.__name__ in _NO_LAUNCH):
            if self._recording is not None:
                raise Violation(f"{func} is in a graph, and this simulation replays only Triton's kernels")
            self._count(tensors)
        return result

    def counted(self, work):
        """The launches, bytes and synchronisations of some work, once it has been warmed up."""
        work()
        self.launches = self.moved = self.synchronisations = 0
        work()
        return self.launches, self.moved, self.synchronisations

    def launch(self, kernel, grid, arguments, options):
        tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
        if not all(isinstance(each, DeviceTensor) for each in tensors):
            raise Violation(f"{kernel.__name__} is given a tensor on the host")
        if self._recording is not None:
            self._recording.append((kernel, grid, arguments, options))
            return
        self._count(tensors)
        if self._interprets:
            with _disable_current_modes():
                real = (each.real_values if isinstance(each, DeviceTensor) else each for each in arguments)
                kernel.run(*real, grid=grid, warmup=False, **options)

    def _count(self, tensors):
        self.launches += 1
        for real in {id(each): each.real_values for each in tensors}.values():
            self.moved += min(real.nbytes, real.untyped_storage().nbytes())


class _Graph:
    """As on a GPU, a capture runs nothing, and a replay repeats its launches on the very same tensors."""

    def __init__(self, simulation):
        self._simulation, self._launches = simulation, []

    def capture_begin(self, capture_error_mode):
        self._simulation._recording = self._launches

    def capture_end(self):
        self._simulation._recording = None

    def replay(self):
        self._simulation.replays += 1
        for launch in self._launches:
            self._simulation.launch(*launch)
