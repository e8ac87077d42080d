"""From decoded samples of any type and layout to the two kinds of array that models take."""

import numpy as np

from lmk_runtime.errors import require

# For each EXIF code: whether a viewer swaps the axes, then reverses x, and reverses y.
ORIENTATIONS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def oriented(pixels: np.ndarray, swaps: bool, reverses_x: bool, reverses_y: bool) -> np.ndarray:
    """A view.

    >>> oriented(np.array([[1, 2, 3]]), *ORIENTATIONS[8]).tolist()
    [[3], [2], [1]]
    """
    return (pixels.swapaxes(0, 1) if swaps else pixels)[:: -1 if reverses_y else 1, :: -1 if reverses_x else 1]


def normalised(array: np.ndarray, may_pad: bool = True) -> np.ndarray:
    """Any range but uint8's is stretched over 0 to 1. Descriptors ignore contrast, so the true white need not be known.

    A second or fourth channel is alpha, and the picture is laid on white.

    Args:
        may_pad: whether such a channel is only padding if it is 0 throughout, as in a screen capture.

    >>> normalised(np.array([[0, 1000, 4000]], np.uint16))[0].tolist()
    [[0.0], [0.25], [1.0]]
    >>> normalised(np.array([[[10, 255], [10, 51], [10, 0]]], np.uint8))[0].tolist()
    [[10], [206], [255]]
    """
    require(
        array.dtype.kind in "buif" and array.size and (array.ndim == 2 or (array.ndim == 3 and array.shape[2] <= 4)),
        f"an image array holds numbers, as (H, W) or (H, W, C) with 1 to 4 channels, not {array.dtype} {array.shape}",
    )
    pixels = array[..., None] if array.ndim == 2 else array
    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        clearest, densest = _range(alpha)
        if clearest < densest or not (densest > 0 or may_pad):  # an even veil would only lower the contrast
            return _on_white(pixels, alpha, densest)
    return pixels if pixels.dtype == np.uint8 else _stretched(pixels, *_range(pixels))


def _on_white(pixels: np.ndarray, alpha: np.ndarray, densest: float) -> np.ndarray:
    if pixels.dtype == np.uint8:
        shade = (255 - pixels).astype(np.uint16)
        shade *= alpha
        return 255 - ((shade + 127) // 255).astype(np.uint8)
    if densest <= 0:
        return np.ones(pixels.shape, np.float32)
    shown = alpha > 0  # what is hidden must not set the range
    stretched = _stretched(np.where(shown, pixels, 0), *_range(pixels[shown[..., 0]]))
    return 1 - (1 - stretched) * (alpha.clip(0).astype(np.float32) / np.float32(densest))


def _range(samples: np.ndarray) -> tuple[float, float]:
    least, most = float(samples.min()), float(samples.max())
    require(np.isfinite([least, most]).all(), "an image holds NaN or infinite values; replace them")
    return least, most


def _stretched(pixels: np.ndarray, darkest: float, brightest: float) -> np.ndarray:
    fits = np.can_cast(pixels.dtype, np.float32) and brightest - darkest < float(np.finfo(np.float32).max)
    stretched: np.ndarray = pixels.astype(np.float32 if fits else np.float64, order="C")
    stretched -= darkest
    stretched /= (brightest - darkest) or 1
    return stretched.astype(np.float32, copy=False)


def inverted(pixels: np.ndarray) -> np.ndarray:
    """For files in which white is zero."""
    return -pixels if pixels.dtype.kind == "f" else ~pixels
