"""The windows that the locator learns from: augmented positives, and hard negatives mined around the instances."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lmk.augment.image_cache import ImageCache
from lmk.augment.renderer import Renderer
from lmk.augment.transfers import upload
from lmk.boosting.detectors import Detectors, is_accepted
from lmk.features.constants import WHITE
from lmk.features.framing import Crop
from lmk.geometry import affine, invert, transform
from lmk.locate.boosted.pyramid import PyramidLevel, levels
from lmk.locate.neighbours import largest_overlaps
from lmk.locate.settings import BoostingSettings
from lmk.training.examples import Examples
from lmk.training.initial_shapes import draw_frames
from lmk.training.rendering import RenderBatch, render_into
from lmk.training.run import Run

_CONTEXT = Crop(2.6, 224)
_CACHE_SHARE = 0.25  # of the memory
_AT_ONCE, _RENDERED_AT_ONCE = 32, 256
_FINER = 4  # a positive is drawn this much larger, then averaged down
_MOST_OVERLAP = 0.3  # of a negative with a labelled box
_FLAT = 1.5  # grey levels: a window that varies less is mostly the repeated border
_OF_A_LEVEL = 96  # the most negatives from one level of one batch, so that no scale or picture dominates


class Negatives(NamedTuple):
    patches: Tensor  # (n, window, window) uint8
    scores: Tensor  # (n,)
    rows: Tensor  # (n,) and (n, 2, 3), as in NegativeFrames
    frames: Tensor


class WindowSampler:
    """Every process gets the same windows. They share the rendering and the scans."""

    def __init__(
        self, examples: Examples, settings: BoostingSettings, rows: Tensor, run: Run, room: float = math.inf
    ) -> None:
        self._examples, self._settings, self._run, self._device = examples, settings, run, run.device
        boxes, room = upload(examples.boxes, run.device), min(_CACHE_SHARE * run.memory, room)
        self._cache = ImageCache(_CONTEXT, examples.decoded(rows), boxes, rows, 1, room, run.observer)

    def positives(self, rows: Tensor, count: int, generator: torch.Generator) -> Tensor:
        """``(count, window, window)`` uint8, spread evenly over these instances. Every other round is mirrored."""
        settings, examples = self._settings, self._examples
        crop_side, size = settings.window / settings.side, settings.window * _FINER

        def batch(numbers: Tensor) -> RenderBatch:
            some = rows[numbers % len(rows)]
            frames = draw_frames(examples, 1.0, settings.jitter, torch.ones(len(some)), generator, scatter=False)
            if examples.mirror_order is not None:
                frames[numbers // len(rows) % 2 == 1, :, 0] *= -1
            return RenderBatch(
                some, frames, (transform(invert(frames), examples.shapes[some]) / crop_side + 0.5) * size
            )

        def shrunken(fine: Tensor) -> Tensor:
            return functional.avg_pool2d(fine, _FINER).mul_(255).round_()

        renderer = Renderer(self._cache, crop_side, size, settings.photometric)
        patches = torch.zeros(count, settings.window, settings.window, dtype=torch.uint8, device=self._device)
        batches = map(batch, torch.arange(count).split(_RENDERED_AT_ONCE))
        return render_into(patches, renderer, batches, shrunken, generator, self._run)

    def mine(self, rows: Tensor, detectors: Detectors | None, count: int, generator: torch.Generator) -> Negatives:
        """Up to ``count`` wrong windows that the cascade accepts, or that none has yet seen.

        Photos show instances that nobody labelled. So a crop is rotated by a multiple of 90°, after which those are
        no instances, or else it gives only windows centred in its own box.
        """
        wholes, held = list[Tensor](), torch.zeros((), dtype=torch.long, device=self._device)
        for some, turns in self._rotated_batches(rows, generator):
            pictures = self._cache[some].rot90(turns, [1, 2]).float() * (255 / WHITE)
            scans = [(level, self._scan(level, detectors)) for level in levels(pictures, self._settings.window)]
            # A batch's one wait for the device also tells what the batches before it have found.
            found, *totals = torch.stack([held, *(is_accepted(scores).sum() for _, scores in scans)]).cpu().tolist()
            if found >= count:
                break
            for (level, scores), total in zip(scans, totals, strict=True):
                if not total and wholes:
                    continue
                places = _drawn_places(scores, total, generator)
                windows, wrong = self._negatives(level, scores, places, some, turns, _FLAT * (detectors is None))
                wholes = wholes or [each.new_empty(count + 1, *each.shape[1:]) for each in windows]
                ranks = wrong.cumsum(0)
                kept = wrong & (ranks <= _OF_A_LEVEL)
                slots = torch.where(kept, held + ranks - 1, count).clamp(max=count)  # the last takes the unwanted
                for whole, part in zip(wholes, windows, strict=True):
                    whole[slots] = part
                held = held + kept.sum()
        found = min(int(held), count)
        return Negatives(*(whole[:found] for whole in wholes))

    def _scan(self, level: PyramidLevel, detectors: Detectors | None) -> Tensor:
        if detectors is None:
            return torch.zeros(len(level.grey), level.rows, level.columns, device=self._device)
        distributed = self._run.distributed.sharing(len(level.grey))
        own = replace(level, grey=distributed.share(level.grey))
        return distributed.gathered(own.scan(detectors), len(level.grey))

    @staticmethod
    def _rotated_batches(rows: Tensor, generator: torch.Generator) -> Iterator[tuple[Tensor, int]]:
        batches = rows[torch.randperm(len(rows), generator=generator)].split(_AT_ONCE)
        for lap in range(4):
            yield from ((some, (lap + number) % 4) for number, some in enumerate(batches))

    def _negatives(
        self, level: PyramidLevel, scores: Tensor, places: Tensor, rows: Tensor, turns: int, flat: float
    ) -> tuple[Negatives, Tensor]:
        """The windows at these places, and which of them are wrong."""
        (n, y, x), window = places.unbind(1), self._settings.window
        patches = level.grey.unfold(1, window, 1).unfold(2, window, 1)[n, y, x]

        pixel, (cosine, sine) = _CONTEXT.extent / _CONTEXT.size, [(1, 0), (0, 1), (-1, 0), (0, -1)][turns]
        u, v = (level.centres(y, x) * pixel - _CONTEXT.extent / 2).unbind(1)
        centres = torch.stack([cosine * u - sine * v, sine * u + cosine * v], 1)
        sides = torch.full_like(u, self._settings.side * level.scale * pixel)
        frames = affine(sides * cosine, centres, sides * sine)
        wrong = largest_overlaps(self._examples, rows, n, frames) < _MOST_OVERLAP
        wrong &= patches.flatten(1).float().diff().abs().mean(1) > flat
        if turns == 0:
            wrong &= centres.abs().amax(1) < 0.5
        return Negatives(patches, scores[n, y, x], upload(rows, self._device)[n], frames), wrong


def _drawn_places(scores: Tensor, total: int, generator: torch.Generator) -> Tensor:
    """``(m, 3)``: some of the ``total`` windows that are accepted, in a random order."""
    if total > 4 * _OF_A_LEVEL:
        drawn = torch.randint(total, [4 * _OF_A_LEVEL], generator=generator)
    else:
        drawn = torch.randperm(total, generator=generator)
    return is_accepted(scores).nonzero_static(size=total)[upload(drawn, scores.device)]


def sampling_bytes(settings: BoostingSettings) -> int:
    """What a ``WindowSampler`` holds while it renders or mines, without its cache and its results."""
    mining = 100 * _AT_ONCE * (_CONTEXT.size + settings.window) ** 2
    return max(12 * _RENDERED_AT_ONCE * (settings.window * _FINER) ** 2, mining)
