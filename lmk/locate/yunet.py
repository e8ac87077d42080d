"""kornia's face detector, in the place of our own locator."""

from functools import cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from lmk.errors import LmkError
from lmk.geometry import box_to_image, compose, nms, quarter_turn
from lmk.locate.locator import TURNS, Locator
from lmk.locate.scanning import smallest_side
from lmk.shapes import Poses
from lmk_runtime.options import Search

_CONFIDENCE = 0.7
_SMALLEST, _LARGEST = 16, 256  # the faces that it knows, in pixels
_LEAST_SIDE = 64  # of what it takes
_SAME_PLACE = 0.3


class YuNet(Locator):
    def find(self, image: Tensor, options: Search) -> Poses:
        smallest, device, (height, width) = smallest_side(image, options, False), image.device, image.shape[1:]
        if options.rotation != "any":
            return Poses(Poses.of(box_to_image(propose(image, smallest, device))).boxes)
        turned = [box_to_image(propose(image.rot90(turn, [1, 2]), smallest, device)) for turn in range(TURNS)]
        backs = (quarter_turn(turn, width - 1, height - 1).to(device) for turn in range(TURNS))
        return Poses.of(torch.cat([*map(compose, backs, turned)]))


def propose(image: Tensor, smallest: float, device: torch.device) -> Tensor:
    """``(n, 4)`` boxes, best first, in a ``(1|3, H, W)`` image. It looks at as many scales as cover all sizes."""
    detector, found = _detector(device), []
    pixels = image.to(device).expand(3, -1, -1)[None].float() * (1 if image.dtype == torch.uint8 else 255)
    step = max(smallest / _SMALLEST, 1)
    while True:
        size = [max(round(side / step), 1) for side in image.shape[1:]]
        shrunken = functional.interpolate(pixels, size, mode="bilinear", antialias=True)
        padding = [0, max(_LEAST_SIDE - size[1], 0), 0, max(_LEAST_SIDE - size[0], 0)]
        found.append(detector(functional.pad(shrunken, padding))[0][:, [0, 1, 2, 3, 14]])
        found[-1][:, :4] = found[-1][:, :4] * step - 0.5
        if min(size) <= _LARGEST:
            break
        step *= 4
    rows = torch.cat(found)
    return rows[nms(rows[:, :4], rows[:, 4], _SAME_PLACE), :4]


@cache
def _detector(device: torch.device) -> Any:
    from kornia.contrib import FaceDetector

    try:
        return FaceDetector(confidence_threshold=_CONFIDENCE).to(device).eval()
    except (OSError, RuntimeError) as error:
        place = f"{torch.hub.get_dir()}/checkpoints"
        raise LmkError(f"kornia could not fetch YuNet's weights; put yunet_final.pth into {place}") from error
