"""The compiled core as ctypes sees it. ``runtime/core/include/lmk.h`` explains every call.

Structures are packed as bytes, which takes a fifth of the time that filling a ``ctypes.Structure`` does. ctypes lets go
of the interpreter's lock during a call, so threads run side by side.
"""

import ctypes
import struct
import sys
import weakref
from collections.abc import Callable
from ctypes import c_bool, c_char, c_char_p, c_double, c_int32, c_size_t, c_void_p
from enum import IntEnum
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from lmk_runtime.errors import LmkError, UnsupportedError, damaged, require
from lmk_runtime.images import to_array
from lmk_runtime.options import Search
from lmk_runtime.results import Prediction

LIBRARY = Path(__file__).with_name({"win32": "lmk.dll", "darwin": "liblmk.dylib"}.get(sys.platform, "liblmk.so"))
MAX_SIDE = 1 << 20
VARIANTS = {1: "baseline", 2: "avx2", 3: "avx512_vnni"}  # of a kernel, for each lmk_cpu

UINT8, FLOAT32 = np.dtype(np.uint8), np.dtype(np.float32)

# An lmk_image, and the array that it points into, which must live as long.
View = tuple[bytes, np.ndarray]

ErrorBuffer = c_char * 256

pack_results = struct.Struct("PPPPPP").pack
pack_image = struct.Struct("Piiiinnn").pack
pack_box = struct.Struct("ffff").pack
_pack_options = struct.Struct("ffifii").pack
GREY, RGB, BGR = range(3)
_MOST = 2**31 - 1

_POINTER, _BYTES = c_void_p, c_char_p
_SIGNATURES: dict[str, tuple[Any, list[Any]]] = {
    "lmk_model_load": (c_int32, [_POINTER, c_size_t, c_int32, _POINTER, _POINTER]),
    "lmk_model_free": (None, [_POINTER]),
    "lmk_model_landmarks": (c_int32, [_POINTER]),
    "lmk_model_fitted_points": (c_int32, [_POINTER]),
    "lmk_model_has_depths": (c_int32, [_POINTER]),
    "lmk_model_has_locator": (c_int32, [_POINTER]),
    "lmk_model_whole_image": (c_int32, [_POINTER]),
    "lmk_model_lacks_search": (c_int32, [_POINTER]),
    "lmk_model_metadata": (c_char_p, [_POINTER]),
    "lmk_model_cpu": (c_char_p, [_POINTER]),
    "lmk_predict": (c_int32, [_POINTER, _BYTES, c_size_t, _BYTES, _BYTES, _BYTES, c_size_t, _BYTES, _BYTES]),
    "lmk_predict_any_rotation": (c_int32, [_POINTER, _BYTES, _BYTES, c_size_t, _BYTES, _BYTES]),
    "lmk_detect": (c_int32, [_POINTER, _POINTER, _POINTER, _POINTER, c_size_t, _POINTER, _POINTER]),
    "lmk_tracker_of": (_POINTER, [c_int32, _POINTER]),
    "lmk_tracker_free": (None, [_POINTER]),
    "lmk_tracker_reset": (None, [_POINTER]),
    "lmk_tracker_update_with": (c_int32, [*[_POINTER] * 4, c_double, _POINTER, c_size_t, _POINTER, _POINTER]),
    "lmk_tracker_tracks": (_POINTER, [_POINTER]),
    "lmk_tracker_save": (c_size_t, [_POINTER, _POINTER]),
    "lmk_tracker_restore": (c_bool, [_POINTER, _POINTER, c_size_t]),
    "lmk_instances": (_POINTER, [_POINTER, c_size_t]),
    "lmk_tracker_results": (None, [_POINTER, _POINTER, _POINTER]),
    "lmk_align": (c_int32, [_POINTER, _POINTER, c_int32, c_int32, _POINTER, c_int32, c_int32, *[_POINTER] * 3]),
    "lmk_face68_of_478": (None, [_POINTER, c_int32, c_size_t, _POINTER]),
    "lmk_head_pose": (None, [_POINTER, c_size_t, _POINTER]),
    "lmk_eye_openness": (None, [_POINTER, c_size_t, _POINTER]),
    "lmk_visible_eye_openness": (None, [_POINTER, _POINTER, c_size_t, _POINTER]),
    "lmk_blendshapes": (None, [_POINTER, _POINTER, c_size_t, _POINTER]),
    "lmk_face_triangles": (_POINTER, [_POINTER]),
    "lmk_five_points": (c_int32, [_POINTER, c_int32, c_size_t, _POINTER, _POINTER]),
}


