"""Checking the boxes that users give, and making some where there are none."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmk.data.images import ImageLike, image_size
from lmk.errors import LmkError, require
from lmk.geometry import bounding_boxes, box_centre, box_side, whole_image_box

_JITTER = 0.05
_FORMATS = "xyxy", "xywh", "cxcywh", "yxyx"


def as_numbers(values: Any, what: str) -> Tensor:
    """A float32 copy on the CPU, of an array, a tensor or nested lists of either."""
    if isinstance(values, Tensor):
        return values.detach().to("cpu", torch.float32, copy=True)
    if isinstance(values, list | tuple):
        values = [value.numpy(force=True) if isinstance(value, Tensor) else value for value in values]
    try:
        return torch.from_numpy(np.array(values, dtype=np.float32, order="C"))
    except (TypeError, ValueError) as error:
        raise LmkError(f"{what} must be numbers, in rows of one length ({error})") from error


def to_corners(boxes: Tensor, box_format: str) -> Tensor:
    """``(N, 4)`` as x0, y0, x1, y1.

    >>> to_corners(torch.tensor([[5.0, 6, 4, 2]]), "cxcywh")
    tensor([[3., 5., 7., 7.]])
    """
    require(box_format in _FORMATS, f"box_format={box_format!r}: use one of {', '.join(_FORMATS)}")
    if box_format == "xyxy":
        return boxes
    if box_format == "yxyx":
        return boxes[:, [1, 0, 3, 2]]
    place, size = boxes[:, :2], boxes[:, 2:]
    corner = place if box_format == "xywh" else place - size / 2
    return torch.cat([corner, corner + size], 1)


def check_boxes(boxes: Tensor) -> None:
    """Refuse the first of ``(N, 4)`` that is empty, reversed or not finite."""
    sound = (boxes[:, 2:] > boxes[:, :2]).all(1) & box_side(boxes).isfinite()
    if not sound.all():
        row = int((~sound).nonzero()[0])
        corners = ", ".join(f"{value:g}" for value in boxes[row].tolist())
        raise LmkError(f"box {row} is ({corners}); a box is x0, y0, x1, y1, all finite, with x0 < x1 and y0 < y1")


def whole_image_boxes(images: Sequence[ImageLike]) -> Tensor:
    return torch.stack([whole_image_box(*image_size(image)) for image in images])


def boxes_from_labels(points: Tensor, mean: Tensor | None = None) -> Tensor:
    """Squares around ``(N, K, 2)`` labels, moved and scaled by up to 5% with a fixed seed. They flatter a model.

    Args:
        mean: a model's mean shape in box units, to frame the labels as its own boxes did. Without it they fit tightly.
    """
    tight = bounding_boxes(points).nan_to_num(0, 0, 0)
    side, centre = box_side(tight).nan_to_num().clamp(min=1)[:, None], box_centre(tight)
    if mean is not None:
        framed = bounding_boxes(mean[None])
        side = side / box_side(framed).clamp(min=0.01)
        centre = centre - side * box_centre(framed)
    noise = (torch.rand(len(points), 3, generator=torch.Generator().manual_seed(0)) * 2 - 1) * _JITTER
    centre, half = centre + side * noise[:, :2], side * (1 + noise[:, 2:]) / 2
    return torch.cat([centre - half, centre + half], 1)
