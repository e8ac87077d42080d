"""What the locators that slide a window over a photo have in common."""

import math
from collections.abc import Iterable
from ctypes import byref, c_size_t, c_void_p
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lmk import core
from lmk.backend import kernels_for
from lmk.errors import require
from lmk.features.crops import cut, views_of
from lmk.geometry import boxes_around, boxes_at, compose, quarter_turn, roll_of, scale_of, whole_image_box
from lmk.locate.locator import QUARTER_TURN, TURNS, Locator, Room
from lmk.locate.suppression import suppress, take
from lmk.parts.derived import Derived
from lmk.parts.encoding import encode
from lmk.scheme import Scheme
from lmk.shapes import Poses
from lmk_runtime.core import free_when_unused, library
from lmk_runtime.options import LEAST_SIZE, Search

_SMALLEST = 32  # pixels, unless the caller says otherwise,
_SMALLEST_SHARE = 0.02  # or this share of the photo's longer side
_SMALL_PHOTO, _SMALLEST_OF_ALL = 640, 16  # below that side, a locator that tells the roll looks closer
_CLEAR_LOGIT, _UNSEEN_LOGIT = 3.5, -1  # of such a locator: with no doubt, and with no find
_USUAL_PROPOSALS = 4096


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

    def distinct(self, overlap: float, room: Room | None) -> "Proposals":
        """What NMS leaves of each frame, best first."""
        poses = self.poses.flatten(0, 1)
        boxes = boxes_around(poses[..., 2], scale_of(poses)).unflatten(0, self.scores.shape)
        kept = suppress(boxes, self.scores, overlap, room and room.most)
        if room:
            room.full.logical_or_(kept[:, -1] >= 0)
        return Proposals(take(self.poses, kept, 0), take(self.scores, kept, -torch.inf))


class Scanner(Locator):
    """It proposes, and leaves the last word to a landmark model.

    Args:
        side: of the smallest box, in the pixels of the picture that it scans.
        aspect: an upright box's width over its height.
    """

    colour, never_waits = False, True

    def __init__(self, side: float, aspect: float) -> None:
        super().__init__()
        require(side >= 4 and 0 < aspect < math.inf, "the locator's sizes are out of range")
        self.side, self.aspect = side, aspect

    def find_in_frames(self, frames: Tensor, options: Search, room: Room | None) -> Poses:
        device, turns = frames.device, TURNS if options.rotation == "any" else 1
        shorter, longer = sorted(frames.shape[2:])
        smallest = min(smallest_side(frames, options, self.tells_roll), max(shorter, LEAST_SIZE))
        if kernels_for(device) == "core":
            poses, logits = (each[None] for each in propose_in_core(self, frames.squeeze(0), smallest, turns))
        else:
            poses, logits = self.propose(frames, smallest, turns, room)
        poses, absent = poses.flatten(0, 1), logits.isneginf()
        boxes = boxes_at(poses, self.aspect if self.tells_roll else 1).unflatten(0, logits.shape)
        boxes, rolls = boxes.masked_fill(absent[..., None], torch.nan), roll_of(poses).view(logits.shape)
        if longer <= 2 * shorter:  # a crop that one instance fills is hard to find
            whole = constant(whole_image_box(*frames.shape[2:]).tolist(), device).expand(len(frames), turns, 4)
            is_spared = (logits > _CLEAR_LOGIT).any(1) & self.tells_roll
            boxes = torch.cat([boxes, whole.masked_fill(is_spared[:, None, None], torch.nan)], 1)
            rolls = torch.cat([rolls, (torch.arange(turns, device=device) * QUARTER_TURN).expand(len(frames), -1)], 1)
            logits = functional.pad(logits, [0, turns], value=_UNSEEN_LOGIT)
        if not self.tells_roll:
            return Poses(boxes, rolls if turns > 1 else None)
        return Poses(boxes, rolls, scores=logits.sigmoid())

    def scores(self, poses: Poses, scores: Tensor) -> Tensor:
        """The locator and the confidence head make different mistakes, so a weak proposal needs a better fit."""
        if poses.scores is None:
            return scores
        odds = (poses.scores.logit() - _CLEAR_LOGIT).exp()
        return torch.where(odds < 1, scores * odds / (scores * odds + (1 - scores) + torch.finfo().tiny), scores)

    def propose(self, frames: Tensor, smallest: float, turns: int, room: Room | None) -> Proposals:
        """With sides from about ``smallest`` pixels up, in ``(B, 1|3, H, W)`` frames on its device.

        Args:
            turns: it scans each frame as it is, and then after each further quarter turn, up to 4 in all.
            room: for each turn. Without one, it keeps all.
        """
        step, device = smallest / self.side, frames.device
        height, width = (round(side / step) for side in frames.shape[2:])
        size = 16 * math.ceil(max(height, width, 1) / 16)
        windows = constant([-0.5, -0.5, step], device).expand(len(frames), 3)
        pictures = cut(frames, torch.arange(len(frames), device=device), windows, size)[:, :height, :width]
        to_image, parts = torch.tensor([[[step, 0, -0.5], [0, step, -0.5]]], dtype=torch.float32), []
        for turn in range(turns):
            poses, scores = self.scan(pictures.rot90(turn, [1, 2]), room)
            back = constant(compose(to_image, quarter_turn(turn, width, height)).flatten().tolist(), device)
            parts.append(Proposals(compose(back.view(1, 2, 3), poses.flatten(0, 1)).view(poses.shape), scores))
        return Proposals.joined(parts)

    def scan(self, pictures: Tensor, room: Room | None) -> Proposals:
        """Best first, in each of ``(B, H, W)`` int16 pictures, measured from its top left edge."""
        raise NotImplementedError


def smallest_side(frames: Tensor, options: Search, looks_closer: bool) -> float:
    """Of the boxes to look for, in pixels."""
    longer = max(frames.shape[-2:])
    usual = max(_SMALLEST * min(longer / _SMALL_PHOTO, 1), _SMALLEST_OF_ALL) if looks_closer else _SMALLEST
    return options.min_size or max(usual, _SMALLEST_SHARE * longer)


def propose_in_core(locator: Scanner, image: Tensor, smallest: float, turns: int = 1) -> Proposals:
    """The twin of ``Scanner.propose``, for one image."""
    (view,), handle, count = views_of([image])[0], _handle(locator), c_size_t(_USUAL_PROPOSALS)
    rows = torch.empty(0, 6, dtype=torch.float32)
    while len(rows) < count.value:
        rows = rows.new_empty(count.value, 6)
        core.locator_propose(handle, view[0], smallest, turns, rows, len(rows), byref(count))
    return Proposals(Poses(rows[: count.value, :4], rows[: count.value, 5]).maps(), rows[: count.value, 4])


@Derived
def _handle(locator: Scanner) -> c_void_p:
    content, handle = encode([locator], Scheme(["unused"])), c_void_p()
    core.locator_load(content, len(content), byref(handle), None)
    free_when_unused(handle, library().lmk_model_free)
    return handle


def constant(values: list[float], device: torch.device) -> Tensor:
    """A few numbers, filled in on the device. A copy from the host would wait for it, and spoil a CUDA graph."""
    return torch.stack([torch.full((), value, dtype=torch.float32, device=device) for value in values])
