"""Fitting any number of instances in an image or a batch of frames, each from a box and a roll."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from lmk.backend import batch_size
from lmk.geometry import affine, box_centre, box_side, invert, quarter_turn, roll_of, transform
from lmk.pipeline.method import ImageBatch, Method
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.regression.cascade import ScoredShapes

TURNS, QUARTER_TURN = 4, math.pi / 2
SLIGHT_ROLL = 0.35  # radians that a cascade makes up for by itself


def fit_boxes(method: Method, image: Tensor, boxes: Tensor, rotation: str) -> ScoredShapes:
    """With any rotation, it first tries each quarter turn, and begins from the roll of the fit that looks best."""
    rolls = boxes.new_zeros(len(boxes))
    if rotation == "any":
        tried, quarters = boxes.repeat_interleave(TURNS, 0), torch.arange(TURNS).repeat(len(boxes)).to(boxes.device)
        trials = fit_in(method.screening(), image, tried, quarters * QUARTER_TURN)
        merits = torch.where(trials.scores.isnan(), -trials.errors.sum(1), trials.scores).nan_to_num(-torch.inf)
        rolls = roll_of(method.poses(trials.shapes, tried, quarters * QUARTER_TURN)).view(-1, TURNS)
        rolls = starting_rolls(method, rolls.gather(1, merits.view(-1, TURNS).argmax(1, True))[:, 0].nan_to_num())
    return fit_in(method, image, boxes, rolls)


def starting_rolls(method: Method, rolls: Tensor) -> Tensor:
    """A slight roll is dropped, so that the fit is the one that the box alone gives."""
    quarters = (rolls / QUARTER_TURN).round() * QUARTER_TURN
    return torch.where(((rolls - quarters).abs() > SLIGHT_ROLL) & method.aligns(), rolls, quarters)


def fit_frames(method: Method, frames: Tensor, boxes: Tensor, rolls: Tensor, may_wait: bool) -> ScoredShapes:
    """``B * n`` fits in ``(B, C, H, W)`` frames, from ``(B, n, 4)`` boxes and their rolls. NaN boxes give NaN points.

    Args:
        may_wait: whether it may wait for the device, to leave those boxes out. Only a cascade can do without.
    """
    count, boxes, rolls = boxes.shape[1], boxes.flatten(0, 1), rolls.flatten()
    rows = (~boxes[:, 0].isnan()).nonzero()[:, 0] if may_wait else torch.arange(len(boxes), device=boxes.device)
    result = ScoredShapes.unscored(method.mean.new_full([len(boxes), *method.mean.shape], torch.nan))
    together = not may_wait or (type(method) is CascadeMethod and boxes.device.type != "cpu")
    if not len(rows):
        return result
    if together and isinstance(method, CascadeMethod):
        groups = rows.split(batch_size(boxes.device) // method.memory_factor)
        parts = [method.predict_rolled(ImageBatch(frames, some // count), boxes[some], rolls[some]) for some in groups]
    else:
        groups = tuple(rows[rows // count == number] for number in range(len(frames)))
        parts = [fit_in(method, frame, boxes[some], rolls[some]) for frame, some in zip(frames, groups, strict=True)]
    for whole, *fields in zip(result, *parts, strict=True):
        whole.index_copy_(0, rows, torch.cat(fields))
    return result


def fit_in(method: Method, image: Tensor, boxes: Tensor, rolls: Tensor) -> ScoredShapes:
    """Whole quarter turns are taken by turning the image, which works for every method."""
    quarters = (rolls / QUARTER_TURN).round()
    rests, turns = rolls - quarters * QUARTER_TURN, quarters.long() % TURNS
    result = ScoredShapes.unscored(method.mean.new_zeros(len(boxes), *method.mean.shape))
    for turn, rolled in sorted(set(zip(turns.cpu().tolist(), (rests != 0).cpu().tolist(), strict=True))):
        rows = ((turns == turn) & ((rests != 0) == rolled)).nonzero()[:, 0]
        back = from_turned(image, turn).to(boxes.device)
        corners = transform(invert(back), boxes[rows].view(-1, 2, 2))
        turned = image.rot90(turn, [1, 2]) if turn else image
        part = _fit(method, turned, torch.cat([corners.amin(1), corners.amax(1)], 1), rests[rows] if rolled else None)
        for whole, field in zip(result, (transform(back, part.shapes), part.scores, part.errors), strict=True):
            whole[rows] = field
    return result


def from_turned(image: Tensor, turns: int) -> Tensor:
    """``(1, 2, 3)``: the map from the pixels of the image after ``rot90(turns)`` to its own."""
    return quarter_turn(turns, image.shape[2] - 1, image.shape[1] - 1)


def in_batches(
    method: Method, image: Tensor, count: int, work: Callable[[ImageBatch, slice], ScoredShapes]
) -> ScoredShapes:
    """``work`` on ``count`` instances of one image, some rows at a time."""
    size = batch_size(method.mean.device) // method.memory_factor
    parts = [
        work(ImageBatch([image] * min(size, count - start)), slice(start, start + size))
        for start in range(0, count, size)
    ]
    parts = parts or [ScoredShapes.unscored(method.mean.new_zeros(0, *method.mean.shape))]
    return parts[0] if len(parts) == 1 else ScoredShapes(*map(torch.cat, zip(*parts, strict=True)))


def _fit(method: Method, image: Tensor, boxes: Tensor, rolls: Tensor | None) -> ScoredShapes:
    if rolls is None:
        return in_batches(method, image, len(boxes), lambda images, rows: method.predict(images, boxes[rows]))
    poses = affine(box_side(boxes) * rolls.cos(), box_centre(boxes), box_side(boxes) * rolls.sin())
    starts = transform(poses, method.mean.expand(len(boxes), -1, -1))
    return in_batches(method, image, len(boxes), lambda images, rows: method.refine(images, starts[rows], boxes[rows]))
