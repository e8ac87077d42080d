"""What face478 learns from: MediaPipe's 478 vertices, and the 70 control points, which are the 68 and both irises."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from lmk.teachers.face_mesh_points import to_face68
from lmk.training.examples import Examples
from recipes.faces import labels
from recipes.faces.cast import Cast
from recipes.faces.mesh_teacher import MeshTeacher
from recipes.faces.open_faces import PLACED, OpenFaces, with_weight_on_yaw
from recipes.faces.training import examples_of
from recipes.faces.work import Faces, generator_for

IRISES, ORDER = [468, 473], torch.cat([labels.ORDER, torch.tensor([69, 68])])
LIDS = [[37, 38, 40, 41], [43, 44, 46, 47]]
_AT_ONCE = 4000
_SHARP, _PASTED, _ACTED = 12_000, 6000, 4000  # faces as their photos are, in surroundings, and as puppets
_SIDEWAYS = 1.0  # radians of yaw, past which an iris is taken to lie between its lids
_MOST_APART = 0.02  # box sides, between an iris's two views


def control_points(vertices: Tensor) -> Tensor:
    """``(N, 70, 2)``, from ``(N, 478, 3)``."""
    points = np.array([to_face68(x + 1j * y, z) for x, y, z in vertices.mT.numpy()])
    return torch.cat([torch.view_as_real(torch.tensor(points)).float(), vertices[:, IRISES, :2]], 1)


@dataclass(frozen=True)
class MeshFaces:
    faces: OpenFaces

    @cached_property
    def taught(self) -> dict[str, Tensor]:
        """Of the trusted photos: the mean ``vertices`` of both views, their control ``points``, how far the views of
        each iris are ``apart``, and each vertex's twin in the mirror ``order``."""

        def make() -> dict[str, Tensor]:
            plain, mirrored = self._views().unbind(1)
            order = torch.tensor(linear_sum_assignment(torch.cdist(plain.mean(0), mirrored.mean(0)))[1])
            vertices = (plain + (mirrored := mirrored[:, order])) / 2
            apart = (plain - mirrored)[:, IRISES, :2].norm(dim=2)
            return {"vertices": vertices, "points": control_points(vertices), "apart": apart, "order": order}

        return self.faces.data.work.kept("mesh-taught", make)

    def _views(self) -> Tensor:
        """``(N, 2, 478, 3)``. The plain network's vertices frame each face."""
        data, photos, teacher = self.faces.data, self.faces.trusted.images, MeshTeacher(irises=True)
        rows = {str(photo): row for row, photo in enumerate(data.fairface)}
        plain = labels.fairface_meshes(data)[0][:, 0].numpy()

        def make(some: Sequence[str]) -> dict[str, Tensor]:
            near = (plain[rows[photo], :, :2] @ [1, 1j] + (0.5 + 0.5j) for photo in some)
            pictures = (Image.open(photo).convert("RGB") for photo in some)
            return {"views": torch.tensor(np.stack([each[0] for each in map(teacher.views_around, pictures, near)]))}

        starts = range(0, len(photos), _AT_ONCE)
        parts = [data.work.kept(f"irises-{at}", partial(make, photos[at : at + _AT_ONCE])) for at in starts]
        return torch.cat([part["views"] for part in parts])

    @cached_property
    def trusted(self) -> Faces:
        faces = labels.in_fairface(self.faces.trusted.images, self.taught["points"])
        faces.known[:, 68:] &= self.taught["apart"] < _MOST_APART * (labels.FAIRFACE_BOX[2] - labels.FAIRFACE_BOX[0])
        return faces

    def rows_of(self, pasted: Faces) -> Tensor:
        """Among the trusted."""
        rows = {Path(image).name: row for row, image in enumerate(self.trusted.images)}
        return torch.tensor([rows[Path(image).name] for image in pasted.images])

    @cached_property
    def held_out(self) -> Tensor:
        """The rows that face68-open never learned from either."""
        return self.rows_of(self.faces.held_out)

    def with_irises(self, faces: Faces) -> Faces:
        """Faces that have only the 68 points, in their even spacing."""
        faces = self.faces.final(faces)
        is_sideways = self.faces.data.head.fit(faces.points).yaws.abs() > _SIDEWAYS
        known = torch.cat([faces.known, faces.known[:, LIDS].all(2) & is_sideways[:, None]], 1)
        return replace(faces, points=torch.cat([faces.points, faces.points[:, LIDS].mean(2)], 1), known=known)

    def examples(self) -> Examples:
        """Photos in which MediaPipe placed the irises, rare expressions, and face68-open's harder faces."""
        faces, trusted, generator = self.faces, self.trusted, generator_for("mesh")
        pasted = faces.pasted(trusted[self.rows_of(faces.others)])
        covered = replace(pasted[torch.arange(len(faces.covered))], images=faces.covered.images)
        pasted = pasted[torch.arange(_PASTED) + len(covered)]
        gazes = (trusted.points[:, 68:] - trusted.points[:, LIDS].mean(2)).norm(dim=2).mean(1)
        weights = labels.rarities(faces.data.head, trusted.points[:, :68]) + (gazes / gazes.median()).square() / 2
        weights[torch.cat([self.held_out, self.rows_of(pasted)])] = 0
        sharp = labels.drawn(trusted, weights * trusted.known[:, 68:].all(1), _SHARP, generator)

        hard, spreads = faces.hard("open-hard-2", faces.second_student)
        hard = with_weight_on_yaw(faces.data.head, faces.pasted(hard[spreads < PLACED]))
        (turned, screams), masked = faces.rendered, faces.masked.all_known()
        harder = hard.share(0.17) + turned[torch.arange(len(turned)) % 3 == 0].share(0.05) + screams.share(0.02)
        harder = self.with_irises(harder + masked[torch.arange(len(masked)) % 2 == 0].share(0.03))
        acted = Cast(faces).acted("mesh-acted", _ACTED)[0].share(0.11)
        examples = examples_of(sharp.share(0.42), pasted.share(0.18) + covered.share(0.04) + acted + harder)
        return replace(examples, mirror_order=ORDER)
