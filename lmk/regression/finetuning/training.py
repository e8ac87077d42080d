"""Fine-tuning a cascade: carry its stages over to the new landmarks, adapt them to the labels, and add confidence."""

from dataclasses import replace

from torch import Tensor

from lmk.errors import require
from lmk.features.constants import FEATURES
from lmk.geometry import farthest_points, fit_similarity, invert, span, transform
from lmk.regression.cascade import Cascade, Descriptor, Stage
from lmk.regression.finetuning.adaptation import Adapter, adapting_bytes
from lmk.regression.finetuning.correspondence import Correspondence
from lmk.regression.finetuning.distillation import Pretrained, distil, distilling_bytes
from lmk.regression.finetuning.settings import FinetuneSettings
from lmk.regression.finetuning.transfer import transferred_confidence_head
from lmk.regression.neural.augmentation import Augmenter
from lmk.regression.neural.mlp import MLPHead, QuantizedLinear
from lmk.regression.uncertainty.confidence import calibrate, confidence_footprint, train_confidence_head
from lmk.training.examples import Examples, Validation
from lmk.training.memory import spare_memory
from lmk.training.run import Run

_CONFIDENCE_PATCH = 0.15  # of the object. With larger ones, the head learns the few instances by heart
_CONFIDENCE_POINTS = 20


def finetune_cascade(
    teacher: Pretrained, examples: Examples, settings: FinetuneSettings, run: Run
) -> tuple[Cascade, list[Validation]]:
    """The validation results are those of the linear stages, from regressors that never saw that fold."""
    teacher_mean = teacher.cascade.mean.cpu()
    examples = replace(examples, object_size=span(teacher_mean))
    mean = mean_of_labels(fit_similarity(teacher_mean, teacher.examples.points), examples.labelled(examples.points))
    correspondence = Correspondence.of(teacher_mean, mean, teacher.namesakes)
    require(
        correspondence.is_identity or all(isinstance(stage.head, MLPHead) for stage in teacher.cascade),
        "init: this model has linear stages, which serve its own landmarks alone; for other landmarks, start from one "
        "that was trained with model=fast or model=accurate, such as face68",
    )
    crop, distilling = teacher.cascade.crop, distilling_bytes(teacher.cascade, correspondence, settings)
    confidence = confidence_footprint(len(mean), _CONFIDENCE_POINTS, crop.size, settings.confidence).rest
    room = spare_memory(run, distilling, adapting_bytes(examples, crop, settings), confidence)
    with run.computing():
        cascade = distil(teacher, correspondence, settings, run, room)
        stages = Adapter(cascade, correspondence.to_labels(mean), examples, settings, run, room).train()
        # The teacher's head has seen far more than these instances, so it stays if all its landmarks are there.
        head, validated = teacher.cascade.confidence_head, stages[-1]
        if isinstance(head, MLPHead) and correspondence.is_complete and teacher.confident:
            cascade.confidence_head = head = transferred_confidence_head(head, correspondence)
            _end_on(cascade, list(teacher.cascade)[-1].descriptor, head.sampling_points)
            cascade.visibility_head = teacher.cascade.visibility_head if correspondence.is_identity else None
            augmenter = Augmenter(examples, cascade.crop, settings.augmentation, validated.rows, run, room)
            calibrate(cascade, augmenter, validated)
        else:
            descriptor = Descriptor.planned(_CONFIDENCE_PATCH * examples.size, cascade.crop)
            _end_on(cascade, descriptor, farthest_points(correspondence.mean, _CONFIDENCE_POINTS).to(run.device))
            train_confidence_head(cascade, examples, validated, teacher.negatives, settings.confidence, run)
    return cascade, stages


def mean_of_labels(poses: Tensor, labels: Tensor) -> Tensor:
    """``(K, 2)``: the median of ``(N, K, 2)`` labels, each in the frame of its ``(N, 2, 3)`` pose. NaN is missing."""
    return transform(invert(poses), labels).nanmedian(0).values


def _end_on(cascade: Cascade, descriptor: Descriptor, points: Tensor) -> None:
    """A confidence head reads the last stage's descriptors. This appends a stage that has these, and moves nothing."""
    count, outputs = len(points), cascade.mean.numel()
    shapes = (count, FEATURES, 1), (count + outputs, 1), (1, 1), (1, outputs), (count, 1, 2)
    zeros = (cascade.mean.new_zeros(shape) for shape in shapes)
    layers = (QuantizedLinear.of(each, each[..., :1, :]) for each in zeros)
    cascade.stages.append(Stage(descriptor, MLPHead(points.clone(), *layers)))
