"""Finding every instance in a photo, or in a batch of frames: a locator proposes, and the landmark model confirms."""

import math
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor
from torch.nn import functional

from lmk.backend import kernels_for
from lmk.features.crops import runs_of_frames, stacked
from lmk.geometry import box_iou, box_side, box_to_image, boxes_at, compose, roll_of, whole_image_box
from lmk.locate import yunet
from lmk.locate.locator import Locator, constant
from lmk.locate.suppression import suppress, take
from lmk.pipeline.compiled import propose
from lmk.pipeline.fitting import QUARTER_TURN, SLIGHT_ROLL, TURNS, fit_frames, from_turned, starting_rolls
from lmk.pipeline.method import Method
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.regression.cascade import ScoredShapes
from lmk_runtime.options import LEAST_SIZE, Search
from lmk_runtime.results import Prediction

SAME_INSTANCE = 0.35  # boxes that overlap by more hold one
_SMALLEST = 32  # pixels, unless the caller says otherwise,
_SMALLEST_SHARE = 0.02  # or this share of the photo's longer side
_SMALL_PHOTO, _SMALLEST_OF_ALL = 640, 16  # below that side, a convolutional locator looks closer
_SECOND_LOOK = 0.05  # a proposal that scores this much is framed anew, and fitted again,
_SURE, _SAME_BOX = 0.9, 0.75  # unless it scores this much, and its box and roll were right
_CLEAR_LOGIT, _UNSEEN_LOGIT = 3.5, -1  # a convolutional locator's: with no doubt, and with no find
_SPARE_PROPOSALS = 4  # beyond twice the instances that are asked for, where their number is fixed
_FRAMES_AT_ONCE, _PIXELS_AT_ONCE = 64, 1 << 25


def search(method: Method, locator: Locator | None, image: Tensor, options: Search) -> tuple[Tensor, ScoredShapes]:
    """The ``(n, 4)`` boxes, best first, and what the method makes of them."""
    found = _search_frames(method, locator, image.to(method.mean.device)[None], options, None)
    return found.boxes[0], ScoredShapes(found.points[0], found.scores[0], found.expected_errors[0])


def search_each(
    method: Method, locator: Locator | None, images: Iterable[Tensor], options: Search
) -> Iterator[Prediction[Tensor]]:
    """On the CPU, what each image holds. A GPU searches a run of images of one size together."""
    device = method.mean.device
    for run in runs_of_frames(images, lambda image: _frames_at_once(image, device, options)):
        found = _search_frames(method, locator, stacked(run, device), options, None)
        for fields in zip(*(field.cpu() for field in vars(found).values()), strict=True):
            there = ~fields[1][:, 0].isnan()
            yield Prediction(*(field[there] for field in fields))


def search_padded(method: Method, locator: Locator, frames: Tensor, options: Search) -> Prediction[Tensor]:
    """``max_count`` rows for each of ``(B, C, H, W)`` frames, NaN where there is no instance, all on the device.

    On a GPU, a cascade has room for a fixed number of proposals, so that nothing waits for the device.
    """
    assert options.max_count is not None
    is_fixed = frames.device.type != "cpu" and isinstance(method, CascadeMethod)
    most = 2 * int(options.max_count) + _SPARE_PROPOSALS if is_fixed else None
    parts = frames.split(_frames_at_once(frames, frames.device, options)) if len(frames) else ()
    return pad_rows(
        (_search_frames(method, locator, part, options, most) for part in parts), method.mean, options.max_count
    )


def pad_rows(parts: Iterable[Prediction[Tensor]], mean: Tensor, rows: int) -> Prediction[Tensor]:
    """Join batches of frames, with NaN after each frame's instances."""
    fields = [[mean.new_empty(0, rows, *shape)] for shape in (mean.shape, (4,), (), mean.shape[:1])]
    for part in parts:
        for field, values in zip(fields, vars(part).values(), strict=True):
            margins = [0, 0] * (values.ndim - 2) + [0, rows - values.shape[1]]
            field.append(functional.pad(values, margins, value=torch.nan))
    return Prediction(*map(torch.cat, fields))


