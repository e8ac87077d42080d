"""The centre locator, as the pipeline sees it."""

import math
from collections.abc import Iterable
from dataclasses import asdict, replace
from typing import Any, Self

import torch
from torch import Tensor

from lmk.features.constants import WHITE
from lmk.features.crops import cut, cut_each
from lmk.geometry import box_centre, box_side, scale_of
from lmk.locate.centres.network import CentreUNet
from lmk.locate.locator import Locator, Room
from lmk.locate.scanning import constant
from lmk.locate.suppression import take
from lmk.shapes import Poses
from lmk.training.run import Tensors
from lmk_runtime.networks.centres import SIDE, WINDOW, Scales
from lmk_runtime.options import Search

_MOST_PEAKS = 256  # of a picture


class CentreLocator(Locator):
    """It scans every frame whole, at the sizes that it was trained on. A caller's box says only where to look."""

    part_type, decides, takes_boxes, follows, colour = "centres", True, False, False, False
    never_waits = True

    def __init__(self, network: CentreUNet, scales: Scales) -> None:
        super().__init__()
        self.network, self.scales, self.whole_image = network, scales, scales.whole_image

    def describe(self) -> dict[str, Any]:
        return {"widths": self.network.body.widths, "oriented": self.network.oriented, "scales": asdict(self.scales)}

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        with torch.device("meta"):
            locator = cls(CentreUNet(description["widths"], description["oriented"]), Scales(**description["scales"]))
        locator.load_state_dict(tensors, assign=True)
        return locator.requires_grad_(False)

    def forward(self, pictures: Tensor, windows: Tensor, focus: Tensor) -> tuple[Tensor, Tensor]:
        """``(N, P, 2, 3)`` poses in the image and ``(N, P)`` scores, from int16 pictures of ``(N, 3)`` windows.

        The poses come in pairs, as from ``CentreUNet.peaks``. The model's ONNX graph is a trace of this.
        """
        outputs = self.network(pictures.float() / WHITE)
        most = torch.sym_min(_MOST_PEAKS, outputs.shape[2] * outputs.shape[3] // 4)  # no two peaks are neighbours
        poses, scores = self.network.peaks(outputs, most, focus)
        poses = poses * windows[:, 2, None, None, None]
        return torch.cat([poses[..., :2], poses[..., 2:] + windows[:, None, :2, None]], 3), scores

    def find_in_frames(self, frames: Tensor, options: Search, room: Room | None) -> Poses:
        peaks, index = [], torch.arange(len(frames), device=frames.device)
        for step, height, width in self.scales.pictures(*frames.shape[2:]):
            windows = constant([-0.5, -0.5, step], frames.device).expand(len(frames), 3)
            pictures = cut(frames, index, windows, max(height, width))[:, :height, :width]
            peaks.append(self(pictures, windows, windows.new_zeros(1)))
        maps, scores = (torch.cat(each, 1) for each in zip(*peaks, strict=True))
        scores, order = scores.sort(stable=True, descending=True)
        worth = self.scales.worth_fitting(scores, options.max_count)
        if room:
            room.full.logical_or_(worth[:, room.most :].any(1))
        worth = worth[:, : room.most if room else int(worth.sum(1).max())]
        maps = take(maps, order[:, : worth.shape[1]].masked_fill(~worth, -1), math.nan).flatten(0, 1)
        maps = maps.masked_fill(scale_of(maps)[:, None, None] < (options.min_size or 0), math.nan)
        return self.as_poses(maps, scores[:, : worth.shape[1]].flatten()).each(lambda x: x.unflatten(0, worth.shape))

    def in_boxes(self, images: Iterable[Tensor], boxes: Tensor, options: Search) -> Poses:
        """The peak at each box's centre, and the same turned by half a turn if its direction is in doubt."""
        steps = box_side(boxes)[:, None] * (self.scales.box_share / SIDE)
        windows = torch.cat([box_centre(boxes) - steps * (WINDOW / 2), steps], 1)
        poses, scores = self(cut_each(list(images), windows, WINDOW), windows, boxes.new_ones(1))
        poses = poses[:, :2].masked_fill(scores[:, :2, None, None] <= 0, math.nan)
        found = self.as_poses(poses.flatten(0, 1), scores[:, :1].expand(-1, 2).flatten())
        return found.each(lambda field: field.unflatten(0, (-1, 2)))

    def scores(self, poses: Poses, scores: Tensor) -> Tensor:
        return self.scales.tempered(super().scores(poses, scores), box_side(poses.boxes))

    def second_look(self, tried: Poses, found: Poses, aligns: bool) -> Poses:
        return tried

    def unique(self, points: Tensor, boxes: Tensor, order: Tensor, options: Search) -> Tensor:
        ranks = torch.arange(order.shape[1], device=order.device)
        kept = (order >= 0) & ~self.scales.repeats(take(points, order, math.nan), take(boxes, order, math.nan), ranks)
        return order.where(kept & (kept.cumsum(1) <= (self.scales.kept(options.max_count) or len(ranks))), -1)

    def as_poses(self, maps: Tensor, scores: Tensor) -> Poses:
        poses = replace(Poses.of(maps), scores=scores)
        return poses if self.network.oriented else replace(poses, rolls=None)
