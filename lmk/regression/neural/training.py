"""Training a cascade of MLPs. Each stage learns from newly augmented samples, moved by the stages before it."""

import math
from functools import partial

import torch
from torch import Tensor

from lmk.augment.transfers import upload
from lmk.features.framing import Crop
from lmk.geometry import farthest_points
from lmk.progress import Progress
from lmk.regression.cascade import Cascade, Descriptor, Estimate, Stage
from lmk.regression.heads import Head
from lmk.regression.neural.augmentation import Augmenter
from lmk.regression.neural.mlp import MLPHead
from lmk.regression.neural.optimizer import dequantize, init_mlp, quantize, train_mlp
from lmk.regression.neural.samples import Initializations, MLPFootprint, MLPSamples, gather_whitened
from lmk.regression.settings import NeuralSettings
from lmk.training.examples import Examples, Validation
from lmk.training.folds import Folds
from lmk.training.run import Run, Tensors

_USUAL_REACH = 0.75  # of shapes that fit their boxes


def train_neural(
    examples: Examples, settings: NeuralSettings, run: Run, start: Cascade | None = None, kept: int = 0
) -> tuple[Cascade, list[Validation]]:
    """The validation photos are never trained on.

    Args:
        start: a cascade of MLPs to go on from. It decides the mean shape, the crop, the patches and the widths.
        kept: how many of its first stages stay as they are.
    """
    room, cache_room = neural_footprint(examples, settings).rooms(run)
    generator, earlier, results = run.generator(), list(start or ()), []
    rows = Folds.draw(examples, settings.folds, generator).validation
    with run.computing():
        crop = Crop(settings.extent * max(examples.reach / _USUAL_REACH, 1), settings.crop)
        mean, crop = (examples.mean, crop) if start is None else (start.mean, start.crop)
        augmenter = Augmenter(examples, crop, settings.augmentation, rows, run, cache_room)
        cascade = Cascade(mean, crop, examples.aligns, restarts=settings.restarts * examples.aligns).to(run.device)
        cascade.stages.extend(earlier[:kept])
        for number in range(len(cascade.stages), len(settings.patches)):
            planned = Descriptor.planned(settings.patches[number] * examples.size, crop, settings.descriptor)
            descriptor, head = (earlier[number].descriptor, earlier[number].head) if earlier else (planned, None)
            fit = partial(_fit_stage, cascade, descriptor, head, augmenter, settings, generator, run, room)
            fitted = run.checkpointed(f"stage-{number + 1}", generator, fit)
            cascade.stages.append(Stage(descriptor, MLPHead.of(fitted)))
            shapes = augmenter.in_batches(lambda some: cascade(augmenter.plain(rows[some]).crops), len(rows))
            results.append(examples.validated(cascade.stage_names[-1], rows, torch.cat(list(shapes))))
    return cascade, results


def neural_footprint(examples: Examples, settings: NeuralSettings) -> MLPFootprint:
    """The most that any stage takes."""
    landmarks, per_crop = len(examples.mean), settings.initial_shapes.per_image
    layers = zip(settings.local_widths, settings.widths, strict=True)
    footprints = [
        MLPFootprint.of(crops, per_crop, settings.crop, min(points, landmarks), landmarks, widths, settings.optimizer)
        for crops, points, widths in zip(settings.samples, settings.sampling_points, layers, strict=True)
    ]
    return MLPFootprint(*map(max, zip(*footprints, strict=True)))


def _fit_stage(
    cascade: Cascade,
    descriptor: Descriptor,
    earlier: Head | None,
    augmenter: Augmenter,
    settings: NeuralSettings,
    generator: torch.Generator,
    run: Run,
    room: float,
) -> Tensors:
    """The cascade's next head. It goes on from the ``earlier`` one, if that is an MLP."""
    examples, number = augmenter.examples, len(cascade.stages)
    name = f"stage {number + 1} of {len(settings.patches)}"
    points = upload(farthest_points(examples.mean, settings.sampling_points[number]), run.device)
    points = earlier.sampling_points if isinstance(earlier, MLPHead) else points
    chosen = augmenter.choose(math.ceil(settings.samples[number] / run.distributed.world_size), generator)

    def batch(some: slice) -> MLPSamples:
        """What this stage meets on new crops."""
        run.observer(Progress(f"augmenting for {name}", some.stop, len(chosen)))
        crops = augmenter.augmented(chosen[some], generator)
        initial = Initializations.draw(crops, examples, settings.initial_shapes, generator)
        levels, estimate = cascade.pyramid(crops.crops, descriptor), cascade.start(initial.frames)
        for stage in cascade:  # with no restarts, so that it learns from the larger errors of a single start
            estimate = cascade.advance(stage, levels, initial.crop_index, estimate)[0]
        estimate = cascade.align(estimate)
        if cascade.stages:  # they were trained on these instances, so their errors are smaller than on new ones
            shares = 2 * settings.perturbation * torch.rand(len(initial.crop_index), 1, 1, generator=generator)
            others_errors = upload(shares, run.device) * initial.moves(estimate).roll(1, 0)
            estimate = cascade.align(Estimate(estimate.frames, estimate.shapes - others_errors))
        features = descriptor(cascade.crop, levels[descriptor.level], initial.crop_index, estimate, points)
        samples = initial.samples(cascade, estimate, features)
        if examples.curves and cascade.stages:  # before, the nearest place on a curve tells little
            return samples._replace(targets=examples.targets(estimate.shapes, estimate.shapes + samples.targets))
        return samples

    count = len(chosen) * settings.initial_shapes.per_image
    features, (offsets, targets, units, known), whitening = gather_whitened(
        augmenter.in_batches(batch, len(chosen), generator), count, settings.optimizer.dimensions, run.distributed, room
    )
    sizes = len(cascade.mean), settings.local_widths[number], settings.widths[number]
    mlp, weights = init_mlp(whitening, points, *sizes, generator), units.mean() / units
    gain = run.distributed.broadcast(float(targets.norm(dim=2).mean())) + 1e-6
    if isinstance(earlier, MLPHead):
        mlp = dequantize(earlier, whitening, gain)

    def nme_loss(moves: Tensor, targets: Tensor, weights: Tensor, known: Tensor) -> Tensor:
        squares = (moves - targets / gain).square()
        trust = known.square().square()  # mixup leaves shares, and a target that is partly a guess counts little
        return (((squares[..., 0] + squares[..., 1] + 1e-4).sqrt() * trust).mean(1) * weights).mean()

    dataset, shape = [offsets, targets, weights, known.float()], examples.mean / examples.size
    optimizer = settings.optimizer.regularised(math.prod(settings.regularisation[number : number + 1]))
    train_mlp(mlp, features, dataset, nme_loss, optimizer, generator, f"training {name}", run, shape)
    return quantize(mlp, whitening, gain).state_dict()
