"""Training a cascade whose stages are solved in closed form."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from lmk.augment.image_cache import ImageCache
from lmk.augment.transfers import upload
from lmk.errors import require
from lmk.features.constants import FEATURES
from lmk.features.framing import Crop
from lmk.geometry import box_side, invert, transform
from lmk.progress import Progress
from lmk.regression.cascade import Cascade, Descriptor, Estimate, Stage
from lmk.regression.closed_form.custom_head import custom_bytes, fit_custom
from lmk.regression.closed_form.interpolation import MOST_READ, SAMPLED_DIMENSIONS, SAMPLING_POINTS, interpolation
from lmk.regression.closed_form.linear import fit_linear, linear_bytes
from lmk.regression.closed_form.paper import fit_sdm, fit_sparse, paper_bytes, refit_sdm, refit_sparse
from lmk.regression.closed_form.plans import Plan
from lmk.regression.closed_form.samples import Batch, Fit, Samples, Solver, StageDiagnostics, thinned
from lmk.regression.closed_form.template import MOST_INSTANCES, clutter_fits, fit_template, trial_fits
from lmk.regression.heads import Head, InterpolatedHead
from lmk.regression.settings import LinearSettings, PaperSettings, SdmSettings, SparseSettings
from lmk.regression.uncertainty.calibration import UncertaintyCalibration, log_scales
from lmk.regression.uncertainty.descriptor_distance import DescriptorDistance
from lmk.training.examples import Examples, Validation
from lmk.training.folds import Folds
from lmk.training.imputation import imputed
from lmk.training.initial_shapes import InitialShapes, draw_initial_shapes, shapes_per_image
from lmk.training.memory import Need, spare_memory
from lmk.training.run import Run

MAX_PAPER_LANDMARKS = 128  # whose dense covariance is 1 GB
_CROPS_SHARE, _SHAPES_SHARE = 0.25, 0.25  # of the memory
_BYTES_A_POINT = 96  # of a sample, in all the tensors that a stage holds
_CROPS_AT_ONCE = 64
_ENOUGH_HELD_OUT = 5  # from here on, their mean is nearer the truth than that of the other folds, which are perturbed
_FEWEST_FOLDS = 5  # with fewer, each stage learns too much of a fold from the stages before it
_GUESSING_FROM = 2  # after this many stages, the cascade places a missing point better than the shape model does


@dataclass(frozen=True)
class StageSolved:
    """Sent to the observer after each stage, numbered from 1."""

    number: int
    mean: Tensor  # (S, 2), in box units: the landmarks that it read
    diagnostics: StageDiagnostics


def train_linear(examples: Examples, settings: LinearSettings, run: Run) -> tuple[Cascade, list[Validation]]:
    own = _as_read(examples, settings)[1]
    solver = partial(fit_linear, settings=own) if own.head == "projected" else partial(fit_custom, name=own.head)
    with run.computing():
        trainer = _ClosedFormTrainer(examples, settings, run)
        cascade, results = trainer.train([solver], "stage", "training stages")
    cascade.restarts = int(examples.lined_up)  # of shapes that are not rigid, the first stage tells too poor a pose
    if settings.head == "projected":
        results[-1] = replace(results[-1], out_of_fold_errors=trainer.out_of_fold_errors())
    return cascade, results


def train_sparse(examples: Examples, settings: SparseSettings, run: Run) -> tuple[Cascade, list[Validation]]:
    solvers = [partial(fit_sparse, thetas=thetas, settings=settings) for thetas in settings.thetas]
    return _train_and_refit(examples, settings, run, solvers, refit_sparse)


def train_sdm(examples: Examples, settings: SdmSettings, run: Run) -> tuple[Cascade, list[Validation]]:
    return _train_and_refit(examples, settings, run, [partial(fit_sdm, settings=settings)], refit_sdm)


def closed_form_need(examples: Examples, settings: PaperSettings | LinearSettings) -> Need:
    instances, landmarks = examples.points.shape[:2]
    crop = Plan.of(examples, settings.patches).crop

    def solving(samples: int) -> float:
        if isinstance(settings, PaperSettings):
            return paper_bytes(samples, landmarks, settings)
        if settings.head != "projected":
            return custom_bytes(samples, landmarks)
        return linear_bytes(samples, *_as_read(examples, settings))

    def need(memory: float) -> float:
        per_image = shapes_per_image(instances, settings.initial_shapes, _most_samples(memory, landmarks))
        samples = instances * per_image
        return stage_bytes(instances, samples, landmarks, crop) + solving(samples)

    return need


def _as_read(examples: Examples, settings: LinearSettings) -> tuple[int, LinearSettings]:
    """How many landmarks a stage reads, and the settings for so many."""
    if len(examples.mean) <= MOST_READ or settings.head != "projected":
        return len(examples.mean), settings
    return SAMPLING_POINTS, replace(settings, dimensions=min(settings.dimensions, SAMPLED_DIMENSIONS))


def stage_bytes(instances: int, samples: int, landmarks: int, crop: Crop) -> int:
    """What a stage holds beside its solver: the samples' shapes, and the crops that it has read from a file."""
    return samples * landmarks * _BYTES_A_POINT + 4 * crop.size**2 * min(instances, _CROPS_AT_ONCE)


