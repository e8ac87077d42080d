"""JPEG, PNG, GIF, WebP, AVIF and whatever else Pillow opens."""

import os
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from lmk_runtime.errors import LmkError, warn
from lmk_runtime.images.arrays import ORIENTATIONS, oriented
from lmk_runtime.images.decoder import Decoder, optional, too_large

# A JPEG's further pictures are previews, depth maps and gain maps, and a Photoshop file's are layers.
_WITH_FRAMES = "AVIF", "GIF", "PNG", "TIFF", "WEBP"
_LARGE = 10**6  # pixels
_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

_FILTERS = threading.RLock()  # all threads share the warning filters
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_FILTERS.acquire, after_in_parent=_FILTERS.release, after_in_child=_FILTERS.release)


class PillowDecoder(Decoder):
    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.picture = self.opened()
        if self.picture.format in _WITH_FRAMES:
            self._count_frames()

    def opened(self) -> Image.Image:
        """From a file object: given a path, Pillow maps a raw TIFF into memory, and wrongly if that lies sideways."""
        try:
            with quietly():
                return Image.open(self.file)
        except UnidentifiedImageError as error:
            raise LmkError("cannot read it as an image of any kind that lmk knows; replace or remove it") from error

    def size(self) -> tuple[int, int]:
        width, height = self.picture.size
        return (width, height) if ORIENTATIONS[self.orientation()][0] else (height, width)

    def orientation(self) -> int:
        return _orientation(self.picture)

    def read(self, frame: int) -> np.ndarray:
        if self.frames > 1:
            with quietly():
                self.picture.seek(frame)
        elif self.picture.format in ("JPEG", "MPO") and self.picture.mode == "L" and self.orientation() == 1:
            return _decoded_in_place(self.picture)
        return shown_pixels(self.picture)

    def spare_colour(self) -> None:
        """A JPEG stores its grey. That rounds otherwise than grey made from RGB, so only where the time matters."""
        if self.picture.width * self.picture.height >= _LARGE:
            self.picture.draft("L", None)

    def _count_frames(self) -> None:
        try:
            with quietly():
                self.frames = getattr(self.picture, "n_frames", 1)
        except (OSError, EOFError, SyntaxError, IndexError, TypeError, struct.error):
            self.frames, self.ends_early = max(self.picture.tell(), 1), True
            self.picture = self.opened()


class DeepPngDecoder(PillowDecoder):
    """Pillow keeps only the upper 8 bits of 16-bit colour, which leaves 4 of a radiograph's 12."""

    def read(self, frame: int) -> np.ndarray:
        if self.frames > 1 or (imagecodecs := optional("imagecodecs")) is None:
            if self.frames == 1:
                warn(f"{self.file.name}: read with 8 of its 16 bits; for all of them, run: pip install imagecodecs")
            return super().read(frame)
        steps = ORIENTATIONS[self.orientation()]
        self.file.seek(0)
        return oriented(imagecodecs.png_decode(self.file.read()), *steps)


def is_deep_colour_png(head: bytes) -> bool:
    """16 bits, and more than one channel."""
    return head.startswith(b"\x89PNG") and head[24:26] in (b"\x10\x02", b"\x10\x04", b"\x10\x06")


def shown_pixels(picture: Image.Image) -> np.ndarray:
    picture.load()  # this turns a TIFF, and clears its orientation
    if (orientation := _orientation(picture)) != 1:
        picture = picture.transpose(_TRANSPOSES[orientation])
    if picture.mode[0] in "IF":  # convert clips deep grey
        pixels, hidden = np.asarray(picture), picture.info.get("transparency")
        return pixels if hidden is None else np.dstack([pixels, pixels != hidden])
    mode = ("L" if picture.mode in ("1", "L", "LA") else "RGB") + "A" * picture.has_transparency_data
    return np.asarray(picture if picture.mode == mode else picture.convert(mode))


def _decoded_in_place(picture: Any) -> np.ndarray:
    """Of grey bytes. Pillow decodes into the memory that it is given, which spares two copies."""
    pixels = np.empty((picture.height, picture.width), np.uint8)
    lent = Image.fromarray(pixels).im
    if picture.tile:
        picture.im = lent
    picture.load()
    return pixels if picture.im is lent else np.asarray(picture)


@contextmanager
def quietly() -> Iterator[None]:
    """Pillow warns of an attack from half of our limit on, and of flaws in metadata that viewers pass over."""
    try:
        with _FILTERS, warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"PIL\.")
            yield
    except Image.DecompressionBombError as error:
        raise too_large() from error


def _orientation(picture: Image.Image) -> int:
    """Viewers show a photo whose EXIF is broken as it is stored."""
    if picture.format == "PNG" and _has_late_tags(picture):
        picture.load()
    try:
        with quietly():  # a PNG's own getexif would always decode it
            code = Image.Image.getexif(picture).get(ExifTags.Base.Orientation)
    except (SyntaxError, ValueError, TypeError, struct.error):
        return 1
    return int(code) if code in ORIENTATIONS else 1


def _has_late_tags(png: Any) -> bool:
    """Whether EXIF or XMP follows pixels that are not decoded yet."""
    if not png.tile:
        return False
    png.fp.seek(png.tile[0].offset - 8)
    while len(head := png.fp.read(12)) == 12:  # a chunk's length, its kind, and the start of its content
        if head[4:8] == b"eXIf" or head[8:] in (b"exif", b"Raw ", b"XML:"):
            return True
        png.fp.seek(int.from_bytes(head[:4]), os.SEEK_CUR)
    return False
