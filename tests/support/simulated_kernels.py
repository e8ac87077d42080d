"""The simulated device, with Triton's launches and CUDA graphs. It counts what a GPU would have to do."""

from functools import partial
from unittest import mock

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves
from triton.runtime.jit import KernelInterface

from lmk.backend import using_kernels
from lmk.features.kernels.twins import Twins
from tests.support.simulated_device import DeviceTensor, Violation
from tests.support.simulated_graphs import SimulatedGraphs

_NO_LAUNCH = "empty", "new_empty", "empty_like", "empty_strided", "_unsafe_view", "lift_fresh", "_local_scalar_dense"


class SimulatedKernels(SimulatedGraphs):
    """Each operation that is no view is a launch, in a graph or not. ``calls`` counts a whole graph as one.

    A launch is taken to read or write the whole of each tensor that it is given, once.

    Args:
        interprets: whether the kernels run, which needs ``TRITON_INTERPRET=1``. Otherwise they write nothing,
            and new small tensors hold zeros, so that an index is one.
    """

    launches = moved = calls = 0

    def __init__(self, interprets):
        super().__init__()
        self._interprets = interprets

    def __enter__(self):
        super().__enter__()
        launcher = lambda kernel, grid: lambda *arguments, **options: self.launch(kernel, grid, arguments, options)  # noqa: E731
        self.patches.enter_context(mock.patch.object(KernelInterface, "__getitem__", launcher))
        if not self._interprets:
            self.patches.enter_context(mock.patch.object(Twins, "runs_on", lambda *_: True))
            self.patches.enter_context(mock.patch("lmk.pipeline.graphs.largest_difference", lambda *_: 0))
        self.patches.enter_context(using_kernels("triton"))
        return self

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = super().__torch_dispatch__(func, types, args, kwargs)
        tensors = [each for each in tree_leaves((args, kwargs, result)) if isinstance(each, DeviceTensor)]
        if not self._interprets and "empty" in func.overloadpacket.__name__ and tensors and result.numel() < 1 << 20:
            result.real_values.zero_()
        if tensors and not (func.is_view or func.overloadpacket.__name__ in _NO_LAUNCH):
            self._launch(partial(self._count, tensors))
        return result

    def counted(self, work):
        """The launches, bytes and synchronisations of some work, once it has been warmed up."""
        work(), work()
        self.launches = self.moved = self.synchronisations = self.calls = 0
        replays = self.replays
        work()
        self.calls += self.replays - replays
        return self.launches, self.moved, self.synchronisations

    def launch(self, kernel, grid, arguments, options):
        tensors = [each for each in arguments if isinstance(each, torch.Tensor)]
        if not all(isinstance(each, DeviceTensor) for each in tensors):
            raise Violation(f"{kernel.__name__} is given a tensor on the host")

        def run():
            self._count(tensors)
            if self._interprets:
                with _disable_current_modes():
                    real = (each.real_values if isinstance(each, DeviceTensor) else each for each in arguments)
                    kernel.run(*real, grid=grid, warmup=False, **options)

        self._launch(run)

    def _launch(self, run):
        if self.recording is None:
            self.calls += 1
            run()
        else:
            self.recording.append(run)

    def _count(self, tensors):
        self.launches += 1
        for real in {id(each): each.real_values for each in tensors}.values():
            self.moved += min(real.nbytes, real.untyped_storage().nbytes())
