"""The model: one boosted cascade, run over a photo at every scale."""

import math

import torch
from torch import Tensor, nn

from lmk.boosting.detectors import Detectors, is_accepted
from lmk.errors import require
from lmk.features.constants import WHITE
from lmk.features.crops import cut_each
from lmk.geometry import boxes_around, survivors
from lmk.locate.levels import levels

_MOST_WINDOWS = 2048  # of a level
_SAME_PLACE = 0.4  # windows that overlap by more propose one instance


class Locator(nn.Module):
    """It proposes generously, and leaves the last word to a landmark model.

    Args:
        detectors: one cascade.
        side: of a box, in the window's pixels.
        aspect: a box's width over its height.
    """

    def __init__(self, detectors: Detectors, side: float, aspect: float) -> None:
        super().__init__()
        sound = detectors.window % 2 == 1 and detectors.window >= 9 and 4 <= side <= detectors.window
        require(sound and 0 < aspect < math.inf, "the locator's sizes are out of range")
        self.detectors, self.side, self.aspect = detectors, side, aspect

    def forward(self, image: Tensor, smallest: float) -> Tensor:
        """``(n, 4)`` boxes, with sides from about ``smallest`` pixels up, in a ``(1|3, H, W)`` image."""
        step, device = smallest / self.side, self.detectors.tables.device
        height, width = (round(side / step) for side in image.shape[1:])
        size = 16 * math.ceil(max(height, width, 1) / 16)
        first = cut_each([image], torch.tensor([[-0.5, -0.5, step]], dtype=torch.float32).to(device), size)
        boxes, scores = [first.new_zeros(0, 4, dtype=torch.float32)], [first.new_zeros(0, dtype=torch.float32)]
        for level in levels(first[:, :height, :width].float() * (255 / WHITE), self.detectors.window):
            scanned = level.scan(self.detectors)[0]
            rows, columns = is_accepted(scanned).nonzero().unbind(1)
            best, order = scanned[rows, columns].topk(min(len(rows), _MOST_WINDOWS))
            centres = level.centres(rows[order], columns[order]) * step - 0.5
            boxes.append(boxes_around(centres, torch.full_like(best, smallest * level.scale)))
            scores.append(best)
        found = torch.cat(boxes)
        return found[survivors(found, torch.cat(scores), _SAME_PLACE)]
