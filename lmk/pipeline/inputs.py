"""The forms in which ``predict`` takes images and boxes, brought to one."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lmk.errors import require
from lmk.io.images import to_tensors
from lmk_runtime.boxes import boxes_of_image, boxes_of_images
from lmk_runtime.images import is_one_image

_DECODED_BYTES = 256 << 20


def photos(images: Any, bgr: bool = False) -> Iterator[Tensor]:
    """One image or a list of them, which are decoded as they are needed, to RGB."""
    images = [images] if is_one_image(images) else list(images)
    for given, image in zip(images, to_tensors(images), strict=True):
        yield image.flip(0) if bgr and isinstance(given, np.ndarray | Tensor) else image


class Request(NamedTuple):
    photos: Iterator[Tensor]
    counts: list[int]  # of boxes in each image
    boxes: np.ndarray  # (sum of counts, 4)

    def batches(self, size: int) -> Iterator[tuple[list[Tensor], slice]]:
        """Up to ``size`` rows of boxes at a time, each with its image."""
        batch: list[Tensor] = []
        done = held = 0
        for image, count in zip(self.photos, self.counts, strict=True):
            held += image.nbytes
            for _ in range(count):
                batch.append(image)
                if len(batch) == size or held > _DECODED_BYTES or done + len(batch) == len(self.boxes):
                    yield batch, slice(done, done + len(batch))
                    done, batch, held = done + len(batch), [], 0


def make_request(images: Any, boxes: Any, bgr: bool = False, box_format: str = "xyxy") -> Request:
    if is_one_image(images):
        rows = boxes_of_image(boxes, box_format)
        return Request(photos(images, bgr), [len(rows)], rows)
    images = list(images)
    return Request(photos(images, bgr), *boxes_of_images(boxes, len(images), box_format))


def check_frames(images: Tensor, device: torch.device) -> None:
    """Of the calls that take tensors alone. No value is read, since that would wait for the device."""
    _require_on(device, "images", images)
    require(
        images.ndim == 4 and images.shape[1] in (1, 3) and all(images.shape[2:]),
        f"images are (B, 1|3, H, W), not {tuple(images.shape)}",
    )
    require(
        images.dtype == torch.uint8 or images.is_floating_point(),
        f"images are uint8, or floats, not {images.dtype}",
    )


def _require_on(device: torch.device, name: str, tensor: Tensor) -> None:
    require(isinstance(tensor, Tensor), f"{name} must be a tensor; model.predict takes other forms")
    require(tensor.device == device, f"{name} is on {tensor.device}, and the model on {device}; move one")


def check_batch(images: Tensor, boxes: Tensor, image_index: Tensor | None, device: torch.device) -> None:
    """Of the tensor call."""
    check_frames(images, device)
    _require_on(device, "boxes", boxes)
    require(boxes.ndim == 2 and boxes.shape[1] == 4, f"boxes are (N, 4), not {tuple(boxes.shape)}")
    require(len(images) or not len(boxes), "there are boxes, but no images")
    if image_index is None:
        require(len(boxes) == len(images), f"{len(boxes)} boxes for {len(images)} images need an image_index")
    else:
        _require_on(device, "image_index", image_index)
        require(
            image_index.shape == (len(boxes),) and not image_index.is_floating_point(),
            f"image_index is ({len(boxes)},) integers, not {image_index.dtype} {tuple(image_index.shape)}",
        )


def in_range(images: Tensor) -> Tensor:
    """uint8, or float32 from 0 to 1. A float image that goes above 2 runs to 255; resampling may leave one above 1."""
    if images.dtype == torch.uint8 or not images.numel():
        return images
    images = images.float()
    to_255 = images.amax((1, 2, 3), keepdim=True) > 2
    return images if images.device.type == "cpu" and not to_255.any() else torch.where(to_255, images / 255, images)


def within_batch(images: Tensor, boxes: Tensor, image_index: Tensor) -> tuple[Tensor, Tensor]:
    """The boxes, and an index that is safe to use. Where the given one was not, the box is NaN."""
    index = image_index.long().clamp(0, images.shape[0] - 1)
    return boxes.masked_fill((index != image_index)[:, None], torch.nan), index
