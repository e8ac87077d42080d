"""Small grey pictures, by which images are compared."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from PIL import Image

from lmk.backend import split_over_threads
from lmk.errors import LmkError
from lmk.io.images import ImageLike
from lmk_runtime.images import to_array

SIDE = 32
_REMEMBERED = 2**16  # files; one run splits the same ones more than once
_FLAT = 1e-3  # grey levels


class Thumbnail(NamedTuple):
    pixels: np.ndarray  # square, with a mean of 0 and a deviation of 1; NaN for an image that is blank or unreadable
    shorter_side: int  # the image's


def thumbnails(images: Sequence[ImageLike]) -> list[Thumbnail]:
    found = dict[int, Thumbnail]()

    def work(start: int, stop: int) -> None:
        for row in range(start, stop):
            image = images[row]
            if isinstance(image, str | os.PathLike) and os.path.isfile(image):
                file = os.stat(image)
                found[row] = _of_file(os.path.abspath(image), (file.st_ino, file.st_size, file.st_ctime_ns))
            else:
                found[row] = thumbnail(image, SIDE)

    split_over_threads(work, len(images), least=8)
    return [found[row] for row in range(len(images))]


def thumbnail(image: ImageLike, side: int) -> Thumbnail:
    """Whatever the image's proportions. It may lie as the file stores it, without its EXIF rotation."""
    with suppress(LmkError):  # whoever needs the image will say so
        small, size = _shrunk(image, side)
        pixels = np.asarray(small, np.float32)
        if (deviation := pixels.std()) > _FLAT:
            return Thumbnail(((pixels - pixels.mean()) / deviation).astype(np.float16), min(size))
    return Thumbnail(np.full((side, side), np.nan, np.float16), 0)


@lru_cache(_REMEMBERED)
def _of_file(path: str, version: tuple[int, ...]) -> Thumbnail:
    return thumbnail(path, SIDE)


def _shrunk(image: ImageLike, side: int) -> tuple[Image.Image, tuple[int, int]]:
    """And its size before. JPEG's decoder can skip the detail, which is several times faster."""
    if isinstance(image, str | os.PathLike) and os.path.isfile(image):
        with suppress(OSError, ValueError, Image.DecompressionBombError), Image.open(image, formats=["JPEG"]) as jpeg:
            size, drafted = jpeg.size, jpeg.draft("L", (2 * side, 2 * side))
            box = drafted[1] if drafted else None
            return jpeg.convert("F").resize((side, side), Image.Resampling.BILINEAR, box), size
    pixels = to_array(image)
    if pixels.dtype != np.uint8:
        pixels = (255 * pixels).round().astype(np.uint8)
    grey = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).convert("F")
    return grey.resize((side, side), Image.Resampling.BILINEAR), grey.size
