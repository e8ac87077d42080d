"""Finding every instance in a photo, or in a batch of frames: a locator gives poses, and the method confirms them."""

import math
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple, cast

import torch
from torch import Tensor
from torch.nn import functional

from lmk.backend import is_capturing
from lmk.errors import require
from lmk.features.crops import runs_of_frames, stacked
from lmk.geometry import box_iou, box_side
from lmk.locate.locator import SLIGHT_ROLL, Locator, Room, padding_of, starting_rolls
from lmk.locate.suppression import suppress, take
from lmk.parts.derived import Derived
from lmk.pipeline.fitting import fit, settled
from lmk.pipeline.graphs import has_graphs
from lmk.pipeline.method import ImageBatch, Method
from lmk.pipeline.search_graphs import MOST_FRAMES, SearchGraphs, with_room
from lmk.shapes import Poses, ScoredShapes
from lmk_runtime.options import Search
from lmk_runtime.results import Prediction

_SAME_INSTANCE = 0.35  # boxes that overlap by more hold one
_SECOND_LOOK = 0.05  # a proposal that scores this much is framed anew, and fitted again,
_SURE, _SAME_BOX = 0.9, 0.75  # unless it scores this much, and its box and roll were right
_SPARE_PROPOSALS = 4  # beyond twice the instances that are asked for, in a caller's own CUDA graph
_PIXELS_AT_ONCE = 1 << 25

_graphs = Derived[Locator, SearchGraphs[tuple[Prediction[Tensor], Poses]]](lambda _: SearchGraphs())


class Finds(NamedTuple):
    """Of one image, or with a row for each frame, in which a NaN box marks padding."""

    found: Prediction[Tensor]
    poses: Poses  # that the fits started from


def prediction(fits: ScoredShapes, boxes: Tensor) -> Prediction[Tensor]:
    return Prediction(fits.shapes, boxes, *fits[1:])


def search_each(method: Method, locator: Locator, images: Iterable[Tensor], options: Search) -> Iterator[Finds]:
    """On the CPU, what each image holds. A GPU searches a run of images of one size together."""
    device, ((first, options), *others) = method.mean.device, locator.attempts(options)
    for run in runs_of_frames(images, lambda image: _frames_at_once(image, device)):
        found, poses = _search_frames(method, first, stacked(run, device), options)
        found = found.each(Tensor.cpu)
        for number, (image, there) in enumerate(zip(run, ~found.boxes[..., 0].isnan(), strict=True)):
            finds = Finds(found.rows((number, there)), poses[number][: int(there.sum())])
            for other, freer in others:
                finds = finds if len(finds.poses.boxes) else next(search_each(method, other, [image], freer))
            yield finds


def search_padded(method: Method, locator: Locator, frames: Tensor, options: Search) -> Prediction[Tensor]:
    """``max_count`` rows for each of ``(B, C, H, W)`` frames, NaN where there is no instance, all on the device."""
    assert options.max_count is not None
    if frames.device.type == "cpu" or not _never_waits(method, locator):
        found = (each.found.rows(None) for each in search_each(method, locator, frames, options))
        return pad_rows(found, method, options.max_count)
    parts = frames.split(_frames_at_once(frames, frames.device))
    found = (_search_frames(method, locator, part, options).found for part in parts if len(part))
    return pad_rows(found, method, options.max_count)


def pad_rows(parts: Iterable[Prediction[Tensor]], method: Method, rows: int) -> Prediction[Tensor]:
    """Join batches of frames on the method's device, with NaN after each frame's instances."""

    def padded(field: Tensor) -> Tensor:
        margins = [0, 0] * (field.ndim - 2) + [0, rows - field.shape[1]]
        return functional.pad(field.to(method.mean.device), margins, value=torch.nan)

    nothing = prediction(method.nothing(0), method.mean.new_empty(0, 4))
    nothing = nothing.each(lambda field: field.new_empty(0, rows, *field.shape[1:]))
    return Prediction.joined([part.each(padded) for part in parts] or [nothing], torch.cat)


def _search_frames(method: Method, locator: Locator, frames: Tensor, options: Search) -> Finds:
    """Every proposal is fitted. Only in a caller's own graph, where nothing may wait, are the weakest dropped."""
    own_method, own_locator = weakref.ref(method), weakref.ref(locator)  # the graphs must not keep their model alive

    def search(frames: Tensor, room: Room | None) -> tuple[Prediction[Tensor], Poses]:
        return _FrameSearch(cast(Method, own_method()), cast(Locator, own_locator()), frames, options, room).run()

    found = None
    if is_capturing(frames.device):
        require(_never_waits(method, locator), "this model's search waits for the GPU, so no CUDA graph can hold it")
        found, _ = with_room(search, 2 * int(options.max_count or 0) + _SPARE_PROPOSALS, frames)
    elif has_graphs(frames.device) and _never_waits(method, locator):
        found = _graphs(locator).replayed(search, (own_method, options), frames)
    return Finds(*(found or search(frames, None)))


def _never_waits(method: Method, locator: Locator) -> bool:
    """A locator that decides was trained with its method. The others' poses may have any roll."""
    takes = locator.decides or method.takes(Poses(method.mean, method.mean))
    return method.never_waits and locator.never_waits and takes


