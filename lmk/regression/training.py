"""The training loop that every cascade shares."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

import torch
from torch import Tensor

from lmk.backend import full_precision
from lmk.errors import require
from lmk.features.constants import FEATURES, PATCH
from lmk.features.crops import cut_each, pyramid
from lmk.geometry import box_to_image, invert, transform
from lmk.progress import Observer, Progress, ignore
from lmk.regression.cascade import CROP_STEP, MAX_CROP, MAX_LEVEL, Cascade, Crop, Descriptor, Estimate, Stage
from lmk.regression.linear import fit_linear
from lmk.regression.paper import fit_sdm, fit_sparse
from lmk.regression.samples import Findings, Fit, Samples
from lmk.regression.settings import CascadeSettings, LinearSettings, SdmSettings, SparseSettings
from lmk.regression.starts import draw_views, mirrored

MAX_PAPER_LANDMARKS = 128  # whose dense covariance is 1 GB
MAX_LANDMARKS = 2000
_IMAGES_AT_ONCE = 8


@dataclass(frozen=True)
class Examples:
    """N labelled instances, on the CPU."""

    images: Iterable[Tensor]  # one (1|3, H, W) for each; read once, so it may decode as it goes
    boxes: Tensor  # (N, 4)
    points: Tensor  # (N, K, 2)
    photos: Tensor  # (N,) from 0 up; instances of one photo stay in one fold
    mirror_order: Tensor | None  # (K,), each landmark's twin


@dataclass(frozen=True)
class StageTrained:
    """Sent to the observer for the start, and after each stage."""

    name: str
    mean: Tensor  # (K, 2), in box units
    held_out: Tensor  # (n,) instances whose shapes were moved only by regressors that never saw them
    points: Tensor  # (n, K, 2): where those now are, from their given boxes, in pixels
    findings: Findings | None


def train_cascade(
    examples: Examples, settings: CascadeSettings, device: torch.device, seed: int, observer: Observer = ignore
) -> Cascade:
    """Train the kind of cascade that the settings' class stands for."""
    _check(examples, settings)
    generator = torch.Generator().manual_seed(seed)
    to_image = box_to_image(examples.boxes)
    shapes = transform(invert(to_image), examples.points)
    order = examples.mirror_order if settings.starts.mirror else None
    mean = (shapes if order is None else torch.cat([shapes, mirrored(shapes, order)])).mean(0)
    span = float((mean.amax(0) - mean.amin(0)).max())
    aligns = len(mean) >= 3 and span > 0.01
    size = span if aligns else 1.0
    crop, descriptors = _plan_crop(shapes, [patch * size for patch in settings.patches])

    fold_of = _deal(examples.photos, settings.folds, generator)  # first, so that other starts keep the same folds
    views = draw_views(shapes, mean, size, order, settings.starts, generator)
    fold_of_view = fold_of.repeat_interleave(views.per_image)
    folds = [(fold_of_view == fold).nonzero()[:, 0].to(device) for fold in fold_of.unique()]
    cascade, truth = Cascade(mean, crop, aligns).to(device), views.truth.to(device)
    estimate = cascade.start(views.frames.to(device))

    def report(estimate: Estimate, held_out_folds: int, findings: Findings | None) -> None:
        held_out = (fold_of < held_out_folds).nonzero()[:, 0]
        points = transform(to_image, estimate.in_box_units()[:: views.per_image].cpu())
        observer(StageTrained(cascade.stage_names[-1], mean, held_out, points[held_out], findings))

    def stage_samples(descriptor: Descriptor, estimate: Estimate) -> Samples:
        def describe(rows: Tensor) -> Tensor:
            return descriptor(crop, levels, rows // views.per_image, Estimate(*(part[rows] for part in estimate)))

        targets = transform(invert(estimate.frames), truth) - estimate.shapes
        return Samples(describe, estimate.shapes - cascade.mean, targets.flatten(1), folds)

    with torch.no_grad(), full_precision(device):
        levels = _cut_pyramids(examples, crop, 1 + max(each.level for each in descriptors), device, observer)
        for number, descriptor in enumerate(descriptors):
            observer(Progress("training stages", number, len(descriptors)))
            estimate = cascade.align(estimate)
            fit = _fit(stage_samples(descriptor, estimate), settings, number)
            if number == 0:  # only now is it known which folds the solver holds out
                report(estimate, fit.held_out, None)
            cascade.stages.append(Stage(descriptor, fit.head))
            estimate = Estimate(estimate.frames, estimate.shapes + fit.moves.unflatten(1, (-1, 2)))
            report(estimate, fit.held_out, fit.findings)
        observer(Progress("training stages", len(descriptors), len(descriptors)))
    return cascade


def _check(examples: Examples, settings: CascadeSettings) -> None:
    require(len(examples.photos.unique()) >= 2, "training needs two or more different images, to validate on one")
    landmarks = examples.points.shape[1]
    require(landmarks <= MAX_LANDMARKS, f"{landmarks} landmarks are more than the limit of {MAX_LANDMARKS}; use fewer")
    require(
        isinstance(settings, LinearSettings) or landmarks <= MAX_PAPER_LANDMARKS,
        f"the paper's models keep all {FEATURES} features of a landmark, so they take at most {MAX_PAPER_LANDMARKS} "
        f"landmarks, not {landmarks}; use model=linear",
    )


def _fit(samples: Samples, settings: CascadeSettings, stage: int) -> Fit:
    if isinstance(settings, SparseSettings):
        return fit_sparse(samples, settings.thetas[stage], settings.ridges)
    if isinstance(settings, SdmSettings):
        return fit_sdm(samples, settings.energy, settings.ridges)
    assert isinstance(settings, LinearSettings)
    return fit_linear(samples, settings)


def _plan_crop(shapes: Tensor, patches: list[float]) -> tuple[Crop, list[Descriptor]]:
    """A crop that holds nearly every shape with room for its patches, as sharp as the smallest patch can use."""
    reach = float(shapes.abs().amax((1, 2)).quantile(0.99))
    extent = 2 * reach + max(patches) / 2
    size = min(CROP_STEP * math.ceil(extent / min(patches) * PATCH / CROP_STEP), MAX_CROP)
    # A frame's pixels lie 1.4 to 2.8 of its level's apart. Blur costs more accuracy than a little aliasing does.
    levels = [math.floor(math.log2(patch / PATCH * size / extent) - 0.5) for patch in patches]
    descriptors = [
        Descriptor(patch, min(max(level, 0), MAX_LEVEL)) for patch, level in zip(patches, levels, strict=True)
    ]
    return Crop(extent, size), descriptors


def _deal(photos: Tensor, folds: int, generator: torch.Generator) -> Tensor:
    """Each instance's fold."""
    return (torch.randperm(int(photos.max()) + 1, generator=generator) % folds)[photos]


def _cut_pyramids(examples: Examples, crop: Crop, count: int, device: torch.device, observer: Observer) -> list[Tensor]:
    """All that training keeps of the images."""
    total, images, windows = len(examples.boxes), iter(examples.images), crop.windows(examples.boxes.to(device))
    sides = [crop.size >> level for level in range(count)]
    levels = [torch.empty(total, side, side, dtype=torch.int16, device=device) for side in sides]
    for start in range(0, total, _IMAGES_AT_ONCE):
        rows = slice(start, start + _IMAGES_AT_ONCE)
        crops = cut_each(list(islice(images, _IMAGES_AT_ONCE)), windows[rows], crop.size)
        for level, copies in zip(levels, pyramid(crops, count), strict=True):
            level[rows] = copies
        observer(Progress("reading images", min(rows.stop, total), total))
    return levels
