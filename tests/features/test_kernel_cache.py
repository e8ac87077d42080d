import pytest
from numba.core import caching

from lmk.features.kernels import simd


def doubled(number):
    return 2 * number


def test_a_kernel_runs_where_nothing_can_be_written(monkeypatch):
    def refuse(_):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    simd._warn_uncached.cache_clear()
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        assert simd.kernel(doubled)(21) == 42
