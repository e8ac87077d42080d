"""Copies that are derived from a module's weights, such as a fused kernel's, and what keeps them up to date."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

M = TypeVar("M", bound=nn.Module)
T = TypeVar("T")

_derived: WeakKeyDictionary[nn.Module, dict[object, Any]] = WeakKeyDictionary()


class Derived(Generic[M, T]):
    """A decorator that caches a function of a module, until ``forget_derived`` is called on a module that holds it.

    The result must not refer to the module itself, which could then never be freed.
    """

    def __init__(self, derive: Callable[[M], T]) -> None:
        self._derive = derive

    def __call__(self, module: M) -> T:
        results = _derived.setdefault(module, {})
        if self not in results:
            with torch.inference_mode(False):
                results[self] = self._derive(module)
        return results[self]

    def known(self, module: M) -> T | None:
        """The result, if it need not be derived."""
        return _derived.get(module, {}).get(self)


def forget_derived(module: nn.Module) -> None:
    for each in module.modules():
        _derived.pop(each, None)


class Snapshot:
    """Tells whether the submodules of a module have changed in any way."""

    def __init__(self, module: nn.Module) -> None:
        # A module keeps its tensors and its submodules in dictionaries, and plain attributes in its own.
        own = [vars(each) for each in module.modules() if each is not module]
        self._live = [module._modules, *own, *(inner for each in own for inner in each.values() if type(inner) is dict)]
        self._copies = [dict.copy(each) for each in self._live]
        self._tensors = [*module.parameters(), *module.buffers()]
        self._marks = self._current_marks()
        self._values = [each.detach().clone() for each in self._tensors if each.device.type != "cpu"]
        self._views = [_bytes_of(each) for each in self._tensors if each.device.type == "cpu"]
        self._bytes = [bytearray(each) for each in self._views]

    def is_current(self, may_wait: bool) -> bool:
        """PyTorch counts no change made through ``.data`` or NumPy, so values are compared. On a GPU, that waits."""
        try:
            if self._live != self._copies or self._marks != self._current_marks() or self._bytes != self._views:
                return False
        except (RuntimeError, ValueError):  # replaced by something that == compares by elements
            return False
        if not (may_wait and self._values):
            return True
        pairs = zip(self._values, (each for each in self._tensors if each.device.type != "cpu"), strict=True)
        return bool(torch.stack([old.isclose(new, 0, 0, equal_nan=True).all() for old, new in pairs]).all().cpu())

    def _current_marks(self) -> list[tuple[int, int]]:
        return [(each.data_ptr(), 0 if each.is_inference() else each._version) for each in self._tensors]


def _bytes_of(tensor: Tensor) -> memoryview:
    """A view of its whole storage, whatever its type and strides."""
    return torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy().data


class WatchedModules(dict[str, Any]):
    """Stands in for a module's ``_modules``, through which alone anyone can reach its tensors, and counts who asks."""

    asked = 1

    def __getitem__(self, name: str) -> Any:
        self.asked += 1
        return super().__getitem__(name)

    def __setitem__(self, name: str, module: Any) -> None:
        self.asked += 1
        super().__setitem__(name, module)

    def items(self) -> Any:
        self.asked += 1
        return super().items()

    def values(self) -> Any:
        self.asked += 1
        return super().values()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), ([*super().items()],), vars(self)
