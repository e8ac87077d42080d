"""What the networks learn from. A scene is an augmented picture of an instance or of background, and windows are cut
from scenes. Both kinds are made alike, so that nothing but the instance tells them apart."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lmk.augment.image_cache import ImageCache
from lmk.augment.photometric import Photometric
from lmk.augment.renderer import Renderer
from lmk.augment.transfers import upload
from lmk.augment.warps import warp
from lmk.features.constants import LATTICE, WHITE
from lmk.features.crops import halve, pyramid
from lmk.features.framing import Crop
from lmk.geometry import affine, compose, fit_similarity, identity, invert, roll_of, scale_of, transform
from lmk.locate.convolutional.locator import level_for, window_places
from lmk.locate.convolutional.network import WINDOW
from lmk.locate.neighbours import largest_overlaps
from lmk.training.examples import Examples
from lmk.training.rendering import RenderBatch, render_into
from lmk.training.run import Run

SOURCE, SCENE = Crop(3.0, 256), Crop(3.0, 128)
_LEVELS = 4
CACHE_SHARE = 0.25  # of the memory
_ON_CPU, _ON_GPU = 96, 128  # scenes at once
_UPRIGHT = 0.8  # the length of the mean of the instances' directions, past which they have a usual roll
_STRETCH = 0.14  # at most, of one axis; the other shrinks by as much
_RARE_SHAPES = 6  # the most times as often as a usual one that a rare shape is drawn
ZOOMS = 0.35, 0.9  # the sides of a background's box, in those of its instance's
_UPSIDE_DOWN = 0.75  # the share of the backgrounds
MOST_OVERLAP = 0.25  # of a negative with a labelled box
_CUT, _FILLED = 0.11, 0.03  # the chance of an image's edge on each side of a window, and on all four


@dataclass(frozen=True)
class Scenes:
    """n square pictures. Poses in them are in pixels from the top left edge."""

    levels: list[Tensor]  # each (n, S, S) int16, with half the side of the one before
    rows: Tensor  # (n,): the instance that each was made from, or negative if it comes from another photo
    frames: Tensor  # (n, 2, 3), from the pixels to that instance's box units

    @classmethod
    def of(cls, pictures: Tensor, rows: Tensor, frames: Tensor) -> "Scenes":
        """These frames begin at the scenes' own box units."""
        return cls(pyramid(pictures, _LEVELS), rows, compose(frames, invert(instance_pose())))

    def windows(self, index: Tensor, poses: Tensor, generator: torch.Generator, inner: Tensor | None = None) -> Tensor:
        """``(m, WINDOW, WINDOW)`` from 0 to 1, at these poses in these scenes. Some meet the edge of an image.

        Args:
            inner: ``(m, 2, 3)``, the poses of the instances in the windows. An edge never passes their middle.
        """
        uniform = torch.rand(3, len(index), 1, 2, 2, generator=generator)
        inner = identity(1) if inner is None else inner
        reach = torch.where(uniform[0] < _CUT, 0.1 + 0.6 * uniform[1], 9)
        reach = torch.where(uniform[2, ..., :1, :1] < _FILLED, 0.4 + 0.25 * uniform[1], reach)
        edges = inner[:, None, :, 2:] + reach * torch.tensor([-1, 1]) * scale_of(inner)[:, None, None, None]
        places = transform(poses, window_places(LATTICE).clamp(*edges.unbind(3))).mT
        numbers, device = level_for(poses, len(self.levels)), self.levels[0].device
        windows = torch.empty(len(index), WINDOW, WINDOW, device=device)
        for number in numbers.unique().tolist():
            some = (numbers == number).nonzero()[:, 0]
            lattice = (places[some] / 2**number - 0.5).unflatten(2, (LATTICE, LATTICE))
            some, scenes, lattice = (upload(each, device) for each in (some, index[some], lattice))
            windows[some] = warp(self.levels[number], scenes, lattice, WINDOW)
        return windows


