"""Running a model over labelled data, and scoring it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from PIL import Image
from torch import Tensor

from lmk.annotations.annotations import Annotations, require_annotations
from lmk.annotations.boxes import boxes_from_labels
from lmk.annotations.label_set import short_names
from lmk.annotations.model_labels import without_model_placed
from lmk.annotations.outliers import LabelOutlier
from lmk.annotations.photos import rows_by_image
from lmk.errors import require
from lmk.metrics import (
    LOCATOR,
    WHOLE_IMAGE,
    CandidateStatistics,
    Evaluation,
    Normaliser,
    cross_fitted_offsets,
    find_normaliser,
    match_instances,
    slid,
)
from lmk.morphometry import procrustes_share
from lmk.pipeline.landmarker import Landmarker, parts_of, run_stages
from lmk.progress import Observer, Progress
from lmk.report.accuracy import Accuracy
from lmk.report.agreement import between_people, measurement_errors
from lmk.report.shape_space import ShapeSpace
from lmk.report.summary import SplitReport
from lmk.scheme import Scheme
from lmk.workflows.evaluate.crowds import crowd_measures, tracked_ids
from lmk.workflows.train.screening import outliers_of
from lmk_runtime.options import ROTATIONS, is_any_rotation

_GROSS = 3  # median errors


@dataclass(frozen=True)
class MetricSettings:
    normaliser: str | None = None
    threshold: float | None = None
    remove_offsets: bool = False
    locate: bool = False
    rotation: str = "upright"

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
    false_finds: int = 0
    crowds: Mapping[str, Any] = field(default_factory=dict)  # further fields of the final Evaluation
    second_labels: Tensor | None = None  # (N, K, 2), by another person; NaN where there are none

    @cached_property
    def by_stage(self) -> dict[str, Evaluation]:
        return {
            name: self.normaliser.score(each, self.data.points, self.boxes, self.false_finds)
            for name, each in self.points.items()
        }

    @property
    def result(self) -> Evaluation:
        return replace([*self.by_stage.values()][-1], **self.crowds)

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
        named, found = [(self.names[row], problem) for row, problem in outliers.items()], self.final_points
        second = self.second_labels
        people = {} if second is None else between_people(found, self.data, second, self.normaliser)
        return SplitReport(self.accuracy, sound, named, measurement_errors(found, self.data), people)

    def _accuracy(self, rows: list[int], population: Tensor) -> Accuracy:
        found, truth, lengths = self.final_points[rows], self.data.points[rows], self.normaliser.lengths[rows, None]
        result = replace(self.result, errors=self.result.errors[rows])
        return Accuracy(
            result,
            replace(result, errors=result.errors * lengths, normaliser="pixels"),
            self.data.scheme,
            [self.names[row] for row in rows],
            ((found - slid(truth, found, self.normaliser.curves)) / lengths[..., None]).nanmean(0),
            procrustes_share(found, truth, population) if len(self.data.scheme) >= 3 else torch.nan,
        )

    def shapes_picture(self) -> Image.Image | None:
        """Of the labels of all the specimens that these are a part of."""
        everyone = self._source[0]
        space = ShapeSpace.of(everyone.points)
        return space.picture(everyone.scheme, short_names(everyone), list(self._outliers)) if space else None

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

    If the data has no boxes, the model finds the instances itself, or else boxes are made from the labels. The result
    says which, and counts what was missed or found falsely.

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
    is_any_rotation(rotation)  # refuses another, by the argument's own name
    scored = score(model, without_model_placed(data), MetricSettings(normaliser, threshold, False, locate, rotation))
    return (scored.without_offsets() if remove_offsets else scored).result


def score_splits(
    model: Landmarker, splits: Mapping[str, Annotations], settings: MetricSettings, observer: Observer
) -> dict[str, Scored]:
    scored = {}
    for done, (name, data) in enumerate(splits.items()):
        observer(Progress("testing", done, len(splits)))
        scored[name] = score(model, data, settings)
        if model.has_locator and scored[name].boxes not in (LOCATOR, WHOLE_IMAGE):
            scored[f"{name}_located"] = _located(model, data, scored[name].normaliser, settings.rotation)
    return both_ways(scored, settings)


def validated(model: Landmarker, held_out: Scored, learned: bool) -> dict[str, Scored]:
    """The validation split, and what the model finds of it in the whole images.

    Args:
        learned: whether the model went on to learn from it. The errors then stay those from before.
    """
    if not model.has_locator or (held_out.boxes in (LOCATOR, WHOLE_IMAGE) and not learned):
        return {"validation": held_out}
    located = _located(model, held_out.data, held_out.normaliser, "upright")
    if learned:
        missed = located.final_points.isnan().flatten(1).all(1)[:, None, None]
        located = replace(
            located, crowds={}, points={name: x.masked_fill(missed, torch.nan) for name, x in held_out.points.items()}
        )
    located = replace(located, part_of=held_out.part_of)
    if model.whole_image:
        return {"validation": replace(located, candidates=held_out.candidates, origin=held_out.origin)}
    return {"validation": held_out, "validation_located": located}


def both_ways(splits: Mapping[str, Scored], settings: MetricSettings) -> dict[str, Scored]:
    """With ``remove_offsets``, each split is followed by itself without them."""
    scored = {}
    for name, each in splits.items():
        scored[name] = each
        if settings.remove_offsets:
            scored[f"{name}_offsets_removed"] = each.without_offsets()
    return scored


def score(model: Landmarker, data: Annotations, settings: MetricSettings) -> Scored:
    measure = normaliser_for(data, model.scheme, settings.normaliser, settings.threshold)
    shared, locate, rotation = shared_points(model.scheme, data), settings.locate, settings.rotation
    require(model.has_locator or not locate, "this model has no locator to measure; model=fast trains one")
    method, _, mesh = parts_of(model)
    if model.whole_image or (model.has_locator and (locate or data.boxes is None)):
        scored, boxes = _located(model, data, measure, rotation), None
    else:
        mean = mesh(method.mean[None])[0][0] if mesh else method.mean
        mean, source = mean.cpu()[shared], "labels" if data.boxes is None else data.box_source
        boxes = boxes_from_labels(data.points, mean) if data.boxes is None else data.boxes
        found = torch.cat([each.points for each in model.predict(data.images, boxes, rotation=rotation)])
        scored = Scored(data, measure, source, {"final": found[:, shared]}, {})
    if is_any_rotation(rotation) or (boxes is None and not (method.prunes and model.whole_image)):
        return scored
    traces = run_stages(model, data.images, boxes)
    stages = {
        name: [torch.cat(each)[:, shared] for each in zip(*(x[name] for x in traces), strict=True)]
        for name in traces[0]
    }
    points = {name: shapes for name, (shapes, _) in stages.items()} | {[*stages][-1]: scored.final_points}
    return replace(
        scored, points=points, candidates={name: kept for name, (_, kept) in stages.items() if method.prunes}
    )


def _located(model: Landmarker, data: Annotations, measure: Normaliser, rotation: str) -> Scored:
    """From the whole images, as ``predict`` does it. A missed instance's points are NaN."""
    points, shared, false_finds = torch.full_like(data.points, torch.nan), shared_points(model.scheme, data), 0
    finds = []
    for rows in rows_by_image(data.images):
        (found,) = model.predict(data.images[rows[0]], rotation=rotation)
        boxes, alone = None if data.boxes is None else data.boxes[rows], model.whole_image and len(rows) == 1
        partners = match_instances(data.points[rows], found.points[:, shared], boxes, alone)
        points[torch.tensor(rows)[partners >= 0]] = found.points[partners[partners >= 0]][:, shared]
        false_finds += len(found.points) - int((partners >= 0).sum())
        finds.append((data.points[rows], found.points[:, shared], found.scores))
    crowds = crowd_measures(data, finds, tracked_ids(model, data, shared, rotation) if len(finds) < len(data) else [])
    boxed_by = WHOLE_IMAGE if model.whole_image else LOCATOR
    return Scored(data, measure, boxed_by, {"final": points}, {}, false_finds=false_finds, crowds=crowds)


def normaliser_for(data: Annotations, trained: Scheme, name: str | None, threshold: float | None) -> Normaliser:
    """Data that only numbers its points borrows the distances of the model's scheme. Any may borrow its curves."""
    borrows = data.scheme.is_numbered and not data.scheme.distances and len(trained) == len(data.scheme)
    scheme = trained if borrows else data.scheme
    found = find_normaliser(data.points, scheme, data.boxes, data.pixel_size, name, threshold, data.unit)
    if not (curves := data.scheme.curves or scheme.curves) and set(data.scheme.names) <= set(trained.names):
        curves = trained.select([trained.names.index(each) for each in data.scheme.names]).curves
    return replace(found, curves=curves)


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
