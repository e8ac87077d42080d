"""Telling a window of background from one that frames a labelled instance."""

import torch
from torch import Tensor

from lmk.augment.transfers import upload
from lmk.geometry import box_iou, box_to_image, boxes_around, invert, scale_of, transform
from lmk.training.examples import Examples


def largest_overlaps(examples: Examples, rows: Tensor, index: Tensor, frames: Tensor) -> Tensor:
    """``(m,)``: each window's largest intersection over union with a labelled box of its photo.

    Args:
        index: ``(m,)``, each window's instance among the ``rows``.
        frames: ``(m, 2, 3)``, from each window's box units to that instance's.
    """
    return overlaps_with(upload(_labelled(examples, rows), frames.device)[index], frames)


def overlaps_with(labelled: Tensor, frames: Tensor) -> Tensor:
    """``(m,)``: the largest intersection over union of each window with its ``(m, M, 4)`` boxes."""
    return box_iou(boxes_around(frames[..., 2], scale_of(frames)), labelled).amax(1)


def _labelled(examples: Examples, rows: Tensor) -> Tensor:
    """``(n, M, 4)``: for each of these instances, the boxes of all in its photo, in its box units."""
    boxes, photos = examples.boxes, examples.photos
    together = photos[rows, None] == photos
    numbers = together.int().topk(int(together.sum(1).max())).indices
    numbers = torch.where(together.gather(1, numbers), numbers, rows[:, None])
    corners = transform(invert(box_to_image(boxes[rows])), boxes[numbers].view(len(rows), -1, 2))
    return corners.reshape(len(rows), -1, 4)
