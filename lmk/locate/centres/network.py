"""The locator's U-Net. Each cell says whether an instance's centre is there, and gives that instance's pose."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmk.features.unet import STRIDE, UNet, cell_centres
from lmk_runtime.networks.centres import SIDE

OUTPUTS = 8  # the logit, the shift in cells, the log size, the direction, and the direction's square
_RARE = -4.0  # where the logit begins
_FOCUS, _FAINT = 0.25 * SIDE, 1e-6
_SURE = 0.6  # a direction that is shorter than this may be backwards


class CentreUNet(nn.Module):
    """An animal's axis is plain long before its head is, so the direction's square is learned too."""

    def __init__(self, widths: Sequence[int], oriented: bool, learning: bool = False) -> None:
        super().__init__()
        self.oriented, self.body, self.head = oriented, UNet(widths, learning), nn.Conv2d(widths[0], OUTPUTS, 1)
        assert self.head.bias is not None
        nn.init.zeros_(self.head.weight)
        nn.init.constant_(self.head.bias[:1], _RARE)

    def forward(self, pictures: Tensor) -> Tensor:
        """``(N, 8, H / 4, W / 4)``, of ``(N, H, W)`` pictures from 0 to 1."""
        return self.head(self.body(pictures)[0])

    def peaks(self, outputs: Tensor, most: int, focus: Tensor) -> tuple[Tensor, Tensor]:
        """``(N, 2 * most, 2, 3)`` poses, from the pictures' top left edges, and their scores, of the highest peaks.

        Each is followed by itself turned by half a turn, which has a score of 0 unless the direction is in doubt.

        Args:
            focus: ``(1,)``. With 1, a peak ranks higher the nearer it is to the picture's centre. With 0, it does not.
        """
        logits, (height, width) = outputs[:, :1], outputs.shape[2:]
        x, y = ((torch.arange(side, device=outputs.device) * 2 + 1 - side) * (STRIDE / 2) for side in (width, height))
        x, y = ((focus * each * each / (-2 * _FOCUS**2)).clamp(min=-20).exp() for each in (x, y))
        highest = (logits.sigmoid() + _FAINT) * (logits >= functional.max_pool2d(logits, 3, 1, 1))
        cells = ((highest + _FAINT) * (y[:, None] * x)).flatten(1).topk(most).indices
        scores = (
            (highest.flatten(1).gather(1, cells) + _FAINT).clamp(max=1).sqrt()
        )  # a peak between cells has half the heat
        _, dx, dy, zoom, x, y, xx, xy = outputs.flatten(2).gather(2, cells[:, None].expand(-1, OUTPUTS, -1)).unbind(1)
        centres = cell_centres(cells, width) + 0.5 + torch.stack([dx, dy], 2) * STRIDE
        sizes = SIDE * zoom.clamp(-math.log(3), math.log(3)).exp()
        cosine, sine, doubts = sizes, sizes * 0, scores * 0
        if self.oriented:
            xx = xx / (xx * xx + xy * xy + 1e-12).sqrt()
            u, v = ((1 + xx) / 2).clamp(min=0).sqrt(), ((1 - xx) / 2).clamp(min=0).sqrt() * (1 - 2 * (xy < 0).float())
            sizes = sizes * (1 - 2 * ((forwards := u * x + v * y) < 0).float())
            cosine, sine, doubts = u * sizes, v * sizes, scores * (forwards.abs() < _SURE)
        x, y = centres.unbind(2)
        pairs = torch.stack([cosine, -sine, x, sine, cosine, y, -cosine, sine, x, -sine, -cosine, y], 2)
        return pairs.reshape(-1, 2 * most, 2, 3), torch.stack([scores, doubts], 2).flatten(1)
