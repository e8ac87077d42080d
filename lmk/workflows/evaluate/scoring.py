"""Running a model over labelled data, and scoring it."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from lmk.annotations.annotations import Annotations, require_annotations
from lmk.annotations.boxes import boxes_from_labels, whole_image_boxes
from lmk.annotations.label_set import short_names
from lmk.annotations.outliers import LabelOutlier
from lmk.annotations.photos import rows_by_image
from lmk.errors import require
from lmk.geometry import bounding_boxes, match_boxes
from lmk.metrics import LOCATOR, CandidateStatistics, Evaluation, Normaliser, cross_fitted_offsets, find_normaliser
from lmk.morphometry import procrustes_share
from lmk.pipeline.landmarker import Landmarker, run_stages
from lmk.progress import Observer, Progress
from lmk.report.accuracy import Accuracy
from lmk.report.summary import SplitReport
from lmk.scheme import Scheme
from lmk.workflows.train.screening import outliers_of
from lmk_runtime.options import ROTATIONS, is_any_rotation

_FOUND = 0.5
_GROSS = 3  # median errors


@dataclass(frozen=True)
class MetricSettings:
    normaliser: str | None
    threshold: float | None
    remove_offsets: bool
    locate: bool
    rotation: str

    def __post_init__(self) -> None:
        require(self.rotation in ROTATIONS, f"metrics.rotation={self.rotation}: give upright or any")


@dataclass(frozen=True)
class Scored:
    """What each stage made of some data."""

    data: Annotations
    normaliser: Normaliser
    boxes: str
    points: dict[str, Tensor]  # (N, K, 2)
    candidates: dict[str, Tensor]  # (N, K, C, 2), of the stages that keep several
    part_of: tuple[Annotations, list[int]] | None = None  # all the specimens, and the rows that these are of them
    reference: Annotations | None = None  # others to compare their shapes with, if they are few
    origin: dict[str, Any] | None = None  # of the model, if these are its validation instances

    @cached_property
    def by_stage(self) -> dict[str, Evaluation]:
        return {name: self.normaliser.score(each, self.data.points, self.boxes) for name, each in self.points.items()}

    @property
    def result(self) -> Evaluation:
        return [*self.by_stage.values()][-1]

    @property
    def in_pixels(self) -> Evaluation:
        return replace(self.result, errors=self.result.errors * self.normaliser.lengths[:, None], normaliser="pixels")

    @property
    def final_points(self) -> Tensor:
        return [*self.points.values()][-1]

    @cached_property
    def statistics(self) -> dict[str, CandidateStatistics]:
        return {name: self.normaliser.survey(each, self.data.points) for name, each in self.candidates.items()}

    @property
    def _source(self) -> tuple[Annotations, list[int]]:
        return self.part_of or (self.data, list(range(len(self.data))))

    @cached_property
    def names(self) -> list[str]:
        everyone, rows = self._source
        names = short_names(everyone)
        return [names[row] for row in rows]

    @cached_property
    def _outliers(self) -> dict[int, LabelOutlier]:
        return {each.row: each for each in outliers_of(self._source[0], self.reference)}

    @cached_property
    def label_outliers(self) -> dict[int, str]:
        """What seems wrong with the instances whose labels fit neither the others' shapes nor the predictions."""
        errors = self.result.image_errors
        gross = (errors.isfinite() & (errors > _GROSS * self.result.median_error)).nonzero()[:, 0].tolist()
        outliers = {row: self._outliers.get(self._source[1][row]) for row in gross}
        return {row: each.describe(self.data.scheme.names) for row, each in outliers.items() if each}

    @cached_property
    def accuracy(self) -> Accuracy:
        return self._accuracy(list(range(len(self.data))), self._source[0].points)

    @cached_property
    def report(self) -> SplitReport:
        """Label outliers are no part of the variation between specimens, even those of another split."""
        everyone, outliers = self._source[0].points, self.label_outliers
        population = everyone[[row for row in range(len(everyone)) if row not in self._outliers]]
        sound = self._accuracy([row for row in range(len(self.data)) if row not in outliers], population)
        return SplitReport(self.accuracy, sound, [(self.names[row], problem) for row, problem in outliers.items()])

    def _accuracy(self, rows: list[int], population: Tensor) -> Accuracy:
        found, truth, lengths = self.final_points[rows], self.data.points[rows], self.normaliser.lengths[rows, None]
        result = replace(self.result, errors=self.result.errors[rows])
        return Accuracy(
            result,
            replace(result, errors=result.errors * lengths, normaliser="pixels"),
            self.data.scheme,
            [self.names[row] for row in rows],
            ((found - truth) / lengths[..., None]).nanmean(0),
            procrustes_share(found, truth, population) if len(self.data.scheme) >= 3 else torch.nan,
        )

    def without_offsets(self) -> "Scored":
        """Every stage is moved by the offsets of the final points."""
        offsets = cross_fitted_offsets(self.final_points, self.data.points, self.normaliser.lengths)
        return replace(
            self,
            points={name: each - offsets for name, each in self.points.items()},
            candidates={name: each - offsets[:, :, None] for name, each in self.candidates.items()},
        )


