"""Training a cascade's confidence head: is the object there, and how far off is each landmark?"""

import math
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from lmk.augment.transfers import upload
from lmk.geometry import affine, box_side
from lmk.progress import Progress
from lmk.regression.cascade import Cascade
from lmk.regression.neural.augmentation import Augmenter
from lmk.regression.neural.mlp import MLPHead
from lmk.regression.neural.optimizer import init_mlp, quantize, train_mlp
from lmk.regression.neural.samples import Initializations, MLPFootprint, MLPSamples, gather_whitened
from lmk.regression.settings import ConfidenceSettings
from lmk.regression.uncertainty.calibration import UncertaintyCalibration, log_scales, without_gross_errors
from lmk.training.examples import Examples, NegativeFrames, Validation
from lmk.training.initial_shapes import InitialShapeSettings
from lmk.training.run import Run, Tensors

# Mean errors, in shape sizes. Up to the first, the object counts as found; from the second on, as not there.
_FOUND, _LOST = 0.08, 0.16
_NOWHERE = 10  # box sides away
_LOST_WEIGHT = 0.1  # of such a sample, in learning the errors
_NEGATIVE_SCALES = 0.25, 1.3
_NEGATIVE_REACH = 1.1  # box sides
INITIAL_SHAPES = InitialShapeSettings(shift=0.03, scale=0.04, rotation=5, shear=0, per_image=2, at_least=0, mirror=True)


def train_confidence_head(
    cascade: Cascade,
    examples: Examples,
    validated: Validation,
    negatives: NegativeFrames | None,
    settings: ConfidenceSettings,
    run: Run,
    absent: Tensor | None = None,
) -> None:
    """Give the cascade its confidence head.

    Args:
        validated: what the cascade made of instances that it had not seen. They calibrate the expected errors.
        negatives: places that hold no instance, but look as if they did.
        absent: ``(N,)``, the examples that are such places themselves, whatever their points say. They have no weight.
    """
    generator, sizes = run.generator(), (len(cascade.mean), len(cascade.last_points), cascade.crop.size)
    room, cache_room = confidence_footprint(*sizes, settings).rooms(run)

    with run.computing():
        augmenter = Augmenter(examples, cascade.crop, settings.augmentation, validated.rows, run, cache_room)
        fit = partial(_fit, cascade, augmenter, negatives, settings, generator, run, room, absent)
        cascade.confidence_head = MLPHead.of(run.checkpointed("confidence", generator, fit))
        calibrate(cascade, augmenter, validated)


def confidence_footprint(landmarks: int, points: int, crop: int, settings: ConfidenceSettings) -> MLPFootprint:
    """For a cascade whose last stage reads that many points, in crops of this side."""
    crops, widths = settings.samples + settings.negatives, (settings.local_width, settings.width)
    return MLPFootprint.of(crops, INITIAL_SHAPES.per_image, crop, points, landmarks, widths, settings.optimizer)


def calibrate(cascade: Cascade, augmenter: Augmenter, validated: Validation) -> None:
    """Calibrate the expected errors, on the validation instances that the head scores as present."""
    examples, head = augmenter.examples, cascade.confidence_head
    assert isinstance(head, MLPHead)

    def scored() -> list[Tensor]:
        rows = validated.rows
        parts = augmenter.in_batches(lambda some: cascade.scored(augmenter.plain(rows[some]).crops), len(rows))
        return list(map(torch.cat, zip(*((each.scores, each.errors, inputs) for each, inputs in parts), strict=True)))

    cascade.uncertainty = None
    scores, expected, _ = scored()
    errors = examples.errors(validated.points, examples.labelled(examples.points)[validated.rows])
    errors = (errors / box_side(examples.boxes[validated.rows])[:, None]).to(scores.device)
    errors = without_gross_errors(errors, expected)
    kept = ~(scores < scores.median().clamp(max=0.5)) & errors.isfinite().any(1)
    if not kept.any():
        return
    errors = errors[kept]
    head.out.bias[:, ::2] += log_scales(errors, expected[kept])
    _, expected, inputs = (each[kept] for each in scored())
    cascade.uncertainty = UncertaintyCalibration.fitted(inputs, errors.nansum(1), (expected * errors.isfinite()).sum(1))


