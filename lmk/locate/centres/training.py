"""Training the locator's U-Net, on small windows around the instances and anywhere else."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from lmk.annotations.boxes import whole_image_boxes
from lmk.augment.image_cache import ImageCache
from lmk.augment.transfers import upload
from lmk.augment.views import Clutter, ViewAugmentation, draw_maps, overlaid, relit, warped
from lmk.features.framing import Crop
from lmk.features.unet import STRIDE, cell_centres
from lmk.geometry import box_side, box_to_image, boxes_around, scale_of, transform
from lmk.io.images import image_size
from lmk.locate.centres.locator import CentreLocator
from lmk.locate.centres.network import CentreUNet
from lmk.training.body_frames import BodyFrames
from lmk.training.examples import Examples
from lmk.training.folds import Folds
from lmk.training.run import Run
from lmk.training.unet import Recipe, draw_chances, train_in_two_cycles
from lmk_runtime.networks.centres import SIDE, WINDOW, Scales

_ZOOM = math.log(1.5)  # it finds instances this much larger or smaller than SIDE
_CROP = Crop(8.0, 192)  # in an instance's sizes
_SHIFT, _TILE_SHIFT = 1.3, 2.0  # sizes, by which a window strays from an instance, and from a tile's centre
_MOST_TILES, _TILES_EACH = 3000, 16  # of background: in all, and of an image
_BACKGROUND, _EMPTY = 0.35, 0.08  # of the windows: those anywhere in an image, and those of clutter alone
_NEIGHBOURS = 32
_APART = 0.3  # sizes: an overlaid instance comes no nearer to another
_PEAK_DEVIATION = 0.6 * STRIDE
_UPRIGHT_ROLL = 15  # degrees
_POSE_WEIGHTS = 1.0, 1.0, 2.0, 0.5, 0.5, 1.0, 1.0
_CACHE_SHARE = 0.2  # of the memory


@dataclass(frozen=True)
class CentreSettings(Recipe):
    augmentation: ViewAugmentation


def train_centre_locator(
    examples: Examples, frames: BodyFrames, folds: Folds, settings: CentreSettings, run: Run
) -> tuple[CentreLocator, CentreLocator]:
    """One that has not seen the validation fold, and the final one."""
    with run.computing():
        windows = _Windows(examples, frames, folds, settings, run)
    build = partial(CentreUNet, settings.widths, frames.oriented, True)
    early, final = train_in_two_cycles("centres", build, _loss, windows, settings, run)
    scales = _scales(examples, frames)
    return CentreLocator(early, scales), CentreLocator(final, scales)


def _scales(examples: Examples, frames: BodyFrames) -> Scales:
    """As few pictures as cover nearly all the sizes, each for a factor of two."""
    sizes, sides = scale_of(frames.poses), box_side(whole_image_boxes(examples.images))
    least, most = sizes.log2().quantile(torch.tensor([0.02, 0.98])).tolist()
    count = min(max(math.ceil(most - least), 1), 16)
    levels = [2 ** (least + (number + 0.5) * (most - least) / count) for number in range(count)]
    share = float((sizes / box_side(examples.boxes)).median()) if examples.boxed else 1.0
    crowd, lone = int(frames.images.bincount().max()), not (examples.boxed or examples.crowded)
    return Scales(levels, [float(sides.min()), float(sides.max())], share, crowd, lone)


class _Windows:
    """Random batches. The cache holds a crop around each instance, and tiles of the background at that scale."""

    def __init__(self, examples: Examples, frames: BodyFrames, folds: Folds, settings: CentreSettings, run: Run):
        self._settings, self._frames, self._device, self._crowded = settings, frames, run.device, examples.crowded
        rows, centres, self._is_tile = _sources(examples, frames, run.generator())
        boxes = boxes_around(centres, scale_of(frames.poses)[rows])
        images, room = examples.decoded(rows), _CACHE_SHARE * run.memory
        self._cache = ImageCache(
            _CROP, images, upload(boxes, run.device), torch.arange(len(rows)), 1, room, run.observer
        )
        poses = frames.neighbours(box_to_image(boxes), rows, _NEIGHBOURS)
        poses = poses[:, : int(poses[..., 0, 0].isfinite().sum(1).max())]
        # A centre, and the end of a short step forwards: mirroring about x = 0 leaves the direction of y as it is.
        self._marks = torch.stack([poses[..., 2], poses[..., 2] + poses[..., 1] / 4], 2).flatten(1, 2)
        self._clutter = Clutter(WINDOW, settings.augmentation.clutter, run.device, run.generator())
        self._chances = []
        for late in False, True:
            chances = draw_chances(examples, folds, late)[rows]
            tiles, others = chances * self._is_tile, chances * ~self._is_tile
            self._chances.append(_BACKGROUND * tiles / (tiles.sum() + 1e-9) + (1 - _BACKGROUND) * others / others.sum())

    def __call__(self, late: bool, generator: torch.Generator) -> tuple[Tensor, Sequence[Tensor]]:
        count, amounts = self._settings.batch_size, self._settings.augmentation
        extra = round(amounts.overlaid * count) * self._crowded
        rows = torch.multinomial(self._chances[late], count + extra, True, generator=generator)
        maps = draw_maps(len(rows), 1, _ZOOM, 180 if self._frames.oriented else _UPRIGHT_ROLL, 0.05, generator)
        maps[..., 2] *= torch.where(self._is_tile[rows], _TILE_SHIFT, _SHIFT)[:, None]
        if self._frames.twins is not None:
            maps[::2, :, 0] *= -1
        maps[..., :2] /= SIDE
        views, marks = warped(
            self._cache, rows, maps, WINDOW, self._marks[rows], amounts.elastic_deformation, generator
        )
        marks = marks.unflatten(1, (-1, 2))
        added = torch.full_like(marks[:count], torch.nan)
        gaps = (marks[:extra, :, None, 0] - marks[count:, None, :, 0]).norm(dim=3)
        if len(clear := (~(gaps < _APART * SIDE).flatten(1).any(1)).nonzero()[:, 0]):
            added[clear], some = marks[count + clear], upload(clear, self._device)
            views[some] = overlaid(views[some], views[count + some])
        marks = torch.cat([marks[:count], added], 1)
        empty = torch.rand(count, generator=generator) < _EMPTY
        views = relit(self._clutter(views[:count], empty, generator), marks[:, :1, 0], SIDE, amounts, generator)
        marks[empty] = torch.nan
        return views, [upload(marks + (WINDOW - 1) / 2, self._device)]


def _sources(examples: Examples, frames: BodyFrames, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
    """What to cache: the instance whose image and size each crop takes, the crop's centre, and whether it is a tile."""
    sizes, rows, centres = scale_of(frames.poses).tolist(), list(range(len(frames.poses))), [frames.poses[..., 2]]
    firsts = {number: row for row, number in enumerate(frames.images.tolist())}
    for row in firsts.values():
        height, width = image_size(examples.images[row])
        across, down = (math.ceil(side / (2.5 * _TILE_SHIFT * sizes[row])) for side in (width, height))
        tiles = torch.randperm(across * down, generator=generator)[: min(_TILES_EACH, _MOST_TILES // len(firsts) + 1)]
        cells = torch.stack([tiles % across, tiles // across], 1) + torch.rand(len(tiles), 2, generator=generator)
        centres.append(transform(torch.tensor([[[width / across, 0, 0], [0, height / down, 0]]]), cells[None])[0])
        rows += [row] * len(tiles)
    order = torch.tensor(rows).argsort(stable=True)  # so that each image is decoded once
    return torch.tensor(rows)[order], torch.cat(centres)[order], order >= len(sizes)


def _loss(network: CentreUNet, outputs: Tensor, marks: Tensor) -> Tensor:
    """Each cell answers for the nearest instance: cross-entropy on a Gaussian peak, and the pose's error within it.

    Args:
        marks: ``(N, M, 2, 2)``: each instance's centre, and a point a quarter of its size along its y. NaN is padding.
    """
    outputs = outputs.float().flatten(2).mT
    cells = cell_centres(torch.arange(outputs.shape[1], device=marks.device), WINDOW // STRIDE)
    squares, nearest = (marks[:, None, :, 0] - cells[:, None]).square().sum(3).nan_to_num(1e9).min(2)
    heat = (-squares / (2 * _PEAK_DEVIATION**2)).clamp(min=-30).exp()
    centres, ahead = marks.nan_to_num().flatten(2).gather(1, nearest[..., None].expand(-1, -1, 4)).chunk(2, 2)
    sizes = 4 * (ahead - centres).norm(dim=2, keepdim=True).clamp(min=1e-3)
    backwards, x = (4 * (ahead - centres) / sizes).split(1, 2)  # the pose's x is its y, turned by a quarter
    y = -backwards
    targets = torch.cat([(centres - cells) / STRIDE, (sizes / SIDE).log(), x, y, x * x - y * y, 2 * x * y], 2)
    gaps = (outputs[..., 1:] - targets).unbind(2)
    # The direction's error is squared, so that it shrinks when it is in doubt.
    costs = [gap.square() if number in (3, 4) else gap.abs() for number, gap in enumerate(gaps)]
    pose = sum(
        weight * cost for weight, cost in zip(_POSE_WEIGHTS, costs[: 7 if network.oriented else 3], strict=False)
    )
    entropy = functional.binary_cross_entropy_with_logits(outputs[..., 0], heat, reduction="none")
    return (entropy + pose * heat * (heat > 0.05)).sum(1).mean()
