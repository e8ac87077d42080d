"""The networks' pictures, from the same kernels of the core that rendered those of training."""

from ctypes import c_size_t, c_void_p
from functools import cache

import numpy as np

from lmk_runtime import core

_LATTICE = 16  # points along a side of the warp's grid


def cut(image: core.View, windows: np.ndarray, height: int, width: int) -> np.ndarray:
    """int16 crops by area averaging, from ``(n, 3)`` windows: left, top, and image pixels to one of their own."""
    crops, library, count = np.empty((len(windows), height, width), np.int16), core.library(), len(windows)
    given = image[0], bytes(8 * count), windows.astype(np.float32).tobytes(), c_size_t(count), width, height
    if library.lmk_crop_batch(library.lmk_training_cpu(), *given, c_void_p(core.address(crops))):
        raise MemoryError
    return crops


def turned(crops: np.ndarray, turns: np.ndarray, side: int) -> np.ndarray:
    """``(n, side, side)`` from 0 to 1: the middle of each square crop, along the axes of its ``(2, 2)`` rotation."""
    pictures, library, (count, size) = np.empty((len(crops), side, side), np.float32), core.library(), crops.shape[:2]
    lattices = (turns @ _grid(side) + (size - 1) / 2).astype(np.float32).tobytes()
    warp = getattr(library, f"lmk_warp_{core.VARIANTS[library.lmk_training_cpu()]}")
    sources = c_void_p(core.address(crops)), c_size_t(size), np.arange(count, dtype=np.int64).tobytes()
    if warp(*sources, lattices, c_size_t(count), c_size_t(side), c_void_p(core.address(pictures))):
        raise MemoryError
    return pictures


@cache
def _grid(side: int) -> np.ndarray:
    steps = np.linspace(1 - side, side - 1, _LATTICE, dtype=np.float32) / 2
    return np.stack(np.meshgrid(steps, steps)).reshape(2, -1)
