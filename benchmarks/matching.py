"""Pairing found boxes with labelled ones."""

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from lmk.geometry import box_iou


def match_boxes(boxes: Tensor, others: Tensor, least: float) -> Tensor:
    """For each of ``(n, 4)`` boxes, which other it goes with, or -1. One to one, with the most overlap in all.

    >>> match_boxes(torch.tensor([[0.0, 0, 4, 4], [1, 0, 5, 4]]), torch.tensor([[1.0, 0, 5, 4]]), 0.5)
    tensor([-1,  0])
    """
    shared, partners = box_iou(boxes, others).nan_to_num().cpu(), torch.full([len(boxes)], -1)
    rows, columns = map(torch.from_numpy, linear_sum_assignment(shared * (shared >= least), maximize=True))
    partners[rows] = columns.where(shared[rows, columns] >= least, -1)
    return partners
