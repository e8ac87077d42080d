"""``model=deep``: training its parts, and weighing them against each other on the validation fold."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from lmk.augment.transfers import upload
from lmk.heatmap.backbone import Backbone
from lmk.heatmap.settings import HeatmapSettings
from lmk.heatmap.training import specimen_size, train_heatmaps
from lmk.pipeline.method import ImageBatch
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.pipeline.methods.deep import DeepMethod, DeepStages
from lmk.pruning.tree import Tree
from lmk.regression.closed_form.training import train_linear
from lmk.regression.settings import LinearSettings
from lmk.regression.uncertainty.calibration import log_scales
from lmk.training.examples import Examples, Validation
from lmk.training.run import Run, Tensors

_WIDER = 2.0  # new specimens vary more than a few labelled ones, and their deviations have long tails
_LEAST_SPREAD, _LEAST_EDGE_SPREAD, _EDGE_STRETCH = 0.2, 0.04, 0.15  # of the specimen's size; of an edge's length
_TRUSTED_FROM = 150  # with this many validation labels, a landmark's own errors count as much as the common ones
_SHARPNESS = 4  # the two parts' errors are correlated, so the better one deserves more than by inverse variances
_OPTIMISM = 0.5  # the cascade was tuned on the validation fold, so a single instance there understates its error
_UNSURE, _MOST_ASKED = 0.55, 0.19  # the least confidence: as a share of the held-out median, and at most
_ALIKE = 1.5  # the factor within which the whole model's error and the cascade's count as alike


@dataclass(frozen=True)
class DeepSettings(LinearSettings):
    """The keys of ``model=linear`` are those of its cascade."""

    heatmap: HeatmapSettings
    any_pose: bool | None


def train_deep(
    examples: Examples, backbone: Backbone, settings: DeepSettings, run: Run
) -> tuple[DeepMethod, list[Validation]]:
    cascade, cascade_stages = train_linear(examples, settings, run)
    early, final = train_heatmaps(examples, cascade.crop, backbone, settings.heatmap, settings.folds, run)
    tree, rows = Tree.learn(examples.shapes), cascade_stages[-1].rows
    tensors = {name: upload(each, run.device) for name, each in _priors(examples, tree, settings.heatmap).items()}
    method, boxes = DeepMethod(early, CascadeMethod(cascade), tree, tensors), upload(examples.boxes[rows], run.device)
    truth = upload(examples.labelled(examples.points)[rows], run.device)
    with run.computing():
        pairs = zip(examples.decoded(rows), boxes.split(1), strict=True)
        stages = DeepStages(*map(torch.cat, zip(*(method.stages(ImageBatch([x]), y) for x, y in pairs), strict=True)))
        stages = stages._replace(cascade=upload(cascade_stages[-1].points, run.device))  # which had not seen them
        voted, regressed = (_typical((each - truth).norm(dim=2)) for each in (stages.chosen, stages.cascade))
        method.cascade_shares = 1 / (1 + (regressed * (1 + _OPTIMISM / len(rows)) / voted) ** _SHARPNESS)
        method.least_confidence = (_UNSURE * stages.confidence.median()).clamp(max=_MOST_ASKED)
        merged = method.merged(stages, boxes)
        method.error_scales = log_scales(examples.errors(merged.shapes, truth), merged.errors).exp()
    method.network = final
    points = stages.peaks[:, :, 0], stages.chosen, method.without_hidden(merged, stages).shapes
    named = zip(method.candidates_by_stage(), points, strict=True)
    results = [Validation(name, rows, each.cpu(), None) for name, each in named]
    results[-1] = replace(results[-1], out_of_fold_errors=_ratio_estimate(results[-1], cascade_stages[-1], truth.cpu()))
    return method, results


def _ratio_estimate(whole: Validation, cascade: Validation, truth: Tensor) -> Tensor | None:
    """The cascade's cross-validated errors, scaled by the whole model's gain on the one fold that both have not seen.

    A cascade that is much worse fails in ways of its own, and so tells nothing.
    """
    ratio = (whole.points - truth).norm(dim=2).nanmean() / (cascade.points - truth).norm(dim=2).nanmean()
    errors = cascade.out_of_fold_errors
    return ratio * errors if errors is not None and 1 / _ALIKE < ratio < _ALIKE else None


def _priors(examples: Examples, tree: Tree, settings: HeatmapSettings) -> Tensors:
    """Gaussians on each landmark's place and on each edge, and the weights of a model that is not yet calibrated."""
    shapes, size, ones = examples.shapes, specimen_size(examples), torch.ones(len(examples.mean))
    edges = tree.deformations(shapes)[..., :2]
    usual = edges.mean(0)
    least = (_EDGE_STRETCH * usual.norm(dim=1, keepdim=True)).clamp(min=_LEAST_EDGE_SPREAD * size)
    variances = (_WIDER * (edges - usual)).square().mean(0) + least.square()
    hides = torch.zeros_like(ones) if examples.known is None else (~examples.known).any(0).float()
    return {
        "mean": examples.mean.clone(),
        "spread": (_WIDER * (shapes - examples.mean).square().mean((0, 2)).sqrt()).clamp(min=_LEAST_SPREAD * size),
        "edge_weights": torch.cat([usual / variances, -0.5 / variances], 1),
        "cascade_shares": ones / 2,
        "error_scales": ones,
        "thresholds": hides * settings.visibility_threshold,
        "least_confidence": torch.zeros(()),
    }


def _typical(errors: Tensor) -> Tensor:
    """``(K,)``: each landmark's mean error, drawn towards that of all. A rare gross error counts as a large one."""
    errors = errors.minimum(4 * errors.nanmedian())
    total = errors.nansum(0) + _TRUSTED_FROM * errors.nanmean().nan_to_num()
    return total / (errors.isfinite().sum(0) + _TRUSTED_FROM) + 1e-6
