"""The training loop that the closed-form cascades share."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from lmk.backend import full_precision
from lmk.data.examples import Examples
from lmk.data.starts import draw_views
from lmk.errors import require
from lmk.features.constants import FEATURES, PATCH
from lmk.features.framing import CROP_STEP, MAX_CROP, Crop
from lmk.geometry import invert, transform
from lmk.progress import Observer, Progress, ignore
from lmk.regression.cascade import Cascade, Descriptor, Estimate, Stage
from lmk.regression.linear import fit_linear
from lmk.regression.paper import fit_sdm, fit_sparse
from lmk.regression.samples import Findings, Samples, Solver
from lmk.regression.settings import ClosedFormSettings, LinearSettings, SdmSettings, SparseSettings

MAX_PAPER_LANDMARKS = 128  # whose dense covariance is 1 GB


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
    mean, patches = examples.mean, [patch * examples.size for patch in settings.patches]
    crop = _plan_crop(examples.reach, patches)
    descriptors = [Descriptor.planned(patch, crop) for patch in patches]

    fold_of = examples.deal(settings.folds, generator)  # first, so that other starts keep the same folds
    views = draw_views(examples, examples.size, settings.starts, generator)
    fold_of_view = fold_of.repeat_interleave(views.per_image)
    folds = [(fold_of_view == fold).nonzero()[:, 0].to(device) for fold in fold_of.unique()]
    held_out, truth = (fold_of == 0).nonzero()[:, 0], views.truth.to(device)
    depth = 1 + max(each.level for each in descriptors)
    levels = crop.cut_pyramids(examples.images, examples.boxes.to(device), depth, observer)

    def stage_samples(descriptor: Descriptor, estimate: Estimate) -> Samples:
        def describe(rows: Tensor) -> Tensor:
            return descriptor(crop, levels, rows // views.per_image, Estimate(*(part[rows] for part in estimate)))

        targets = transform(invert(estimate.frames), truth) - estimate.shapes
        return Samples(describe, estimate.shapes - mean.to(device), targets.flatten(1), folds)

    def run(solvers: list[Solver], task: str) -> Cascade:
        cascade, refits = Cascade(mean, crop, examples.aligns).to(device), []
        estimate = cascade.start(views.frames.to(device))
        observer(Progress(task, 0, len(solvers)))
        for descriptor, solver in zip(descriptors, solvers, strict=True):
            estimate = cascade.align(estimate)
            if settings.borrowed_error and cascade.stages:
                estimate = cascade.align(_lend_errors(estimate, truth, folds[1:], settings.borrowed_error, generator))
            fit = solver(stage_samples(descriptor, estimate))
            cascade.stages.append(Stage(descriptor, fit.head))
            estimate = Estimate(estimate.frames, estimate.shapes + fit.moves.unflatten(1, (-1, 2)))
            if fit.findings:
                plain = estimate.in_box_units()[:: views.per_image].cpu()
                observer(examples.validated(cascade.stage_names[-1], held_out, plain[held_out]))
                observer(StageSolved(len(cascade.stages), mean, fit.findings))
            if fit.refit:
                refits.append(fit.refit)
            observer(Progress(task, len(cascade.stages), len(solvers)))
        return run(refits, "refitting to all images") if refits else cascade

    observer(examples.validated("start", held_out, mean.expand(len(held_out), -1, -1)))
    with torch.no_grad(), full_precision(device):
        return run(_solvers(settings), "training stages")


def _check(examples: Examples, settings: ClosedFormSettings) -> None:
    landmarks = examples.points.shape[1]
    require(
        isinstance(settings, LinearSettings) or landmarks <= MAX_PAPER_LANDMARKS,
        f"the paper's models keep all {FEATURES} features of a landmark, so they take at most {MAX_PAPER_LANDMARKS} "
        f"landmarks, not {landmarks}; use model=linear",
    )


def _solvers(settings: ClosedFormSettings) -> list[Solver]:
    if isinstance(settings, SparseSettings):
        return [partial(fit_sparse, thetas=thetas, ridges=settings.ridges) for thetas in settings.thetas]
    if isinstance(settings, SdmSettings):
        return [partial(fit_sdm, energy=settings.energy, ridges=settings.ridges)] * len(settings.patches)
    assert isinstance(settings, LinearSettings)
    return [partial(fit_linear, settings=settings)] * len(settings.patches)


def _lend_errors(
    estimate: Estimate, truth: Tensor, folds: list[Tensor], share: float, generator: torch.Generator
) -> Estimate:
    """An image's starts soon converge on one shape. Adding others' errors keeps them different, and still realistic."""
    rows, shapes = torch.cat(folds), estimate.shapes.clone()
    errors = shapes - transform(invert(estimate.frames), truth)
    shapes[rows] += share * errors[rows[torch.randperm(len(rows), generator=generator).to(rows.device)]]
    return Estimate(estimate.frames, shapes)


def _plan_crop(reach: float, patches: list[float]) -> Crop:
    """It holds nearly every shape with room for its patches, as sharp as the smallest patch can use."""
    extent = 2 * reach + max(patches) / 2
    return Crop(extent, min(CROP_STEP * math.ceil(extent / min(patches) * PATCH / CROP_STEP), MAX_CROP))
