"""Augmented samples for the MLPs: each instance with a jittered box, a deformation and photometric changes."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import torch
from torch import Tensor
from torch.nn import functional

from lmk.augment.face_blinks import shut_eyes
from lmk.augment.image_cache import ImageCache
from lmk.augment.photometric import PhotometricChanges
from lmk.augment.renderer import Renderer
from lmk.augment.transfers import upload
from lmk.backend import batch_size
from lmk.errors import require
from lmk.features.constants import LATTICE, WHITE
from lmk.features.framing import Crop
from lmk.geometry import box_side, identity, invert, scale_of, transform
from lmk.regression.neural.deformation import ShapeModel
from lmk.regression.settings import Augmentation
from lmk.training.examples import Examples
from lmk.training.initial_shapes import draw_frames
from lmk.training.run import Run

T = TypeVar("T")

_SOURCE_EXTENT, _SOURCE_SIZE = 1.5, 2  # of a crop's: room for larger boxes, and sharpness to spend on resampling
_MANY_BY_MODELS, _COARSE_SIZE = 4000, 288  # so many model-labelled instances are held at so many pixels
_SOURCES_SHARE = 0.35  # of the memory
_INVERSION_STEPS = 10
_MOST_TRUNCATED = 0.4  # of a shape


def augmenting_bytes(size: int) -> int:
    """What an ``Augmenter`` holds on the CPU for a batch of crops of this side, with their sources."""
    return batch_size(torch.device("cpu")) // 2 * size**2 * (14 + 2 * _SOURCE_SIZE**2)


@dataclass(frozen=True)
class AugmentedCrops:
    """n samples, with lengths in the units of their own boxes."""

    crops: Tensor  # (n, S, S) int16
    truth: Tensor  # (n, K, 2)
    units: Tensor  # (n,): what errors are shares of
    known: Tensor  # (n, K): which points are labels, and no guesses


class Augmenter:
    """Holds one wide crop of each instance, and makes the crops that a model would cut from it."""

    def __init__(
        self,
        examples: Examples,
        crop: Crop,
        settings: Augmentation,
        validation: Tensor,
        run: Run,
        room: float = math.inf,
    ) -> None:
        self.examples, self.crop, self._settings, self._device = examples, crop, settings, run.device
        self._batcher, self._lattice = run.batcher, crop.lattice()
        source = Crop(crop.extent * _SOURCE_EXTENT, crop.size * _SOURCE_SIZE)
        rows = torch.arange(len(examples.boxes))
        others = rows[~torch.isin(rows, validation)]
        require(
            len(others) >= run.distributed.world_size,
            f"{len(others)} training instances are too few for {run.distributed.world_size} processes",
        )
        self.rows = others[run.distributed.rank :: run.distributed.world_size]  # this process's to learn from
        held, boxes = torch.cat([self.rows, validation]).sort().values, upload(examples.boxes, run.device)
        room = min(_SOURCES_SHARE * run.memory, room)
        self._is_coarse = torch.zeros(len(rows), dtype=torch.bool)
        if examples.model_labelled is not None and examples.model_labelled.sum() >= _MANY_BY_MODELS:
            self._is_coarse = examples.model_labelled
        self._renderers: dict[bool, Renderer] = {}
        for is_coarse in self._is_coarse[held].unique().tolist():
            some = held[self._is_coarse[held] == is_coarse]
            kept = Crop(source.extent, min(source.size, _COARSE_SIZE)) if is_coarse else source
            cache = ImageCache(kept, examples.decoded(some), boxes, some, 1, room, run.observer)
            self._renderers[is_coarse] = Renderer(cache, crop, settings.photometric)
            room -= cache.host_bytes
        self._units = examples.units / box_side(examples.boxes)
        self.batch_size = batch_size(run.device) // 2

    @cached_property
    def _shapes(self) -> ShapeModel:
        return ShapeModel(self.examples, self.rows, ~self._is_coarse)

    def choose(self, count: int, generator: torch.Generator) -> Tensor:
        """``count`` of its rows in a random order, each as near its share as can be. Rare poses have larger ones."""
        rows = self.rows
        shares = 1 + self._settings.pose_balance * self._shapes.poses[rows].square().sum(1).clamp(max=9)
        if (weights := self.examples.weights) is not None:  # the balance leaves each kind's share as it is
            for kind in self._is_coarse[rows], ~self._is_coarse[rows]:
                shares[kind] /= shares[kind].mean()
            shares *= weights[rows]
        shares = shares.cumsum(0)
        marks = (torch.arange(count) + torch.rand(1, generator=generator)) / count * shares[-1]
        return rows[torch.searchsorted(shares, marks).clamp(max=len(rows) - 1)][
            torch.randperm(count, generator=generator)
        ]

    def in_batches(
        self, work: Callable[[slice], T], count: int, generator: torch.Generator | None = None
    ) -> Iterator[T]:
        """The results of ``work`` on slices of ``range(count)``, each as many samples as the device takes at once."""
        return self._batcher.each("augmenting", work, count, self.batch_size, generator)

    def plain(self, rows: Tensor) -> AugmentedCrops:
        """As they are, in their own boxes."""
        parts = [self._resample(some, self._lattice.expand(len(some), -1, -1)) for some in rows.split(self.batch_size)]
        return self._finished(torch.cat(parts), self.examples.shapes[rows], rows, identity(len(rows)))

    def draw_frames(self, count: int, generator: torch.Generator) -> Tensor:
        return draw_frames(self.examples, self.examples.size, self._settings.jitter, torch.ones(count), generator)

    def augmented(self, rows: Tensor, generator: torch.Generator, frames: Tensor | None = None) -> AugmentedCrops:
        """In random frames, unless they are given."""
        return self.with_changes(rows, generator, frames)[0]

    def with_changes(
        self, rows: Tensor, generator: torch.Generator, frames: Tensor | None = None
    ) -> tuple[AugmentedCrops, PhotometricChanges, Tensor]:
        """Also what was laid over them, and which of the ``(n, K)`` points are still within the photo."""
        settings, crop = self._settings, self.crop
        frames = self.draw_frames(len(rows), generator) if frames is None else frames
        places = transform(frames, self._lattice.expand(len(rows), -1, -1))
        shifts = self._shapes.draw(rows, settings, generator)(places)
        truth = self._deformed_labels(self.examples.shapes[rows], shifts, invert(frames))
        truncated, blinking = torch.rand(2, len(rows), generator=generator)
        places, is_within = self._truncated(places + shifts, truth, truncated < settings.truncation, generator)
        pictures = self._resample(rows, places)
        points, blinking = crop.to_pixels(truth), (blinking < settings.shut_eyes).nonzero()[:, 0]
        if len(blinking):
            there = upload(blinking, self._device)
            pictures[there], points[blinking] = shut_eyes(pictures[there], points[blinking], generator)
        side = crop.size / crop.extent
        changes = PhotometricChanges.draw(points, crop.size, side, settings.photometric, generator)
        return self._finished(changes(pictures), crop.to_box_units(points), rows, frames), changes, is_within

    def _resample(self, rows: Tensor, places: Tensor) -> Tensor:
        if len(self._renderers) == 1:
            return next(iter(self._renderers.values())).resample(rows, places)
        pictures = torch.empty(len(rows), self.crop.size, self.crop.size, dtype=torch.float32, device=self._device)
        for is_coarse, renderer in self._renderers.items():
            if len(some := (self._is_coarse[rows] == is_coarse).nonzero()[:, 0]):
                pictures.index_copy_(0, upload(some, self._device), renderer.resample(rows[some], places[some]))
        return pictures

    def _deformed_labels(self, shapes: Tensor, shifts: Tensor, to_sample: Tensor) -> Tensor:
        """The labels in the deformed sample: the places whose shifts lead to them, by fixed-point iteration."""
        field, truth = shifts.mT.reshape(len(shapes), 2, LATTICE, LATTICE), transform(to_sample, shapes)
        for _ in range(_INVERSION_STEPS):
            grid = truth[:, None] / self._lattice[-1]
            here = functional.grid_sample(field, grid, padding_mode="border", align_corners=True)[:, :, 0].mT
            truth = truth.lerp(transform(to_sample, shapes - here), 0.75)
        return truth

    def _truncated(
        self, places: Tensor, truth: Tensor, chosen: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """The chosen lattices stop at a line through their shapes. Beyond it, it repeats as a photo's border does.

        Also returns which of the ``(n, K)`` points lie before that line.
        """
        is_within = torch.ones(truth.shape[:2], dtype=torch.bool)
        grids, lines = places.unflatten(1, (LATTICE, LATTICE)), self._lattice[:LATTICE, 0]
        for row in chosen.nonzero()[:, 0].tolist():
            edge, share = torch.rand(2, generator=generator).tolist()
            axis, at_end = divmod(int(4 * edge), 2)
            near, far = truth[row, :, axis].aminmax()[:: -1 if at_end else 1]
            line = int((lines - near.lerp(far, share * _MOST_TRUNCATED)).abs().argmin())
            kept = torch.arange(LATTICE).clamp(*((0, line) if at_end else (line, LATTICE)))
            grids[row] = grids[row].index_select(1 - axis, kept)
            is_within[row] = (truth[row, :, axis] < lines[line]) == bool(at_end)
        return places, is_within

    def _finished(self, pictures: Tensor, truth: Tensor, rows: Tensor, frames: Tensor) -> AugmentedCrops:
        crops = torch.add(pictures.new_full([], 0.5), pictures, alpha=WHITE, out=pictures).to(torch.int16)
        known = (
            torch.ones(truth.shape[:2], dtype=torch.bool) if self.examples.known is None else self.examples.known[rows]
        )
        units = self._units[rows] / scale_of(frames)
        return AugmentedCrops(crops, *(upload(each, self._device) for each in (truth, units, known)))
