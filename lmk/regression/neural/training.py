"""Training a cascade of MLPs. Each stage learns from newly augmented samples, moved by the stages before it."""

import math

import torch
from torch import Tensor

from lmk.augment.transfers import upload
from lmk.features.framing import Crop
from lmk.geometry import farthest_points
from lmk.progress import Progress
from lmk.regression.cascade import Cascade, Descriptor, Estimate, Stage
from lmk.regression.neural.augmentation import AugmentedCrops, Augmenter
from lmk.regression.neural.mlp import MLPHead
from lmk.regression.neural.optimizer import dequantize, init_mlp, quantize, train_mlp
from lmk.regression.neural.samples import Initializations, MLPFootprint, MLPSamples, gather_whitened
from lmk.regression.settings import NeuralSettings
from lmk.training.examples import Examples, Validation
from lmk.training.loop import StageTrainer, train_stages
from lmk.training.memory import Need, spare_memory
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
    footprint = _footprint(examples, settings)
    rooms = footprint.rooms(spare_memory(run, neural_need(examples, settings)))
    with run.computing():
        trainer = _NeuralTrainer(examples, settings, run, start, *rooms)
        trainer.cascade.stages.extend(list(start or ())[:kept])
        return trainer.cascade, train_stages(trainer)


def neural_need(examples: Examples, settings: NeuralSettings) -> Need:
    return lambda _: _footprint(examples, settings).rest


def _footprint(examples: Examples, settings: NeuralSettings) -> MLPFootprint:
    """The most that any stage takes."""
    landmarks, per_crop = len(examples.mean), settings.initial_shapes.per_image
    stages = zip(settings.samples, settings.sampling_points, settings.local_widths, settings.widths, strict=True)
    footprints = [
        MLPFootprint.of(
            crops * per_crop,
            per_crop,
            settings.crop,
            min(points, landmarks),
            landmarks,
            (local, width),
            settings.optimizer,
        )
        for crops, points, local, width in stages
    ]
    return MLPFootprint(*map(max, zip(*footprints, strict=True)))


class _NeuralTrainer(StageTrainer):
    _descriptor: Descriptor  # of the stage in hand

    def __init__(
        self,
        examples: Examples,
        settings: NeuralSettings,
        run: Run,
        start: Cascade | None,
        room: float,
        cache_room: float,
    ) -> None:
        super().__init__(examples, settings.folds, run)
        crop = Crop(settings.extent * max(examples.reach / _USUAL_REACH, 1), settings.crop)
        mean, crop = (examples.mean, crop) if start is None else (start.mean, start.crop)
        self._settings, self._room, self._earlier = settings, room, list(start or ())
        self._augmenter = Augmenter(examples, crop, settings.augmentation, self.folds.validation, run, cache_room)
        restarts = settings.restarts * examples.aligns
        self.cascade = Cascade(mean, crop, examples.aligns, restarts=restarts).to(run.device)

    def prepare_stage(self) -> str | None:
        done, settings = len(self.cascade.stages), self._settings
        if done == len(settings.patches):
            return None
        patch = settings.patches[done] * self.examples.size
        self._descriptor = Descriptor.planned(patch, self.cascade.crop, settings.descriptor)
        if self._earlier:
            self._descriptor = self._earlier[done].descriptor
        return f"stage-{done + 1}"

    def fit_stage(self) -> Tensors:
        number, settings, run, generator = len(self.cascade.stages), self._settings, self.run, self.generator
        name, augmenter = f"stage {number + 1} of {len(settings.patches)}", self._augmenter
        points = upload(farthest_points(self.examples.mean, settings.sampling_points[number]), run.device)
        if isinstance(earlier := self._earlier[number].head if self._earlier else None, MLPHead):
            points = earlier.sampling_points
        chosen = augmenter.choose(math.ceil(settings.samples[number] / run.distributed.world_size), generator)

        def batch(some: slice) -> MLPSamples:
            run.observer(Progress(f"augmenting for {name}", some.stop, len(chosen)))
            return self._samples(augmenter.augmented(chosen[some], generator), points)

        count, batches = (
            len(chosen) * settings.initial_shapes.per_image,
            augmenter.in_batches(batch, len(chosen), generator),
        )
        features, (offsets, targets, units, known), whitening = gather_whitened(
            batches, count, settings.optimizer.dimensions, run.distributed, self._room
        )
        sizes = len(self.cascade.mean), settings.local_widths[number], settings.widths[number]
        mlp, weights = init_mlp(whitening, points, *sizes, generator), units.mean() / units
        gain = run.distributed.broadcast(float(targets.norm(dim=2).mean())) + 1e-6
        if isinstance(earlier, MLPHead):
            mlp = dequantize(earlier, whitening, gain)

        def nme_loss(moves: Tensor, targets: Tensor, weights: Tensor, known: Tensor) -> Tensor:
            squares = (moves - targets / gain).square()
            trust = known.square().square()  # mixup leaves shares, and a target that is partly a guess counts little
            return (((squares[..., 0] + squares[..., 1] + 1e-4).sqrt() * trust).mean(1) * weights).mean()

        dataset, shape = [offsets, targets, weights, known.float()], self.examples.mean / self.examples.size
        optimizer = settings.optimizer.regularised(math.prod(settings.regularisation[number : number + 1]))
        train_mlp(mlp, features, dataset, nme_loss, optimizer, generator, f"training {name}", run, shape)
        return quantize(mlp, whitening, gain).state_dict()

    def add_stage(self, fitted: Tensors) -> Validation:
        cascade, rows, augmenter = self.cascade, self.folds.validation, self._augmenter
        cascade.stages.append(Stage(self._descriptor, MLPHead.of(fitted)))
        shapes = torch.cat(
            list(augmenter.in_batches(lambda some: cascade(augmenter.plain(rows[some]).crops), len(rows)))
        )
        return self.examples.validated(cascade.stage_names[-1], rows, shapes)

    def _samples(self, batch: AugmentedCrops, sampling_points: Tensor) -> MLPSamples:
        """What the next stage meets on these crops."""
        cascade, descriptor, settings = self.cascade, self._descriptor, self._settings
        initial = Initializations.draw(batch, self.examples, settings.initial_shapes, self.generator)
        levels, estimate = cascade.pyramid(batch.crops, descriptor), cascade.start(initial.frames)
        for stage in cascade:  # with no restarts, so that it learns from the larger errors of a single start
            estimate = cascade.advance(stage, levels, initial.crop_index, estimate)[0]
        estimate = cascade.align(estimate)
        if cascade.stages:  # they were trained on these instances, so their errors are smaller than on new ones
            shares = 2 * settings.perturbation * torch.rand(len(initial.crop_index), 1, 1, generator=self.generator)
            others_errors = upload(shares, self.run.device) * initial.moves(estimate).roll(1, 0)
            estimate = cascade.align(Estimate(estimate.frames, estimate.shapes - others_errors))
        features = descriptor(cascade.crop, levels[descriptor.level], initial.crop_index, estimate, sampling_points)
        samples = initial.samples(cascade, estimate, features)
        if self.examples.curves and cascade.stages:  # before, the nearest place on a curve tells little
            return samples._replace(targets=self.examples.targets(estimate.shapes, estimate.shapes + samples.targets))
        return samples
