"""Each choice of ``model=``: the class of its settings, and the trainers that make it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated, Any, NamedTuple

import torch
from torch import Tensor

from lmk.errors import require, require_within
from lmk.geometry import farthest_points
from lmk.heatmap.backbone import pretrained_backbone
from lmk.locate.centres.training import CentreSettings
from lmk.locate.convolutional.training import networks_bytes
from lmk.locate.locator import Locator
from lmk.locate.settings import LocatorSettings
from lmk.locate.training import train_locator
from lmk.pipeline.method import Method
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.pipeline.methods.chain import Chain
from lmk.pipeline.methods.deep import DeepMethod
from lmk.pipeline.methods.pruning import PruningMethod
from lmk.pruning.settings import PruningSettings
from lmk.pruning.training import pruning_need, train_pruner
from lmk.ranges import Within
from lmk.registry import all_registered
from lmk.regression.cascade import Cascade
from lmk.regression.closed_form.plans import Plan
from lmk.regression.closed_form.training import closed_form_need, train_linear, train_sdm, train_sparse
from lmk.regression.finetuning.settings import FinetuneSettings
from lmk.regression.neural.training import neural_footprint, train_neural
from lmk.regression.settings import ConfidenceSettings, LinearSettings, NeuralSettings, SdmSettings, SparseSettings
from lmk.regression.uncertainty.confidence import confidence_footprint, train_confidence_head
from lmk.training.examples import Examples, Validation
from lmk.training.folds import Folds
from lmk.training.memory import Need, spare_memory
from lmk.training.run import Run
from lmk.workflows.train.deep import DeepSettings, train_deep
from lmk.workflows.train.finetuning import finetune
from lmk.workflows.train.initial_model import InitialModel
from lmk.workflows.train.poses import roaming_animals, train_on_animals, train_whole_images
from lmk.workflows.train.unet import UNetModelSettings, train_unet

_ENOUGH_OWN_LABELS = 1000  # instances, for a locator and a confidence head


@dataclass(frozen=True)
class DetectionSettings:
    """What a cascade needs to find its instances by itself."""

    locates: bool | None  # None: if some image holds several
    locator: LocatorSettings
    confidence: ConfidenceSettings


@dataclass(frozen=True)
class LinearModelSettings(DetectionSettings, LinearSettings):
    any_pose: bool | None
    centres: CentreSettings


@dataclass(frozen=True)
class AutoSettings:
    candidates: list[str]  # each a model's name, perhaps followed by overrides. If empty, the data decides
    minutes: Annotated[float, Within(0, 10**5)]
    folds: Annotated[int, Within(3, 1000)]


@dataclass(frozen=True)
class NeuralModelSettings(DetectionSettings, NeuralSettings):
    pass


@dataclass(frozen=True)
class HybridSettings(NeuralModelSettings):
    anchors: Annotated[int, Within(3, 100)]
    pruner: PruningSettings


class Trained(NamedTuple):
    method: Method
    locator: Locator | None  # with none, a model of data without boxes takes the whole image
    held_out: Tensor  # the rows of the validation fold
    stages: list[Validation]  # empty if no part of the model has learned from that fold, so that it can be scored on it
    selection: dict[str, Any] | None = None  # what model=auto compared
    cross_validated: Tensor | None = None  # (N, K) errors in pixels, from several trainings; NaN where never held out


class ModelKind(NamedTuple):
    settings: type
    train: Callable[..., Trained]  # of the examples, the settings and the run; for fine-tuning, also of ``init``


def model_kinds() -> dict[str, ModelKind]:
    """Ours, and those that users have registered."""
    added = all_registered("model").items()
    return BUILT_IN | {name: ModelKind(kind.Settings, partial(_train_registered, kind)) for name, kind in added}


def _train_linear(examples: Examples, settings: LinearModelSettings, run: Run) -> Trained:
    train = partial(_closed_form, train_linear, settings)
    if settings.locates is None and (frames := roaming_animals(examples)):
        method, centres, stages = train_on_animals(examples, frames, train, settings.folds, settings.centres, run)
        return Trained(method, centres, stages[0].rows, stages)
    if _locates(examples, settings):
        crop, landmarks = Plan.of(examples, settings.patches).crop.size, len(examples.mean)
        spare_memory(run, closed_form_need(examples, settings), *_detection_needs(examples, settings, landmarks, crop))
    method, locator, stages = train_whole_images(examples, train, settings, settings.any_pose, run)
    if _locates(examples, settings):
        examples = examples.mirroring(settings.initial_shapes.mirror)
        locator = _add_detection(method.cascade, examples, settings, stages[-1], run)
    return Trained(method, locator, stages[0].rows, stages)


def _train_deep(examples: Examples, settings: DeepSettings, run: Run) -> Trained:
    backbone = pretrained_backbone(settings.heatmap.backbone)

    def train(examples: Examples, run: Run) -> tuple[DeepMethod, list[Validation]]:
        return train_deep(examples.mirroring(settings.initial_shapes.mirror), backbone, settings, run)

    method, locator, stages = train_whole_images(examples, train, settings, settings.any_pose, run)
    return Trained(method, locator, stages[0].rows, stages)


def _train_unet(examples: Examples, settings: UNetModelSettings, run: Run) -> Trained:
    method, locator, validation = train_unet(examples, settings, run)
    return Trained(method, locator, validation.rows, [validation])


def _train_paper_cascade(train: Callable[..., Any], examples: Examples, settings: Any, run: Run) -> Trained:
    method, stages = _closed_form(train, settings, examples, run)
    return Trained(method, None, stages[0].rows, stages)


def _train_neural(examples: Examples, settings: NeuralModelSettings, run: Run) -> Trained:
    examples = examples.mirroring(settings.initial_shapes.mirror)
    spare_memory(run, *_neural_needs(examples, settings))
    cascade, stages = train_neural(examples, settings, run)
    locator = _add_detection(cascade, examples, settings, stages[-1], run)
    return Trained(CascadeMethod(cascade), locator, stages[0].rows, [])


def _train_pruning(examples: Examples, settings: PruningSettings, run: Run) -> Trained:
    pruner, stages = train_pruner(examples.mirroring(settings.initial_shapes.mirror), settings, run)
    return Trained(PruningMethod(pruner), None, stages[0].rows, stages)


def _train_hybrid(examples: Examples, settings: HybridSettings, run: Run) -> Trained:
    examples = examples.mirroring(settings.initial_shapes.mirror)
    require(examples.aligns, "model=hybrid needs three or more landmarks; use model=fast")
    outermost = examples.mean.abs().amax(1).argsort(descending=True)[: settings.anchors + 1]  # the widest crop
    pruning = pruning_need(replace(examples, points=examples.points[:, outermost], mirror_order=None), settings.pruner)
    spare_memory(run, *_neural_needs(examples, settings), pruning)
    cascade, stages = train_neural(examples, settings, run)
    locator = _add_detection(cascade, examples, settings, stages[-1], run)
    anchors = _anchors(examples, stages[-1], settings.anchors)
    order = None if examples.mirror_order is None else torch.searchsorted(anchors, examples.mirror_order[anchors])
    reduced = replace(examples, points=examples.points[:, anchors], mirror_order=order, known=None, curves=())
    pruner, _ = train_pruner(reduced, settings.pruner, run)
    chain = Chain(PruningMethod(pruner), CascadeMethod(cascade), anchors.to(run.device))
    return Trained(chain, locator, stages[0].rows, [])


def _train_finetuned(examples: Examples, settings: FinetuneSettings, run: Run, init: InitialModel) -> Trained:
    cascade, locator, stages = finetune(init, examples.mirroring(settings.initial_shapes.mirror), settings, run)
    return Trained(CascadeMethod(cascade), locator, stages[0].rows, stages)


def _train_registered(kind: type[Method], examples: Examples, settings: Method.Settings, run: Run) -> Trained:
    require_within("model.folds", settings.folds, 2, 1000)
    folds = Folds.draw(examples, settings.folds, run.generator())
    method = kind.fit(examples[folds.training], settings, run).to(run.device)
    shaped = getattr(method, "mean", torch.empty(0)).shape == examples.mean.shape
    require(shaped, f"{kind.__name__} needs a buffer named mean, with the (K, 2) mean shape")
    return Trained(method, None, folds.validation, [])


BUILT_IN = {
    "pruning": ModelKind(PruningSettings, _train_pruning),
    "linear": ModelKind(LinearModelSettings, _train_linear),
    "sparse": ModelKind(SparseSettings, partial(_train_paper_cascade, train_sparse)),
    "sdm": ModelKind(SdmSettings, partial(_train_paper_cascade, train_sdm)),
    "fast": ModelKind(NeuralModelSettings, _train_neural),
    "accurate": ModelKind(NeuralModelSettings, _train_neural),
    "hybrid": ModelKind(HybridSettings, _train_hybrid),
    "finetune": ModelKind(FinetuneSettings, _train_finetuned),
    "deep": ModelKind(DeepSettings, _train_deep),
    "unet": ModelKind(UNetModelSettings, _train_unet),
}


def _closed_form(
    train: Callable[..., Any], settings: Any, examples: Examples, run: Run
) -> tuple[CascadeMethod, list[Validation]]:
    """Its results begin with the mean shape's, from which a cascade starts."""
    cascade, stages = train(examples := examples.mirroring(settings.initial_shapes.mirror), settings, run)
    start = examples.validated("start", stages[0].rows, examples.mean.expand(len(stages[0].rows), -1, -1))
    return CascadeMethod(cascade), [start, *stages]


