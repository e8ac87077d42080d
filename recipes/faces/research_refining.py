"""The second round of face68 and face68-fast, which learns 300-W's manner, and the faces that the first loses."""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor

from lmk import Landmarker
from lmk.annotations.face_schemes import FACE68
from lmk.geometry import bounding_boxes, box_side
from lmk.locate.convolutional.locator import ConvolutionalLocator
from lmk.pipeline.methods.cascade import CascadeMethod
from recipes.faces import labels
from recipes.faces.labels import apart, viewed
from recipes.faces.open_faces import FRAMED, PLACED
from recipes.faces.refitting import refitted
from recipes.faces.research_faces import ResearchFaces
from recipes.faces.training import cascade_in, examples_of, locator_of, settings_of
from recipes.faces.work import Faces

_LOST, _GAPING = 2500, 700
_USUAL_ERROR, _MOST_WEIGHT = 0.03, 4  # box sides; a face that is missed by more counts up to so many times
_PROFILE = 0.9  # radians of yaw, past which 300-W has hardly a face
_PROFILES = 600


@dataclass(frozen=True)
class RefinedFaces(ResearchFaces):
    @cached_property
    def first(self) -> ResearchFaces:
        return ResearchFaces(self.open, self.earlier)

    def _errors(self, name: str, faces: Faces) -> Tensor:
        """Of the first round's fast model, in box sides."""

        def make() -> dict[str, Tensor]:
            model = self.first.cascade("face68-fast")
            points, spreads = viewed(model, faces.images, bounding_boxes(faces.points), False)
            return {"errors": apart(faces.points, points) + spreads}

        return self.data.work.kept(f"research-errors-{name}", make)["errors"]

    def _by_error(self, name: str, faces: Faces) -> Faces:
        return replace(faces, weights=faces.weights * (self._errors(name, faces) / _USUAL_ERROR).clamp(1, _MOST_WEIGHT))

    @cached_property
    def lost(self) -> Faces:
        """Of the photos that MediaPipe labels well, those with the largest errors, and with the widest mouths."""

        def make() -> Faces:
            faces = labels.in_fairface(*self._by_mesh(self.open.trusted.images))
            gaps = (faces.points[:, 66] - faces.points[:, 62]).norm(dim=1) / box_side(bounding_boxes(faces.points))
            rows = torch.cat([self._errors("trusted", faces).topk(_LOST).indices, gaps.topk(_GAPING).indices])
            rows, counts = rows.unique(return_counts=True)
            return self.open.pasted(faces[rows]).share(1, counts * (1 + 200 * gaps[rows].square()).clamp(max=4))

        return self.data.work.faces("research-lost", make)

    @cached_property
    def _mined(self) -> tuple[Faces, Faces]:
        """FairFace's hard photos, and WIDER's faces."""
        hard = self._by_error("hard", self._all_hard(FRAMED))
        hard = replace(self.open.pasted(hard), weights=hard.weights)
        return hard, self._by_error("wider", self.in_crowds(1.3 * FRAMED))

    def cascade(self, name: str) -> Landmarker:
        """Refitted to 300-W. A few profiles keep that from straying where 300-W has no face."""
        (faces, boxes), rows, hard = self._300w, self._learned, self.hard(PLACED)
        profiles = hard[self.data.head.fit(hard.points).yaws.abs() > _PROFILE][torch.arange(_PROFILES)]
        cascade = cascade_in(self.first.cascade(name))
        cascade.restarts = settings_of(f"{name}-refined").restarts
        cascade = refitted(cascade, examples_of(faces[rows].share(1), profiles.share(0.1), boxes[rows]))
        return Landmarker(CascadeMethod(cascade), None, FACE68, {}, None)

    @cached_property
    def to_find(self) -> Faces:
        (hard, crowd), company = self._mined, self.open.in_company("research-company", self.hard(FRAMED))
        real = hard.share(0.3) + crowd.share(0.24) + self.lost.share(0.17) + self.relabelled.share(0.1)
        hidden = self.covered[0].share(0.03) + self.masked.all_known().share(0.11) + company.share(0.07)
        return (real + hidden + self.lfw.share(0.02) + self.turned.share(0.04) + self.screams.share(0.02)).share(0.8)

    @cached_property
    def locator(self) -> ConvolutionalLocator:
        work, start = self.data.work, self.first.locator
        return locator_of("research-locator-3", work, self.locator_examples, self.backgrounds, start)