def evaluate(
    model: Landmarker,
    data: Annotations,
    *,
    normaliser: str | None = None,
    threshold: float | None = None,
    remove_offsets: bool = False,
    locate: bool = False,
    rotation: str = "upright",
) -> Evaluation:
    """Score a model's predictions against the labels.

    If the data has no boxes, the model's locator finds them, or else they are made from the labels. The result says so.

    Args:
        normaliser: one of the scheme's distances (for faces, ``outer_corners`` and ``eye_centres``), ``mm``, ``box`` or
            ``pixels``. The default is the first of these that the data allows.
        threshold: of failure; by default 0.08 of the normaliser, 4 mm or 10 pixels.
        remove_offsets: for labels that sit differently from those that the model learned. Each landmark is moved by one
            fixed offset, fitted on the other half of the instances.
        locate: use the locator even if the data has boxes. An instance that it misses is a failure.
        rotation: as for ``predict``.
    """
    require(isinstance(model, Landmarker), "evaluate takes a model first; lmk.load(path) gives one")
    require_annotations(data, "data")
    scored = score(model, data, normaliser, threshold, locate, rotation)
    return (scored.without_offsets() if remove_offsets else scored).result


def score_splits(
    model: Landmarker, splits: Mapping[str, Annotations], settings: MetricSettings, observer: Observer
) -> dict[str, Scored]:
    scored = {}
    for done, (name, data) in enumerate(splits.items()):
        observer(Progress("testing", done, len(splits)))
        scored[name] = score(model, data, settings.normaliser, settings.threshold, settings.locate, settings.rotation)
    return both_ways(scored, settings)


def both_ways(splits: Mapping[str, Scored], settings: MetricSettings) -> dict[str, Scored]:
    """With ``remove_offsets``, each split is followed by itself without them."""
    scored = {}
    for name, each in splits.items():
        scored[name] = each
        if settings.remove_offsets:
            scored[f"{name}_offsets_removed"] = each.without_offsets()
    return scored


def score(
    model: Landmarker,
    data: Annotations,
    normaliser: str | None = None,
    threshold: float | None = None,
    locate: bool = False,
    rotation: str = "upright",
) -> Scored:
    measure, shared = normaliser_for(data, model.scheme, normaliser, threshold), shared_points(model.scheme, data)
    require(model.locator or not locate, "this model has no locator to measure; model=fast trains one")
    posed = model.with_pose_search(rotation) if model.whole_image else None
    if posed and len(rows_by_image(data.images)) < len(data):
        return _matched(model, data, measure, shared, rotation)
    if model.whole_image:
        boxes, source = whole_image_boxes(data.images), "whole_image"
    elif model.locator and (locate or data.boxes is None):
        return _located(model, data, measure, shared, rotation)
    elif data.boxes is None:
        boxes, source = boxes_from_labels(data.points, model.method.mean.cpu().float()[shared]), "labels"
    else:
        boxes, source = data.boxes, data.box_source
    if is_any_rotation(rotation) and not posed:
        found = torch.cat([each.points for each in model.predict(data.images, boxes, rotation=rotation)])
        return Scored(data, measure, source, {"final": found[:, shared]}, {})
    stages = run_stages(posed or model, data.images, boxes)
    points = {name: shapes[:, shared] for name, (shapes, _) in stages.items()}
    candidates = {name: kept[:, shared] for name, (_, kept) in stages.items() if model.method.prunes}
    return Scored(data, measure, source, points, candidates)


def _located(model: Landmarker, data: Annotations, measure: Normaliser, shared: list[int], rotation: str) -> Scored:
    """A find overlaps its instance's box by half or more, one to one. A missed instance's points are NaN."""
    labelled = (
        boxes_from_labels(data.points, model.method.mean.cpu().float()[shared]) if data.boxes is None else data.boxes
    )
    points = torch.full_like(data.points, torch.nan)
    for rows in rows_by_image(data.images):
        found = model.predict(data.images[rows[0]], rotation=rotation)[0]
        matches = match_boxes(labelled[rows], found.boxes, _FOUND)
        points[torch.tensor(rows)[matches >= 0]] = found.points[matches[matches >= 0]][:, shared]
    return Scored(data, measure, LOCATOR, {"located": points}, {})


def _matched(model: Landmarker, data: Annotations, measure: Normaliser, shared: list[int], rotation: str) -> Scored:
    """As ``_located``, for a pose search, whose boxes lie around the landmarks."""
    boxed = copy.copy(data)
    boxed.boxes = bounding_boxes(data.points) + torch.tensor([-0.5, -0.5, 0.5, 0.5])
    return replace(_located(model, boxed, measure, shared, rotation), data=data)


def normaliser_for(data: Annotations, trained: Scheme, name: str | None, threshold: float | None) -> Normaliser:
    """Data that only numbers its points borrows the distances of the model's scheme."""
    scheme = (
        trained
        if data.scheme.is_numbered and not data.scheme.distances and len(trained) == len(data.scheme)
        else data.scheme
    )
    return find_normaliser(data.points, scheme, data.boxes, data.pixel_size, name, threshold, data.unit)


def shared_points(trained: Scheme, data: Annotations) -> list[int]:
    """Which of a model's points each of the data's is: by name where both have names, else by position."""
    names = data.scheme.names
    if not data.scheme.is_numbered and set(names) <= set(trained.names):
        return [trained.names.index(name) for name in names]
    require(
        len(names) == len(trained),
        f"{len(trained)} points are predicted, and the labels have {len(names)}; choose data that matches",
    )
    return list(range(len(names)))