def _frames_at_once(image: Tensor, device: torch.device, options: Search) -> int:
    """The core and YuNet take one at a time."""
    if device.type == "cpu" or options.locator:
        return 1
    return min(max(_PIXELS_AT_ONCE // image.shape[-2:].numel(), 1), _FRAMES_AT_ONCE)


def _search_frames(
    method: Method, locator: Locator | None, frames: Tensor, options: Search, most: int | None
) -> Prediction[Tensor]:
    """Every tensor here has a row for each frame, in which a NaN box marks padding.

    Args:
        most: the proposals that a frame has room for. With None, the fullest frame decides, which waits for the device.
    """
    aspect, screening = locator.aspect if locator else 1.0, method.screening()
    locator = None if options.locator else locator
    tells_roll = locator is not None and locator.tells_roll

    def by_frame(values: Tensor) -> Tensor:
        return values.unflatten(0, (len(frames), len(values) // len(frames)))

    def taken(values: Tensor, kept: Tensor) -> Tensor:
        return take(by_frame(values), kept, torch.nan).flatten(0, 1)

    def fit(fitter: Method, boxes: Tensor, rolls: Tensor, odds: Tensor) -> ScoredShapes:
        return _discounted(fit_frames(fitter, frames, by_frame(boxes), by_frame(rolls), most is None), odds)

    def best(result: ScoredShapes, boxes: Tensor, threshold: float, overlap: float) -> Tensor:
        """A model with no scores trusts the order that they came in."""
        stays = ~(result.scores < threshold) & (box_side(boxes) > 0)
        scores = torch.where(stays, result.scores.nan_to_num(), -torch.inf)
        return suppress(by_frame(boxes), by_frame(scores), overlap, most)

    proposed, rolls, odds = (each.flatten(0, 1) for each in _proposed(method, locator, frames, options, most))
    first = fit(screening, proposed, rolls, odds)
    poses = method.poses(first.shapes, proposed, rolls)
    boxes = boxes_at(poses, aspect)
    kept = best(first, boxes, min(options.threshold, _SECOND_LOOK), 2 * SAME_INSTANCE)

    overlaps = box_iou(boxes, proposed[:, None])[:, 0]
    settled = (first.scores >= _SURE) & (overlaps > _SAME_BOX)
    settled &= (roll_of(poses) - rolls).cos() > math.cos(1.5 * SLIGHT_ROLL)
    settled &= tells_roll and screening is method
    kept = kept.gather(1, take(by_frame(settled).byte(), kept, 2).argsort(dim=1, stable=True))  # a refit wins a tie
    new_rolls = starting_rolls(method, roll_of(poses)) * (tells_roll or options.rotation == "any")
    boxes = taken(proposed.where(settled[:, None], boxes), kept)
    rolls, settled = taken(rolls.where(settled, new_rolls), kept), take(by_frame(settled), kept, False).flatten()
    second = fit(method, boxes.masked_fill(settled[:, None], torch.nan), rolls, taken(odds, kept))
    result = ScoredShapes(*(taken(field, kept) for field in first)).where(settled, second)

    kept = best(result, boxes_at(method.poses(result.shapes, boxes, rolls), aspect), options.threshold, SAME_INSTANCE)
    is_large = by_frame(box_side(taken(boxes, kept)) >= (options.min_size or 0))
    kept = kept.masked_fill(~is_large, -1).gather(1, (~is_large).byte().argsort(dim=1, stable=True))
    kept = kept[:, : None if most else int(is_large.sum(1).max())][:, : options.max_count]
    return Prediction(*(by_frame(taken(each, kept)) for each in (result.shapes, boxes, result.scores, result.errors)))


def _proposed(
    method: Method, locator: Locator | None, frames: Tensor, options: Search, most: int | None
) -> tuple[Tensor, ...]:
    """Boxes, the rolls to begin from, and factors on the odds of their scores. With no locator, they are YuNet's."""
    device, turns = frames.device, TURNS if options.rotation == "any" else 1
    (shorter, longer), usual = sorted(frames.shape[2:]), float(_SMALLEST)
    if locator is not None and locator.tells_roll:
        usual = max(_SMALLEST * min(longer / _SMALL_PHOTO, 1), _SMALLEST_OF_ALL)
    smallest = options.min_size or max(usual, _SMALLEST_SHARE * longer)
    if locator is None:
        (image,) = frames
        turned = (yunet.propose(image.rot90(turn, [1, 2]), smallest, device) for turn in range(turns))
        poses = torch.cat([compose(from_turned(image, n).to(device), box_to_image(x)) for n, x in enumerate(turned)])
        return boxes_at(poses)[None], starting_rolls(method, roll_of(poses))[None], poses.new_ones(1, len(poses))

    smallest = min(smallest, max(shorter, LEAST_SIZE))
    if kernels_for(device) == "core":
        poses, logits = (each[None] for each in propose(locator, frames.squeeze(0), smallest, turns))
    else:
        poses, logits = locator.propose(frames, smallest, turns, most)
    poses, absent = poses.flatten(0, 1), logits.isneginf()
    boxes = boxes_at(poses, locator.aspect if locator.tells_roll else 1).unflatten(0, logits.shape)
    boxes, rolls = boxes.masked_fill(absent[..., None], torch.nan), starting_rolls(method, roll_of(poses))
    rolls = rolls.view(logits.shape)
    if longer <= 2 * shorter:  # a crop that one instance fills is hard to find
        whole = constant(whole_image_box(*frames.shape[2:]).tolist(), device).expand(len(frames), turns, 4)
        is_spared = ~absent.all(1) & locator.tells_roll
        boxes = torch.cat([boxes, whole.masked_fill(is_spared[:, None, None], torch.nan)], 1)
        rolls = torch.cat([rolls, (torch.arange(turns, device=device) * QUARTER_TURN).expand(len(frames), -1)], 1)
        logits = functional.pad(logits, [0, turns], value=_UNSEEN_LOGIT)
    return boxes, rolls, (logits - _CLEAR_LOGIT).clamp(max=0).exp() if locator.tells_roll else torch.ones_like(logits)


def _discounted(result: ScoredShapes, odds: Tensor) -> ScoredShapes:
    """The locator and the confidence head make different mistakes, so a weak proposal needs a better fit."""
    lowered = result.scores * odds / (result.scores * odds + (1 - result.scores) + torch.finfo(torch.float32).tiny)
    return result._replace(scores=torch.where(odds < 1, lowered, result.scores))
