"""The pose search: try every place, roll, size and handedness, and prune in stages, as Zhao et al. prune shapes."""

from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from lmk.errors import require
from lmk.geometry import bounding_boxes, box_side, compose, fit_similarity, identity, is_mirrored, scale_of, transform
from lmk.locate.locator import Locator, stacked_poses
from lmk.locate.poses.procrustes import pose_distances
from lmk.locate.poses.stages import PATCHES, Freedom, ImagePyramid, PoseCandidates, PoseStage
from lmk.shapes import Poses
from lmk.training.run import Tensors
from lmk_runtime.options import Search

_SAME_POSE = 0.12
_KEPT, _KEPT_SHARE = (600, 150), (0.02, 0.005)  # after the first two stages: at least so many, or this share of all
_REPEATS = 1, 2, 3  # of each stage, since a correction brings a pose only part of the way
_RIVALS, _RIVAL_MARGIN = 4, 3.0  # poses of the best specimen that the method fits: how many, and within what logit
_SURE = 1.0  # a logit; below it, the search is repeated with every freedom
_AS_GOOD = 0.5  # a further specimen has at least this share of the best one's logit
_APART = 0.3  # sizes: how far from another specimen's landmarks its own lie, on average
_MOST_CORRECTION = 0.5  # of the log size, by a fit that has not gone astray
_MOST_SPECIMENS = 1000


