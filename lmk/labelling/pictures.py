"""Images as the page shows them: a small overview at once, and tiles of the part that the user zooms in on.

The pixels come from the decoder that training uses, so a click means the same place to both. Level L has one pixel for
each 2^L by 2^L of the image's.
"""

import math
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from lmk.errors import require
from lmk.io.files import encoded
from lmk_runtime.images import ImageFile, is_dicom
from lmk_runtime.images.pillow import quietly

TILE = 512

_OVERVIEW = 2048  # pixels, at most, on its longer side
_DECODERS = ThreadPoolExecutor(2)  # the allocator keeps a whole image's memory for each thread that has decoded one
KEPT = 3  # pictures; one of 24 megapixels takes up to 400 MB if it is in deep colour
_CLIPPED = 0.1  # per cent at each end of a deep image's range, so that a hot pixel or a lead marker does not dim it


@dataclass(frozen=True)
class DisplayWindow:
    """The values, from 0 to 1, that are shown as black and as white."""

    low: float = 0.0
    high: float = 1.0

    def __post_init__(self) -> None:
        require(math.isfinite(self.high - self.low) and self.high - self.low > 1e-6, "a window's low is below its high")

    def applied(self, pixels: np.ndarray) -> Image.Image:
        if pixels.dtype != np.uint8:
            return Image.fromarray(_grey_or_rgb(self._shown(pixels)))
        picture = Image.fromarray(_grey_or_rgb(pixels))
        return picture.point(self._shown(np.linspace(0, 1, 256)).tolist() * pixels.shape[2])

    def _shown(self, values: np.ndarray) -> np.ndarray:
        return ((values - self.low) * (255 / (self.high - self.low)) + 0.5).clip(0, 255).astype(np.uint8)


class ShownImage:
    """A pyramid, each level of which is decoded when it is first wanted."""

    def __init__(self, path: Path) -> None:
        self._path, self._levels, self._lock = path, dict[int, np.ndarray](), threading.RLock()
        with ImageFile(path) as file:
            self.size, self.frames, self._spacing = file.size(), file.frames, file.spacing()
        self._top = max(math.ceil(math.log2(max(self.size) / _OVERVIEW)), 0)

    def describe(self) -> dict[str, Any]:
        volume = self.frames > 1 and is_dicom(self._path)
        require(not volume, f"{self._path}: it has {self.frames} frames; take some of them, and label those")
        overview = self._level(self._top)
        low, high = (
            (0, 1) if overview.dtype == np.uint8 else np.percentile(overview[::2, ::2], [_CLIPPED, 100 - _CLIPPED])
        )
        return {
            "height": self.size[0],
            "width": self.size[1],
            "top": self._top,
            "tile": TILE,
            "window": [float(low), float(high)] if high - low > 1e-4 else [0, 1],
            "spacing": None if math.isnan(self._spacing) else self._spacing,
        }

    def overview(self, window: DisplayWindow) -> bytes:
        return encoded(window.applied(self._level(self._top)), "JPEG", quality=92)

    def tile(self, level: int, column: int, row: int, window: DisplayWindow) -> bytes:
        """Lossless, since the user places points by these pixels."""
        require(level <= self._top, f"this image has no level {level}")
        pixels = self._level(level)[row * TILE : (row + 1) * TILE, column * TILE : (column + 1) * TILE]
        require(pixels.size, "this tile lies outside the image")
        return encoded(window.applied(pixels), "PNG", compress_level=0)

    def _level(self, level: int) -> np.ndarray:
        if level not in self._levels:  # asked before the lock too, so that the overview never waits for level 0
            with self._lock:
                if level not in self._levels:
                    self._levels[level] = self._decoded(level)
        return self._levels[level]

    def _decoded(self, level: int) -> np.ndarray:
        if level == 0:
            return _DECODERS.submit(_first_frame, self._path).result()
        if 0 not in self._levels and (pixels := reduced_jpeg(self._path, 2**level)) is not None:
            return pixels
        full = self._level(0)
        if full.dtype == np.uint8:
            return np.atleast_3d(np.asarray(Image.fromarray(_grey_or_rgb(full)).reduce(2**level)))
        return np.dstack([np.asarray(Image.fromarray(plane).reduce(2**level)) for plane in full.transpose(2, 0, 1)])


def _first_frame(path: Path) -> np.ndarray:
    with ImageFile(path) as file:
        return file.read(0)


def reduced_jpeg(path: Path, factor: int) -> np.ndarray | None:
    """libjpeg reduces while it decodes, several times faster. None leaves the file, and its faults, to the decoder."""
    try:
        with quietly():
            picture = Image.open(path, formats=["JPEG"])
        with picture:
            wanted = tuple(math.ceil(side / factor) for side in picture.size)
            picture.draft(None, (picture.width // factor, picture.height // factor))
            if picture.size == wanted:
                return np.asarray(ImageOps.exif_transpose(picture).convert("RGB"))
    except Exception:  # the decoders raise dozens of kinds on a damaged file
        pass
    return None


def _grey_or_rgb(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels
