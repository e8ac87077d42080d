"""Training a cascade's judge: is the object there, and how far off is each landmark?"""

import math
from collections import deque
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional

from lmk.backend import batch_size
from lmk.data.examples import Decoys
from lmk.geometry import affine
from lmk.progress import Observer, Progress
from lmk.regression.cascade import Cascade
from lmk.regression.copies import Copier, Copies
from lmk.regression.heads import NeuralHead
from lmk.regression.network import Network, descend
from lmk.regression.settings import NeuralSettings
from lmk.regression.views import Attempts, Views, gathered

# Mean errors, in shape sizes. Up to the first, the object counts as found; from the second on, as not there.
_FOUND, _LOST = 0.08, 0.16
_LOST_WEIGHT = 0.1  # of such a view, in learning the errors
_DECOY_SCALES = 0.25, 1.3
_DECOY_REACH = 1.1  # box sides
_TRUSTED_FROM = 30  # with this many validation instances, a landmark's own scale counts as much as the common one


def fit_judge(
    cascade: Cascade,
    copier: Copier,
    rows: Tensor,
    decoys: Decoys | None,
    settings: NeuralSettings,
    generator: torch.Generator,
    observer: Observer,
) -> NeuralHead:
    """Every view is labelled by where the cascade ends, so a decoy from which it reaches the instance is a find."""
    examples, plan, device = copier.examples, settings.judge, cascade.mean.device
    true_rows = copier.choose(rows, plan.copies, generator)
    false = _mixed_decoys(rows, decoys, plan.decoys, generator)
    chosen, frames = (
        torch.cat([true_rows, false.rows]),
        torch.cat([copier.draw_frames(plan.copies, generator), false.frames]),
    )
    order = torch.randperm(len(chosen), generator=generator)

    def batches() -> Iterator[Views]:
        for start in range(0, len(order), copier.at_once):
            some = order[start : start + copier.at_once]
            observer(Progress("copying for the judge", start + len(some), len(order)))
            copies = copier.fresh(chosen[some], generator, frames[some])
            attempts = Attempts.draw(copies, examples, settings.starts, generator)
            steps = cascade.steps(copies.crops, cascade.start(attempts.frames), index=attempts.copy)
            yield attempts.views(cascade, *deque(steps, 1)[0])

    views, whitener = gathered(batches(), len(order) * settings.starts.per_image, settings.dimensions)
    errors = views.targets.norm(dim=2).nan_to_num(torch.inf) / examples.size
    found = ((_LOST - errors.mean(1)) / (_LOST - _FOUND)).clamp(0, 1)
    errors, weights = errors.clamp(1e-4, 2 * _LOST), found.clamp(min=_LOST_WEIGHT)
    usual = float((errors.mean(1) * weights).sum() / weights.sum())

    def loss(rows: Tensor, outputs: Tensor) -> Tensor:
        log_errors, votes = outputs.unbind(2)
        misfit = log_errors + errors[rows] / usual * (-log_errors).clamp(max=8).exp()  # least at the mean error
        presence = functional.binary_cross_entropy_with_logits(votes.mean(1), found[rows])
        return (misfit.mean(1) * weights[rows]).mean() + presence

    sites = list(cascade)[-1].head.sites
    sites = torch.arange(len(cascade.mean), device=device) if sites is None else sites.clone()
    network = Network(whitener, sites, len(cascade.mean), plan.local, plan.width, generator)
    descend(network, views.features, views.offsets, loss, settings.descent, generator, "training the judge", observer)
    judge = network.finished(1.0)
    judge.out.bias[:, ::2] += math.log(usual * examples.size)
    return judge


def calibrate(cascade: Cascade, checks: Copies) -> None:
    """Scale each landmark's expected error to its true mean on instances that nothing was trained on."""
    assert cascade.judge is not None
    verdicts = [cascade.verdict(crops) for crops in checks.crops.split(batch_size(checks.crops.device))]
    shapes, _, expected = (torch.cat(parts) for parts in zip(*verdicts, strict=True))
    ratios = (shapes - checks.truth).norm(dim=2).mean(0) / expected.mean(0)
    trust = len(shapes) / (len(shapes) + _TRUSTED_FROM)
    cascade.judge.out.bias[:, ::2] += ratios.mean().lerp(ratios, trust).clamp(min=1e-3).log()


def _mixed_decoys(rows: Tensor, given: Decoys | None, count: int, generator: torch.Generator) -> Decoys:
    """Up to two thirds are the given ones that lie on these rows. The rest lie anywhere, turned any way."""
    lots = torch.rand(count, 4, generator=generator)
    least, most = _DECOY_SCALES
    scale, angle = least * (most / least) ** lots[:, 0], (2 * lots[:, 1] - 1) ** 3 * math.pi
    frames = affine(scale * angle.cos(), (2 * lots[:, 2:] - 1) * _DECOY_REACH, scale * angle.sin())
    chosen = rows[torch.randint(len(rows), [count], generator=generator)]
    if given is not None:
        usable = torch.isin(given.rows, rows).nonzero()[:, 0]
        usable = usable[torch.randperm(len(usable), generator=generator)[: 2 * count // 3]]
        chosen[: len(usable)], frames[: len(usable)] = given.rows[usable], given.frames[usable]
    return Decoys(chosen, frames)
