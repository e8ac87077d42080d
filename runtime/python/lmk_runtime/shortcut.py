"""One box in one colour array is the commonest call, and the general way would add a tenth to its time."""

import struct
from ctypes import addressof, c_char, c_size_t, c_void_p
from typing import Any

from numpy import empty, ndarray

from lmk_runtime.core import BGR, FLOAT32, MAX_SIDE, RGB, UINT8, pack_box, pack_image, pack_results
from lmk_runtime.results import Prediction

_ONE = c_size_t(1)
_FAR = 1e6  # nearer than this, a side of one pixel survives rounding to float32
_PLAIN = ndarray, list, tuple
_first_byte: Any = c_char.from_buffer
_NOBODY = empty((1, 0), FLOAT32)


def fit_one(
    predict: Any, model: c_void_p, landmarks: int, has_depths: bool, image: Any, box: Any, bgr: bool
) -> Prediction | None:
    """None for anything unusual or wrong, which the general way then handles or explains."""
    if type(image) is not ndarray or image.dtype is not UINT8 or type(box) not in _PLAIN:
        return None
    try:
        height, width, channels = image.shape
        x0, y0, x1, y1 = (box[0] if box.shape == (1, 4) else box).tolist() if type(box) is ndarray else box
        if not (-_FAR < x0 <= x1 - 1 < _FAR and -_FAR < y0 <= y1 - 1 < _FAR):
            return None
        corners = pack_box(x0, y0, x1, y1)
    except (ValueError, TypeError, RuntimeError, struct.error):
        return None
    if not (channels == 3 and 0 < height <= MAX_SIDE and 0 < width <= MAX_SIDE):
        return None
    pixels = addressof(_first_byte(image)) if image.flags.carray else image.ctypes.data
    described = pack_image(pixels, width, height, 0, BGR if bgr else RGB, *image.strides)

    block = empty((4 + has_depths) * landmarks + 5, FLOAT32)
    start, errors, visibility, boxes = addressof(_first_byte(block)), 8 * landmarks, 12 * landmarks, 16 * landmarks
    depths = start + boxes + 20 if has_depths else 0
    results = pack_results(start, start + boxes, start + boxes + 16, start + errors, start + visibility, depths)
    if predict(model, described, _ONE, None, corners, None, _ONE, results, None):
        return None
    return Prediction(
        ndarray((1, landmarks, 2), FLOAT32, block),
        ndarray((1, 4), FLOAT32, block, boxes),
        ndarray((1,), FLOAT32, block, boxes + 16),
        ndarray((1, landmarks), FLOAT32, block, errors),
        ndarray((1, landmarks), FLOAT32, block, visibility),
        _NOBODY,
        depths=ndarray((1, landmarks), FLOAT32, block, boxes + 20) if has_depths else None,
    )
