"""The forms in which users give boxes, brought to one and checked."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lmk_runtime.errors import LmkError, require

NEEDS_BOXES = "this model was trained on boxes, and has no locator; pass boxes as x0, y0, x1, y1"

_LONGEST = 1e19  # a longer side overflows the area in float32
_FORMATS = "xyxy", "xywh", "cxcywh", "yxyx"


def as_array(values: Any, what: str) -> np.ndarray:
    """A float32 copy, of an array, a tensor or nested lists of either."""
    try:
        return np.array(values if type(values) is np.ndarray else _untensored(values), np.float32, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise LmkError(f"{what} must be numbers, in rows of one length ({error})") from error


def _untensored(values: Any) -> Any:
    """NumPy cannot read a tensor that is on a GPU, has a gradient or holds bfloat16."""
    if isinstance(values, list | tuple):
        return [value.tolist() if hasattr(value, "detach") else value for value in values]
    return values.detach().cpu().float().numpy() if hasattr(values, "detach") else values


def to_corners(boxes: np.ndarray, box_format: str) -> np.ndarray:
    """``(N, 4)`` as x0, y0, x1, y1.

    >>> to_corners(np.array([[5.0, 6, 4, 2]]), "cxcywh")
    array([[3., 5., 7., 7.]])
    """
    if box_format == "xyxy":
        return boxes
    require(box_format in _FORMATS, f"box_format={box_format!r}: use one of {', '.join(_FORMATS)}")
    if box_format == "yxyx":
        return boxes.take([1, 0, 3, 2], 1)
    place, size = boxes[:, :2], boxes[:, 2:]
    corner = place if box_format == "xywh" else place - size / 2
    return np.hstack([corner, corner + size])


def check_boxes(boxes: np.ndarray) -> None:
    """Refuse the first of ``(N, 4)`` that is empty, reversed or not finite."""
    for row, (x0, y0, x1, y1) in enumerate(boxes.tolist()):
        if not (0 < x1 - x0 < _LONGEST and 0 < y1 - y0 < _LONGEST):
            corners = f"{x0:g}, {y0:g}, {x1:g}, {y1:g}"
            raise LmkError(f"box {row} is ({corners}); a box is x0, y0, x1, y1, all finite, with x0 < x1 and y0 < y1")


def boxes_of_image(boxes: Any, box_format: str) -> np.ndarray:
    """The checked ``(n, 4)`` corners of one image's ``(4,)`` or ``(n, 4)``."""
    rows = to_corners(_rows(boxes), box_format)
    check_boxes(rows)
    return rows


def boxes_of_images(boxes: Any, count: int, box_format: str) -> tuple[list[int], np.ndarray]:
    """How many boxes each of ``count`` images has, and all their checked corners.

    >>> boxes_of_images([[], [[0, 1, 2, 3]]], 2, "xywh")
    ([0, 1], array([[0., 1., 2., 4.]], dtype=float32))
    """
    if getattr(boxes, "shape", None) == (count, 4) or not (count or as_array(boxes, "boxes").size):
        return [1] * count, boxes_of_image(boxes if count else [], box_format)
    many = isinstance(boxes, Sequence) or getattr(boxes, "ndim", 0) > 0
    need = f"{count} images need a list of {count} arrays of (n, 4) boxes, or one ({count}, 4)"
    require(many and len(boxes) == count, need)
    each = [_rows(entry) for entry in boxes]
    return [len(entry) for entry in each], boxes_of_image(np.concatenate(each), box_format)


def boxes_by_image(boxes: Any, count: int | None, box_format: str) -> list[np.ndarray]:
    """The checked corners of each of ``count`` images, or with None, of one that was not given in a list."""
    if count is None:
        return [boxes_of_image(boxes, box_format)]
    counts, rows = boxes_of_images(boxes, count, box_format)
    return np.split(rows, np.cumsum(counts))[:-1]


def whole_image_box(height: int, width: int) -> np.ndarray:
    """``(1, 4)``. An integer is at a pixel's centre."""
    return np.array([[-0.5, -0.5, width - 0.5, height - 0.5]], np.float32)


def _rows(boxes: Any) -> np.ndarray:
    rows = as_array(boxes, "boxes")
    if rows.ndim == 2 and rows.shape[1] == 4:
        return rows
    if rows.shape not in ((4,), (0,)):
        raise LmkError(f"an image's boxes are (4,) or (n, 4), as x0, y0, x1, y1, not {rows.shape}")
    return rows.reshape(-1, 4)