class Status(IntEnum):
    OK = 0
    BAD_ARGUMENT = 1
    OUT_OF_MEMORY = 2
    DAMAGED = 3
    NEWER_VERSION = 4
    UNSUPPORTED = 5


@cache
def library() -> ctypes.CDLL:
    try:
        loaded = ctypes.CDLL(str(LIBRARY))
    except OSError as error:
        cure = "install lmk-runtime again or, in a checkout, run: python runtime/build_core.py"
        raise LmkError(f"cannot load the compiled core ({error}); {cure}") from error
    for name, (result, arguments) in _SIGNATURES.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def failure(status: int, error: "ctypes.Array[c_char]", place: str = "") -> Exception:
    """The exception for a call that failed."""
    cause = error.value.decode("ascii", "backslashreplace")
    if status == Status.DAMAGED:
        return damaged(place, cause)
    message = f"{place}: {cause}" if place else cause
    if status == Status.OUT_OF_MEMORY:
        return MemoryError(message)
    return UnsupportedError(message) if status == Status.UNSUPPORTED else LmkError(message)


def free_when_unused(handle: c_void_p, free: Callable[[int | None], None]) -> None:
    """Nothing is freed at exit, when a daemon thread may still be in the core."""
    weakref.finalize(handle, free, handle.value).atexit = False


def address(array: Any) -> int:
    """The buffer protocol is four times as quick as ``array.ctypes``, but takes only writable, contiguous arrays."""
    return ctypes.addressof(c_char.from_buffer(array)) if array.flags.carray and array.size else array.ctypes.data


def view(image: Any, bgr: bool = False) -> View:
    """Of an image in any form that ``predict`` takes. ``bgr`` is about arrays and tensors alone."""
    if type(image) is np.ndarray and image.dtype is UINT8 and image.ndim == 3 and image.shape[2] == 3 and image.size:
        return view_pixels(image, bgr)
    return view_pixels(to_array(image, colour=False), bgr and hasattr(image, "ndim"))


def view_pixels(pixels: np.ndarray, bgr: bool = False) -> View:
    """Of ``(H, W, 1|3)`` uint8, or float32 from 0 to 1, with any strides. Nothing is copied or checked for range."""
    height, width, channels = pixels.shape
    if height > MAX_SIDE or width > MAX_SIDE:
        raise LmkError(f"an image of {width} by {height} pixels has a side above the limit of {MAX_SIDE}; cut it up")
    floats = pixels.dtype != UINT8
    if floats:
        require(pixels.dtype == FLOAT32 and pixels.flags.aligned, f"pixels are uint8 or float32, not {pixels.dtype}")
    colour = GREY if channels < 3 else BGR if bgr else RGB
    return pack_image(address(pixels), width, height, floats, colour, *pixels.strides), pixels


def pack_options(search: Search, smoothing: float = 0, search_every: int = 1) -> bytes:
    """An lmk_options. Numbers too large for it mean the same as the largest that it holds."""
    size, count = min(search.min_size or 0, _MOST), min(search.max_count or 0, _MOST)
    return _pack_options(size, search.threshold, count, smoothing, min(search_every, _MOST), search.rotation == "any")


class Buffers:
    """Where the core writes ``count`` instances: one allocation, and the arrays that lie in it."""

    __slots__ = "_count", "_landmarks", "_start", "found"

    def __init__(self, count: int, landmarks: int, has_depths: bool = False) -> None:
        size = count * landmarks
        block = np.empty((4 + has_depths) * size + 5 * count, FLOAT32)
        self._count, self._landmarks, self._start = count, landmarks, address(block)
        self.found = Prediction(
            np.ndarray((count, landmarks, 2), FLOAT32, block),
            np.ndarray((count, 4), FLOAT32, block, 16 * size),
            block[4 * size + 4 * count : 4 * size + 5 * count],
            np.ndarray((count, landmarks), FLOAT32, block, 8 * size),
            np.ndarray((count, landmarks), FLOAT32, block, 12 * size),
            np.ndarray((count, 0), FLOAT32, block),
            depths=np.ndarray((count, landmarks), FLOAT32, block, 16 * size + 20 * count) if has_depths else None,
        )

    def results(self, row: int = 0) -> bytes:
        """An lmk_results that begins at this row."""
        start, whole, before = self._start, 4 * self._count * self._landmarks, 4 * row * self._landmarks
        boxes = start + 4 * whole
        errors = start + 2 * whole + before
        scores = boxes + 16 * self._count + 4 * row
        depths = 0 if self.found.depths is None else boxes + 20 * self._count + before
        return pack_results(start + 2 * before, boxes + 16 * row, scores, errors, errors + whole, depths)
