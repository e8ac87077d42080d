"""Setting an initial model to work on new data: finding its own points there, and reconciling the boxes."""

import math
from dataclasses import replace

import torch
from torch import Tensor

from lmk.annotations.boxes import boxes_from_labels
from lmk.errors import require, warn
from lmk.geometry import (
    box_centre,
    box_side,
    box_to_image,
    boxes_around,
    compose,
    fit_similarity,
    invert,
    scale_of,
    span,
    transform,
)
from lmk.locate.locator import Locator
from lmk.pipeline.landmarker import Landmarker
from lmk.pipeline.method import ImageBatch
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.progress import Observer, Progress
from lmk.regression.cascade import Cascade
from lmk.regression.finetuning.reframing import reframed
from lmk.regression.finetuning.settings import FinetuneSettings
from lmk.regression.finetuning.training import Pretrained, finetune_cascade, mean_of_labels
from lmk.shapes import Poses, ScoredShapes
from lmk.training.examples import Examples, NegativeFrames, Validation
from lmk.training.run import Run
from lmk.workflows.train.initial_model import InitialModel

_SEARCHED = 64  # instances, on which the model is tried in several boxes
_BOX_SCALES = 1, 1.5, 2.2, 3.2  # of the square around the labels, which may cover only a part of the object
_PRESENT = 0.5  # the least score
_MOST_SCALE, _MOST_SHIFT = 0.15, 0.04  # a logarithm, and box sides: what given boxes concede to the locator's
_LOCATOR_REACH = 0.45  # the logarithm of the scale, beyond which a cascade loses the locator's boxes
_PATCH_ROOM = 0.15  # shape sizes, around the labels in a crop


def finetune(
    init: InitialModel, examples: Examples, settings: FinetuneSettings, run: Run
) -> tuple[Cascade, Locator | None, list[Validation]]:
    """Data without boxes gets the initial model's, unless that works on whole images."""
    model, method = init.model, init.model.method
    initial = method.tunable()
    assert initial is not None
    with torch.no_grad():
        mean, negatives = _labels_in_own_frame(model, examples, run.observer)
        points, scores, *_ = _own_points(model, mean, examples, run.observer)
    if not (confident := not scores.median() < _PRESENT):
        warn(f"init={init.name} does not recognise most of these instances; compare with a model trained without init")

    poses = fit_similarity(method.mean, points)
    if not examples.boxed and not model.whole_image:
        examples = replace(examples, boxes=method.poses(points, Poses(examples.boxes)).boxes, boxed=True)
    scale, shift = _convention(compose(invert(box_to_image(examples.boxes)), poses), init)
    needed = 2 * float(mean.abs().max()) + 2 * _PATCH_ROOM * span(method.mean)
    cascade = reframed(initial, scale, shift, max(needed / initial.crop.extent, 1))

    boxes, order = CascadeMethod(cascade).poses(points, Poses(examples.boxes)).boxes, model.scheme.mirror_order()
    twins = torch.tensor(order) if order and settings.initial_shapes.mirror else None
    own = replace(examples, boxes=boxes, points=points, mirror_order=twins, known=None, curves=())
    rows, places = negatives
    frames = compose(invert(box_to_image(examples.boxes[rows])), box_to_image(places))
    frames[..., :2] /= scale
    teacher = Pretrained(cascade.to(run.device), own, init.namesakes, confident, NegativeFrames(rows, frames))
    cascade, stages = finetune_cascade(teacher, examples, settings, run)
    return cascade, model.locator and model.locator.reframed(scale, shift).to(run.device), stages


def _labels_in_own_frame(
    model: Landmarker, examples: Examples, observer: Observer
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """``(K, 2)``: where the labels lie in the model's box units. Also the rows and boxes of its locator's mistakes.

    Nothing says yet which boxes suit the model, so it tries several on each instance, and we take its best fit.
    """
    rows = torch.linspace(0, len(examples.boxes) - 1, _SEARCHED).long().unique()
    squares, found, mistakes = boxes_from_labels(examples.points[rows]), list[Tensor](), list[Tensor]()
    for row, square, image in zip(rows.tolist(), squares[:, None], examples.decoded(rows), strict=True):
        observer(Progress("trying the initial model", len(found) + 1, len(rows)))
        tried = [examples.boxes[row, None]]
        tried += [boxes_around(box_centre(square), box_side(square) * scale) for scale in _BOX_SCALES]
        wrong = torch.empty(0, 4)
        if model.has_locator and not model.whole_image:
            located = model.predict(image, threshold=0)[0]
            tried, wrong = [*tried, located.boxes], located.boxes[located.scores < _PRESENT / 2]
        fits = model.predict(image, torch.cat(tried))[0]
        sides = scale_of(fit_similarity(model.method.mean, fits.points))
        elsewhere = (fits.points.mean(1) - box_centre(square)).norm(dim=1) > sides * span(model.method.mean) / 2
        costs = (1 - fits.scores).nan_to_num() + (fits.expected_errors.mean(1) / sides).nan_to_num()
        found.append(fits.points[(costs + 2 * elsewhere).argmin()])
        mistakes.append(wrong)
    poses, counts = fit_similarity(model.method.mean, torch.stack(found)), torch.tensor(list(map(len, mistakes)))
    return mean_of_labels(poses, examples.points[rows]), (rows.repeat_interleave(counts), torch.cat(mistakes))


def _own_points(model: Landmarker, mean: Tensor, examples: Examples, observer: Observer) -> ScoredShapes:
    """On every instance, from the pose of its labels."""
    count, fits = len(examples.boxes), []
    starts = transform(fit_similarity(mean, examples.points), model.method.mean.expand(count, -1, -1))
    for row, image in enumerate(examples.decoded(torch.arange(count))):
        observer(Progress("running the initial model", row + 1, count))
        fits.append(fit := model.method.refine(ImageBatch([image]), starts[row, None], examples.boxes[row, None]))
        problem = f"the labelled points of instance {row + 1} lie in one place"
        require(fit.shapes.isfinite().all(), f"{problem}; correct them, or leave it out")
    return ScoredShapes.joined(fits)


def _convention(poses: Tensor, init: InitialModel) -> tuple[float, Tensor]:
    """The scale and shift from the model's box units to the new model's, given its poses in the data's boxes.

    If the locator's framing is fixed, the new model must start from its boxes too, so it expects boxes in between.
    """
    log_scale, shift = math.log(scale_of(poses).median()), (poses[..., 2] / scale_of(poses)[:, None]).median(0).values
    if init.model.locator and init.model.locator.fixed_framing:
        log_scale -= min(max(log_scale / 2, -_MOST_SCALE), _MOST_SCALE)
        shift = shift - (shift / 2).clamp(-_MOST_SHIFT, _MOST_SHIFT)
        if abs(log_scale) > _LOCATOR_REACH:
            warn(
                f"these boxes are {1 / float(scale_of(poses).median()):.1f} times as large as those of {init.name}, so "
                "the new model's locator may miss instances; predict with such boxes, or train without them"
            )
    return math.exp(log_scale), shift * math.exp(log_scale)