def _most_samples(memory: float, landmarks: int) -> float:
    return _SHAPES_SHARE * memory / (_BYTES_A_POINT * landmarks)


def _train_and_refit(
    examples: Examples, settings: PaperSettings, run: Run, solvers: Sequence[Solver], refit: Callable[..., Fit]
) -> tuple[Cascade, list[Validation]]:
    """The first cascade chooses the settings, and gives the validation results. The second learns from all images."""
    landmarks = len(examples.mean)
    require(
        landmarks <= MAX_PAPER_LANDMARKS,
        f"the paper's models keep all {FEATURES} features of a landmark, so they take at most {MAX_PAPER_LANDMARKS} "
        f"landmarks, not {landmarks}; use model=linear",
    )
    fits = settings.precision == "float32" or run.device.type != "mps"
    require(fits, "model.precision=float64: an mps device has no float64; use device=cpu")
    with run.computing():
        trainer = _ClosedFormTrainer(examples, settings, run)
        first, results = trainer.train(solvers, "stage", "training stages")
        trainer.plan = replace(trainer.plan, given=[stage.descriptor.patch for stage in first])
        refits = [partial(refit, found=each, settings=settings) for each in trainer.diagnostics]
        cascade, _ = trainer.train(refits, "refit", "refitting to all images", first)
    return cascade, results


