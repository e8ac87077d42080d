"""Binding a Triton kernel to the tensor ops that define it, so that a kernel which fails does no harm."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from lmk.backend import fall_back, first_line, is_capturing, kernels_for, using_kernels, without_autocast

_CPU = torch.device("cpu")


@dataclass(eq=False)
class Twins:
    """A Triton kernel that runs on a device only after it has matched its tensor ops there, and until it fails."""

    name: str
    launcher: str  # the full name of the function that launches it, which is imported when it is first needed
    reference: Callable[..., Any]  # the tensor ops, which take the same arguments
    examples: Callable[[torch.Generator], list[tuple]]  # makes some sets of small arguments on the CPU
    tolerance: float  # the largest difference that is allowed between the two results
    _trusted: dict[torch.device, bool] = field(default_factory=dict)

    @cached_property
    def kernel(self) -> Callable[..., Any]:
        module, _, function = self.launcher.rpartition(".")
        return getattr(import_module(module), function)

    def __call__(self, device: torch.device, *arguments: Any) -> Any:
        """The kernel's result if it can run, and else that of the tensor ops."""
        result = self.attempt(device, lambda: self.kernel(*arguments))
        return self.reference(*arguments) if result is None else result

    def attempt(self, device: torch.device, work: Callable[[], Any]) -> Any:
        """The result of work that launches the kernel, or None. Other arguments may need another compilation."""
        if not self.runs_on(device):
            return None
        try:
            return work()
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            self._give_up(device, _cause(error))
            return None

    def runs_on(self, device: torch.device) -> bool:
        if kernels_for(device) != "triton":
            return False
        if device not in self._trusted:
            if is_capturing(device):
                return False
            fault = self.check_kernel(device)
            self._trusted[device] = True
            if fault:
                self._give_up(device, fault)
        return self._trusted[device]

    def check_kernel(self, device: torch.device) -> str | None:
        """Importing the kernel is part of the check."""
        return self.check(lambda *arguments: self.kernel(*arguments), device)

    def check(self, function: Callable[..., Any], device: torch.device) -> str | None:
        """What is wrong with this function on this device, if it does not match the tensor ops."""
        with _CPU, using_kernels("torch"):
            examples = self.examples(torch.Generator().manual_seed(0))
        return disagreement(function, self.reference, examples, self.tolerance, device)

    def _give_up(self, device: torch.device, cause: str) -> None:
        self._trusted[device] = False
        fall_back(f"the {self.name} kernel", cause, "slower tensor ops")


@torch.no_grad()
def disagreement(
    function: Callable[..., Any],
    reference: Callable[..., Any],
    examples: list[tuple],
    tolerance: float,
    device: torch.device,
) -> str | None:
    """How a function on a device fails to give what the reference does with tensor ops on the CPU, or None."""
    for arguments in examples:
        with _CPU, using_kernels("torch"), without_autocast(_CPU):
            expected = reference(*arguments)
        try:
            with without_autocast(device):
                found = function(
                    *(each.to(device) if isinstance(each, Tensor | nn.Module) else each for each in arguments)
                )
            gap = largest_difference(found, expected)
        except torch.OutOfMemoryError:
            raise
        except Exception as error:
            return _cause(error)
        if not gap <= tolerance:
            return f"it differs from the tensor ops by {gap:.3g}, and {tolerance:.3g} is allowed"
    return None


def largest_difference(found: Tensor | tuple, expected: Tensor | tuple) -> float:
    """Between tensors or tuples of them. It is infinite if their shapes differ, or only one has NaN somewhere."""
    if not (isinstance(found, Tensor) and isinstance(expected, Tensor)):
        return max(largest_difference(*pair) for pair in zip(found, expected, strict=True))
    found, expected = found.cpu().double(), expected.cpu().double()
    if found.shape != expected.shape:
        return torch.inf
    same = (found == expected) | (found.isnan() & expected.isnan())
    gaps = (found - expected).abs().nan_to_num(torch.inf, torch.inf).masked_fill(same, 0)
    return float(gaps.max()) if gaps.numel() else 0.0


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **options: Any) -> None:
    """Triton launches on the current device and its current stream, wherever the tensors are. The first is one."""
    if all(grid):
        with torch.cuda.device_of(arguments[0]):
            kernel[grid](*arguments, **options)


def _cause(error: BaseException) -> str:
    """Triton wraps a compiler's error in others that quote the kernel's source."""
    while error.__cause__ is not None:
        error = error.__cause__
    return f"it does not compile or launch ({type(error).__name__}: {first_line(error)})"
