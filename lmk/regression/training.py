"""The training loop that the closed-form cascades share."""

import math
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from lmk.backend import full_precision
from lmk.data.examples import Examples
from lmk.data.imputation import imputed
from lmk.data.starts import draw_views
from lmk.errors import require
from lmk.features.constants import FEATURES
from lmk.geometry import invert, scale_of, transform
from lmk.progress import Observer, Progress, ignore
from lmk.regression.cascade import Cascade, Descriptor, Estimate, Stage
from lmk.regression.likeness import Likeness, calibration
from lmk.regression.linear import fit_linear
from lmk.regression.paper import fit_sdm, fit_sparse
from lmk.regression.plans import Plan
from lmk.regression.samples import Findings, Samples, Solver, thinned
from lmk.regression.settings import ClosedFormSettings, LinearSettings, SdmSettings, SparseSettings

MAX_PAPER_LANDMARKS = 128  # whose dense covariance is 1 GB
_GUESSING_FROM = 2  # after this many stages, the cascade places a missing point better than the shape model does


@dataclass(frozen=True)
class StageSolved:
    """Sent to the observer after each stage, numbered from 1."""

    number: int
    mean: Tensor  # (K, 2), in box units
    findings: Findings


def train_cascade(
    examples: Examples, settings: ClosedFormSettings, device: torch.device, seed: int, observer: Observer = ignore
) -> Cascade:
    """Train the kind of cascade that the settings' class stands for."""
    _check(examples, settings)
    generator = torch.Generator().manual_seed(seed)
    mean, plan = examples.mean, Plan.of(examples, settings.patches)
    fold_of = examples.deal(settings.folds, generator)  # first, so that other starts keep the same folds
    views = draw_views(examples, examples.size, settings.starts, generator)
    fold_of_view = fold_of.repeat_interleave(views.per_image)
    folds = [(fold_of_view == fold).nonzero()[:, 0].to(device) for fold in fold_of.unique()]
    held_out = (fold_of == 0).nonzero()[:, 0]
    plain, checks = (held_out * views.per_image).to(device), examples.labelled(examples.shapes)[held_out].to(device)
    depth = 1 + Descriptor.planned(plan.first, plan.crop).level
    levels = plan.crop.cut_pyramids(examples.images, examples.boxes.to(device), depth, observer)

    def stage_samples(descriptor: Descriptor, estimate: Estimate, truth: Tensor) -> Samples:
        def describe(rows: Tensor) -> Tensor:
            return descriptor(plan.crop, levels, rows // views.per_image, Estimate(*(part[rows] for part in estimate)))

        targets = transform(invert(estimate.frames), truth) - estimate.shapes
        return Samples(describe, estimate.shapes - mean.to(device), targets.flatten(1), folds)

    def run(plan: Plan, solvers: list[Solver], task: str) -> Cascade:
        cascade, refits, patches = Cascade(mean, plan.crop, examples.aligns).to(device), [], list[float]()
        estimate, truth, error = cascade.start(views.frames.to(device)), views.truth.to(device), math.inf
        while patch := plan.next_patch(patches, error):
            observer(Progress(task, len(patches), max(plan.usual_stages, len(patches) + 1)))
            estimate, descriptor = cascade.align(estimate), Descriptor.planned(patch, plan.crop)
            if settings.borrowed_error and patches:
                estimate = cascade.align(_lend_errors(estimate, truth, folds[1:], settings.borrowed_error, generator))
            samples = stage_samples(descriptor, estimate, truth)
            fit = solvers[len(patches) % len(solvers)](samples)
            cascade.stages.append(Stage(descriptor, fit.head))
            patches.append(patch)
            estimate = Estimate(estimate.frames, estimate.shapes + fit.moves.unflatten(1, (-1, 2)))
            found = estimate.in_box_units()
            errors = (found[plain] - checks).norm(dim=2)
            error = float(errors.nanmean(1).nanmedian())
            if examples.known is not None and len(patches) >= _GUESSING_FROM:
                truth = views.oriented(_guessed(examples, views.consensus(found.cpu()))).to(device)
            if fit.findings:
                observer(examples.validated(cascade.stage_names[-1], held_out, found[plain]))
                observer(StageSolved(len(patches), mean, fit.findings))
            if fit.refit:
                refits.append(fit.refit)
        observer(Progress(task, len(patches), len(patches)))
        judge = _fit_likeness(samples, plain, errors / scale_of(estimate.frames[plain])[:, None])
        if refits:
            cascade = run(replace(plan, given=patches), refits, "refitting to all images")
        cascade.judge = judge
        return cascade

    observer(examples.validated("start", held_out, mean.expand(len(held_out), -1, -1)))
    with torch.no_grad(), full_precision(device):
        return run(plan, _solvers(settings), "training stages")


def _guessed(examples: Examples, found: Tensor) -> Tensor:
    """The labels, with each missing one where the cascade finds it, moved as its neighbours' errors suggest."""
    return found + imputed(examples.labelled(examples.shapes) - found)


def _fit_likeness(samples: Samples, checked: Tensor, errors: Tensor) -> Likeness:
    rows = thinned(torch.cat(list(samples.folds)))
    usual = torch.stack([batch.features.sum(0) for batch in samples.batches(rows)]).sum(0) / len(rows)
    judge = Likeness(usual, torch.zeros_like(usual[:, 0]))
    expected = torch.cat([judge(batch.features, batch.offsets)[..., 0].exp() for batch in samples.batches(checked)])
    judge.bias += calibration(errors, expected)
    return judge


def _check(examples: Examples, settings: ClosedFormSettings) -> None:
    landmarks = examples.points.shape[1]
    require(
        isinstance(settings, LinearSettings) or landmarks <= MAX_PAPER_LANDMARKS,
        f"the paper's models keep all {FEATURES} features of a landmark, so they take at most {MAX_PAPER_LANDMARKS} "
        f"landmarks, not {landmarks}; use model=linear",
    )


def _solvers(settings: ClosedFormSettings) -> list[Solver]:
    """One for each stage, or one for all."""
    if isinstance(settings, SparseSettings):
        return [partial(fit_sparse, thetas=thetas, ridges=settings.ridges) for thetas in settings.thetas]
    if isinstance(settings, SdmSettings):
        return [partial(fit_sdm, energy=settings.energy, ridges=settings.ridges)]
    assert isinstance(settings, LinearSettings)
    return [partial(fit_linear, settings=settings)]


def _lend_errors(
    estimate: Estimate, truth: Tensor, folds: list[Tensor], share: float, generator: torch.Generator
) -> Estimate:
    """An image's starts soon converge on one shape. Adding others' errors keeps them different, and still realistic."""
    rows, shapes = torch.cat(folds), estimate.shapes.clone()
    errors = shapes - transform(invert(estimate.frames), truth)
    shapes[rows] += share * errors[rows[torch.randperm(len(rows), generator=generator).to(rows.device)]]
    return Estimate(estimate.frames, shapes)
