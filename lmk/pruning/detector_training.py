"""Training S1. All landmarks' cascades grow a level at a time, so that one scan mines negatives for them all."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from lmk.augment.transfers import upload
from lmk.boosting.adaboost import boost, boosting_bytes, patch_scores
from lmk.boosting.detectors import Detectors, Learners, is_accepted
from lmk.features.haar import random_features
from lmk.progress import Progress
from lmk.pruning.descriptors import Scene
from lmk.pruning.pruner import Proposer
from lmk.pruning.samples import AugmentedSamples
from lmk.pruning.settings import DetectorSettings
from lmk.training.run import Run

_NEAREST_NEGATIVE, _FARTHEST_SHIFT = 5, 8  # pixels from the truth
_NEGATIVES = 2  # for each sample and level
_NEGLIGIBLE = -30.0  # the log weight of a sample that counts only if there are no others


@dataclass(frozen=True)
class LevelBoosted:
    """Sent to the observer after each level, numbered from 1, with means over the landmarks."""

    number: int
    first_learner: int
    losses: list[float]  # after each of its learners
    recall: float  # of the validation positives, the share that pass this level and all before it


def train_proposer(
    training: AugmentedSamples,
    validation: AugmentedSamples,
    origins: Tensor,
    span: int,
    settings: DetectorSettings,
    generator: torch.Generator,
    run: Run,
) -> Proposer:
    """Each process boosts its share of the landmarks, and scans its share of the samples."""
    observer, distributed = run.observer, run.distributed.sharing(len(origins))
    landmarks, window, device = len(origins), settings.window, origins.device
    positives, checks = (_Positives(samples, window) for samples in (training, validation))
    negatives, rivals = _shifted(training, generator)
    levels, thresholds = list[Learners](), list[Tensor]()
    for number, rounds in enumerate(settings.levels):
        features = upload(random_features(settings.features, window, generator), device)
        boosted, limits = [], []
        for k in filter(distributed.takes, range(landmarks)):
            observer(Progress("boosting S1", number * landmarks + k, len(settings.levels) * landmarks))
            patches = positives.patches(k), training.patches(negatives[:, k], window)
            # Logistic weights: how likely a wrong window is to beat the true one. Unlike exp(-score), they are bounded.
            log_weights = torch.nn.functional.logsigmoid(rivals[:, k] - positives.scores[k])
            weights = (
                log_weights.masked_fill(~positives.alive[k], 3 * _NEGLIGIBLE),
                log_weights.repeat_interleave(_NEGATIVES),
            )
            level = boost(patches, weights, features, rounds, settings.smoothing)
            positives.scores[k] += patch_scores(level.learners, patches[0])
            checks.scores[k] += patch_scores(level.learners, checks.patches(k))
            boosted.append(level)
            living = positives.scores[k].masked_fill(~positives.alive[k], torch.nan)  # indexing by a mask would wait
            limits.append(living.nanquantile(1 - settings.recall) - 1e-3)
        own = *zip(*(level.learners for level in boosted), strict=True), [level.losses for level in boosted], limits
        *learners, all_losses, all_limits = (distributed.gathered(torch.stack(list(each)), landmarks) for each in own)
        levels.append(Learners(*learners))
        thresholds.append(all_limits)
        for each in positives, checks:
            each.scores = distributed.gathered(distributed.share(each.scores), landmarks)
            each.alive &= each.scores >= thresholds[-1][:, None]

        proposer = Proposer(Detectors.joined(window, levels, thresholds), origins, span, settings.keep)
        *losses, recall = torch.cat([all_losses.mean(0), checks.alive.float().mean()[None]]).cpu().tolist()
        observer(LevelBoosted(number + 1, sum(settings.levels[:number]), losses, recall))
        if number + 1 < len(settings.levels):
            negatives, rivals = _mined(training, proposer, generator, run)
    observer(Progress("boosting S1", len(levels) * landmarks, len(levels) * landmarks))
    return proposer


def proposer_bytes(samples: int, landmarks: int, settings: DetectorSettings) -> int:
    """What ``train_proposer`` holds beside the samples, while it boosts."""
    boosting = boosting_bytes((1 + _NEGATIVES) * samples, settings.window, settings.features)
    return boosting + samples * (12 * max(settings.levels) + 60 * _NEGATIVES * landmarks)


class _Positives:
    """The windows on the true points, and how they fare in the cascade so far."""

    def __init__(self, samples: AugmentedSamples, window: int) -> None:
        self._samples, self._window = samples, window
        self.scores = samples.truth.new_zeros(samples.truth.shape[1], len(samples))
        self.alive = torch.ones_like(self.scores, dtype=torch.bool)

    def patches(self, landmark: int) -> Tensor:
        return self._samples.patches(self._samples.truth[:, landmark, None].round().long(), self._window)


def _uniform(samples: AugmentedSamples, generator: torch.Generator) -> Tensor:
    shape = *samples.truth.shape[:2], _NEGATIVES
    return upload(torch.rand(shape, generator=generator, dtype=torch.float32), samples.truth.device)


def _shifted(samples: AugmentedSamples, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """The first level's ``(V, K, n, 2)`` negatives, and their ``(V, K)`` scores, all 0 so far."""
    angle = _uniform(samples, generator) * math.tau
    reach = _NEAREST_NEGATIVE + _uniform(samples, generator) * (_FARTHEST_SHIFT - _NEAREST_NEGATIVE)
    shifts = torch.stack([reach * angle.cos(), reach * angle.sin()], 3)
    return (samples.truth[:, :, None] + shifts).round().long(), torch.zeros_like(angle[..., 0])


def _mined(
    samples: AugmentedSamples, proposer: Proposer, generator: torch.Generator, run: Run
) -> tuple[Tensor, Tensor]:
    """Wrong windows that the cascade still accepts, drawn in proportion to exp(score).

    Returns:
        Those, ``(V, K, n, 2)``, and the ``(V, K)`` log of the sum of exp(score) over all wrong windows.
    """
    draws = _uniform(samples, generator)
    steps = torch.arange(proposer.span, device=draws.device)

    def mine(scene: Scene, rows: slice) -> tuple[Tensor, Tensor]:
        across, down = ((proposer.origins - samples.truth[rows])[..., None] + steps).square().unbind(2)
        near = (down[..., None] + across[:, :, None] < _NEAREST_NEGATIVE**2).flatten(2)
        scores = proposer.scan(scene).masked_fill_(near, -torch.inf)
        top = scores.amax(2, keepdim=True)
        running = scores.sub_(top).clamp_(min=_NEGLIGIBLE).exp_().cumsum_(2)
        places = torch.searchsorted(running, draws[rows] * running[..., -1:], right=True).clamp(max=near.shape[2] - 1)
        return places, torch.where(is_accepted(top), top + running[..., -1:].log(), _NEGLIGIBLE)[..., 0]

    places, totals = samples.map(mine, run)
    return proposer.pixels(places), totals