class _ClosedFormTrainer:
    def __init__(self, examples: Examples, settings: PaperSettings | LinearSettings, run: Run) -> None:
        self.examples, self.run, self.generator = examples, run, run.generator()
        self.folds = Folds.draw(examples, settings.folds, self.generator)
        self._settings, self.plan = settings, Plan.of(examples, settings.patches)
        self._aligns, scatter = examples.aligns, True
        self._custom_head = self._sampling_points = self._weights = None
        if isinstance(settings, PaperSettings):
            self._aligns, scatter = settings.align and examples.aligns, settings.scatter
        elif settings.head != "projected":
            self._custom_head = settings.head
        elif len(examples.mean) > MOST_READ:
            self._sampling_points, self._weights = (each.to(run.device) for each in interpolation(examples))
        room = min(_CROPS_SHARE * run.memory, spare_memory(run, closed_form_need(examples, settings)))
        most = _most_samples(run.memory, len(examples.mean))
        self._initial = draw_initial_shapes(
            examples, examples.size, settings.initial_shapes, self.generator, most, scatter
        )
        numbers = self.folds.numbers.repeat_interleave(self._initial.per_image)
        self._fold_rows = [upload((numbers == fold).nonzero()[:, 0], run.device) for fold in numbers.unique()]
        self._unperturbed = upload(self.folds.validation * self._initial.per_image, run.device)  # from the given boxes
        own, crop = run.distributed.takes(torch.arange(len(examples.boxes))).nonzero()[:, 0], self.plan.crop
        depth, boxes = 1 + Descriptor.planned(self.plan.first, crop).level, examples.boxes.to(run.device)
        self._cache = ImageCache(crop, examples.decoded(own), boxes, own, depth, room, run.observer)

    def train(
        self, solvers: Sequence[Solver], checkpoint: str, task: str, validated: Cascade | None = None
    ) -> tuple[Cascade, list[Validation]]:
        """A new cascade, with a solver for each stage or one for all.

        Args:
            validated: for a refit, which holds nothing out: the cascade whose confidence head it takes.
        """
        examples, run, share, device = self.examples, self.run, self._settings.perturbation, self.run.device
        self._cascade = cascade = Cascade(examples.mean, self.plan.crop, self._aligns).to(device)
        self._estimate, self._truth = cascade.start(self._initial.frames.to(device)), self._initial.truth.to(device)
        labels = examples.labelled(examples.shapes)[self.folds.validation].to(device)
        error, results, self.diagnostics = math.inf, list[Validation](), list[StageDiagnostics]()
        while patch := self.plan.next_patch([stage.descriptor.patch for stage in cascade], error):
            run.observer(Progress(task, done := len(results), max(self.plan.usual_stages, done + 1)))
            self._estimate = cascade.align(self._estimate)
            if share and done:
                perturbed = _perturb(self._estimate, self._truth, self._fold_rows[1:], share, self.generator)
                self._estimate = cascade.align(perturbed)
            descriptor = Descriptor.planned(patch, self.plan.crop, self._settings.descriptor)
            samples = self._samples(descriptor)
            self._add_stage(descriptor, partial(solvers[done % len(solvers)], samples), f"{checkpoint}-{done + 1}")
            found = transform(self._estimate.frames[self._unperturbed], self._estimate.shapes[self._unperturbed])
            error = run.distributed.broadcast(float((found - labels).norm(dim=2).nanmean(1).nanmedian()))
            results.append(examples.validated(cascade.stage_names[-1], self.folds.validation, found))
            if examples.known is not None and len(results) >= _GUESSING_FROM:
                self._truth = guessed_truth(examples, self._initial, self._estimate)
        if validated is None:
            cascade.confidence_head, cascade.uncertainty = self._confidence(samples)
        else:
            cascade.confidence_head, cascade.uncertainty = validated.confidence_head, validated.uncertainty
        run.observer(Progress(task, len(results), len(results)))
        return cascade, results

    def _add_stage(self, descriptor: Descriptor, solve: Callable[[], Fit], checkpoint: str) -> None:
        """It also moves the landmarks that it did not read."""
        fit = Fit.of(self.run.checkpointed(checkpoint, self.generator, lambda: solve().tensors()), self._custom_head)
        cascade, (frames, shapes), moves = self._cascade, self._estimate, fit.moves.unflatten(1, (-1, 2))
        head: Head = fit.head
        if self._sampling_points is not None and self._weights is not None:
            head = InterpolatedHead(self._sampling_points, self._weights, head)
            moves = head.followed(moves, shapes - cascade.mean)
        cascade.stages.append(Stage(descriptor, head))
        self._estimate = Estimate(frames, shapes + moves)
        if fit.diagnostics:
            self.diagnostics.append(fit.diagnostics)
            self.run.observer(StageSolved(len(cascade.stages), self._read(cascade.mean).cpu(), fit.diagnostics))

    def out_of_fold_errors(self) -> Tensor | None:
        """Each stage moved each instance by a regressor that never saw it, which is nearly a cross-validation.

        It is of no use with a teacher's labels, nor with a video, whose middle stretches have neighbours on both sides.
        """
        examples, per_image = self.examples, self._initial.per_image
        independent = not examples.grouped.has_video and examples.model_labelled is None
        if not independent or len(self.folds.validation) >= _ENOUGH_HELD_OUT or len(self._fold_rows) < _FEWEST_FOLDS:
            return None
        found = self._estimate.in_box_units()[::per_image].cpu()
        return examples.errors(found, examples.labelled(examples.shapes)) * box_side(examples.boxes)[:, None]

    def _confidence(self, samples: Samples) -> tuple[DescriptorDistance, UncertaintyCalibration | None]:
        rows, mean = self._unperturbed, self._cascade.mean
        some = thinned(torch.cat(list(samples.folds)))
        sums = torch.stack([batch.features.sum(0) for batch in samples.batches(some)]).sum(0)
        nearest = None if self._sampling_points is None else torch.cdist(mean, self._read(mean)).argmin(1)
        head = DescriptorDistance(samples.distributed.all_reduce(sums) / len(some), mean.new_zeros(len(mean)), nearest)
        labels = self._initial.oriented(self.examples.labelled(self.examples.shapes)).to(mean.device)
        errors = self.examples.errors(self._estimate.shapes, transform(invert(self._estimate.frames), labels))
        if out_of_fold := isinstance(self._settings, LinearSettings):  # the paper's stages have seen what they move
            relative = self._read((errors / errors.nanmean(0).clamp(min=1e-9))[..., None])[..., 0]
            products = head.products((batch.features, relative[batch.rows]) for batch in samples.batches(some))
            head.fit_slopes(samples.distributed.all_reduce(products), max(len(some) / len(self.examples.boxes), 1))

        def expected(rows: Tensor) -> Tensor:
            return samples.collect(rows, lambda batch: head(batch.features, batch.offsets)[..., 0].exp())

        head.bias += log_scales(errors[rows], expected(rows))
        from_boxes = torch.arange(len(self.examples.boxes), device=mean.device) * self._initial.per_image
        head.calibrate(*self._template(samples, from_boxes), self.examples.boxed, self.examples.lined_up)
        return head, UncertaintyCalibration.tempering(expected(thinned(from_boxes))) if out_of_fold else None

    def _template(self, samples: Samples, rows: Tensor) -> tuple[Tensor, Tensor]:
        def fits(batch: Batch) -> Tensor:
            instances, truth = batch.rows // self._initial.per_image, self._truth[batch.rows]
            return trial_fits(self._cascade, self._cache, instances, truth, self.examples.size, self.run)

        own = samples.collect(rows[:: math.ceil(len(rows) / MOST_INSTANCES)], fits)
        return fit_template(own, clutter_fits(self._cascade, self.run))

    def _read(self, points: Tensor) -> Tensor:
        """Those of ``(…, K, 2)`` that the stages describe."""
        return points if self._sampling_points is None else points.index_select(-2, self._sampling_points)

    def _samples(self, descriptor: Descriptor) -> Samples:
        estimate = Estimate(self._estimate.frames, self._read(self._estimate.shapes))
        (frames, shapes), per_image = estimate, self._initial.per_image
        describe = partial(described, descriptor, self._cache, estimate, per_image)
        offsets = shapes - self._read(self._cascade.mean)
        truth, current = transform(invert(frames), self._truth), self._estimate.shapes
        targets = self._read(self.examples.targets(current, truth) if self._cascade.stages else truth - current)
        return Samples(
            describe, offsets, targets.flatten(1), self._fold_rows, per_image, self.run.distributed, self.run.batcher
        )


