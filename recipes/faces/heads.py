"""The last steps of every face model: its confidence head, which learns the locator's mistakes, and visibility."""

import copy
from typing import Any

import torch
from torch import Tensor

from lmk.features.constants import WHITE
from lmk.geometry import affine, box_iou, boxes_at, roll_of, transform
from lmk.locate.convolutional.locator import ConvolutionalLocator
from lmk.locate.scanning import propose_in_core
from lmk.regression.cascade import Cascade
from lmk.regression.neural.mlp import MLPHead
from lmk.regression.uncertainty.calibration import UncertaintyCalibration
from lmk.regression.uncertainty.confidence import train_confidence_head
from lmk.training.examples import Examples, NegativeFrames, Validation
from lmk.training.folds import Folds
from lmk.training.run import under
from recipes.faces.backgrounds import Backgrounds
from recipes.faces.head_model import HeadModel
from recipes.faces.pasting import grey
from recipes.faces.training import examples_of, run_in, settings_of
from recipes.faces.visibility import train_visibility_head
from recipes.faces.work import Faces, Work, generator_for

_SCANS, _MISTAKES = 16_000, 9000
_LENIENT = 0.2, 0.02, 0.03  # the locator's thresholds while its mistakes are collected
_ELSEWHERE = 0.08  # a mistake overlaps no face by more
_OTHERS = 7000  # model-labelled faces, for each head


def mistakes_of(locator: ConvolutionalLocator, backgrounds: Backgrounds) -> dict[str, Any]:
    """The ``images``, ``poses`` and ``logits`` of its worst. A photo of more weight is scanned at more scales."""
    locator, generator, found = copy.deepcopy(locator), generator_for("mistakes"), []
    locator.thresholds = torch.tensor(_LENIENT).logit()
    scans = (backgrounds.weights / backgrounds.weights.sum() * _SCANS).ceil().clamp(max=16).long().tolist()
    for number, (photo, faces, count) in enumerate(zip(backgrounds.images, backgrounds.boxes, scans, strict=True)):
        image = grey(str(photo))
        for scale in torch.rand(count, generator=generator).tolist():
            poses, logits = propose_in_core(
                locator, image, min(max(max(image.shape) / 20, 16), 32) * 2 ** (scale - 0.2)
            )
            if len(logits):
                is_wrong = (box_iou(boxes_at(poses), faces) < _ELSEWHERE).all(1)
                found.append((torch.full([len(logits)], number)[is_wrong], poses[is_wrong], logits[is_wrong]))
    numbers, poses, logits = map(torch.cat, zip(*found, strict=True))
    worst = logits.topk(min(_MISTAKES, len(logits))).indices.sort().values
    images = [str(backgrounds.images[number]) for number in numbers[worst].tolist()]
    return {"images": images, "poses": poses[worst], "logits": logits[worst]}


def add_confidence(
    name: str, work: Work, cascade: Cascade, own: Faces, boxes: Tensor | None, others: Faces, mistakes: dict[str, Any]
) -> None:
    def make() -> dict[str, Tensor]:
        settings, run, poses = settings_of(name), run_in(work, name), mistakes["poses"]
        false = Faces.of(mistakes["images"], transform(poses, cascade.mean[None])).share(0)
        examples = examples_of(own, _fewer(others) + false, boxes)
        absent = torch.arange(len(examples.boxes)) >= len(examples.boxes) - len(false)
        examples.boxes[absent] = boxes_at(poses)
        rows = Folds.draw(examples, settings.folds, run.generator()).validation
        with run.computing():
            shapes = cascade(examples[rows].crops(cascade.crop.extent, cascade.crop.size).mul(WHITE).round().short())
        validated: Validation = examples.validated("last", rows, shapes)
        negatives = _around(absent.nonzero()[:, 0], mistakes, settings.confidence.negatives)
        train_confidence_head(cascade, examples, validated, negatives, settings.confidence, run, absent)
        return {key: value for key, value in cascade.state_dict().items() if not key.startswith("stages.")}

    tensors = work.kept(f"{name}-confidence", make)
    cascade.confidence_head = MLPHead.of(under("confidence_head.", tensors))
    cascade.uncertainty = UncertaintyCalibration(**under("uncertainty.", tensors))


def add_visibility(
    name: str, entry: str, work: Work, cascade: Cascade, head: HeadModel, own: Faces, others: Faces
) -> None:
    def make() -> dict[str, Tensor]:
        examples: Examples = examples_of(own, _fewer(others))
        facing = head.facing(head.fit(examples.points).yaws)
        settings = settings_of(entry).confidence
        return train_visibility_head(cascade, examples, facing, settings, run_in(work, name)).state_dict()

    cascade.visibility_head = MLPHead.of(work.kept(f"{name}-visibility", make))


def _fewer(faces: Faces) -> Faces:
    """With the same share in all, and weights that stand for those left out."""
    marks = (torch.arange(_OTHERS) + 0.5) / _OTHERS * faces.weights.sum()
    rows, counts = torch.searchsorted(faces.weights.cumsum(0), marks).unique(return_counts=True)
    return faces[rows].share(float(faces.weights.sum()), counts.float())


def _around(rows: Tensor, mistakes: dict[str, Any], count: int) -> NegativeFrames:
    """Frames near the mistakes, and most often near the worst."""
    generator = generator_for("negatives")
    drawn = torch.multinomial(mistakes["logits"].sigmoid().sqrt(), count, True, generator=generator)
    noise = 0.06 * torch.randn(count, 4, generator=generator)
    scales, rolls = noise[:, 2].exp(), roll_of(mistakes["poses"])[drawn] + noise[:, 3]
    return NegativeFrames(rows[drawn], affine(scales * rolls.cos(), noise[:, :2], scales * rolls.sin()))
