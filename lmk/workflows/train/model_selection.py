"""``model=auto``: training the models that suit the data, and keeping the one that cross-validates best."""

import shlex
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.errors import LmkError, require, warn
from lmk.geometry import box_to_image, transform
from lmk.heatmap.backbone import pretrained_backbone
from lmk.pipeline.landmarker import Landmarker
from lmk.training.examples import Examples
from lmk.training.run import Run
from lmk.workflows.config.composition import compose_config
from lmk.workflows.config.settings import TrainJob, model_settings, read_job
from lmk.workflows.train.deep import DeepSettings
from lmk.workflows.train.expectation import named_as_frames
from lmk.workflows.train.trainers import AutoSettings, Trained, model_kinds


class _Suited(NamedTuple):
    name: str
    handicap: float  # on its error, where too little is held out to tell. Such data usually needs a network
    suits: Callable[[Examples], bool]


_FAILED = 5  # a network has failed if a cascade is this many times better, however few the cases

# From the quickest to run. With under 300 instances a neural cascade overfits, and deep has no locator.
_SUITED = [
    _Suited("linear", _FAILED, lambda data: True),
    _Suited("fast", _FAILED, lambda data: data.boxed and len(data.boxes) >= 300),
    _Suited("unet", 1, lambda data: _are_animals(data)),
    _Suited("deep", 1.2, lambda data: len(data.boxes) <= 1000 and not (data.boxed and data.crowded)),
]
_FEWEST_FOR_UNET, _OFTEN_HIDDEN = 20, 0.03  # instances; a share of their points
_MARGIN = 0.02  # a later candidate is slower to run, so it must be better by this share
_ENOUGH = 20  # independent held-out cases, from which their mean error decides
_FRAMES = 10  # of a video count as one case, since neighbours fail together
_FEWEST_FOR_CLEAR = 8  # cases, to stop before the last fold
_LEVEL = 0.01  # of the paired t-test by which one candidate is clearly ahead of another


@dataclass
class _Candidate:
    text: str
    name: str
    settings: Any
    errors: Tensor  # (N, K) in pixels; NaN until an instance has been held out
    trained: Trained | None = None  # on the first fold
    seconds: float = 0  # of its last training

    @property
    def handicap(self) -> float:
        return next((each.handicap for each in _SUITED if each.name == self.name), _FAILED)

    @property
    def instance_errors(self) -> Tensor:
        errors = self.errors.nanmean(1)
        return errors[~errors.isnan()]

    @property
    def error(self) -> float:
        return float(self.instance_errors.mean().nan_to_num(torch.inf))


def _are_animals(data: Examples) -> bool:
    """Frames of a video, several in an image, or limbs that hide: enough for a network that starts from nothing."""
    hides = data.known is not None and data.known.float().mean() < 1 - _OFTEN_HIDDEN
    several = data.crowded and len(data.boxes) <= 1000
    frames = data.grouped.has_video or named_as_frames(data.images)
    return len(data.boxes) >= _FEWEST_FOR_UNET and bool(frames or several or hides)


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
    could_tell = len(_cases(examples).unique()) >= _ENOUGH or len({each.handicap for each in candidates}) == 1
    most = min(settings.folds, examples.grouped.count) if len(candidates) > 1 and could_tell else 1
    while folds < most and not _is_clear(candidates, examples) and has_time(sum(each.seconds for each in candidates)):
        for number, candidate in enumerate(candidates):
            held_out = replace(examples, validation_fold=folds)
            _validate(candidate, held_out, replace(run, prefix=f"candidate-{number}-{folds}-"))
        folds += 1

    best, by_habit = _choice(candidates, examples)
    assert best.trained is not None
    selection = _explained(best, by_habit, candidates, skipped, folds, settings)
    return best.trained._replace(selection=selection, cross_validated=best.errors if folds > 1 else None)


