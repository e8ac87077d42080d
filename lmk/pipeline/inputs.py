"""The forms in which ``predict`` takes images and boxes, brought to one."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lmk.data.boxes import as_numbers, check_boxes, to_corners, whole_image_boxes
from lmk.data.images import ImageLike, is_one_image, to_tensors
from lmk.errors import require

_DECODED_BYTES = 256 << 20


@dataclass(frozen=True)
class Photos:
    """Images that are decoded as they are needed, to RGB."""

    images: list[ImageLike]
    bgr: bool

    def __iter__(self) -> Iterator[Tensor]:
        for given, image in zip(self.images, to_tensors(self.images), strict=True):
            yield image.flip(0) if self.bgr and isinstance(given, np.ndarray | Tensor) else image


def listed(images: Any, bgr: bool = False) -> Photos:
    return Photos([images] if is_one_image(images) else list(images), bgr)


class Request(NamedTuple):
    photos: Photos
    counts: list[int]  # of boxes in each image
    boxes: Tensor  # (sum of counts, 4)

    def batches(self, size: int) -> Iterator[tuple[list[Tensor], slice]]:
        """Up to ``size`` rows of boxes at a time, each with its image. Files are decoded as they are needed."""
        batch: list[Tensor] = []
        done = held = 0
        for image, count in zip(self.photos, self.counts, strict=True):
            held += image.nbytes
            for _ in range(count):
                batch.append(image)
                if len(batch) == size or held > _DECODED_BYTES or done + len(batch) == len(self.boxes):
                    yield batch, slice(done, done + len(batch))
                    done, batch, held = done + len(batch), [], 0


def make_request(images: Any, boxes: Any, whole_image: bool, bgr: bool = False, box_format: str = "xyxy") -> Request:
    single, photos = is_one_image(images), listed(images, bgr)
    count = len(photos.images)
    if not count and (boxes is None or not as_numbers(boxes, "boxes").numel()):
        return Request(photos, [], torch.zeros(0, 4, dtype=torch.float32))
    if boxes is None:
        require(whole_image, "this model was trained on boxes, and has no locator; pass boxes as x0, y0, x1, y1")
        return Request(photos, [1] * count, whole_image_boxes(photos.images))

    if not single:
        many = isinstance(boxes, Sequence) or (isinstance(boxes, np.ndarray | Tensor) and boxes.ndim > 0)
        need = f"{count} images need a list of {count} arrays of (n, 4) boxes, or one ({count}, 4)"
        require(many and len(boxes) == count, need)
    if not single and getattr(boxes, "shape", None) == (count, 4):
        counts, rows = [1] * count, as_numbers(boxes, "boxes")
    else:
        each = [_rows(entry) for entry in ([boxes] if single else boxes)]
        counts, rows = [len(entry) for entry in each], torch.cat(each)
    rows = to_corners(rows, box_format)
    check_boxes(rows)
    return Request(photos, counts, rows)


def _rows(boxes: Any) -> Tensor:
    rows = as_numbers(boxes, "boxes")
    require(
        rows.shape in ((0,), (4,)) or (rows.ndim == 2 and rows.shape[1] == 4),
        f"an image's boxes are (4,) or (n, 4), as x0, y0, x1, y1, not {tuple(rows.shape)}",
    )
    return rows.reshape(-1, 4)


def check_batch(images: Tensor, boxes: Tensor, image_index: Tensor | None, device: torch.device) -> None:
    """Of the tensor call. No value is read, since that would wait for the device."""
    arguments = {"images": images, "boxes": boxes} | ({} if image_index is None else {"image_index": image_index})
    for name, tensor in arguments.items():
        require(isinstance(tensor, Tensor), f"{name} must be a tensor; model.predict takes other forms")
        require(tensor.device == device, f"{name} is on {tensor.device}, and the model on {device}; move one")
    require(
        images.ndim == 4 and images.shape[1] in (1, 3) and all(images.shape[2:]),
        f"images are (B, 1|3, H, W), not {tuple(images.shape)}",
    )
    require(
        images.dtype == torch.uint8 or images.is_floating_point(),
        f"images are uint8, or floats from 0 to 1, not {images.dtype}",
    )
    require(boxes.ndim == 2 and boxes.shape[1] == 4, f"boxes are (N, 4), not {tuple(boxes.shape)}")
    require(len(images) or not len(boxes), "there are boxes, but no images")
    if image_index is None:
        require(len(boxes) == len(images), f"{len(boxes)} boxes for {len(images)} images need an image_index")
    else:
        require(
            image_index.shape == (len(boxes),) and not image_index.is_floating_point(),
            f"image_index is ({len(boxes)},) integers, not {image_index.dtype} {tuple(image_index.shape)}",
        )
