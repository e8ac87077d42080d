"""MediaPipe as the recipes ask it: for whole meshes, and whether a photo shows any face."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image

from lmk.teachers.face_mesh import MARGIN, FaceMeshTeacher, Square, square_around
from lmk.teachers.face_mesh_points import JAW_SHARES
from lmk.teachers.mediapipe_files import read_networks


class MeshTeacher(FaceMeshTeacher):
    """With ``irises``, its meshes have 478 vertices in place of 468, and finer eyes and lips."""

    def __init__(
        self, wheel: Path | None = None, jaw_shares: Sequence[float] = JAW_SHARES, irises: bool = False
    ) -> None:
        super().__init__(wheel, jaw_shares)
        if irises:
            from recipes.faces.attention_mesh import AttentionMesh  # it needs the extra

            self._mesh = AttentionMesh(read_networks(wheel)[2])

    def mesh(self, picture: Image.Image) -> np.ndarray:
        """The ``(468,)`` vertices of the face that fills the middle two thirds of a square picture."""
        side, reduced = picture.width, cache(picture.reduce)
        first = self._vertices(reduced, Square(complex(side, side) / 2, side))[0]
        return self._vertices(reduced, square_around(first))[0]

    def views(self, picture: Image.Image, box: Sequence[float]) -> tuple[np.ndarray, float]:
        """The face in a box, with no detector: the ``(2, 468, 3)`` vertices of a plain and a mirrored view, in lmk's
        coordinates and with depths, and the lesser logit that a face is there."""
        (left, top, right, bottom), reduced = box, cache(picture.reduce)
        square = Square(complex(left + right + 1, top + bottom + 1) / 2, MARGIN * max(right - left, bottom - top))
        return self.views_around(picture, self._vertices(reduced, square)[0])

    def views_around(self, picture: Image.Image, near: np.ndarray) -> tuple[np.ndarray, float]:
        """The same, framed by vertices that are nearly right."""
        square, reduced = square_around(near), cache(picture.reduce)
        views = [self._vertices(reduced, square, mirror) for mirror in (False, True)]
        vertices = [np.stack([flat.real - 0.5, flat.imag - 0.5, depths], 1) for flat, depths, _ in views]
        return np.stack(vertices).astype(np.float32), min(presence for _, _, presence in views)

    def sees_a_face(self, picture: Image.Image) -> bool:
        """Of any size, and however poorly its points can be placed."""
        reduced = cache(picture.reduce)
        return any(self._vertices(reduced, square)[2] > 0 for square in self._detect(reduced))
