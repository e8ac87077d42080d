"""Training a boosted locator: a level at a time, each against the wrong windows that the earlier ones accept."""

import torch
from torch import Tensor

from lmk.augment.transfers import upload
from lmk.boosting.adaboost import boost, boosting_bytes, patch_scores
from lmk.boosting.detectors import Detectors, Learners
from lmk.features.haar import random_features
from lmk.locate.boosted.mining import WindowSampler, sampling_bytes
from lmk.locate.settings import BoostingSettings
from lmk.progress import Progress
from lmk.training.examples import Examples
from lmk.training.run import Run, Tensors

_FEWEST_NEGATIVES = 16  # with fewer left, the cascade is complete


def train_boosted(
    examples: Examples, settings: BoostingSettings, rows: Tensor, generator: torch.Generator, run: Run, room: float
) -> Tensors:
    """The ``state_dict`` of its detectors, and the ``rows`` and ``frames`` of wrong windows that they still accept."""
    levels, thresholds, detectors, device, observer = list[Learners](), list[Tensor](), None, run.device, run.observer
    sampler = WindowSampler(examples, settings, rows, run, room)
    # Each level learns from one half of the positives, and takes its threshold from all.
    positives = sampler.positives(rows, 2 * settings.samples, generator)
    scores = torch.zeros(len(positives), device=device)
    negatives = sampler.mine(rows, None, settings.samples, generator)
    for number, rounds in enumerate(settings.levels):
        if levels and len(negatives.scores) < _FEWEST_NEGATIVES:
            break
        observer(Progress("boosting the locator", number, len(settings.levels)))
        half = upload(torch.randperm(len(positives), generator=generator)[: settings.samples], device)
        features = upload(random_features(settings.features, settings.window, generator), device)
        weights = _logistic_weights(scores[half], negatives.scores)
        patches = positives[half], negatives.patches
        level = boost(patches, weights, features, rounds, settings.smoothing, run.distributed).learners
        scores += patch_scores(level, positives)
        levels.append(Learners(*(part[None] for part in level)))
        thresholds.append(scores.quantile(1 - settings.recall)[None] - 1e-3)
        passed = (scores >= thresholds[-1]).nonzero()[:, 0]
        positives, scores = positives[passed], scores[passed]
        detectors = Detectors.joined(settings.window, levels, thresholds)
        negatives = sampler.mine(rows, detectors, settings.samples, generator)
    observer(Progress("boosting the locator", len(levels), len(levels)))
    assert detectors is not None
    return {**detectors.state_dict(), "rows": negatives.rows, "frames": negatives.frames}


def boosted_bytes(settings: BoostingSettings) -> int:
    patches = 2 * settings.samples
    boosting = boosting_bytes(patches, settings.window, settings.features) + 12 * patches * max(settings.levels)
    return 2 * patches * settings.window**2 + max(boosting, sampling_bytes(settings))


def _logistic_weights(positive: Tensor, negative: Tensor) -> tuple[Tensor, Tensor]:
    """Log weights under the logistic loss, which a mislabelled window cannot dominate as it would exp(score)."""
    middle = (positive.quantile(0.1) + negative.quantile(0.9)) / 2
    return torch.nn.functional.logsigmoid(middle - positive), torch.nn.functional.logsigmoid(negative - middle)
