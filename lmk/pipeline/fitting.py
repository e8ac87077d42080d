"""Running any method from any poses: in batches, redrawn upright where it needs that, and choosing among rivals."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.backend import batch_size
from lmk.geometry import box_to_image, compose, invert, transform
from lmk.locate.locator import Locator
from lmk.pipeline.method import ImageBatch, Method, Step
from lmk.pipeline.padding import padding_grey, without_padding
from lmk.pipeline.rectification import rectified, rectified_box
from lmk.shapes import Poses, ScoredShapes


class _Piece(NamedTuple):
    """Some instances, in a form that the method takes."""

    rows: Tensor | slice
    images: ImageBatch
    poses: Poses
    back: Tensor | None = None  # (1, 2, 3), from a redrawn picture to its image
    known: ScoredShapes | None = None  # the fit, if choosing the picture has made it already


def fit(method: Method, images: ImageBatch, poses: Poses, scored: bool = True, skips: bool = False) -> ScoredShapes:
    """From N poses. A NaN box gives NaN.

    Args:
        skips: whether to leave such boxes out of the work, which waits for the device.
    """
    count, parts = len(poses.boxes), []
    for piece in _pieces(method, images, poses, skips):
        part = piece.known or method.predict(piece.images, piece.poses, scored)
        parts.append((piece.rows, part if piece.back is None else part.mapped(piece.back)))
    if len(parts) == 1 and len(parts[0][1].shapes) == count:
        return parts[0][1]
    result = method.nothing(count)
    for rows, part in parts:
        for whole, field in zip(result, part, strict=True):
            whole[rows] = field
    return result


def trace(method: Method, images: ImageBatch, poses: Poses) -> dict[str, Step]:
    """What each stage of ``fit`` kept."""
    stages, shape = method.candidates_by_stage(), (len(poses.boxes), len(method.mean))
    steps = [tuple(method.mean.new_full([*shape, *more, 2], torch.nan) for more in ((), (n,))) for n in stages.values()]
    for rows, pictures, some, back, _ in _pieces(method, images, poses, True):
        for wholes, step in zip(steps, method.trace(pictures, some), strict=True):
            for whole, part in zip(wholes, step, strict=True):
                whole[rows] = part if back is None else transform(back, part.flatten(1, -2)).reshape(part.shape)
    return dict(zip(stages, steps, strict=True))  # type: ignore[arg-type]


def settled(method: Method, locator: Locator, images: ImageBatch, poses: Poses) -> Poses:
    """Of ``(N, R)`` rivals, those whose fit looks best, as that fit corrects them. Plain poses stay as they are."""
    if poses.boxes.ndim == 2:
        return poses
    (count, rivals), device = poses.boxes.shape[:2], poses.boxes.device
    poses, rows = poses.each(lambda field: field.flatten(0, 1)), torch.arange(count, device=device)
    trials = fit(method.screening(), images[rows.repeat_interleave(rivals)], poses, skips=True)
    best = rows * rivals + trials.merits().view(count, rivals).argmax(1)
    return locator.second_look(poses[best], method.poses(trials.shapes[best], poses[best]), method.aligns())


def _pieces(method: Method, images: ImageBatch, poses: Poses, skips: bool) -> Iterator[_Piece]:
    size, there = batch_size(poses.boxes.device) // method.memory_factor, None
    if not method.takes(poses):
        there = poses.boxes.isfinite().all(1)
        turned = there & (poses.rolls != 0) if poses.mirrored is None and poses.rolls is not None else there
        rows = turned.nonzero()[:, 0]
        for row, image in zip(rows.split(1), images[rows], strict=False):
            yield _redrawn(method, image, poses[row].maps(), row)
        there, poses = there & ~turned, replace(poses, rolls=None, mirrored=None)
    elif skips:
        there = poses.boxes.isfinite().all(1)
    numbers = None if there is None else there.nonzero()[:, 0]
    for start in range(0, len(poses.boxes if numbers is None else numbers), size):
        some = slice(start, start + size) if numbers is None else numbers[start : start + size]
        yield _Piece(some, images[some], poses[some])


def _redrawn(method: Method, image: Tensor, pose: Tensor, row: Tensor) -> _Piece:
    """Is a flat colour in the image's corners an editor's padding, or the specimen's own background? The fit tells."""
    picture, box = rectified(image, pose, method.view), rectified_box(method.view).to(pose.device)
    piece = _Piece(row, ImageBatch([picture]), Poses(box), compose(pose, invert(box_to_image(box))))
    if (grey := padding_grey(image)) is None or (painted := without_padding(picture, grey)) is picture:
        return piece
    tried = [ImageBatch([each]) for each in (picture, painted)]
    fits = [method.predict(each, piece.poses) for each in tried]
    best = int(ScoredShapes.joined(fits).merits().argmax())
    return piece._replace(images=tried[best], known=fits[best])
