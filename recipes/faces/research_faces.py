"""The faces that face68 and face68-fast learn from: 300-W's, and many more that models label in its manner."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

import lmk
from lmk import Landmarker
from lmk.datasets.face_sets import ThreeHundredW
from lmk.geometry import bounding_boxes, box_iou, mirrored
from lmk.locate.convolutional.locator import ConvolutionalLocator
from lmk.pipeline.landmarker import parts_of
from lmk.training.examples import Examples
from lmk.training.folds import Folds
from recipes.faces import labels
from recipes.faces.backgrounds import Backgrounds
from recipes.faces.conversion import Conversion
from recipes.faces.labels import ORDER, apart, drawn, rarities, viewed
from recipes.faces.open_data import OpenData
from recipes.faces.open_faces import FRAMED, PLACED, OpenFaces, with_weight_on_yaw
from recipes.faces.pasting import covered
from recipes.faces.training import backgrounds_of, examples_of, locator_of, run_in, settings_of
from recipes.faces.wider import crowds
from recipes.faces.work import Faces, generator_for, is_held_out

_EASY, _PROFILED, _SCREAMING, _COVERED = 10_000, 3000, 900, 1200
_HELD_OUT = 16  # one in so many of FairFace's photos
_MESH_SHARE = 0.3  # of a label, beside the earlier face68's,
_MOST_APART = 0.028  # unless those two are further apart, in box sides. Then MediaPipe's stands,
_MESH_YAW = 0.45  # up to this yaw, in radians
_USUAL_ERROR, _MOST_WEIGHT = 0.025, 5  # box sides; a face that is missed by more counts up to so many times
_SMALLEST = 22  # pixels across a face in a crowd
_LEVEL_LENIENCE = 0.2  # the small faces are the ones that a scan misses, so its time goes to the first level


@dataclass(frozen=True)
class ResearchFaces:
    """
    Args:
        earlier: the folder of the face68 and face68-fast to go on from. They are also teachers, as its face68-open is.
    """

    open: OpenFaces
    earlier: Path

    @property
    def data(self) -> OpenData:
        return self.open.data

    def start(self, name: str) -> Landmarker:
        return lmk.load(self.earlier / f"{name}.safetensors", "cpu")

    @cached_property
    def _300w(self) -> tuple[Faces, Tensor]:
        data = ThreeHundredW("300w", str(self.data.root), None).training_split()
        assert data.boxes is not None
        return Faces.of(data.images, data.points), data.boxes

    def own(self, share: float) -> tuple[Faces, Tensor]:
        return self._300w[0].share(share), self._300w[1]

    @cached_property
    def learned(self) -> Tensor:
        """300-W's rows, without those for validation."""
        faces, boxes = self._300w
        examples = examples_of(faces, faces[torch.arange(1)], boxes)
        generator = run_in(self.data.work, "face68").generator()
        return Folds.draw(examples, settings_of("face68").folds, generator).training[:-1]

    @cached_property
    def turned(self) -> Faces:
        return self.open.turned("research-turned", self._300w[0][self.learned], _PROFILED)

    @cached_property
    def screams(self) -> Faces:
        return self.open.screams("research-screams", self._300w[0][self.learned], _SCREAMING)

    def _by_mesh(self, images: list[str]) -> Tensor:
        """MediaPipe's points on these photos of FairFace, in the manner of 300-W's."""
        (own, boxes), rows, flip = self._300w, self.learned, torch.tensor([-1, 1, 1])
        views = self.data.work.kept("meshes-300w", lambda: labels.meshes(self.data, own.images, boxes.tolist()))
        theirs, ours = views["vertices"][rows], own.points[rows]
        convert = Conversion.fitted(
            torch.cat([theirs[:, 0], theirs[:, 1] * flip]), torch.cat([ours, mirrored(ours, ORDER)]), 0.3
        )
        numbers = {photo.name: number for number, photo in enumerate(self.data.fairface)}
        vertices = labels.fairface_meshes(self.data)[0][[numbers[Path(image).name] for image in images]]
        return (convert(vertices[:, 0]) + mirrored(convert(vertices[:, 1] * flip), ORDER)) / 2

    @cached_property
    def trusted(self) -> Faces:
        """The photos that MediaPipe labels well, weighted toward rare faces, and those that face68 misses."""

        def make() -> Faces:
            photos = self.open.trusted.images
            by_mesh = self._by_mesh(photos)
            by_lmk, spreads = viewed(self.start("face68"), photos, bounding_boxes(by_mesh), False)
            gaps = apart(by_mesh, by_lmk)
            points = by_lmk.lerp(by_mesh, torch.where(gaps < _MOST_APART, _MESH_SHARE, 1)[:, None, None])
            rows = ((gaps >= _MOST_APART) & (self.data.head.fit(by_lmk).yaws.abs() > _MESH_YAW)).nonzero()[:, 0]
            found = self.voted([photos[row] for row in rows.tolist()], bounding_boxes(by_lmk[rows]), False)
            points[rows], gaps[rows] = found["points"], found["errors"]
            weights = rarities(self.data.head, points) * _by_error(gaps + spreads)
            weights[rows] *= found["spreads"] < FRAMED
            return replace(labels.in_fairface(photos, points), weights=weights)

        return self.data.work.faces("research-trusted", make)

    @cached_property
    def easy(self) -> Faces:
        faces = _without_held_out(self.trusted)
        faces = drawn(faces, faces.weights**2, _EASY, generator_for("easy"))
        return replace(self.open.pasted(faces), weights=faces.weights)

    def _converted(self, points: Tensor) -> Tensor:
        """From face68-open's points."""

        def rightward(points: Tensor, is_left: Tensor) -> Tensor:
            return mirrored(points, ORDER).where(is_left[:, None, None], points)

        def make() -> dict[str, Tensor]:
            faces = self._300w[0][self.learned] + self.turned[torch.arange(_PROFILED // 2)]
            theirs, _ = viewed(self.start("face68-open"), faces.images, bounding_boxes(faces.points), False)
            is_left = self.data.head.fit(theirs).yaws < 0
            return vars(Conversion.fitted(rightward(theirs, is_left), rightward(faces.points, is_left), 0.1))

        convert = Conversion(**self.data.work.kept("research-conversion", make))
        is_left = self.data.head.fit(points).yaws < 0
        return rightward(convert(rightward(points, is_left)), is_left)

    def voted(self, photos: list[str], boxes: Tensor, searches: bool) -> dict[str, Any]:
        """The three models' ``points``, each weighted by how well its views agree; how far those views are apart;
        and the ``errors`` of the two that learn from them."""
        fits = [viewed(self.start(f"face68{kind}"), photos, boxes, searches) for kind in ("", "-fast", "-open")]
        fits[2] = self._converted(fits[2][0]), fits[2][1]
        each, spreads = map(torch.stack, zip(*fits, strict=True))
        shares = (-4 * spreads.log()).softmax(0)
        points = (shares[..., None, None] * each).sum(0)
        errors = spreads.hypot(torch.stack([apart(points, some) for some in each]))
        return {"photos": photos, "points": points, "spreads": (shares * errors).sum(0), "errors": errors[:2].mean(0)}

    @cached_property
    def untrusted(self) -> dict[str, Any]:
        def make() -> dict[str, Any]:
            trusted = set(self.open.trusted.images)
            photos = [photo for photo in map(str, self.data.fairface) if photo not in trusted]
            return self.voted(photos, torch.tensor([labels.FAIRFACE_BOX] * len(photos)).float(), True)

        return self.data.work.kept("research-hard", make)

    def hard(self, most_spread: float) -> Faces:
        """The photos that MediaPipe cannot label, weighted toward profiles, and those that the models miss."""
        found = self.untrusted
        faces = with_weight_on_yaw(self.data.head, labels.in_fairface(found["photos"], found["points"]))
        faces = replace(faces, weights=faces.weights * _by_error(found["errors"]))[found["spreads"] < most_spread]
        faces = _without_held_out(faces)
        return replace(self.open.pasted(faces), weights=faces.weights)

    def in_crowds(self) -> Faces:
        """WIDER's faces, where the points fill their box."""

        def make() -> Faces:
            photos, parts = list[str](), []
            for photo, boxes, is_valid in crowds(self.data.root):
                parts.append(boxes[is_valid & (boxes[:, 2] - boxes[:, 0] >= _SMALLEST)])
                photos += [str(photo)] * len(parts[-1])
            boxes = torch.cat(parts)
            boxes[:, 1] += 0.22 * (boxes[:, 3] - boxes[:, 1])  # the forehead
            found = self.voted(photos, boxes, False)
            fills = box_iou(bounding_boxes(found["points"]), boxes[:, None])[:, 0] >= 0.5
            faces = replace(Faces.of(photos, found["points"]), weights=_by_error(found["errors"]))
            return faces[fills & (found["spreads"] < 1.5 * FRAMED)]

        return self.data.work.faces("research-wider", make)

    @cached_property
    def _to_cover(self) -> Faces:
        return drawn(self.easy, self.easy.weights, _COVERED, generator_for("covered"))

    @cached_property
    def _covered(self) -> Faces:
        hands, work, name = self.data.faceless()["hands"], self.data.work, "research-covered"
        return work.faces(name, lambda: covered(self._to_cover, hands, self.open.surroundings, work.subfolder(name)))

    @cached_property
    def _masked(self) -> Faces:
        return self.open.behind_masks("research-masked", self.easy.share(0.7) + self.hard(FRAMED / 2).share(0.3))

    @cached_property
    def hidden(self) -> Faces:
        """Behind masks, hands and other things, with their hidden points as labels too."""
        return self._masked.all_known().share(0.65) + replace(self._covered, known=self._to_cover.known).share(0.35)

    def for_visibility(self) -> Faces:
        """Their ``known`` tells which points are in sight."""
        profiles = labels.beyond_yaw(self.data.head, self.hard(PLACED), 0.6).share(0.24) + self.turned.share(0.06)
        faces = self.easy.share(0.38) + profiles + self._covered.share(0.3) + self._masked.share(0.1)
        return labels.with_chin_forward(faces, self.data.head)

    @cached_property
    def awkward(self) -> Faces:
        """For the early stages and the confidence head, with weights that sum to 1."""
        hard = self.hard(1.2 * FRAMED)
        real = self.easy.share(0.27) + hard.share(0.28) + self.in_crowds().share(0.15)
        company = self.open.in_company("research-company", hard)
        rendered = self.turned.share(0.1) + self.screams.share(0.05) + self.hidden.share(0.11) + company.share(0.04)
        return labels.with_chin_forward(real + rendered, self.data.head)

    @cached_property
    def locator_examples(self) -> Examples:
        faces, boxes = self.own(0.1)
        crowd = labels.with_chin_forward(self.in_crowds(), self.data.head)
        return examples_of(faces, self.awkward.share(0.8) + crowd.share(0.1), boxes)

    @cached_property
    def locator(self) -> ConvolutionalLocator:
        """It keeps the earlier proposal network, which is too small to gain from harder faces."""
        start = parts_of(self.start("face68")).locator
        assert isinstance(start, ConvolutionalLocator)
        locator = locator_of("research-locator", self.data.work, self.locator_examples, self.backgrounds, start)
        locator.proposal, locator.lenience = start.proposal, _LEVEL_LENIENCE
        return locator

    @cached_property
    def backgrounds(self) -> Backgrounds:
        events = {crowd.photo: crowd.boxes for crowd in crowds(self.data.root)}
        return backgrounds_of(*self.open.faceless(), (1.0, events))


def _by_error(errors: Tensor) -> Tensor:
    return (errors / _USUAL_ERROR).clamp(1, _MOST_WEIGHT)


def _without_held_out(faces: Faces) -> Faces:
    return faces[torch.tensor([not is_held_out(Path(image).name, _HELD_OUT) for image in faces.images])]
