import numpy as np
import pytest
from numba import njit

from lmk.features.kernels import simd


@pytest.fixture(params=["this CPU's instructions", "portable"])
def compiled(request, monkeypatch):
    if request.param == "portable":
        monkeypatch.setattr(simd, "_has_only_avx2", lambda: False)
    return njit


def test_a_look_up_reads_every_place_in_every_lane(compiled):
    @compiled
    def look_up(table, places, out):
        for at in range(0, out.size, 16):
            simd.store(out, at, simd.look_up(simd.load(table, 0), simd.load(places, at)))

    table, out = np.random.default_rng(0).normal(size=16).astype(np.float32), np.empty((16, 16), np.float32)
    places = np.add.outer(np.arange(16), 3 * np.arange(16)) % 16
    look_up(table, places.astype(np.float32) + 0.75, out)
    np.testing.assert_array_equal(out, table[places])


def test_clamping_takes_nan_to_the_first_bound(compiled):
    @compiled
    def clamp(values, out):
        simd.store(out, 0, simd.minimum(simd.maximum(simd.load(values, 0), 0), 5))
        simd.store(out, 16, simd.maximum(simd.minimum(simd.load(values, 0), 5), 0))

    values, out = np.array([np.nan, np.inf, -np.inf, *range(-3, 9), np.nan], np.float32), np.empty((2, 16), np.float32)
    clamp(values, out)
    np.testing.assert_array_equal(out, [np.nan_to_num(values, nan=bound).clip(0, 5) for bound in (0, 5)])


def test_a_square_is_transposed():
    square, out = np.arange(256, dtype=np.float32).reshape(16, 16), np.empty((16, 16), np.float32)
    simd.transpose(square, 0, 16, out, 0, 16)
    np.testing.assert_array_equal(out, square.T)