def _fit(
    cascade: Cascade,
    augmenter: Augmenter,
    negatives: NegativeFrames | None,
    settings: ConfidenceSettings,
    generator: torch.Generator,
    run: Run,
    room: float,
    absent: Tensor | None,
) -> Tensors:
    """A sample is labelled by where the cascade ends, so a negative that leads it to the instance is a positive."""
    examples, device = augmenter.examples, cascade.mean.device
    cascade = Cascade(cascade.mean, cascade.crop, cascade.aligns, list(cascade))  # no restarts, to err more often
    counts = [math.ceil(count / run.distributed.world_size) for count in (settings.samples, settings.negatives)]
    true_rows = augmenter.choose(counts[0], generator)
    false = _draw_negatives(augmenter.rows, negatives, counts[1], generator)
    chosen = torch.cat([true_rows, false.rows])
    frames = torch.cat([augmenter.draw_frames(len(true_rows), generator), false.frames])
    order = torch.randperm(len(chosen), generator=generator)

    def batch(some: slice) -> MLPSamples:
        run.observer(Progress("augmenting for the confidence head", some.stop, len(order)))
        crops = augmenter.augmented(chosen[order[some]], generator, frames[order[some]])
        if absent is not None:  # then the cascade ends far from the truth, wherever it ends
            crops.truth[upload(absent[chosen[order[some]]], device)] += _NOWHERE
        return Initializations.draw(crops, examples, INITIAL_SHAPES, generator).last_samples(cascade, crops.crops)

    count, batches = len(order) * INITIAL_SHAPES.per_image, augmenter.in_batches(batch, len(order), generator)
    features, (offsets, targets, _, known), whitening = gather_whitened(
        batches, count, settings.optimizer.dimensions, run.distributed, room
    )
    errors = targets.norm(dim=2).nan_to_num(torch.inf) / examples.size
    found = ((_LOST - errors.mean(1)) / (_LOST - _FOUND)).clamp(0, 1)
    errors, weights = errors.clamp(1e-4, 2 * _LOST), found.clamp(min=_LOST_WEIGHT)[:, None] * known
    usual = run.distributed.broadcast(float((errors * weights).sum() / weights.sum()))

    def loss(outputs: Tensor, errors: Tensor, found: Tensor, weights: Tensor) -> Tensor:
        log_errors, logits = outputs.unbind(2)
        nll = log_errors + errors / usual * (-log_errors).clamp(max=8).exp()  # least at the mean error
        presence = functional.binary_cross_entropy_with_logits(logits.mean(1), found)
        return (nll * weights).mean() + presence

    mlp = init_mlp(whitening, cascade.last_points, len(cascade.mean), settings.local_width, settings.width, generator)
    dataset = [offsets, errors, found, weights]
    train_mlp(mlp, features, dataset, loss, settings.optimizer, generator, "training the confidence head", run)
    head = quantize(mlp, whitening, 1.0)
    head.out.bias[:, ::2] += math.log(usual * examples.size)
    return head.state_dict()


def _draw_negatives(
    rows: Tensor, given: NegativeFrames | None, count: int, generator: torch.Generator
) -> NegativeFrames:
    """Up to two thirds are the given ones that lie on these rows. The rest lie anywhere, at any rotation."""
    uniform = torch.rand(count, 4, generator=generator)
    least, most = _NEGATIVE_SCALES
    scale, angle = least * (most / least) ** uniform[:, 0], (2 * uniform[:, 1] - 1) ** 3 * math.pi
    frames = affine(scale * angle.cos(), (2 * uniform[:, 2:] - 1) * _NEGATIVE_REACH, scale * angle.sin())
    chosen = rows[torch.randint(len(rows), [count], generator=generator)]
    if given is not None:
        usable = torch.isin(given.rows, rows).nonzero()[:, 0]
        usable = usable[torch.randperm(len(usable), generator=generator)[: 2 * count // 3]]
        chosen[: len(usable)], frames[: len(usable)] = given.rows[usable], given.frames[usable]
    return NegativeFrames(chosen, frames)
