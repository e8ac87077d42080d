"""How Numba compiles and caches the CPU kernels."""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import njit

from lmk.errors import warn

# Serial, so that callers can share the work among threads. Arithmetic may be fused and reordered, but NaN still
# compares false, which is what lets the kernels clamp it.
_compiled = njit(nogil=True, error_model="numpy", fastmath={"contract", "reassoc", "nsz", "arcp"})
inlined = njit(nogil=True, error_model="numpy", forceinline=True)


def kernel(function: Callable[..., Any]) -> Any:
    """Compiled at first use, and cached on disk if there is anywhere to write."""
    compiled = _compiled(function)
    try:
        compiled.enable_caching()
    except RuntimeError:
        _warn_uncached()
    return compiled


@cache
def _warn_uncached() -> None:
    warn("the CPU kernels cannot be cached, so each run compiles them; set NUMBA_CACHE_DIR to a writable folder")