def _frames_at_once(image: Tensor, device: torch.device) -> int:
    """The core takes one at a time."""
    return 1 if device.type == "cpu" else min(max(_PIXELS_AT_ONCE // image.shape[-2:].numel(), 1), MOST_FRAMES)


class _FrameSearch(NamedTuple):
    """Its tensors have as many rows for each frame, one frame after another. A NaN box marks padding."""

    method: Method
    locator: Locator
    frames: Tensor
    options: Search
    room: Room | None  # without it, the fullest frame decides, which waits

    def run(self) -> tuple[Prediction[Tensor], Poses]:
        poses = self.locator.find_in_frames(self.frames, self.options, self.room).each(lambda each: each.flatten(0, 1))
        poses, fits, boxes, kept = (self._decided if self.locator.decides else self._confirmed)(poses)
        kept = kept.gather(1, (kept < 0).byte().argsort(dim=1, stable=True))
        kept = kept[:, : None if self.room else int((kept >= 0).sum(1).max())][:, : self.options.max_count]

        def final(values: Tensor) -> Tensor:
            return take(self._by_frame(values), kept, padding_of(values))

        return prediction(fits.each(final), final(boxes)), poses.each(final)

    def _decided(self, poses: Poses) -> tuple[Poses, ScoredShapes, Tensor, Tensor]:
        """Each pose is an instance, unless it scores too low."""
        poses = settled(self.method, self.locator, self._images(poses), poses)
        fits = self._fit(self.method, poses)
        ranks, order = self._by_frame(self._ranks(fits, poses.boxes, self.options.threshold)).sort(
            stable=True, descending=True
        )
        boxes = self.locator.boxes(poses, self.method.completed(fits.shapes, poses))
        order = order.masked_fill(ranks.isneginf(), -1)
        kept = self.locator.unique(self._by_frame(fits.shapes), self._by_frame(boxes), order, self.options)
        return poses, fits, boxes, kept

    def _confirmed(self, proposed: Poses) -> tuple[Poses, ScoredShapes, Tensor, Tensor]:
        """Each proposal is fitted, framed by its points, and fitted again. Of those that overlap, the best stays."""
        method, options, aspect = self.method, self.options, self.locator.aspect
        if proposed.rolls is not None:
            proposed = replace(proposed, rolls=starting_rolls(proposed.rolls, method.aligns()))
        first = self._fit(method.screening(), proposed)
        framed = method.poses(first.shapes, proposed, aspect)
        kept = self._best(first, framed.boxes, min(options.threshold, _SECOND_LOOK), 2 * _SAME_INSTANCE)

        stands = (first.scores >= _SURE) & (box_iou(framed.boxes, proposed.boxes[:, None])[:, 0] > _SAME_BOX)
        stands &= self.locator.tells_roll and method.screening() is method
        poses = proposed
        if proposed.rolls is not None and framed.rolls is not None:
            stands &= (framed.rolls - proposed.rolls).cos() > math.cos(1.5 * SLIGHT_ROLL)
            poses = replace(poses, rolls=proposed.rolls.where(stands, starting_rolls(framed.rolls, method.aligns())))
        poses = replace(poses, boxes=proposed.boxes.where(stands[:, None], framed.boxes))
        kept = kept.gather(
            1, take(self._by_frame(stands).byte(), kept, 2).argsort(dim=1, stable=True)
        )  # refits win ties

        def taken(values: Tensor) -> Tensor:
            return take(self._by_frame(values), kept, padding_of(values)).flatten(0, 1)

        poses, stands = poses.each(taken), taken(stands)
        second = self._fit(method, replace(poses, boxes=poses.boxes.masked_fill(stands[:, None], torch.nan)))
        fits = first.each(taken).where(stands, second)
        kept = self._best(fits, method.poses(fits.shapes, poses, aspect).boxes, options.threshold, _SAME_INSTANCE)
        is_small = self._by_frame(box_side(taken(poses.boxes)) < (options.min_size or 0))
        return poses, fits, poses.boxes, kept.masked_fill(is_small, -1)

    def _fit(self, method: Method, poses: Poses) -> ScoredShapes:
        fits = fit(method, self._images(poses), poses, skips=self.room is None)
        return fits._replace(scores=self.locator.scores(poses, fits.scores))

    def _best(self, fits: ScoredShapes, boxes: Tensor, threshold: float, overlap: float) -> Tensor:
        ranks = self._by_frame(self._ranks(fits, boxes, threshold))
        return suppress(self._by_frame(boxes), ranks, overlap, ranks.shape[1] if self.room else None)

    def _ranks(self, fits: ScoredShapes, boxes: Tensor, threshold: float) -> Tensor:
        """-inf for those that go. A model with no scores trusts the order that they came in."""
        return torch.where(~(fits.scores < threshold) & (box_side(boxes) > 0), fits.scores.nan_to_num(), -torch.inf)

    def _images(self, poses: Poses) -> ImageBatch:
        index = torch.arange(len(self.frames), device=self.frames.device)
        return ImageBatch(self.frames, index[:, None].expand(-1, len(poses.boxes) // len(index)).flatten())

    def _by_frame(self, values: Tensor) -> Tensor:
        return values.unflatten(0, (len(self.frames), len(values) // len(self.frames)))
