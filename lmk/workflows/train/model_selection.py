"""``model=auto``: training the models that suit the data, and keeping the one that cross-validates best."""

import shlex
import time
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.errors import LmkError, require, warn
from lmk.heatmap.backbone import pretrained_backbone
from lmk.pipeline.landmarker import Landmarker, run_stages
from lmk.training.examples import Examples
from lmk.training.run import Run
from lmk.workflows.config.composition import compose_config
from lmk.workflows.config.settings import TrainJob, model_settings, read_job
from lmk.workflows.train.deep import DeepSettings
from lmk.workflows.train.trainers import AutoSettings, Trained, model_kinds

_NEURAL_FROM = 300  # instances. With fewer, a neural cascade overfits
_DEEP_UP_TO = 1000
_MARGIN = 0.02  # a later candidate is slower to run, so it must be better by this share


@dataclass
class _Candidate:
    text: str
    name: str
    settings: Any
    errors: Tensor  # (N, K) in pixels; NaN until an instance has been held out
    trained: Trained | None = None  # on the first fold
    seconds: float = 0  # of its last training

    @property
    def instance_errors(self) -> Tensor:
        errors = self.errors.nanmean(1)
        return errors[~errors.isnan()]

    @property
    def error(self) -> float:
        return float(self.instance_errors.mean().nan_to_num(torch.inf))


def select_model(examples: Examples, settings: AutoSettings, run: Run) -> Trained:
    """Every candidate meets the same folds. No training begins once the time is up, nor a round that would overrun."""
    deadline = time.monotonic() + 60 * settings.minutes
    candidates, skipped = _candidates(examples, settings), []

    def has_time(seconds: float) -> bool:
        return bool(run.distributed.broadcast(time.monotonic() + seconds < deadline))

    for number, candidate in enumerate(candidates):
        if number and not has_time(0):
            skipped.append(candidate.text)
        else:
            candidate.trained = _validate(candidate, examples, replace(run, prefix=f"candidate-{number}-0-"))
    candidates, folds = [each for each in candidates if each.trained], 1
    most = min(settings.folds, examples.grouped.count) if len(candidates) > 1 else 1
    while folds < most and not _is_clear(candidates) and has_time(sum(each.seconds for each in candidates)):
        for number, candidate in enumerate(candidates):
            held_out = replace(examples, validation_fold=folds)
            _validate(candidate, held_out, replace(run, prefix=f"candidate-{number}-{folds}-"))
        folds += 1

    best = candidates[0]
    for candidate in candidates[1:]:
        best = candidate if candidate.error < (1 - _MARGIN) * best.error else best
    assert best.trained is not None
    selection = _explained(best, candidates, skipped, folds, settings)
    return best.trained._replace(selection=selection, cross_validated=best.errors if folds > 1 else None)


def _candidates(examples: Examples, settings: AutoSettings) -> list[_Candidate]:
    """From the quickest to run."""
    count = len(examples.boxes)
    suited = ["linear", *["fast"] * (examples.boxed and count >= _NEURAL_FROM)]
    suited += ["deep"] * (count <= _DEEP_UP_TO and not (examples.boxed and examples.crowded))  # it has no locator
    candidates = []
    for text in settings.candidates or suited:
        name, *overrides = shlex.split(text) or [""]
        require(name not in ("auto", "finetune"), f"model.candidates: {name} cannot be one; name models such as linear")
        options = [f"model={name}", "data=custom", f"model.folds={settings.folds}", *overrides]
        chosen = model_settings(read_job(TrainJob, compose_config("train", options), overrides))
        if isinstance(chosen, DeepSettings) and not settings.candidates:
            try:
                pretrained_backbone(chosen.heatmap.backbone)
            except LmkError as error:
                warn(f"model=auto leaves out one candidate: {error}")
                continue
        candidates.append(_Candidate(text, name, chosen, torch.full(examples.points.shape[:2], torch.nan)))
    return candidates


def _validate(candidate: _Candidate, examples: Examples, run: Run) -> Trained:
    began = time.monotonic()
    trained = model_kinds()[candidate.name].train(examples, candidate.settings, run)
    rows = trained.held_out
    if trained.stages:
        points = trained.stages[-1].points
    else:
        part = examples[rows]
        model = Landmarker(trained.method, None, Annotations(part.images, part.points).scheme, False, {}, None)
        points = [*run_stages(model, list(part.images), part.boxes).values()][-1][0]
    truth = examples.labelled(examples.points)[rows]
    candidate.errors[rows] = (points.nan_to_num(torch.inf) - truth).norm(dim=2)
    candidate.seconds = time.monotonic() - began
    return trained


def _is_clear(candidates: list[_Candidate]) -> bool:
    """Whether the best is ahead of every other by three standard errors of their paired differences."""
    errors = torch.stack([each.errors.nanmean(1) for each in candidates])
    errors = errors[:, ~errors.isnan().any(0)]
    best = int(errors.mean(1).argmin())
    gaps = torch.cat([errors[:best], errors[best + 1 :]]) - errors[best]
    return gaps.shape[1] >= 8 and bool((gaps.mean(1) > 3 * gaps.std(1) / gaps.shape[1] ** 0.5).all())


def _explained(
    best: _Candidate, tried: list[_Candidate], skipped: list[str], folds: int, settings: AutoSettings
) -> dict[str, Any]:
    errors = {each.text: float(f"{min(each.error, 1e9):.3g}") for each in tried}
    count = len(best.instance_errors)
    others = " and ".join(f"{error} px for {text}" for text, error in errors.items() if text != best.text)
    reason = f"model=auto chose {best.text}: its error on {count} held-out instance{'s' * (count > 1)}"
    reason += f", in {folds} of {settings.folds} folds, is {errors[best.text]} px" + f", against {others}" * bool(
        others
    )
    reason += ". Those are too close to call, and it runs faster" * (errors[best.text] > min(errors.values()))
    reason += f". model.minutes={settings.minutes:g} left no time for {' or '.join(skipped)}" * bool(skipped)
    return {"model": best.name, "errors": errors, "folds": folds, "reason": reason + "."}