def _locates(examples: Examples, settings: DetectionSettings) -> bool:
    return examples.boxed and (examples.crowded if settings.locates is None else settings.locates)


def _neural_needs(examples: Examples, settings: NeuralModelSettings) -> list[Need]:
    """Each trainer checks its own need, but a limit that is too low for a later one should be refused at once."""
    points = min(settings.sampling_points[-1], len(examples.mean))
    return [neural_footprint(examples, settings).rest, *_detection_needs(examples, settings, points, settings.crop)]


def _detection_needs(examples: Examples, settings: DetectionSettings, points: int, crop: int) -> list[Need]:
    confidence = confidence_footprint(len(examples.mean), points, crop, settings.confidence).rest
    return [confidence, networks_bytes(settings.locator.network)] if _locates(examples, settings) else [confidence]


def _add_detection(
    cascade: Cascade,
    examples: Examples,
    settings: LinearModelSettings | NeuralModelSettings,
    last: Validation,
    run: Run,
) -> Locator | None:
    """Give the cascade a trained confidence head. If there is a locator, the head learns to reject its mistakes."""
    locator = negatives = None
    examples, last = _without_model_labels(examples, last)
    if _locates(examples, settings):
        locator, negatives = train_locator(examples, settings.locator, settings.folds, run)
    train_confidence_head(cascade, examples, last, negatives, settings.confidence, run)
    return locator


