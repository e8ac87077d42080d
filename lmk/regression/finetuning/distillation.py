"""A teacher's stages, carried over to a student's landmarks."""

from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from lmk.augment.transfers import upload
from lmk.features.constants import FEATURES
from lmk.geometry import invert, transform
from lmk.progress import Progress
from lmk.regression.cascade import Cascade, Estimate, Stage
from lmk.regression.finetuning.correspondence import Correspondence
from lmk.regression.finetuning.settings import FinetuneSettings
from lmk.regression.finetuning.transfer import DistillationSamples, StudentMLP
from lmk.regression.neural.augmentation import Augmenter, augmenting_bytes
from lmk.regression.neural.mlp import MLPHead
from lmk.regression.neural.samples import Initializations
from lmk.training.examples import Examples, NegativeFrames
from lmk.training.folds import Folds
from lmk.training.initial_shapes import InitialShapeSettings
from lmk.training.run import Run, Tensors

_INITIAL_SHAPES = InitialShapeSettings(
    shift=0.06, scale=0.1, rotation=10, shear=0.07, per_image=4, at_least=0, mirror=True
)

_Batch = tuple[list[Tensor], Initializations, Estimate]  # a pyramid, and the student's shapes on it


@dataclass(frozen=True)
class Pretrained:
    """The initial model, and what it makes of the training images."""

    cascade: Cascade  # in the new model's box units
    examples: Examples  # its own points on each instance, in boxes that suit it
    namesakes: bool  # whether its landmarks have the labels' names
    confident: bool  # whether its confidence head knows these instances for what it was trained on
    negatives: NegativeFrames | None


def distil(
    pretrained: Pretrained, correspondence: Correspondence, settings: FinetuneSettings, run: Run, room: float
) -> Cascade:
    """A cascade that finds the places of ``correspondence``. The validation photos are never trained on."""
    teacher = pretrained.cascade
    if not correspondence.is_complete:
        return _refitted(pretrained, correspondence, settings, run, room)
    stages = [
        each if correspondence.is_identity else Stage(each.descriptor, _student(each, correspondence).head())
        for each in teacher
    ]
    return Cascade(correspondence.mean, teacher.crop, teacher.aligns, stages, restarts=teacher.restarts).to(run.device)


def distilling_bytes(teacher: Cascade, correspondence: Correspondence, settings: FinetuneSettings) -> float:
    """The crops with their pyramids, and a few copies of all the samples' descriptors."""
    if correspondence.is_complete:
        return 0
    points, size = min(len(correspondence.partners), len(teacher.mean)), teacher.crop.size
    described = _INITIAL_SHAPES.per_image * 4 * FEATURES * (5 * points + len(teacher.mean))
    return settings.samples * (3 * size**2 + described) + augmenting_bytes(size)


def _student(stage: Stage, correspondence: Correspondence) -> StudentMLP:
    assert isinstance(stage.head, MLPHead)
    return StudentMLP(stage.head, correspondence)


def _refitted(
    pretrained: Pretrained, correspondence: Correspondence, settings: FinetuneSettings, run: Run, room: float
) -> Cascade:
    """It learns the teacher's own points, which are never missing and can be mirrored.

    All the stages learn from the same augmented crops, since making those would cost more than the rest.
    """
    teacher, examples, generator = pretrained.cascade, pretrained.examples, run.generator()
    student = Cascade(correspondence.mean, teacher.crop, teacher.aligns, restarts=teacher.restarts).to(run.device)
    weights, back = correspondence.weights.to(run.device), correspondence.to_teacher().to(run.device)
    validation = Folds.draw(examples, settings.folds, generator).validation
    augmenter = Augmenter(examples, teacher.crop, settings.augmentation, validation, run, room)
    chosen = augmenter.choose(settings.samples, generator)

    def augmented(some: slice) -> _Batch:
        run.observer(Progress("augmenting", some.stop, len(chosen)))
        batch = augmenter.augmented(chosen[some], generator)
        initial = Initializations.draw(batch, examples, _INITIAL_SHAPES, generator)
        return teacher.pyramid(batch.crops), initial, student.start(initial.frames)

    def samples(stage: Stage, mlp: StudentMLP, batch: _Batch) -> DistillationSamples:
        def moves(estimate: Estimate) -> Tensor:
            return weights @ transform(invert(estimate.frames), initial.truth) - estimate.shapes

        levels, initial, estimate = batch
        describe = partial(stage.descriptor, teacher.crop, levels[stage.descriptor.level], initial.crop_index)
        estimate = student.align(estimate)
        if student.stages:  # they were fitted to these instances, so their errors are smaller than on new ones
            shares = upload(2 * torch.rand(len(initial.truth), 1, 1, generator=generator), run.device)
            estimate = student.align(Estimate(estimate.frames, estimate.shapes - shares * moves(estimate).roll(1, 0)))
            # The teacher's points are off as the student's are, so that what it sees there tells of the same error.
            shapes = transform(invert(estimate.frames), initial.truth) - back @ moves(estimate)
        else:
            shapes = teacher.start(estimate.frames).shapes
        own = describe(estimate, mlp.sampling_points), estimate.shapes - student.mean, moves(estimate)
        seen = describe(Estimate(estimate.frames, shapes), stage.head.sampling_points)
        return mlp.samples(*own, seen, shapes - teacher.mean)

    def refit(stage: Stage) -> Tensors:
        mlp = _student(stage, correspondence)
        parts = [samples(stage, mlp, batch) for batch in batches]
        mlp.refit(DistillationSamples(*map(torch.cat, zip(*parts, strict=True))))
        return mlp.head().state_dict()

    batches = list(augmenter.in_batches(augmented, len(chosen), generator))
    for number, stage in enumerate(teacher, 1):
        head = MLPHead.of(run.checkpointed(f"distilled-{number}", generator, partial(refit, stage)))
        student.stages.append(learnt := Stage(stage.descriptor, head))
        batches = [
            (levels, initial, student.advance(learnt, levels, initial.crop_index, estimate)[0])
            for levels, initial, estimate in batches
        ]
        run.observer(Progress("refitting the initial model's stages", number, len(teacher.stages)))
    return student
