"""From the 468 vertices of MediaPipe's Face Mesh to the 68 points. A point is a complex number, x + iy.

``scripts/derive_face_mesh_points.py`` measures ``POSITIONS`` and ``JAW_SHARES`` on the 3-D faces of ICT-FaceKit
(copyright 2020 USC Institute for Creative Technologies, MIT licence). No labelled photo has a part in them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull

from lmk.annotations.face_schemes import FACE68


class Contour(NamedTuple):
    """A chain of the mesh's vertices on the left or the midline, its mirror image, and the points that lie on it."""

    left: Sequence[int]
    right: Sequence[int]
    points: Sequence[int]


CONTOURS = {
    "temple": Contour((21, 162, 127, 234, 93), (251, 389, 356, 454, 323), [0]),
    "brow": Contour((70, 63, 105, 66, 107), (300, 293, 334, 296, 336), range(17, 22)),
    "nose bridge": Contour(_BRIDGE := (8, 168, 6, 197, 195, 5, 4, 1), _BRIDGE, range(27, 31)),
    "nose base": Contour((98, 97, 2), (327, 326, 2), range(31, 34)),
    "upper lid": Contour(
        (33, 246, 161, 160, 159, 158, 157, 173, 133), (263, 466, 388, 387, 386, 385, 384, 398, 362), range(36, 40)
    ),
    "lower lid": Contour(
        (33, 7, 163, 144, 145, 153, 154, 155, 133), (263, 249, 390, 373, 374, 380, 381, 382, 362), [36, 41, 40, 39]
    ),
    "upper lip": Contour((61, 185, 40, 39, 37, 0), (291, 409, 270, 269, 267, 0), range(48, 52)),
    "lower lip": Contour((61, 146, 91, 181, 84, 17), (291, 375, 321, 405, 314, 17), [48, 59, 58, 57]),
    "inner upper lip": Contour((78, 191, 80, 81, 82, 13), (308, 415, 310, 311, 312, 13), range(60, 63)),
    "inner lower lip": Contour((78, 95, 88, 178, 87, 14), (308, 324, 318, 402, 317, 14), [60, 67, 66]),
}
OUTER_EYE_CORNERS, _NOSE_TIP, _CHIN = (33, 263), 4, 152
_NOSE_REACH = 0.45  # from its tip, in distances between the outer eye corners

# How many vertices along its contour each point lies.
POSITIONS = {
    "temple": [1.5],
    "brow": [0.2, 1.4, 2.4, 3.4, 4.0],
    "nose bridge": [1.6, 3.1, 4.5, 6.0],
    "nose base": [0.4, 1.1, 2.0],
    "upper lid": [0.8, 3.2, 5.3, 8.0],
    "lower lid": [1.1, 3.1, 5.1, 7.5],
    "upper lip": [0.0, 2.7, 4.0, 5.0],
    "lower lip": [0.3, 2.4, 3.6, 5.0],
    "inner upper lip": [0.0, 3.2, 5.0],
    "inner lower lip": [0.2, 3.2, 5.0],
}
# How far along the outline, from the temple to the chin, each of the jaw's points lies.
JAW_SHARES = [0.0, 0.144, 0.275, 0.402, 0.552, 0.699, 0.794, 0.897, 1.0]


def along(chain: np.ndarray, positions: Sequence[float] | np.ndarray) -> np.ndarray:
    """
    >>> along(np.array([0, 2, 2 + 2j]), [0.5, 1.5]).tolist()
    [(1+0j), (2+1j)]
    """
    return np.interp(positions, range(len(chain)), chain)


def to_face68(vertices: np.ndarray, depths: np.ndarray, jaw_shares: Sequence[float] = JAW_SHARES) -> np.ndarray:
    """``(68,)`` points from ``(468,)`` vertices. The jaw's follow the face's visible outline."""
    left, right = corners = list(OUTER_EYE_CORNERS)
    rotation = np.exp(1j * np.angle(vertices[right] - vertices[left]))
    upright, twins = vertices / rotation, np.array(FACE68.mirror_order())
    sums, counts = np.zeros(68, complex), np.zeros(68)
    for name, contour in CONTOURS.items():  # a corner lies on two contours, and takes the mean
        for chain, numbers in (contour.left, list(contour.points)), (contour.right, twins[contour.points]):
            sums[numbers] += along(upright[list(chain)], POSITIONS[name])
            counts[numbers] += 1
    points = sums / counts.clip(1)

    # A nose that juts out past the cheek is no part of the outline.
    spatial = np.stack([upright.real, upright.imag, depths], 1)
    reach = _NOSE_REACH * np.linalg.norm(np.diff(spatial[corners], axis=0))
    face, chin = upright[np.linalg.norm(spatial - spatial[_NOSE_TIP], axis=1) > reach], upright[_CHIN]
    points[:9] = _left_jaw(face, points[0], chin, jaw_shares)
    points[16:7:-1] = -_left_jaw(-face.conj(), -points[16].conj(), -chin.conj(), jaw_shares).conj()
    return points * rotation


def _left_jaw(face: np.ndarray, temple: complex, chin: complex, shares: Sequence[float]) -> np.ndarray:
    """On a turned head the far temple hides behind the cheek, so it moves out to the face's convex hull."""
    hull = ConvexHull(np.stack([face.real, face.imag], 1))
    x, y, offset = hull.equations[hull.equations[:, 0] < -1e-6].T
    start = complex(((-offset - y * temple.imag) / x).max(), temple.imag)
    ring = face[hull.vertices]
    between = ring[((ring - start) / (chin - start)).imag > 0]
    centre = (start + chin) / 2
    chain = np.array([start, *between[np.argsort(-np.angle((between - centre) / (chin - start)))], chin])
    lengths = np.concatenate([[0], np.abs(np.diff(chain)).cumsum()])
    return np.interp(shares, lengths / lengths[-1], chain)