def _without_model_labels(examples: Examples, validated: Validation) -> tuple[Examples, Validation]:
    """If enough others remain. A cascade errs as its teacher did, so on the teacher's labels it seems to err little."""
    if examples.model_labelled is None or len(own := (~examples.model_labelled).nonzero()[:, 0]) < _ENOUGH_OWN_LABELS:
        return examples, validated
    kept, part = torch.isin(validated.rows, own), examples[own]
    rows = torch.searchsorted(own, validated.rows[kept])
    part = replace(part, photos=part.photos.unique(return_inverse=True)[1], model_labelled=None)
    return part, Validation(validated.stage, rows, validated.points[kept], None)


def _anchors(examples: Examples, validated: Validation, count: int) -> Tensor:
    """About ``count``, with their mirror twins: spread out, among the half that the cascade places best."""
    errors = (validated.points - examples.points[validated.rows]).norm(dim=2) / examples.units[validated.rows, None]
    best = errors.mean(0).argsort()[: max(len(examples.mean) // 2, count)]
    for fewer in range(count, 0, -1):
        chosen = best[farthest_points(examples.mean[best], fewer)]
        twins = chosen if examples.mirror_order is None else examples.mirror_order[chosen]
        if len(anchors := torch.cat([chosen, twins]).unique()) <= count + 1:
            break
    return anchors
