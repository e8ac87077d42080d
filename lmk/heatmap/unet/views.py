"""What the landmarks' U-Net learns from: random views around each instance's pose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Annotated

import torch
from torch import Tensor
from torch.nn import functional

from lmk.augment.image_cache import ImageCache
from lmk.augment.transfers import upload
from lmk.augment.views import Clutter, ViewAugmentation, draw_maps, overlaid, relit, spliced, warped
from lmk.features.framing import CROP_STEP, MAX_CROP, Crop
from lmk.features.unet import SIDE_STEP
from lmk.geometry import affine, box_to_image, boxes_around, compose, invert, scale_of, transform
from lmk.ranges import Share, Within
from lmk.training.body_frames import BodyFrames
from lmk.training.examples import Examples
from lmk.training.folds import Folds
from lmk.training.initial_shapes import Jitter
from lmk.training.run import Run
from lmk.training.unet import Recipe, draw_chances

_MARGIN, _LEAST_REACH = 0.1, 0.35  # body sizes, around the points
_LEAST_RESOLUTION = 96  # smaller instances are enlarged, so that their landmarks fall into different cells
_SEVERAL = 0.6  # of the resolution, where a frame holds several instances to pay for
_STEADIER = 0.6  # of the jitter, where no locator adds its errors
_SHARPER = 1.5  # the cached crops over the views, where the images have the pixels
_CACHE_SHARE = 0.4  # of the memory
_NEIGHBOURS, _APART, _TOUCHING = 8, 0.3, 0.9  # how many are minded; the least and most sizes to an overlaid one
_WRONG_SIZE = 1.8  # a pose is wrong from this factor on
_WRONG_POSES, _DECOYS = 0.1, 0.06  # the shares of the views that teach it to see nothing at a locator's mistakes
_MIRROR = torch.tensor([-1.0, 1.0])
_EMPTY = 0.04  # the share that show only clutter

Decoys = tuple[list[Tensor], Tensor]  # pictures with no instance, and the pose of a false find in each


@dataclass(frozen=True)
class UNetSettings(Recipe):
    resolution: Annotated[int, Within(32, 1024)]  # the side of a square with as many pixels as it sees at most
    jitter: Jitter
    augmentation: ViewAugmentation
    splicing: Share  # the share of the views that are cut in two, and joined with a part of another
    bending: Annotated[float, Within(0, 2)]  # the most that points move, in differences between two labelled shapes


def view_size(examples: Examples, frames: BodyFrames, resolution: int) -> tuple[list[int], float]:
    """The height and width of the network's pictures, and their pixels to a box unit."""
    sizes = scale_of(frames.poses)
    if frames.whole_image:
        extents = ((examples.boxes[:, 2:] - examples.boxes[:, :2]) / sizes[:, None]).amax(0)
    else:
        extents = 2 * (frames.reach + _MARGIN * _looseness(frames)).clamp(min=_LEAST_REACH)
    side, most = float(extents.prod().sqrt()), resolution * (_SEVERAL if examples.crowded else 1)
    scale = min(max(float(sizes.median()), _LEAST_RESOLUTION / side), most / side, MAX_CROP / float(extents.max()))
    width, height = (SIDE_STEP * max(round(scale * extent / SIDE_STEP), 2) for extent in extents.tolist())
    return [height, width], min(width / float(extents[0]), height / float(extents[1]))


def _looseness(frames: BodyFrames) -> float:
    """The locator is less sure of the centre of points that keep no shape."""
    return 1 if frames.oriented or frames.whole_image else 2