def _candidates(examples: Examples, settings: AutoSettings) -> list[_Candidate]:
    suited = [each.name for each in _SUITED if each.suits(examples)]
    candidates = []
    for text in settings.candidates or suited:
        name, *overrides = shlex.split(text) or [""]
        require(name not in ("auto", "finetune"), f"model.candidates: {name} cannot be one; name models such as linear")
        options = [f"model={name}", "data=custom", f"model.folds={settings.folds}", *overrides]
        chosen = model_settings(read_job(TrainJob, compose_config("train", options)))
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
        model = Landmarker(trained.method, None, Annotations(part.images, part.points).scheme, {}, None)
        points = torch.cat([each.points for each in model.predict(list(part.images), part.boxes)])
    truth = examples.labelled(examples.points)[rows]
    unplaced = (examples.points[rows] - transform(box_to_image(examples.boxes[rows]), examples.mean[None])).norm(dim=2)
    errors = examples.errors(points, truth)  # a point that it does not place costs what the mean shape's would
    candidate.errors[rows] = errors.where(points.isfinite().all(2) | truth.isnan().any(2), unplaced)
    candidate.seconds = time.monotonic() - began
    return trained


def _choice(candidates: list[_Candidate], examples: Examples) -> tuple[_Candidate, bool]:
    """The best, and whether it is only the kind that such data usually needs, since too little was held out to tell."""
    best = candidates[0]
    for candidate in candidates[1:]:
        best = candidate if candidate.error < (1 - _MARGIN) * best.error else best
    usual = min(candidates, key=lambda each: each.error * each.handicap)
    errors = _case_errors([best, usual], examples)
    by_habit = usual.handicap < best.handicap and errors.shape[1] < _ENOUGH and not _is_ahead(*errors)
    return usual if by_habit else best, by_habit


def _cases(examples: Examples) -> Tensor:
    """``(N,)``: each instance's independent case, which is a photo or some frames."""
    grouping = examples.grouped
    return torch.where(grouping.times < 0, grouping.groups, -1 - grouping.times // _FRAMES)


def _case_errors(candidates: list[_Candidate], examples: Examples) -> Tensor:
    """``(C, n)``: each one's mean error on each case that was held out."""
    errors = torch.stack([each.errors.nanmean(1) for each in candidates])
    rows = ~errors.isnan().any(0)
    _, numbers, counts = _cases(examples)[rows].unique(return_inverse=True, return_counts=True)
    return torch.zeros(len(errors), len(counts)).index_add_(1, numbers, errors[:, rows]) / counts


def _is_ahead(errors: Tensor, others: Tensor) -> bool:
    from scipy.special import stdtrit  # slow to import

    gaps, count = others - errors, len(errors)
    return count > 2 and bool(gaps.mean() > float(stdtrit(count - 1, 1 - _LEVEL)) * gaps.std() / count**0.5)


def _is_clear(candidates: list[_Candidate], examples: Examples) -> bool:
    """Whether further folds would not change the choice."""
    best, *others = sorted(_case_errors(candidates, examples), key=lambda errors: float(errors.mean()))
    return len(best) >= _FEWEST_FOR_CLEAR and all(_is_ahead(best, each) for each in others)


def _explained(
    best: _Candidate, by_habit: bool, tried: list[_Candidate], skipped: list[str], folds: int, settings: AutoSettings
) -> dict[str, Any]:
    errors = {each.text: float(f"{min(each.error, 1e9):.3g}") for each in tried}
    count = len(best.instance_errors)
    others = " and ".join(f"{error} px for {text}" for text, error in errors.items() if text != best.text)
    reason = f"model=auto chose {best.text}: its error on {count} held-out instance{'s' * (count > 1)}"
    reason += f", in {folds} of {settings.folds} folds, is {errors[best.text]} px" + f", against {others}" * bool(
        others
    )
    if by_habit:
        reason += ". Those are too few to tell, and it is what such data usually needs"
    elif errors[best.text] > min(errors.values()):
        reason += ". Those are too close to call, and it runs faster"
    reason += f". model.minutes={settings.minutes:g} left no time for {' or '.join(skipped)}" * bool(skipped)
    return {"model": best.name, "errors": errors, "folds": folds, "reason": reason + "."}
