"""What each kind of image file provides."""

import math
from abc import ABC, abstractmethod
from importlib import import_module
from types import ModuleType

import numpy as np
from PIL import Image

from lmk_runtime.errors import LmkError


class Decoder(ABC):
    """It reads headers when it is made, and pixels on demand. Its errors leave naming the file to the caller."""

    frames = 1
    ends_early = False  # the file points to more frames than it holds

    @abstractmethod
    def size(self) -> tuple[int, int]:
        """The first frame's height and width, as shown."""

    @abstractmethod
    def read(self, frame: int) -> np.ndarray:
        """``(H, W[, C])`` of any type, as shown: upright, grey or RGB, brighter where greater, and with any alpha."""

    def spare_colour(self) -> None:  # noqa: B027 - few kinds can
        """Decode to grey from now on, if that saves time."""

    def orientation(self) -> int:
        return 1

    def spacing(self) -> float:
        return math.nan


def require_small(height: int, width: int) -> None:
    """The limit is where Pillow refuses, so that a program that moves Pillow's limit moves it for every format."""
    if Image.MAX_IMAGE_PIXELS and height * width > 2 * Image.MAX_IMAGE_PIXELS:
        raise too_large()


def too_large() -> LmkError:
    return LmkError(f"more than the limit of {2 * (Image.MAX_IMAGE_PIXELS or 0) / 10**6:.0f} megapixels; shrink it")


def optional(name: str) -> ModuleType | None:
    """A decoding library, if it is installed."""
    try:
        return import_module(name)
    except ImportError:
        return None


def needs(what: str, packages: str) -> LmkError:
    return LmkError(f"{what} needs a decoder that is not installed; run: pip install {packages}")
