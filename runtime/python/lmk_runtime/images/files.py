"""An image file of any kind. Its content tells the kind, since phones and scanners often give the wrong suffix."""

import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import BinaryIO, Self

import numpy as np

from lmk_runtime.errors import LmkError, require
from lmk_runtime.images import dicom, heif, pillow, tiff
from lmk_runtime.images.arrays import normalised
from lmk_runtime.images.decoder import Decoder
from lmk_runtime.paths import PathLike, as_path

JPEG_SUFFIXES = frozenset({".jfif", ".jpe", ".jpeg", ".jpg", ".mpo"})
SUFFIXES = JPEG_SUFFIXES | {".apng", ".avif", ".bmp", ".btf", ".dcm", ".dicom", ".gif", ".heic", ".heif", ".hif"}
SUFFIXES |= {".j2k", ".jp2", ".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"}

_HEAD = 132  # bytes, which tell every kind
_PHOTO = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|RIFF....WEBP", re.DOTALL)
_LONGEST_CAUSE = 160


def is_dicom(name: PathLike) -> bool:
    return dicom.matches(_head(name))


def is_image_file(name: PathLike) -> bool:
    """By its suffix, or else by its content if it has none. A DICOM file may have any, as in ``1.2.840.113619``."""
    path = as_path(name)
    if path.suffix.lower() in SUFFIXES:
        return True
    head = _head(path)
    if dicom.matches(head):
        return path.name.upper() != "DICOMDIR"  # a disc's index
    return not path.suffix and bool(_PHOTO.match(head) or tiff.matches(head) or heif.matches(head))


class ImageFile:
    """A context manager. Whatever goes wrong is an ``LmkError`` that begins with the file's name.

    Attributes:
        frames: how many pictures it holds: the pages of a stack, or the frames of an animation.
        ends_early: whether it was cut off after those.
    """

    def __init__(self, name: PathLike) -> None:
        self.path = as_path(name)
        require(os.path.isfile(self.path), f"{self.path}: no such image file; check the path")
        with ExitStack() as stack, _naming(str(self.path)):
            self._decoder = _decoder(stack.enter_context(self.path.open("rb")))
            self.frames, self.ends_early = self._decoder.frames, self._decoder.ends_early
            self._open = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._open.close()

    def read(self, frame: int, colour: bool = True) -> np.ndarray:
        """``(H, W, 1|3)`` uint8, or float32 from 0 to 1. Without ``colour``, it may be grey where that is quicker."""
        with _naming(f"{self.path}, frame {frame}" if self.frames > 1 else str(self.path)):
            if not colour:
                self._decoder.spare_colour()
            return normalised(self._decoder.read(frame), may_pad=False)

    def size(self) -> tuple[int, int]:
        with _naming(str(self.path)):
            return self._decoder.size()

    def orientation(self) -> int:
        with _naming(str(self.path)):
            return self._decoder.orientation()

    def spacing(self) -> float:
        with _naming(str(self.path)):
            return self._decoder.spacing()


def _decoder(file: BinaryIO) -> Decoder:
    head = file.read(_HEAD)
    file.seek(0)
    require(head, "the file is empty; replace or remove it")
    if dicom.matches(head):
        return dicom.DicomDecoder(file)
    if tiff.matches(head):
        return tiff.open_tiff(file)
    if heif.matches(head):
        return heif.HeifDecoder(file)
    return pillow.DeepPngDecoder(file) if pillow.is_deep_colour_png(head) else pillow.PillowDecoder(file)


def _head(name: PathLike) -> bytes:
    if not os.path.isfile(path := as_path(name)):  # a named pipe would never answer
        return b""
    try:
        with path.open("rb") as file:
            return file.read(_HEAD)
    except OSError:
        return b""


@contextmanager
def _naming(place: str) -> Iterator[None]:
    try:
        yield
    except LmkError as error:
        raise LmkError(f"{place}: {error}") from error
    except Exception as error:  # the decoders raise dozens of kinds on a damaged file
        cause = " ".join(str(getattr(error, "strerror", None) or error).split())[:_LONGEST_CAUSE] or repr(error)
        raise LmkError(f"{place}: cannot read it as an image ({cause}); replace or remove it") from error
