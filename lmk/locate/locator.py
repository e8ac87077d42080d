"""What every kind of locator does: from a photo to the poses of what may be instances."""

import math
from collections.abc import Iterable
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from lmk.errors import require
from lmk.features.crops import cut
from lmk.geometry import boxes_around, compose, quarter_turn, scale_of
from lmk.locate.suppression import suppress, take


class Proposals(NamedTuple):
    """Of one image or, with one more dimension in front, of a batch. There, a score of -inf marks padding."""

    poses: Tensor  # (n, 2, 3): similarities from box units
    scores: Tensor  # (n,)

    @classmethod
    def joined(cls, parts: Iterable["Proposals"]) -> "Proposals":
        """For each frame of a batch, those of all the parts."""
        return cls(*(torch.cat(fields, 1) for fields in zip(*parts, strict=True)))

    @classmethod
    def none(cls, frames: int, device: torch.device) -> "Proposals":
        return cls(*(torch.zeros(frames, 0, *shape, dtype=torch.float32, device=device) for shape in ((2, 3), ())))

    def best(self, most: int) -> "Proposals":
        """Of each frame, best first."""
        order = self.scores.argsort(dim=1, descending=True, stable=True)[:, :most]
        return Proposals(take(self.poses, order, 0), self.scores.gather(1, order))

    def distinct(self, overlap: float, most: int | None) -> "Proposals":
        """What NMS leaves of each frame, best first."""
        poses = self.poses.flatten(0, 1)
        boxes = boxes_around(poses[..., 2], scale_of(poses)).unflatten(0, self.scores.shape)
        kept = suppress(boxes, self.scores, overlap, most)
        return Proposals(take(self.poses, kept, 0), take(self.scores, kept, -torch.inf))


class Locator(nn.Module):
    """It proposes, and leaves the last word to a landmark model.

    Args:
        side: of the smallest box, in the pixels of the picture that it scans.
        aspect: an upright box's width over its height.
    """

    format_version: ClassVar[int]  # the first that can hold it
    tells_roll: ClassVar[bool]  # and frames an instance well enough that one fit will usually do

    def __init__(self, side: float, aspect: float) -> None:
        super().__init__()
        require(side >= 4 and 0 < aspect < math.inf, "the locator's sizes are out of range")
        self.side, self.aspect = side, aspect

    def forward(self, image: Tensor, smallest: float, turns: int = 1) -> Proposals:
        """With sides from about ``smallest`` pixels up, in a ``(1|3, H, W)`` image.

        On a CPU, a search runs the twin of this in the compiled core.

        Args:
            turns: it scans the image as it is, and then after each further quarter turn, up to 4 in all.
        """
        poses, scores = self.propose(image.to(next(self.buffers()).device)[None], smallest, turns, None)
        return Proposals(poses[0], scores[0])

    def propose(self, frames: Tensor, smallest: float, turns: int, most: int | None) -> Proposals:
        """What ``forward`` gives, for a batch of ``(B, 1|3, H, W)`` frames on its device.

        Args:
            most: the proposals to keep of each frame and turn. With a number, no size depends on a value, so nothing
                waits for the device. None keeps all.
        """
        step, device = smallest / self.side, frames.device
        height, width = (round(side / step) for side in frames.shape[2:])
        size = 16 * math.ceil(max(height, width, 1) / 16)
        windows = constant([-0.5, -0.5, step], device).expand(len(frames), 3)
        pictures = cut(frames, torch.arange(len(frames), device=device), windows, size)[:, :height, :width]
        to_image, parts = torch.tensor([[[step, 0, -0.5], [0, step, -0.5]]], dtype=torch.float32), []
        for turn in range(turns):
            poses, scores = self.scan(pictures.rot90(turn, [1, 2]), most)
            back = constant(compose(to_image, quarter_turn(turn, width, height)).flatten().tolist(), device)
            parts.append(Proposals(compose(back.view(1, 2, 3), poses.flatten(0, 1)).view(poses.shape), scores))
        return Proposals.joined(parts)

    def scan(self, pictures: Tensor, most: int | None) -> Proposals:
        """Best first, in each of ``(B, H, W)`` int16 pictures, measured from its top left edge."""
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """What a model file must hold beside the ``state_dict``."""
        raise NotImplementedError


def constant(values: list[float], device: torch.device) -> Tensor:
    """A few numbers, filled in on the device. A copy from the host would wait for it, and spoil a CUDA graph."""
    return torch.stack([torch.full((), value, dtype=torch.float32, device=device) for value in values])
