import pytest
from numba.core import caching

from lmk.features.kernels import compiling


def doubled(number):
    return 2 * number


def test_a_kernel_runs_where_nothing_can_be_written(monkeypatch):
    def refuse(_):
        raise PermissionError

    monkeypatch.setattr(caching._CacheLocator, "ensure_cache_path", refuse)
    compiling._warn_uncached.cache_clear()
    with pytest.warns(UserWarning, match="NUMBA_CACHE_DIR"):
        assert compiling.kernel(doubled)(21) == 42
