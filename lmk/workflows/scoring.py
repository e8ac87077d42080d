"""Running a model over labelled data, and scoring it."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lmk.data.annotations import Annotations, require_annotations
from lmk.data.boxes import boxes_from_labels, whole_image_boxes
from lmk.errors import require
from lmk.metrics import Evaluation, Normaliser, find_normaliser
from lmk.pipeline.landmarker import Landmarker
from lmk.scheme import Scheme


@dataclass(frozen=True)
class Scored:
    data: Annotations
    points: Tensor  # (N, K, 2), after the last stage
    by_stage: list[Evaluation]

    @property
    def result(self) -> Evaluation:
        return self.by_stage[-1]


def evaluate(
    model: Landmarker, data: Annotations, *, normaliser: str | None = None, threshold: float | None = None
) -> Evaluation:
    """Score a model's predictions against the labels.

    If the model needs boxes and the data has none, they are made from the labels, and the result says so.

    Args:
        normaliser: one of the scheme's distances (for faces, ``outer_corners`` and ``eye_centres``), ``mm``, ``box`` or
            ``pixels``. The default is the first of these that the data allows.
        threshold: of failure; by default 0.08 of the normaliser, 4 mm or 10 pixels.
    """
    require(isinstance(model, Landmarker), "evaluate takes a model first; lmk.load(path) gives one")
    require_annotations(data, "data")
    return score(model, data, normaliser, threshold).result


def score(model: Landmarker, data: Annotations, normaliser: str | None, threshold: float | None) -> Scored:
    measure, shared = normaliser_for(data, model.scheme, normaliser, threshold), shared_points(model.scheme, data)
    if model.whole_image:
        boxes, source = whole_image_boxes(data.images), "whole_image"
    elif data.boxes is None:
        boxes, source = boxes_from_labels(data.points, model.cascade.mean.cpu()[shared]), "labels"
    else:
        boxes, source = data.boxes, data.box_source
    traces = model.trace(data.images, boxes)
    stages = [torch.cat([trace[name] for trace in traces])[:, shared, 0] for name in traces[0]]
    return Scored(data, stages[-1], [measure.score(points, data.points, source) for points in stages])


def normaliser_for(data: Annotations, trained: Scheme, name: str | None, threshold: float | None) -> Normaliser:
    """Data that only numbers its points borrows the distances of the model's scheme."""
    scheme = trained if _is_numbered(data.scheme) and len(trained) == len(data.scheme) else data.scheme
    return find_normaliser(data.points, scheme, data.boxes, data.pixel_size, name, threshold)


def shared_points(trained: Scheme, data: Annotations) -> list[int]:
    """Which of a model's points each of the data's is: by name where both have names, else by position."""
    names = data.scheme.names
    if not _is_numbered(data.scheme) and set(names) <= set(trained.names):
        return [trained.names.index(name) for name in names]
    require(
        len(names) == len(trained),
        f"the model has {len(trained)} points, and the data to score it on has {len(names)}; choose data that matches",
    )
    return list(range(len(names)))


def _is_numbered(scheme: Scheme) -> bool:
    return scheme == Scheme.numbered(len(scheme))
