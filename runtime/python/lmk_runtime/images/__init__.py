"""Images in every form that users hold them, as a viewer shows them: ``(H, W, 1|3)`` uint8, or float32 from 0 to 1."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lmk_runtime.errors import LmkError, require, warn
from lmk_runtime.images.arrays import normalised
from lmk_runtime.images.files import SUFFIXES, ImageFile, is_dicom, is_image_file
from lmk_runtime.images.pillow import shown_pixels
from lmk_runtime.paths import PathLike

__all__ = [
    "SUFFIXES",
    "ImageFile",
    "ImageLike",
    "exif_orientation",
    "image_size",
    "is_dicom",
    "is_image_file",
    "is_one_image",
    "is_path",
    "is_same_image",
    "pixel_spacing",
    "tensor_planes",
    "to_array",
]

ImageLike = PathLike | Image.Image | np.ndarray


def is_path(image: object) -> bool:
    return isinstance(image, str | os.PathLike)


def is_one_image(images: Any) -> bool:
    """As opposed to a list or a 4-D batch of them."""
    if isinstance(images, np.ndarray):
        return images.ndim != 4 and images.dtype.kind not in "OU"
    if _is_tensor(images):
        return images.ndim != 4
    return is_path(images) or not isinstance(images, Iterable)


def is_same_image(one: object, other: object) -> bool:
    return one is other or (type(one) is not np.ndarray and is_path(one) and is_path(other) and one == other)


def tensor_planes(image: Any) -> Any:
    """A torch tensor's planes, ``(C, H, W)``."""
    require(
        image.numel() and (image.ndim == 2 or (image.ndim == 3 and len(image) <= 4)),
        f"an image tensor is (C, H, W) with 1 to 4 channels, not {tuple(image.shape)}",
    )
    return (image[None] if image.ndim == 2 else image).detach()


def to_array(image: Any, colour: bool = True) -> np.ndarray:
    """Of an ``ImageLike`` or a tensor. Opaque uint8 is not copied, so its strides may be anything.

    Args:
        colour: as ``ImageFile.read`` takes it.
    """
    if isinstance(image, np.ndarray):
        return normalised(image)
    if isinstance(image, Image.Image):
        return _from_pillow(image)
    if _is_tensor(image):
        planes = tensor_planes(image).cpu()
        return normalised((planes.float() if planes.is_floating_point() else planes).permute(1, 2, 0).numpy())
    require(is_path(image), f"an image is a path, a PIL image, a NumPy array or a tensor, not {type(image).__name__}")
    with ImageFile(image) as file:
        if file.frames > 1:  # a DICOM volume's first slice stands for nothing
            cure = "give each as an image of its own, or use the command lmk predict, which takes them all"
            require(not is_dicom(file.path), f"{file.path}: {file.frames} frames, and lmk works in 2-D; {cure}")
            warn(f"{file.path}: only the first of its {file.frames} frames is used; {cure}")
        return file.read(0, colour)


def image_size(path: PathLike) -> tuple[int, int]:
    """Height and width as a viewer shows them."""
    with ImageFile(path) as file:
        return file.size()


def exif_orientation(path: PathLike) -> int:
    """How a viewer turns the pixels that other programs decode, as EXIF's code from 1 to 8."""
    with ImageFile(path) as file:
        return file.orientation()


def pixel_spacing(path: Path) -> float:
    """Millimetres to a pixel, if the file is DICOM and says so, or else NaN. Other files' resolutions are for print."""
    if not is_dicom(path):
        return float("nan")
    with ImageFile(path) as file:
        return file.spacing()


def _is_tensor(image: object) -> bool:
    """Without importing torch."""
    return hasattr(image, "detach") and hasattr(image, "permute")


def _from_pillow(picture: Image.Image) -> np.ndarray:
    name = getattr(picture, "filename", "")
    undecoded = getattr(picture, "tile", None) and picture.format in ("PNG", "TIFF") and picture.tell() == 0
    if undecoded and os.path.isfile(name):  # Pillow would misread some of these, or cut them to 8 bits
        with ImageFile(os.fsdecode(name)) as file:
            return file.read(0)
    try:
        return normalised(shown_pixels(picture), may_pad=False)
    except (OSError, ValueError, SyntaxError) as error:
        raise LmkError(f"{name or 'a PIL image'}: cannot decode it ({error}); replace or remove it") from error
