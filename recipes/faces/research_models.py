"""The cascades of face68 and face68-fast. The early stages learn to lose few faces, and the late ones precision."""

from dataclasses import replace

import torch
from torch import Tensor

from lmk import Landmarker
from lmk.annotations.face_schemes import FACE68
from lmk.geometry import bounding_boxes, box_centre, box_side, boxes_around, boxes_at, fit_similarity
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.regression.cascade import Cascade
from lmk.training.examples import Examples
from recipes.faces import labels
from recipes.faces.open_faces import PLACED
from recipes.faces.refitting import refitted
from recipes.faces.research_faces import ResearchFaces
from recipes.faces.training import cascade_in, cascade_of, examples_of, settings_of
from recipes.faces.work import Faces, generator_for

_TURNED, _PROFILE = 0.7, 0.9  # radians of yaw. Past the second, 300-W has hardly a face
_PROFILES = 600
_POOR, _POOR_SHIFT, _POOR_SCALE = 0.58, 0.2, 0.4  # the share of poor boxes; in box sides; and a logarithm
_COPIES = 2  # more of each face of 300-W, in such boxes


def _retrained(entry: str, faces: ResearchFaces, start: Cascade, examples: Examples) -> Cascade:
    """The stages that the settings give one sample, or do not list, stay as they are."""
    model, kept = Landmarker(CascadeMethod(start), None, FACE68, {}, None), settings_of(entry).samples.count(1)
    cascade = cascade_in(cascade_of(entry, faces.data.work, examples, model, kept))
    cascade.stages.extend(list(start)[len(cascade.stages) :])
    return cascade


def early(name: str, faces: ResearchFaces) -> Cascade:
    """In place of its restart, the cascade gains a second stage, which begins as a copy of the first."""
    start, (own, boxes) = cascade_in(faces.start(name)), faces.own(0.2)
    if start.restarts:  # the bundled models have that stage already
        start.stages.insert(1, start.stages[0])
    again = own[faces.learned.repeat(_COPIES)].share(0.12)
    examples = examples_of(own, again + faces.awkward.share(0.68), boxes)
    boxes = torch.cat([boxes, _boxes(start.mean, examples.points[len(own) :])])
    return _retrained(f"{name}-early", faces, start, replace(examples, boxes=boxes))


def _boxes(mean: Tensor, points: Tensor) -> Tensor:
    """Most boxes are good, and a cascade that expects this seldom takes half of a face for a profile.

    A search begins from the points' pose, which on a turned head lies well before their box.
    """
    uniform = torch.rand(len(points), 5, generator=generator_for("boxes"))
    posed, is_poor = boxes_at(fit_similarity(mean, points)), uniform[:, :1] < _POOR
    boxes = bounding_boxes(points).lerp(posed, (1.5 * uniform[:, 1:2] - 0.2).clamp(0, 1))
    changes, sides = (2 * uniform[:, 2:] - 1) * is_poor, box_side(boxes)
    centres = box_centre(boxes) + _POOR_SHIFT * sides[:, None] * changes[:, :2]
    return boxes_around(centres, sides * (_POOR_SCALE * (changes[:, 2] + 0.3 * is_poor[:, 0])).exp())


def turned(faces: ResearchFaces, least_yaw: float) -> Faces:
    head = faces.data.head
    return labels.with_chin_forward(labels.beyond_yaw(head, faces.hard(PLACED), least_yaw), head)


def precise(faces: ResearchFaces) -> Faces:
    easy = faces.easy[faces.easy.weights.topk(1200).indices]
    others = faces.hidden[torch.arange(0, len(faces.hidden), 3)].share(0.05) + faces.screams.share(0.02)
    return turned(faces, _TURNED).share(0.13) + labels.with_chin_forward(others + easy.share(0.02), faces.data.head)


def refit(faces: ResearchFaces, cascade: Cascade) -> Cascade:
    (own, boxes), rows, profiles = faces.own(1), faces.learned, turned(faces, _PROFILE)[torch.arange(_PROFILES)]
    return refitted(cascade, examples_of(own[rows].share(1), profiles.share(0.1), boxes[rows]))


def late(name: str, faces: ResearchFaces, start: Cascade) -> Cascade:
    (own, boxes), real = faces.own(0.7), faces.easy.share(0.08) + faces.hard(PLACED).share(0.04)
    others = precise(faces) + labels.with_chin_forward(real, faces.data.head)
    return _retrained(name, faces, start, examples_of(own, others, boxes))


def cascade(name: str, faces: ResearchFaces) -> Cascade:
    return refit(faces, late(name, faces, early(name, faces)))