class PosedViews:
    """Random batches. A cached crop is upright, and its units are its instance's sizes."""

    def __init__(
        self,
        examples: Examples,
        frames: BodyFrames,
        folds: Folds,
        identities: Tensor,
        decoys: Decoys,
        size: list[int],
        scale: float,
        settings: UNetSettings,
        run: Run,
    ) -> None:
        self._frames, self._size, self._scale, self._decoys = frames, size, scale, len(decoys[1])
        self._settings, self._device, self._crowded = settings, run.device, examples.crowded
        everyone, poses = torch.arange(len(frames.poses)), torch.cat([frames.poses, decoys[1]])
        boxes = boxes_around(poses[..., 2], scale_of(poses))
        extent = (max(size) if frames.whole_image else 1.2 * math.hypot(*size)) / scale
        sharpness = min(max(float(scale_of(frames.poses).median()), scale), _SHARPER * scale)
        crop = Crop(extent, min(CROP_STEP * math.ceil(extent * sharpness / CROP_STEP), MAX_CROP))
        room, to_image = _CACHE_SHARE * run.memory, box_to_image(boxes)
        images, rows = chain(examples.decoded(everyone), decoys[0]), torch.arange(len(poses))
        self._cache = ImageCache(crop, images, upload(boxes, run.device), rows, 1, room, run.observer)
        self._poses, to_image = compose(invert(to_image), poses), to_image[everyone]
        points = examples.labelled(transform(invert(to_image), frames.points))
        self._points = functional.pad(points, [0, 0, 0, 0, 0, self._decoys])
        self._identities = functional.pad(identities, [0, self._decoys])
        taught = torch.zeros_like(everyone).bool() if examples.model_labelled is None else examples.model_labelled
        self._taught = functional.pad(taught, [0, self._decoys])
        self._centres = frames.neighbours(to_image, everyone, _NEIGHBOURS)[..., 2]
        self._chances = [draw_chances(examples, folds, late) for late in (False, True)]
        self._clutter = Clutter(max(size), settings.augmentation.clutter, run.device, run.generator())

    def __call__(self, late: bool, generator: torch.Generator) -> tuple[Tensor, Sequence[Tensor]]:
        settings, frames, count = self._settings, self._frames, self._settings.batch_size
        rows, jitter = torch.multinomial(self._chances[late], count, True, generator=generator), settings.jitter
        amounts = jitter.shift * _looseness(frames), jitter.scale, jitter.rotation, jitter.shear
        shift, zoom, degrees, shear = (each * (_STEADIER if frames.whole_image else 1) for each in amounts)
        maps = draw_maps(count, shift, zoom, degrees, shear, generator)
        wrong, splice, overlay, empty = torch.rand(4, count, generator=generator)
        decoyed = (wrong > 1 - _DECOYS) & bool(self._decoys)
        wrong, empty = (wrong < _WRONG_POSES) & (not frames.whole_image), empty < _EMPTY
        if wrong.any():
            maps[wrong], wrong = self._mistaken(maps, rows, wrong, generator)
        rows[decoyed] = len(frames.poses) + (splice[decoyed] * self._decoys).long()
        wrong |= decoyed
        some = ((splice < settings.splicing) & ~wrong).nonzero()[:, 0]
        partners = torch.multinomial(self._chances[late], count, True, generator=generator)[some]
        both, marks = self._posed(torch.cat([rows, partners]), torch.cat([maps, maps[some]]), late, generator)
        views, points, identities, taught = both[:count], marks[:count], self._identities[rows], self._taught[rows]
        taught[some] |= self._taught[partners]
        if len(some):
            there = upload(some, self._device)
            views[there], points[some] = spliced(views[there], points[some], both[count:], marks[count:], generator)
            identities[some] = identities[some].where(identities[some] == self._identities[partners], -1)
        if self._crowded and len(some := (overlay < settings.augmentation.overlaid).nonzero()[:, 0]):
            self._overlay(views, some, late, generator)
        views = self._clutter(views, empty, generator)
        views = relit(views, points, min(self._scale, max(self._size)) / 2, settings.augmentation, generator)
        (top, left), wrong = ((max(self._size) - side) // 2 for side in self._size), wrong | empty
        unsure = (taught & ~wrong)[:, None] & points[..., 0].isnan()  # a teacher also leaves out what it doubts
        targets = points.masked_fill(wrong[:, None, None], torch.nan), unsure, identities.masked_fill(wrong, -1)
        views = views[:, top : top + self._size[0], left : left + self._size[1]]
        return views, [upload(each, self._device) for each in targets]

    def _posed(self, rows: Tensor, maps: Tensor, late: bool, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Mirrored at random, and bent as the labelled shapes differ: a limb then swings, and the trunk stays."""
        points, twins, (flip, amount) = (
            self._points[rows],
            self._frames.twins,
            torch.rand(2, len(rows), generator=generator),
        )
        pairs = torch.multinomial(self._chances[late], 2 * len(rows), True, generator=generator).view(2, -1)
        moves = torch.sub(*self._frames.shapes[pairs]) * (self._scale * self._settings.bending * amount[:, None, None])
        if twins is not None:
            flip = flip[:, None, None] < 0.5
            maps, points = (maps * _MIRROR[:, None]).where(flip, maps), points[:, twins].where(flip, points)
            moves = (moves[:, twins] * _MIRROR).where(flip, moves)
        return self._render(rows, maps, points, generator, moves)

    def _render(
        self, rows: Tensor, maps: Tensor, points: Tensor, generator: torch.Generator, moves: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        maps = compose(self._poses[rows], maps) * torch.tensor([1 / self._scale, 1 / self._scale, 1])
        elastic = self._settings.augmentation.elastic_deformation
        return warped(self._cache, rows, maps, max(self._size), points, elastic, generator, moves)

    def _mistaken(self, maps: Tensor, rows: Tensor, wrong: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Poses beside the instance, backwards or of a wrong size. One that meets a neighbour is put right again."""
        right, (kind, angle, far) = maps[wrong], torch.rand(3, int(wrong.sum()), generator=generator)
        kind = kind if self._frames.oriented else torch.ones_like(kind)
        backwards, beside = kind < 0.35, kind > 0.65
        zooms = (_WRONG_SIZE + 0.6 * far) ** (angle - 0.5).sign()
        shifts = torch.view_as_real(torch.polar((0.7 + 0.6 * far) * beside, math.tau * angle))
        moved = compose(affine(torch.where(backwards, -1, zooms.masked_fill(beside, 1)), shifts), right)
        neighbours = transform(invert(self._poses[rows[wrong]]), self._centres[rows[wrong], 1:])
        places = torch.stack([moved[..., 2], moved[..., 2] * _MIRROR], 1)  # it may yet be mirrored
        clear = ~((neighbours[:, :, None] - places[:, None]).norm(dim=3) < _APART).flatten(1).any(1)
        return torch.where(clear[:, None, None], moved, right), wrong.masked_scatter(wrong, clear)

    def _overlay(self, views: Tensor, some: Tensor, late: bool, generator: torch.Generator) -> None:
        """Lay other animals beside and across these views' own, since few labelled frames show them touching."""
        rows = torch.multinomial(self._chances[late], len(some), True, generator=generator)
        angle, far = torch.rand(2, len(some), generator=generator)
        maps = draw_maps(len(some), 0, 0.1, 180 if self._frames.oriented else 10, 0, generator)
        maps[..., 2] = torch.view_as_real(torch.polar(_APART + far * (_TOUCHING - _APART), math.tau * angle))
        others, centres = self._render(rows, maps, self._centres[rows], generator)
        clear = (~(centres.norm(dim=2) < 0.9 * _APART * self._scale).any(1)).nonzero()[:, 0]
        if len(clear):
            some = upload(some[clear], self._device)
            views[some] = overlaid(views[some], others[upload(clear, self._device)])
