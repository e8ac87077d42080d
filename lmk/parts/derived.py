"""Copies that are derived from a module's weights, such as a fused kernel's."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import nn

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