class SceneSampler:
    """Poses and other small tensors stay on the CPU, and pictures on the run's device."""

    def __init__(
        self, examples: Examples, rows: Tensor, photometric: Photometric, run: Run, room: float = math.inf
    ) -> None:
        self._examples, self._rows, self._photometric, self._run = examples, rows, photometric, run
        boxes, room = upload(examples.boxes, run.device), min(CACHE_SHARE * run.memory, room)
        self._cache = ImageCache(SOURCE, examples.decoded(rows), boxes, rows, 1, room, run.observer)
        self._poses = _instance_poses(examples)
        oddness = (transform(invert(self._poses), examples.shapes) - examples.mean)[rows].square().sum((1, 2))
        self._shares = (1 + oddness / (oddness.mean() + 1e-12)).clamp(max=_RARE_SHAPES)
        self._shares = self._shares if examples.weights is None else examples.weights[rows]

    def instances(self, count: int, generator: torch.Generator) -> Scenes:
        """Each is upright in the middle, and ``SCENE.extent`` times as wide as its box."""
        rows = self._rows[torch.multinomial(self._shares, count, True, generator=generator)]
        stretch, skew = 2 * torch.rand(2, count, generator=generator) - 1
        stretch, skew, zero = _STRETCH * stretch, _STRETCH / 2 * skew, torch.zeros(count)
        shear = torch.stack([1 + stretch, skew, zero, skew, 1 - stretch, zero], 1).unflatten(1, (2, 3))
        frames = compose(self._poses[rows], shear)
        shapes = transform(invert(frames), self._examples.shapes[rows])
        return Scenes.of(self._rendered(self._cache, rows, frames, shapes, self._photometric, generator), rows, frames)

    def backgrounds(self, count: int, generator: torch.Generator) -> Scenes:
        sharper = replace(self._photometric, blur=self._photometric.blur / 3)  # windows are smaller here
        return Scenes.of(*self._without_instances(count, sharper, generator))

    def _without_instances(
        self, count: int, photometric: Photometric, generator: torch.Generator
    ) -> tuple[Tensor, ...]:
        """Photos show instances that nobody labelled. So a scene is upside down, or else close to its own instance."""
        rows = self._rows[torch.randint(len(self._rows), [count], generator=generator)]
        uniform = torch.rand(count, 4, generator=generator)
        zoom, turned = ZOOMS[0] * (ZOOMS[1] / ZOOMS[0]) ** uniform[:, 0], torch.arange(count) < _UPSIDE_DOWN * count
        angle = math.pi * (turned + (2 * uniform[:, 1] - 1) / 3)
        shift = (2 * uniform[:, 2:] - 1) * ((1 - zoom) * turned * SOURCE.extent / 2 * 0.7 + 0.1)[:, None]
        frames = affine(zoom * angle.cos(), shift, zoom * angle.sin())
        pictures = self._rendered(self._cache, rows, frames, self._examples.shapes[rows], photometric, generator)
        upside_down = int(turned.sum())
        pictures[: upside_down // 2] = _cluttered(pictures[:upside_down])[: upside_down // 2]
        return pictures, rows, frames

    def holds_nothing(self, scenes: Scenes, index: Tensor, poses: Tensor) -> Tensor:
        """``(m,)``: which of these windows in these backgrounds surely frame no instance."""
        frames = compose(scenes.frames[index], poses)
        safe = (scenes.frames[index, 0, 0] < 0) | (frames[..., 2].abs().amax(1) < 0.5)
        return safe & (largest_overlaps(self._examples, scenes.rows.clamp(min=0), index, frames) < MOST_OVERLAP)

    def _rendered(
        self,
        cache: ImageCache,
        rows: Tensor,
        frames: Tensor,
        shapes: Tensor,
        photometric: Photometric,
        generator: torch.Generator,
    ) -> Tensor:
        """Occluders and coverings lie on the ``shapes``, which are in the scenes' box units."""
        renderer, points, device = Renderer(cache, SCENE, photometric), SCENE.to_pixels(shapes), self._run.device
        parts = torch.arange(len(rows)).split(_ON_CPU if device.type == "cpu" else _ON_GPU)
        batches = (RenderBatch(rows[part], frames[part], points[part]) for part in parts)
        pictures = torch.zeros(len(rows), SCENE.size, SCENE.size, dtype=torch.int16, device=device)
        return render_into(pictures, renderer, batches, lambda each: each.mul_(WHITE), generator, self._run)

    @property
    def mirrors(self) -> bool:
        """Whether an instance's mirror image is an instance too."""
        return self._examples.mirror_order is not None


def instance_pose() -> Tensor:
    """``(1, 2, 3)``, in a scene of one."""
    return affine(torch.tensor([SCENE.size / SCENE.extent]), torch.full((1, 2), SCENE.size / 2))


def _cluttered(pictures: Tensor) -> Tensor:
    """Photos of one instance are plainer than a street or a room. So these get parts of others at half the size, in
    outlines that come from a third."""
    halves = halve(pictures)
    tiles = torch.cat([torch.cat([halves.roll(2 * y + x + 1, 0) for x in (0, 1)], 2) for y in (0, 1)], 1)
    outlines = pictures.roll(5, 0).mT > pictures.roll(5, 0)[:, SCENE.size // 2, SCENE.size // 3, None, None]
    return torch.where(outlines, tiles, torch.where(pictures > WHITE // 2, pictures, WHITE - tiles.roll(9, 0)))


def _instance_poses(examples: Examples) -> Tensor:
    """``(N, 2, 3)`` in box units. Landmarks frame an instance more steadily than a box, if it has a usual roll."""
    if examples.aligns:
        poses = fit_similarity(examples.mean, examples.shapes)
        if roll_of(poses).cos().mean() > _UPRIGHT and scale_of(poses).min() > 0:
            return poses
    return identity(len(examples.shapes))
