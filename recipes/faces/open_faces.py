"""The faces that face68-open learns from. Nothing with research terms may be imported or read here."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import torch
from PIL import Image
from torch import Tensor

from lmk import Landmarker
from lmk.geometry import bounding_boxes
from lmk.locate.convolutional.locator import ConvolutionalLocator
from lmk.training.examples import Examples
from recipes.faces import labels
from recipes.faces.backgrounds import Backgrounds
from recipes.faces.head_model import HeadModel
from recipes.faces.hiding import accompanied, masked
from recipes.faces.labels import ORDER, drawn, rarities
from recipes.faces.open_data import OpenData
from recipes.faces.pasting import Surroundings, covered, pasted, profiled, screaming
from recipes.faces.training import backgrounds_of, cascade_of, examples_of, locator_of
from recipes.faces.work import Faces, generator_for

_MOST_APART, _MOST_YAW = 0.017, 0.75  # box sides and radians, up to which MediaPipe's labels are good
# How far the views of a face may spread, in box sides, for its label to teach a cascade; and a locator.
PLACED, FRAMED = 0.017, 0.03
_BACKGROUNDS = {"flowers": 0.3, "groceries": 0.24, "pets": 0.22, "toys": 0.1, "hands": 0.05}
_MASKED, _ACCOMPANIED = 2500, 1500
_TAUGHT, _PROFILED, _SCREAMING, _COVERED, _HELD_OUT = 12_000, 6000, 800, 2000, 900


@dataclass(frozen=True)
class OpenFaces:
    data: OpenData

    @cached_property
    def surroundings(self) -> Surroundings:
        kinds = self.data.faceless()
        return Surroundings([*kinds["flowers"][::6], *kinds["groceries"][::4], *kinds["toys"], *kinds["pets"] * 3])

    def pasted(self, faces: Faces) -> Faces:
        return pasted(faces, self.surroundings, self.data.work.subfolder("pasted"))

    @cached_property
    def trusted(self) -> Faces:
        """The photos of FairFace that MediaPipe labels well."""

        def make() -> Faces:
            vertices, presence = labels.fairface_meshes(self.data)
            rows = (presence > labels.SURE_LOGIT).nonzero()[:, 0]
            points, gaps = labels.mesh_points(vertices[rows])
            faces = labels.in_fairface([self.data.fairface[row] for row in rows.tolist()], points)[gaps < _MOST_APART]
            return faces[self.data.head.fit(faces.points).yaws.abs() < _MOST_YAW]

        return self.data.work.faces("open-trusted", make)

    @cached_property
    def portraits(self) -> Faces:
        def make() -> Faces:
            found = {photo: self.data.teacher(Image.open(photo).convert("RGB"))[0] for photo in self.data.portraits}
            found = {photo: points for photo, points in found.items() if len(points) == 1}
            return Faces.of(list(found), torch.cat(list(found.values())))

        return self.data.work.faces("open-portraits", make)

    @cached_property
    def taught(self) -> Faces:
        """Those that are used, in a random order."""

        def make() -> Faces:
            generator = generator_for("taught")
            faces = drawn(self.trusted, rarities(self.data.head, self.trusted.points), _TAUGHT, generator)
            return self.pasted(faces)[torch.randperm(len(faces), generator=generator)]

        return self.data.work.faces("open-taught", make)

    @property
    def held_out(self) -> Faces:
        """Validation faces come from these, so nothing is rendered from them."""
        return self.taught[torch.arange(len(self.taught)) < _HELD_OUT]

    @property
    def others(self) -> Faces:
        return self.taught[torch.arange(len(self.taught)) >= _HELD_OUT]

    def turned(self, name: str, sources: Faces, count: int) -> Faces:
        """Whole faces that are turned already make the best profiles, since their photos show the side of the head."""
        data = self.data

        def make() -> Faces:
            yaws = data.head.fit(sources.points).yaws.abs()
            weights = (0.03 + yaws.clamp(max=0.6).square()) * sources.known.float().mean(1) ** 12
            rows = torch.multinomial(weights, count, count > len(sources) / 3, generator=generator_for(name))
            return profiled(sources[rows], data.head, ORDER, self.surroundings, data.work.subfolder(name))

        return data.work.faces(name, make)

    def screams(self, name: str, sources: Faces, count: int) -> Faces:
        """From faces whose teeth show."""
        data = self.data

        def make() -> Faces:
            heads = data.head.fit(sources.points)
            gaps = (sources.points[:, 66] - sources.points[:, 62]).norm(dim=1) / heads.scales
            weights = (0.1 + gaps.clamp(max=1)) * (gaps < 2.5) * (heads.yaws.abs() < 0.55) * sources.known.all(1)
            faces = drawn(sources, weights, count, generator_for(name))
            return screaming(faces, data.head, ORDER, data.work.subfolder(name))

        return data.work.faces(name, make)

    @cached_property
    def rendered(self) -> tuple[Faces, Faces]:
        return self.turned("open-turned", self.others, _PROFILED), self.screams("open-screams", self.others, _SCREAMING)

    @cached_property
    def first_faces(self) -> Faces:
        """What the first student learns from."""
        turned, screams = self.rendered
        return self.others.share(0.42) + self.portraits.share(0.02) + turned.share(0.53) + screams.share(0.03)

    @cached_property
    def student(self) -> Landmarker:
        return cascade_of("open-student", self.data.work, examples_of(self.held_out.share(0.02), self.first_faces))

    def hard(self, name: str, model: Landmarker) -> tuple[Faces, Tensor]:
        """The photos that MediaPipe cannot label, as one of our models sees them, and how far its views are apart."""

        def make() -> dict[str, object]:
            trusted = {Path(image).name for image in self.trusted.images}
            photos = [str(photo) for photo in self.data.fairface if photo.name not in trusted]
            boxes = torch.tensor(labels.FAIRFACE_BOX).float().expand(len(photos), 4)
            return dict(
                zip(("photos", "points", "spreads"), (photos, *labels.viewed(model, photos, boxes)), strict=True)
            )

        found = self.data.work.kept(name, make)
        return labels.in_fairface(found["photos"], found["points"]), found["spreads"]

    def faceless(self) -> list[tuple[float, dict[Path, Tensor]]]:
        """Each kind of background's share, and its photos with the boxes to keep out of."""
        kinds, portraits = self.data.faceless(), self.portraits
        boxed = dict(zip(map(Path, portraits.images), bounding_boxes(portraits.points)[:, None], strict=True))
        plain = [(share, dict.fromkeys(kinds[kind], torch.zeros(0, 4))) for kind, share in _BACKGROUNDS.items()]
        return [*plain, (1 - sum(_BACKGROUNDS.values()), boxed)]

    def self_labelled(self, most_spread: float) -> Faces:
        """With more weight on the profiles."""
        faces, spreads = self.hard("open-hard", self.student)
        return with_weight_on_yaw(self.data.head, self.pasted(faces[spreads < most_spread]))

    @cached_property
    def covered(self) -> Faces:
        """Their ``known`` tells which points are in sight."""

        def make() -> Faces:
            folder, hands = self.data.work.subfolder("open-covered"), self.data.faceless()["hands"]
            return covered(self.others[torch.arange(_COVERED)], hands, self.surroundings, folder)

        return self.data.work.faces("open-covered", make)

    def all_others(self, most_spread: float = PLACED, hard: Faces | None = None) -> Faces:
        """With weights that sum to about 1."""
        (turned, screams), behind = self.rendered, replace(self.covered, known=self.others.known[:_COVERED])
        rendered = turned[torch.arange(len(turned)) % 3 > 0].share(0.13) + screams.share(0.025) + behind.share(0.06)
        real = self.others[torch.arange(len(self.others)) >= _COVERED].share(0.42) + self.portraits.share(0.06)
        return real + (hard or self.self_labelled(most_spread)).share(0.28) + rendered

    def own(self) -> tuple[Faces, None]:
        return self.held_out.share(0.025), None

    @cached_property
    def backgrounds(self) -> Backgrounds:
        return backgrounds_of(*self.faceless())

    def behind_masks(self, name: str, sources: Faces) -> Faces:
        """Their ``known`` tells which points are in sight."""
        work, faces = self.data.work, partial(drawn, sources, sources.weights, _MASKED, generator_for(name))
        return work.faces(name, lambda: masked(faces(), self.surroundings, work.subfolder(name)))

    def in_company(self, name: str, sources: Faces) -> Faces:
        work, faces = self.data.work, partial(drawn, sources, sources.weights**2, _ACCOMPANIED, generator_for(name))
        return work.faces(name, lambda: accompanied(faces(), work.subfolder(name)))

    @cached_property
    def masked(self) -> Faces:
        sources = self.others.share(0.65) + self.portraits.share(0.05) + self.self_labelled(PLACED).share(0.3)
        return self.behind_masks("open-masked", sources)

    @cached_property
    def to_find(self) -> Faces:
        """For the locator's second round, and the confidence head."""
        company = self.in_company("open-company", self.self_labelled(FRAMED))
        return self.all_others(FRAMED) + self.masked.all_known().share(0.14) + company.share(0.08)

    @cached_property
    def first_locator(self) -> ConvolutionalLocator:
        examples = examples_of(self.own()[0], self.all_others(FRAMED))
        return locator_of("open-locator", self.data.work, examples, self.backgrounds)

    @cached_property
    def locator_examples(self) -> Examples:
        return examples_of(self.own()[0], self.to_find)

    @cached_property
    def locator(self) -> ConvolutionalLocator:
        return locator_of("open-locator-2", self.data.work, self.locator_examples, self.backgrounds, self.first_locator)

    @cached_property
    def second_student(self) -> Landmarker:
        return cascade_of("open-student-2", self.data.work, examples_of(self.own()[0], self.all_others()))

    def final(self, faces: Faces) -> Faces:
        """With the model's own points."""
        return labels.with_icts_jaw(faces)

    def cascade(self, name: str) -> Landmarker:
        """It goes on from the second student, which has labelled the hard photos anew."""
        hard, spreads = self.hard("open-hard-2", self.second_student)
        hard = with_weight_on_yaw(self.data.head, self.pasted(hard[spreads < PLACED]))
        others = self.all_others(hard=hard) + self.masked.all_known().share(0.05)
        examples = examples_of(self.final(self.own()[0]), self.final(others))
        return cascade_of(name, self.data.work, examples, self.second_student)

    def for_visibility(self) -> Faces:
        """Few of these are covered by anything but what was pasted over them."""
        clear = self.others[torch.arange(len(self.others)) >= _COVERED].share(0.35) + self.portraits.share(0.03)
        profiles = labels.beyond_yaw(self.data.head, self.self_labelled(PLACED), 0.6)
        return (
            clear
            + self.covered.share(0.3)
            + profiles.share(0.24)
            + self.rendered[0].share(0.06)
            + self.masked.share(0.1)
        )


def with_weight_on_yaw(head: HeadModel, faces: Faces) -> Faces:
    return replace(faces, weights=1 + (head.fit(faces.points).yaws.abs() / 1.1).clamp(max=1).square())
