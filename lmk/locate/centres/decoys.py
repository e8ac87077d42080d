"""What the locator takes for an animal in clutter, so that the landmarks' network can learn to refuse it."""

import torch
from torch import Tensor

from lmk.augment.clutter import clutter
from lmk.features.crops import cut_each
from lmk.locate.centres.locator import CentreLocator
from lmk.training.run import Run

_SIDE = 256
_SCANNED = 80, 128, 192  # the sides that they are shrunk to. The smaller a find is, the more blurred is its crop


def find_decoys(locator: CentreLocator, count: int, run: Run) -> tuple[list[Tensor], Tensor]:
    """So many pictures of clutter, and the ``(count, 2, 3)`` pose of the highest peak in each."""
    pictures, peaks = list(clutter(2 * count, _SIDE, run.generator())[:, None]), []
    for number, picture in enumerate(pictures):
        side = _SCANNED[number % len(_SCANNED)]
        windows = torch.tensor([[-0.5, -0.5, _SIDE / side]]).to(run.device)
        found = locator(cut_each([picture.to(run.device)], windows, side), windows, windows.new_zeros(1))
        peaks.append([each[0, 0] for each in found])
    poses, scores = (torch.stack(each).cpu() for each in zip(*peaks, strict=True))
    rows = scores.topk(count).indices
    return [pictures[row] for row in rows.tolist()], poses[rows]