class PoseSearch(Locator):
    """Three stages, each with smaller patches and fewer poses than the last. A caller's box says only where to search.

    Args:
        shape: ``(K, 2)``, the mean shape in object units.
        freedom: what the training specimens had. It tries that first, unless it is asked for any rotation.
    """

    part_type, decides, whole_image = "pose_search", True, True
    takes_boxes = follows = colour = False
    shape: Tensor
    framing: Tensor  # (1, 2, 3), from the method's box units to object units

    def __init__(self, shape: Tensor, freedom: Freedom, stages: list[PoseStage]) -> None:
        super().__init__()
        self.register_buffer("shape", shape.contiguous())
        self.register_buffer("framing", identity(1, shape.device).clone(), persistent=False)
        self.freedom, self.stages = freedom, nn.ModuleList(stages)

    def describe(self) -> dict[str, Any]:
        return asdict(self.freedom)

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        parts = [[tensors[f"stages.{n}.{name}"] for name in ("points", "weight", "bias")] for n in range(len(PATCHES))]
        stages = [PoseStage(patch, *each) for patch, each in zip(PATCHES, parts, strict=True)]
        ranges: dict[str, Any] = {name: tuple(description[name]) for name in ("pixels", "shares")}
        return cls(tensors["shape"], Freedom(**description | ranges), stages)

    def serve(self, mean: Tensor) -> None:
        require(self.shape.shape == mean.shape, "its pose search does not match its landmarks")
        self.framing = fit_similarity(mean.float(), self.shape.float()[None])

    def find(self, image: Tensor, options: Search) -> Poses:
        found, kept = self._search(image, options), list[Poses]()
        logits, placed, sizes = found.logits, self.placed(found.frames), scale_of(found.frames)
        left = (logits.sigmoid() >= options.threshold) & (logits >= _AS_GOOD * logits[0])
        left &= sizes >= (options.min_size or 0)
        left[0] = True  # the method may vouch for it
        while left.any() and len(kept) < (options.max_count or _MOST_SPECIMENS):
            same = _overlap(placed, sizes, int(left.int().argmax()))
            left &= ~same
            kept.append(self._rivals(found.frames[same], logits[same], 1 if kept else _RIVALS))
        return stacked_poses(kept)

    def in_boxes(self, images: Iterable[Tensor], boxes: Tensor, options: Search) -> Poses:
        """The best specimen whose centre lies in the box, or else the best of all. A box that is NaN gives none."""
        kept = []
        for image, box in zip(images, boxes, strict=True):
            frames, logits = self._search(image, options)
            inside = ((frames[..., 2] >= box[:2]) & (frames[..., 2] <= box[2:])).all(1)
            same = _overlap(self.placed(frames), scale_of(frames), int(inside.int().argmax()))
            kept.append(self._rivals(frames[same] + 0 * box.sum(), logits[same], _RIVALS))
        return stacked_poses(kept)

    def second_look(self, tried: Poses, found: Poses, aligns: bool) -> Poses:
        assert tried.rolls is not None
        sound = (box_side(found.boxes) / box_side(tried.boxes)).log().abs() < _MOST_CORRECTION
        rolls = tried.rolls if found.rolls is None else found.rolls.where(sound, tried.rolls)
        return replace(tried, boxes=found.boxes.where(sound[:, None], tried.boxes), rolls=rolls)

    def boxes(self, poses: Poses, points: Tensor) -> Tensor:
        boxes = bounding_boxes(points)
        return torch.cat([boxes[:, :2] - 0.5, boxes[:, 2:] + 0.5], 1)

    def _search(self, image: Tensor, options: Search) -> PoseCandidates:
        if options.rotation != "any" and (found := self(image, self.freedom)).logits[0] >= _SURE:
            return found
        return self(image, self.freedom.widest())

    def _rivals(self, frames: Tensor, logits: Tensor, most: int) -> Poses:
        """Of the poses at one place, those that are worth a fit. Each has the score of the best."""
        unmirrored = ~is_mirrored(frames) & (logits > _AS_GOOD * logits[0].abs())
        if not self.freedom.mirrored and unmirrored.any():  # a nearly symmetric specimen fits both ways
            frames, logits = frames[unmirrored], logits[unmirrored]
        count = int((logits[:most] >= logits[0] - _RIVAL_MARGIN).sum().clamp(min=1))
        poses = Poses.of(compose(frames[:count], self.framing), mirrored=is_mirrored(frames[:count]))
        return replace(poses, scores=logits[0].sigmoid().expand(count))

    def forward(self, image: Tensor, freedom: Freedom) -> PoseCandidates:
        """The distinct poses that are left in a ``(C, H, W)`` image, best first. There is always one."""
        height, width = image.shape[1:]
        levels = ImagePyramid.of(image, freedom.sizes(height, width)[0], self.shape.device)
        parts = [self.stages[0](levels, *columns) for columns in freedom.grid(height, width, self.shape.device)]
        poses = PoseCandidates(*map(torch.cat, zip(*parts, strict=True)))
        tried = len(poses.logits)
        for number in range(1, len(self.stages)):
            poses = poses.best(max(_KEPT[number - 1], round(_KEPT_SHARE[number - 1] * tried)))
            poses = self.advance(number, levels, poses.frames)
        return self._distinct(poses.best(4 * _KEPT[0]))

    def advance(self, number: int, image: ImagePyramid, frames: Tensor) -> PoseCandidates:
        for _ in range(_REPEATS[number]):
            frames, logits = self.stages[number](image, frames)
        return PoseCandidates(frames, logits)

    def placed(self, frames: Tensor) -> Tensor:
        """``(n, K, 2)``: the mean shape in each frame."""
        return transform(frames, self.shape.expand(len(frames), -1, -1))

    def _distinct(self, poses: PoseCandidates) -> PoseCandidates:
        frames, left, kept = poses.frames.cpu(), torch.ones(len(poses.logits), dtype=torch.bool), []
        while left.any():
            kept.append(row := int(left.int().argmax()))
            left &= pose_distances(self.shape.cpu(), frames, frames[row, None])[:, 0] > _SAME_POSE
            left[row] = False
        rows = torch.tensor(kept).to(poses.logits.device)
        return PoseCandidates(poses.frames[rows], poses.logits[rows])


def _overlap(placed: Tensor, sizes: Tensor, row: int) -> Tensor:
    """Which of the ``(n, K, 2)`` shapes lie on this one, however they are turned."""
    gaps = (placed.mean(1) - placed[row].mean(0)).norm(dim=1)
    nearest = torch.cdist(placed, placed[row].expand_as(placed)).amin(2).mean(1)
    same = (gaps < _APART * sizes.clamp(min=sizes[row])) | (nearest < _APART / 3 * sizes[row])
    same[:row], same[row] = False, True
    return same
