"""Images as ``(1|3, H, W)`` tensors of uint8, or of float32 from 0 to 1. lmk-runtime decodes them."""

import math
import os
from collections.abc import Iterable, Iterator
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from lmk.errors import require
from lmk_runtime import images as arrays
from lmk_runtime.images import is_same_image

ImageLike = arrays.ImageLike | Tensor


def to_tensor(image: ImageLike) -> Tensor:
    """Opaque arrays of uint8 are not copied."""
    if isinstance(image, Tensor) and len(planes := arrays.tensor_planes(image)) in (1, 3):
        return _normalised(planes)
    pixels = arrays.to_array(image)
    if min(pixels.strides) < 0:  # as after bgr[..., ::-1]; torch has no negative strides
        pixels = pixels.copy()
    tensor = torch.from_dlpack(pixels.transpose(2, 0, 1))  # unlike from_numpy, it takes read-only arrays
    return tensor.to(image.device) if isinstance(image, Tensor) else tensor


def to_tensors(images: Iterable[ImageLike]) -> Iterator[Tensor]:
    """Decode lazily, and only once for the instances of a group photo."""
    last: Any = object()
    for image in images:
        if not is_same_image(image, last):
            last, tensor = image, to_tensor(image)
        yield tensor


def to_picture(image: Tensor) -> Image.Image:
    """8-bit RGB, from what ``to_tensor`` gives."""
    pixels = image if image.dtype == torch.uint8 else (image * 255).round().to(torch.uint8)
    return Image.fromarray(pixels.expand(3, -1, -1).permute(1, 2, 0).contiguous().cpu().numpy())


def image_size(image: ImageLike) -> tuple[int, int]:
    """Height and width as a viewer shows them."""
    if isinstance(image, str | os.PathLike):
        return arrays.image_size(image)
    _, height, width = to_tensor(image).shape
    return height, width


def _normalised(image: Tensor) -> Tensor:
    """As lmk-runtime does to an array, but on the tensor's own device."""
    if image.dtype == torch.uint8:
        return image
    image = image.float()
    darkest, brightest = map(float, image.aminmax())
    require(math.isfinite(darkest + brightest), "an image holds NaN or infinite values; replace them")
    return (image - darkest) / ((brightest - darkest) or 1)
