"""The faces that face68 and face68-fast learn from: 300-W's, and many more that models label in its manner."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

import lmk
from lmk import Landmarker
from lmk.datasets.face_sets import ThreeHundredW
from lmk.geometry import bounding_boxes, box_iou, box_side, mirrored
from lmk.locate.convolutional.locator import ConvolutionalLocator
from lmk.training.examples import Examples
from lmk.training.folds import Folds
from recipes.faces import labels
from recipes.faces.backgrounds import Backgrounds
from recipes.faces.conversion import Conversion
from recipes.faces.labels import ORDER, apart, drawn, viewed
from recipes.faces.open_data import OpenData
from recipes.faces.open_faces import FRAMED, PLACED, OpenFaces, with_weight_on_yaw
from recipes.faces.training import averaged, backgrounds_of, cascade_of, examples_of, locator_of, run_in, settings_of
from recipes.faces.wider import crowds
from recipes.faces.work import Faces, generator_for

_RELABELLED, _HARD, _PROFILED, _SCREAMING = 7000, 5500, 4000, 700
_MESH_SHARE = 0.3  # of a label, beside the earlier face68's
_MOST_APART = 0.028  # those two, in box sides
_EARLIER_SHARES = 0, 0, 0.4, 0.4, 0.4, 0.4, 0.4  # in face68's stages, which keeps their precision on frontal faces
_SMALLEST = 22  # pixels across a face in a crowd


@dataclass(frozen=True)
class ResearchFaces:
    """
    Args:
        earlier: the folder of the face68 and face68-fast to go on from. That face68 is also a teacher.
    """

    open: OpenFaces
    earlier: Path
    name = "research"

    @property
    def data(self) -> OpenData:
        return self.open.data

    def _earlier(self, name: str) -> Landmarker:
        return lmk.load(self.earlier / f"{name}.safetensors", "cpu")

    @cached_property
    def _300w(self) -> tuple[Faces, Tensor]:
        data = ThreeHundredW("300w", str(self.data.root), None).training_split()
        assert data.boxes is not None
        return Faces.of(data.images, data.points), data.boxes

    def own(self, share: float = 0.48) -> tuple[Faces, Tensor]:
        return self._300w[0].share(share), self._300w[1]

    @cached_property
    def _learned(self) -> Tensor:
        """300-W's rows, without those for validation."""
        faces, boxes = self._300w
        examples = examples_of(faces, faces[torch.arange(1)], boxes)
        generator = run_in(self.data.work, "face68").generator()
        return Folds.draw(examples, settings_of("face68").folds, generator).training[:-1]

    @cached_property
    def turned(self) -> Faces:
        return self.open.turned("research-turned", self._300w[0][self._learned], _PROFILED)

    @cached_property
    def screams(self) -> Faces:
        return self.open.screams("research-screams", self._300w[0][self._learned], _SCREAMING)

    def _by_mesh(self, images: list[str]) -> tuple[list[Path], Tensor]:
        """FairFace's photos of these names, and MediaPipe's points in the manner of 300-W's."""
        (own, boxes), rows, flip = self._300w, self._learned, torch.tensor([-1, 1, 1])
        views = self.data.work.kept("meshes-300w", lambda: labels.meshes(self.data, own.images, boxes.tolist()))
        theirs, ours = views["vertices"][rows], own.points[rows]
        convert = Conversion.fitted(
            torch.cat([theirs[:, 0], theirs[:, 1] * flip]), torch.cat([ours, mirrored(ours, ORDER)]), 0.3
        )
        numbers = {photo.name: number for number, photo in enumerate(self.data.fairface)}
        chosen = [numbers[Path(image).name] for image in images]
        photos, vertices = [self.data.fairface[row] for row in chosen], labels.fairface_meshes(self.data)[0][chosen]
        return photos, (convert(vertices[:, 0]) + mirrored(convert(vertices[:, 1] * flip), ORDER)) / 2

    @cached_property
    def relabelled(self) -> Faces:
        """The first of the photos that MediaPipe taught, where it agrees with the earlier face68."""

        def make() -> Faces:
            photos, by_mesh = self._by_mesh(self.open.others.images[:_RELABELLED])
            by_lmk, _ = viewed(self._earlier("face68"), photos, bounding_boxes(by_mesh), False)
            faces = labels.in_fairface(photos, by_lmk.lerp(by_mesh, _MESH_SHARE))
            return self.open.pasted(faces[apart(by_lmk, by_mesh) < _MOST_APART])

        return self.data.work.faces("research-relabelled", make)

    @cached_property
    def covered(self) -> tuple[Faces, Tensor]:
        """The open models' covered pictures with these labels, and which points are in sight."""
        rows = {image: row for row, image in enumerate(self.open.others.images[: len(self.open.covered)])}
        sources = self.relabelled[torch.tensor([image in rows for image in self.relabelled.images])]
        pictures = self.open.covered[torch.tensor([rows[image] for image in sources.images])]
        return replace(sources, images=pictures.images), pictures.known

    @cached_property
    def lfw(self) -> Faces:
        def make() -> Faces:
            photos, box = self.data.photos("lfw"), torch.tensor([70.0, 80, 180, 190])
            points, spreads = viewed(self._earlier("face68"), photos, box.expand(len(photos), 4), False)
            return Faces.of(photos, points)[spreads < PLACED / 2]

        return self.data.work.faces("research-lfw", make)

    def _converted(self, points: Tensor) -> Tensor:
        """From the second open student's points, which are the only ones for a profile."""

        def rightward(points: Tensor, is_left: Tensor) -> Tensor:
            return mirrored(points, ORDER).where(is_left[:, None, None], points)

        def make() -> dict[str, Tensor]:
            faces = self._300w[0][self._learned] + self.turned[torch.arange(_PROFILED // 2)]
            theirs, _ = viewed(self.open.second_student, faces.images, bounding_boxes(faces.points), False)
            is_left = self.data.head.fit(theirs).yaws < 0
            return vars(Conversion.fitted(rightward(theirs, is_left), rightward(faces.points, is_left), 0.1))

        convert, is_left = (
            Conversion(**self.data.work.kept("research-conversion", make)),
            self.data.head.fit(points).yaws < 0,
        )
        return rightward(convert(rightward(points, is_left)), is_left)

    def _all_hard(self, most_spread: float) -> Faces:
        faces, spreads = self.open.hard("open-hard-2", self.open.second_student)
        faces = faces[spreads < most_spread]
        return with_weight_on_yaw(self.data.head, labels.in_fairface(faces.images, self._converted(faces.points)))

    def hard(self, most_spread: float) -> Faces:
        faces = self._all_hard(most_spread)
        return with_weight_on_yaw(
            self.data.head, self.open.pasted(drawn(faces, faces.weights**2, _HARD, generator_for("hard")))
        )

    def in_crowds(self, most_spread: float) -> Faces:
        """WIDER's faces, where the points fill their box."""

        def make() -> dict[str, object]:
            photos, parts = list[str](), []
            for photo, boxes, is_valid in crowds(self.data.root):
                parts.append(boxes[is_valid & (boxes[:, 2] - boxes[:, 0] >= _SMALLEST)])
                photos += [str(photo)] * len(parts[-1])
            boxes = torch.cat(parts)
            boxes[:, 1] += 0.22 * (boxes[:, 3] - boxes[:, 1])  # the forehead
            points, spreads = viewed(self.open.second_student, photos, boxes, False)
            overlaps = box_iou(bounding_boxes(points), boxes[:, None])[:, 0]
            return {"photos": photos, "points": points, "spreads": spreads.masked_fill(overlaps < 0.5, torch.inf)}

        found = self.data.work.kept("research-wider", make)
        faces = Faces.of(found["photos"], found["points"])[found["spreads"] < most_spread]
        return replace(faces, points=self._converted(faces.points))

    def all_others(self, most_spread: float = PLACED) -> Faces:
        """For the cascades, with weights that sum to about a half. With a larger spread they are for finding faces."""
        finds = most_spread > PLACED
        crowd = self.in_crowds(2 * most_spread if finds else most_spread)
        if not finds:
            crowd = crowd[box_side(bounding_boxes(crowd.points)) > 48]
        real = self.relabelled.share(0.22 if finds else 0.13) + self.hard(most_spread).share(0.25 if finds else 0.13)
        real += self.lfw.share(0.05) + crowd.share(0.22 if finds else 0.04)
        return real + self.turned.share(0.11) + self.screams.share(0.025) + self.covered[0].share(0.035)

    def for_visibility(self) -> Faces:
        (covered, in_sight), profiles = self.covered, self.hard(PLACED)
        profiles = profiles[self.data.head.fit(profiles.points).yaws.abs() > 0.6]
        real = self.relabelled.share(0.2) + self.lfw.share(0.08) + profiles.share(0.24)
        return real + replace(covered, known=in_sight).share(0.28) + self.turned.share(0.06) + self.masked.share(0.1)

    @cached_property
    def backgrounds(self) -> Backgrounds:
        events = {crowd.photo: crowd.boxes for crowd in crowds(self.data.root)}
        return backgrounds_of(*self.open.faceless(), (1.0, events))

    @cached_property
    def masked(self) -> Faces:
        sources = self.relabelled.share(0.45) + self.lfw.share(0.25) + self.hard(PLACED).share(0.3)
        return self.open.behind_masks("research-masked", sources)

    @cached_property
    def to_find(self) -> Faces:
        """For the locator's second round, and the confidence head."""
        company = self.open.in_company("research-company", self.hard(FRAMED))
        return self.all_others(FRAMED) + self.masked.all_known().share(0.14) + company.share(0.07)

    def _finding(self, others: Faces) -> Examples:
        faces, boxes = self.own(0.12)
        return examples_of(faces, others, boxes)

    @cached_property
    def locator_examples(self) -> Examples:
        return self._finding(self.to_find)

    @cached_property
    def locator(self) -> ConvolutionalLocator:
        work, examples = self.data.work, self._finding(self.all_others(FRAMED))
        first = locator_of("research-locator", work, examples, self.backgrounds, self.open.first_locator)
        return locator_of("research-locator-2", work, self.locator_examples, self.backgrounds, first)

    def final(self, faces: Faces) -> Faces:
        return faces

    def cascade(self, name: str) -> Landmarker:
        (faces, boxes), others = self.own(), self.all_others() + self.masked.all_known().share(0.03)
        model = cascade_of(name, self.data.work, examples_of(faces, others, boxes), self._earlier(name))
        return averaged(model, self._earlier(name), _EARLIER_SHARES) if name == "face68" else model
