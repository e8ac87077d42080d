"""Keeping the copies that kernels work on up to date with the weights.

Nothing can make them stale until someone has asked for a submodule, a tensor or a ``state_dict``, so only from then on
does each call compare the weights with a snapshot.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import torch
from torch import Tensor, nn

from lmk.backend import is_capturing
from lmk.parts.derived import Derived, forget_derived


class Watched(nn.Module):
    """A module that has only submodules, and forgets what was derived from them when they change."""

    _modules: "_CountingModules"

    def __init__(self, **modules: nn.Module | None) -> None:
        super().__init__()
        vars(self)["_modules"] = _CountingModules(modules)

    def sealed(self) -> Self:
        """Itself, once it is known that nothing else refers to its parts."""
        self._forget()
        self._modules.asked = 0
        return self

    def train(self, mode: bool = True) -> Self:
        with self._unwatched():
            return super().train(mode)

    def __repr__(self) -> str:
        with self._unwatched():
            return super().__repr__()

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        with self._unwatched():
            super()._apply(*arguments, **options)
            self._forget()
        return self

    def _own(self, name: str) -> Any:
        """A submodule, for code that only reads it."""
        return dict.__getitem__(self._modules, name)

    @contextmanager
    def _unwatched(self) -> Iterator[None]:
        asked = self._modules.asked
        try:
            yield
        finally:
            self._modules.asked = asked

    def _forget(self) -> None:
        forget_derived(self)

    def _check(self, may_wait: bool, device: torch.device) -> None:
        """A call that must not wait for a GPU compares values only if someone has asked since the last one."""
        snapshot, asked_anew = _snapshot.known(self), self._modules.asked > 1
        if not (snapshot and snapshot.is_current((may_wait or asked_anew) and not is_capturing(device))):
            self._forget()
            _snapshot(self)
        self._modules.asked = 1


class _Snapshot:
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


_snapshot = Derived(_Snapshot)


def _bytes_of(tensor: Tensor) -> memoryview:
    """A view of its whole storage, whatever its type and strides."""
    return torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy().data


class _CountingModules(dict[str, Any]):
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