def described(descriptor: Descriptor, cache: ImageCache, estimate: Estimate, per_image: int, rows: Tensor) -> Tensor:
    """``(n, K, 128)``: the descriptors of these samples, of which each cached instance has ``per_image``."""
    parts = []
    for some in rows.split(_CROPS_AT_ONCE if cache.is_in_file(descriptor.level) and rows.is_cpu else max(len(rows), 1)):
        crops, index = cache.take(some // per_image, descriptor.level)
        parts.append(descriptor(cache.crop, crops, index, Estimate(estimate.frames[some], estimate.shapes[some])))
    return parts[0] if len(parts) == 1 else torch.cat(parts)


def guessed_truth(examples: Examples, initial: InitialShapes, estimate: Estimate) -> Tensor:
    """Each sample's labels. A missing one is where the cascade finds it, moved as its neighbours' errors suggest."""
    found = initial.consensus(estimate.in_box_units().cpu())
    return initial.oriented(found + imputed(examples.labelled(examples.shapes) - found)).to(estimate.shapes.device)


def _perturb(
    estimate: Estimate, truth: Tensor, folds: list[Tensor], share: float, generator: torch.Generator
) -> Estimate:
    """An image's initial shapes soon converge. Adding other samples' errors keeps them realistically apart."""
    rows, shapes = torch.cat(folds), estimate.shapes.clone()
    errors = shapes - transform(invert(estimate.frames), truth)
    shapes[rows] += share * errors[rows[upload(torch.randperm(len(rows), generator=generator), rows.device)]]
    return Estimate(estimate.frames, shapes)
