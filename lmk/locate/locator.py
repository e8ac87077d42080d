"""The ``Locator`` protocol: all that the rest of lmk asks of a way to find instances."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lmk.parts.part import Part
from lmk.shapes import Poses, pooled
from lmk_runtime.options import Search

TURNS, QUARTER_TURN = 4, math.pi / 2
SLIGHT_ROLL = 0.35  # radians that a method makes up for by itself


class Room(NamedTuple):
    """How many proposals each frame of a batch may keep. With that fixed, no tensor's size depends on a picture."""

    most: int
    full: Tensor  # (B,), which is set for each frame that may have had more


class Locator(Part):
    """A way to find instances. To add one, derive from this class and use ``lmk.register("locator", NAME)`` on it.

    A subclass defines ``find``. It is stored in a model file as an ``lmk.Method`` is. This class itself finds nothing,
    and takes the caller's boxes as they are.

    Attributes:
        aspect: an upright box's width over its height.
        decides: whether each of its poses is another instance. Otherwise they are proposals: the method fits each, fits
            it again in a box around the points, and keeps the best of those whose boxes overlap.
    """

    part_type = "locator"
    aspect: float = 1.0
    colour = True
    decides: ClassVar[bool] = False
    tells_roll: ClassVar[bool] = False  # and frames an instance so well that a sure first fit may stand
    whole_image: bool = False  # whether it was trained without boxes
    takes_boxes: ClassVar[bool] = True  # whether a caller's box is a pose, and not only a place to search
    follows: ClassVar[bool] = True  # whether a video's next frame may start from the last one's points
    fixed_framing: ClassVar[bool] = False  # whether its boxes keep their convention, even when it is ``reframed``
    never_waits: ClassVar[bool] = False  # for the device, when it is given a Room

    def find(self, image: Tensor, options: Search) -> Poses:
        """The poses in an image, best first, on the model's device.

        A locator that ``decides`` may give R rivals for each instance, in fields of ``(n, R, …)``. The fit that looks
        best then picks one.

        Args:
            image: ``(1|3, H, W)``, uint8 or floats from 0 to 1.
            options: has the ``min_size``, ``threshold``, ``max_count`` and ``rotation`` that ``predict`` was given.
        """
        raise NotImplementedError

    # The rest is internal. Only the built-in locators override it.

    def serve(self, mean: Tensor) -> None:
        """It is told the ``(K, 2)`` mean shape of the method that will fit its poses."""

    def find_in_frames(self, frames: Tensor, options: Search, room: Room | None) -> Poses:
        """``find`` for ``(B, 1|3, H, W)`` frames, in fields of ``(B, n, …)`` with NaN boxes as padding."""
        return stacked_poses([self.find(frame, options) for frame in frames])

    def in_boxes(self, images: Iterable[Tensor], boxes: Tensor, options: Search) -> Poses:
        """A pose, or rivals for one, in each of ``(N, 4)`` boxes, which has an image of its own."""
        if options.rotation != "any":
            return Poses(boxes)
        rolls = torch.arange(TURNS, device=boxes.device) * QUARTER_TURN
        return Poses(boxes[:, None].expand(-1, TURNS, -1), rolls.expand(len(boxes), -1))

    def second_look(self, tried: Poses, found: Poses, aligns: bool) -> Poses:
        """The poses to fit from, given the rivals that won, and the poses of the points that those gave."""
        assert tried.rolls is not None
        return replace(tried, rolls=starting_rolls(tried.rolls if found.rolls is None else found.rolls, aligns))

    def scores(self, poses: Poses, scores: Tensor) -> Tensor:
        """Its opinion and the method's, as one."""
        return scores if poses.scores is None else pooled(poses.scores, scores)

    def boxes(self, poses: Poses, points: Tensor) -> Tensor:
        """Those to report, if it ``decides``."""
        return poses.boxes

    def unique(self, points: Tensor, boxes: Tensor, order: Tensor, options: Search) -> Tensor:
        """If it ``decides``: the ``(B, n)`` order of each frame's fits, with -1 for those that repeat a better."""
        return order

    def reframed(self, scale: float, shift: Tensor) -> "Locator":
        """For another convention of boxes, in whose box units a point p lies at ``scale * p + shift``."""
        return self

    def attempts(self, options: Search) -> list[tuple["Locator", Search]]:
        """What to try on an image, in turn, until one finds something."""
        return [(self, options)]


def starting_rolls(rolls: Tensor, aligns: bool) -> Tensor:
    """A slight roll is dropped, so that the fit is the one that the box alone gives."""
    quarters = (rolls.nan_to_num() / QUARTER_TURN).round() * QUARTER_TURN
    return torch.where(((rolls - quarters).abs() > SLIGHT_ROLL) & aligns, rolls, quarters)


def stacked_poses(parts: list[Poses]) -> Poses:
    """With a new first dimension, and NaN boxes after the shorter ones."""
    fields = {
        name: [getattr(each, name) for each in parts] for name, field in vars(parts[0]).items() if field is not None
    }
    return Poses(**{name: pad_sequence(each, True, padding_of(each[0])) for name, each in fields.items()})


def padding_of(field: Tensor) -> float:
    return torch.nan if field.is_floating_point() else 0
