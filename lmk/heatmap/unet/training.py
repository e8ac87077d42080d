"""Training the landmarks' U-Net, on views around each instance's pose."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import torch
from torch import Tensor
from torch.nn import functional

from lmk.augment.image_cache import ImageCache
from lmk.augment.transfers import upload
from lmk.augment.views import ViewAugmentation, draw_maps, overlaid, relit, warped
from lmk.features.framing import CROP_STEP, MAX_CROP, Crop
from lmk.features.unet import SIDE_STEP, STRIDE
from lmk.geometry import affine, box_to_image, boxes_around, compose, invert, scale_of, transform
from lmk.heatmap.unet.network import HeatmapUNet, Maps
from lmk.ranges import Within
from lmk.training.body_frames import BodyFrames
from lmk.training.examples import Examples
from lmk.training.folds import Folds
from lmk.training.initial_shapes import Jitter
from lmk.training.run import Run
from lmk.training.unet import Recipe, draw_chances, train_in_two_cycles

_MARGIN, _LEAST_REACH = 0.1, 0.35  # body sizes, around the points
_LEAST_RESOLUTION = 96  # smaller instances are enlarged, so that their landmarks fall into different cells
_SEVERAL = 0.6  # of the resolution, where a frame holds several instances to pay for
_SHARPER = 1.5  # the cached crops over the views, where the images have the pixels
_CACHE_SHARE = 0.4  # of the memory
_NEIGHBOURS, _APART, _TOUCHING = 8, 0.3, 0.9  # how many are minded; the least and most sizes to an overlaid one
_WRONG_POSES = 0.08  # the share of views that teach it to see nothing at a locator's mistakes
_VOTERS, _PEAK_DEVIATION = 4, 0.65  # cells: along a side of the square around a landmark; of its peak
_VOTE_WEIGHT, _ERROR_WEIGHT, _IDENTITY_WEIGHT = 0.5, 0.05, 0.3


@dataclass(frozen=True)
class UNetSettings(Recipe):
    resolution: Annotated[int, Within(32, 1024)]  # the side of a square with as many pixels as it sees at most
    jitter: Jitter
    augmentation: ViewAugmentation


def train_heatmap_unet(
    examples: Examples, frames: BodyFrames, folds: Folds, identities: Tensor, settings: UNetSettings, run: Run
) -> tuple[HeatmapUNet, HeatmapUNet]:
    """One that has not seen the validation fold, and the final one.

    Args:
        identities: ``(N,)``, the number of each instance's individual, or -1.
    """
    size, scale = view_size(examples, frames, settings.resolution)
    build = partial(HeatmapUNet, settings.widths, size, scale, frames.shapes.shape[1], int(identities.max()) + 1, True)
    with run.computing():
        views = _PosedViews(examples, frames, folds, identities, size, scale, settings, run)
    return train_in_two_cycles("U-Net", build, _loss, views, settings, run)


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


class _PosedViews:
    """Random batches. A cached crop is upright, and its units are its instance's sizes."""

    def __init__(
        self,
        examples: Examples,
        frames: BodyFrames,
        folds: Folds,
        identities: Tensor,
        size: list[int],
        scale: float,
        settings: UNetSettings,
        run: Run,
    ) -> None:
        self._frames, self._identities, self._size, self._scale = frames, identities, size, scale
        self._settings, self._device, self._crowded = settings, run.device, examples.crowded
        everyone, sizes = torch.arange(len(frames.poses)), scale_of(frames.poses)
        boxes = boxes_around(frames.poses[..., 2], sizes)
        extent = (max(size) if frames.whole_image else 1.2 * math.hypot(*size)) / scale
        sharpness = min(max(float(sizes.median()), scale), _SHARPER * scale)
        crop = Crop(extent, min(CROP_STEP * math.ceil(extent * sharpness / CROP_STEP), MAX_CROP))
        room, to_image = _CACHE_SHARE * run.memory, box_to_image(boxes)
        images = examples.decoded(everyone)
        self._cache = ImageCache(crop, images, upload(boxes, run.device), everyone, 1, room, run.observer)
        self._poses = compose(invert(to_image), frames.poses)
        self._points = examples.labelled(transform(invert(to_image), frames.points))
        self._centres = frames.neighbours(to_image, everyone, _NEIGHBOURS)[..., 2]
        self._chances = [draw_chances(examples, folds, late) for late in (False, True)]

    def __call__(self, late: bool, generator: torch.Generator) -> tuple[Tensor, Sequence[Tensor]]:
        settings, frames, count = self._settings, self._frames, self._settings.batch_size
        rows, jitter = torch.multinomial(self._chances[late], count, True, generator=generator), settings.jitter
        maps = draw_maps(
            count, jitter.shift * _looseness(frames), jitter.scale, jitter.rotation, jitter.shear, generator
        )
        flip, wrong, overlay = torch.rand(3, count, generator=generator)
        points, wrong = self._points[rows], (wrong < _WRONG_POSES) & (not frames.whole_image)
        if frames.twins is not None:
            maps[flip < 0.5, :, 0] *= -1
            points = torch.where(flip[:, None, None] < 0.5, points[:, frames.twins], points)
        if wrong.any():
            maps[wrong], wrong = self._mistaken(maps, rows, wrong, generator)
        views, points = self._render(rows, maps, points, generator)
        if self._crowded and len(some := (overlay < settings.augmentation.overlaid).nonzero()[:, 0]):
            self._overlay(views, some, late, generator)
        views = relit(views, points, min(self._scale, max(self._size)) / 2, settings.augmentation, generator)
        top, left = ((max(self._size) - side) // 2 for side in self._size)
        targets = points.masked_fill(wrong[:, None, None], torch.nan), self._identities[rows].masked_fill(wrong, -1)
        views = views[:, top : top + self._size[0], left : left + self._size[1]]
        return views, [upload(each, self._device) for each in targets]

    def _render(self, rows: Tensor, maps: Tensor, points: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        maps = compose(self._poses[rows], maps) * torch.tensor([1 / self._scale, 1 / self._scale, 1])
        elastic = self._settings.augmentation.elastic_deformation
        return warped(self._cache, rows, maps, max(self._size), points, elastic, generator)

    def _mistaken(self, maps: Tensor, rows: Tensor, wrong: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Poses that face backwards, or lie beside the instance. One that meets a neighbour is put right again."""
        right, (backwards, angle, far) = maps[wrong], torch.rand(3, int(wrong.sum()), generator=generator)
        backwards = (backwards < 0.5) & self._frames.oriented
        shifts = torch.view_as_real(torch.polar((0.7 + 0.6 * far) * ~backwards, math.tau * angle))
        moved = compose(affine(1 - 2 * backwards.float(), shifts), right)
        centres = compose(self._poses[rows[wrong]], moved)[:, None, :, 2]
        clear = ~((self._centres[rows[wrong], 1:] - centres).norm(dim=2) < _APART).any(1)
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


def _loss(network: HeatmapUNet, maps: Maps, points: Tensor, identities: Tensor) -> Tensor:
    """Cross-entropy over the cells and "hidden", the votes' distance, and a Laplace likelihood for their errors.

    Args:
        points: ``(N, K, 2)`` from the picture's centre, NaN where hidden.
    """
    logits, steps = maps.logits.float(), torch.arange(_VOTERS, device=points.device)
    seen, lines, weights = points[..., 0].isfinite(), [], []
    for along, side in zip(points.nan_to_num().unbind(2), network.size[::-1], strict=True):
        place, count = along / STRIDE + (side / STRIDE - 1) / 2, side // STRIDE
        seen = seen & (along.abs() < side / 2 + 1)
        lines.append((place.floor().long() - (_VOTERS // 2 - 1)).clamp(0, count - _VOTERS)[..., None] + steps)
        weights.append((-((lines[-1] - place[..., None]) / _PEAK_DEVIATION).square() / 2).clamp(min=-30).softmax(2))
    cells = (lines[1][..., None] * (network.size[1] // STRIDE) + lines[0][..., None, :]).flatten(2)
    shares = (weights[1][..., None] * weights[0][..., None, :]).flatten(2) * seen[..., None]
    entropy = functional.softplus(logits.logsumexp(2)) - (logits.gather(2, cells) * shares).sum(2)
    places, log_errors = network.votes(maps, cells)
    misses = ((places - points.nan_to_num()[:, :, None]).square().sum(3) + 0.01).sqrt()
    votes = _VOTE_WEIGHT * misses + _ERROR_WEIGHT * (misses.detach() * (-log_errors).exp() + log_errors)
    named = identities[:, None] == torch.arange(maps.identities.shape[1], device=points.device)
    naming = -(maps.identities.float().log_softmax(1) * named).sum(1).mean()
    return (entropy + (votes * shares).sum(2)).mean() + _IDENTITY_WEIGHT * naming
