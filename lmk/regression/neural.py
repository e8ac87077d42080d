"""Training a cascade of non-linear heads. Each stage learns from fresh copies, moved by the stages before it."""

from collections.abc import Iterator

import torch
from torch import Tensor

from lmk.backend import batch_size, full_precision
from lmk.data.examples import Examples
from lmk.features.framing import Crop
from lmk.geometry import farthest_points
from lmk.progress import Observer, Progress, ignore
from lmk.regression.cascade import Cascade, Descriptor, Estimate, Stage
from lmk.regression.copies import Copier, Copies
from lmk.regression.network import Network, descend
from lmk.regression.settings import NeuralSettings
from lmk.regression.views import Attempts, Views, gathered

_USUAL_REACH = 0.75  # of shapes that fit their boxes


def train_neural(
    examples: Examples,
    settings: NeuralSettings,
    device: torch.device,
    seed: int,
    observer: Observer = ignore,
) -> Cascade:
    """The validation photos are never trained on."""
    generator = torch.Generator().manual_seed(seed)
    held_out = examples.deal(settings.folds, generator) == 0
    rows, checked = (~held_out).nonzero()[:, 0], held_out.nonzero()[:, 0]
    crop = Crop(settings.extent * max(examples.reach / _USUAL_REACH, 1), settings.crop)
    with torch.no_grad(), full_precision(device):
        copier = Copier(examples, crop, settings.copying, device, observer)
        cascade, checks = Cascade(examples.mean, crop, examples.aligns).to(device), copier.plain(checked)
        observer(examples.validated("start", checked, examples.mean.expand(len(checked), -1, -1)))
        for _ in settings.patches:
            cascade.stages.append(fit_stage(cascade, copier, rows, settings, generator, observer))
            shapes = torch.cat([cascade(crops) for crops in checks.crops.split(batch_size(device))])
            observer(examples.validated(cascade.stage_names[-1], checked, shapes))
    return cascade


def fit_stage(
    cascade: Cascade,
    copier: Copier,
    rows: Tensor,
    settings: NeuralSettings,
    generator: torch.Generator,
    observer: Observer,
) -> Stage:
    """The next stage of the cascade, from copies of these instances."""
    number, device, examples = len(cascade.stages), cascade.mean.device, copier.examples
    name = f"stage {number + 1} of {len(settings.patches)}"
    descriptor = Descriptor.planned(settings.patches[number] * examples.size, cascade.crop)
    sites = farthest_points(examples.mean, settings.sites[number]).to(device)
    chosen = copier.choose(rows, settings.copies[number], generator)

    def views_of(copies: Copies) -> Views:
        attempts = Attempts.draw(copies, examples, settings.starts, generator)
        levels, estimate = cascade.pyramid(copies.crops, descriptor), cascade.start(attempts.frames)
        for stage in cascade:
            estimate = cascade.advance(stage, levels, attempts.copy, estimate)[0]
        estimate = cascade.align(estimate)
        if cascade.stages:  # they know these instances, so their errors are smaller than on new ones
            shares = 2 * settings.borrowed_error * torch.rand(len(attempts.copy), 1, 1, generator=generator)
            lent = shares.to(device) * attempts.moves(estimate).roll(1, 0)
            estimate = cascade.align(Estimate(estimate.frames, estimate.shapes - lent))
        return attempts.views(cascade, estimate, descriptor(cascade.crop, levels, attempts.copy, estimate, sites))

    def batches() -> Iterator[Views]:
        for start in range(0, len(chosen), copier.at_once):
            observer(Progress(f"copying for {name}", min(start + copier.at_once, len(chosen)), len(chosen)))
            yield views_of(copier.fresh(chosen[start : start + copier.at_once], generator))

    views, whitener = gathered(batches(), len(chosen) * settings.starts.per_image, settings.descent.dimensions)
    network = Network(whitener, sites, len(cascade.mean), settings.locals[number], settings.widths[number], generator)
    gain, weights = float(views.targets.norm(dim=2).mean()) + 1e-6, views.units.mean() / views.units

    def loss(moves: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
        squares = (moves - targets / gain).square()
        return ((squares[..., 0] + squares[..., 1] + 1e-4).sqrt().mean(1) * weights).mean()

    descend(network, [*views[:3], weights], loss, settings.descent, generator, f"training {name}", observer)
    return Stage(descriptor, network.finished(gain))
