"""Copies that are derived from a module's weights, such as a fused kernel's, and are never out of date."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)
T = TypeVar("T")

_snapshots: WeakKeyDictionary[nn.Module, "_Snapshot"] = WeakKeyDictionary()
_EVERY_MODULES_ATTRIBUTES = frozenset(vars(nn.Module()))


class Derived(Generic[M, T]):
    """A decorator that caches a function of a module until a tensor, a submodule or an attribute in it changes.

    The result must not refer to the module itself, which could then never be freed.
    """

    def __init__(self, derive: Callable[[M], T]) -> None:
        self._derive = derive

    def __call__(self, module: M) -> T:
        snapshot = _snapshots.get(module)
        if snapshot is None or not snapshot.is_current():
            snapshot = _snapshots[module] = _Snapshot(module)
        if self not in snapshot.results:
            with torch.inference_mode(False):
                snapshot.results[self] = self._derive(module)
        return snapshot.results[self]

    def known(self, module: M) -> T | None:
        """The result, if it need not be derived."""
        snapshot = _snapshots.get(module)
        return snapshot.results.get(self) if snapshot is not None and snapshot.is_current() else None


def forget_derived(module: nn.Module) -> None:
    """Call this on handing out its tensors. PyTorch keeps no count of changes made through ``.data`` or NumPy."""
    for each in module.modules():
        _snapshots.pop(each, None)
        _own_tensors(each)


class _Snapshot:
    """Tells quickly whether a module has changed. It reads little, since each prediction empties the nearer caches."""

    def __init__(self, module: nn.Module) -> None:
        self.results: dict[object, Any] = {}
        tensors = [tensor for each in module.modules() for tensor in _own_tensors(each)]
        # A module keeps its tensors and its submodules in dictionaries, and plain attributes in its own.
        own = [vars(each) for each in module.modules()]
        self._live = [inner for each in own for inner in each.values() if isinstance(inner, dict) and inner]
        self._live += [each for each in own if each.keys() - _EVERY_MODULES_ATTRIBUTES]
        self._copies = [dict(each) for each in self._live]
        with torch.inference_mode(False), torch.enable_grad():
            self._saved = _Save.apply(torch.zeros((), requires_grad=True), *tensors)

    def is_current(self) -> bool:
        try:
            return self._live == self._copies and bool(self._saved.grad_fn.saved_tensors)
        except (RuntimeError, ValueError):  # changed in place, or replaced by something that == compares by elements
            return False


def _own_tensors(module: nn.Module) -> list[Tensor]:
    """Those made under ``torch.inference_mode`` keep no count of their changes, so plain copies take their places."""
    tensors = []
    for name, tensor in (*module.named_parameters(recurse=False), *nn.Module.named_buffers(module, recurse=False)):
        if tensor.is_inference():
            with torch.inference_mode(False):
                plain = tensor.detach().clone()
                if isinstance(tensor, nn.Parameter):
                    plain = nn.Parameter(plain, tensor.requires_grad)
            setattr(module, name, plain)
        tensors.append(getattr(module, name))
    return tensors


class _Save(torch.autograd.Function):
    """Autograd refuses to give back a saved tensor that has since been changed in place."""

    @staticmethod
    def forward(context: Any, anchor: Tensor, *tensors: Tensor) -> Tensor:
        context.save_for_backward(*tensors)
        return anchor.clone()
