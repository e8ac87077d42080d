"""iBUG's 68 points, WFLW's 98, and those of the two papers. Left and right are as seen in the image."""

from typing import TYPE_CHECKING

import numpy as np

from lmk.errors import require
from lmk.scheme import Scheme

if TYPE_CHECKING:
    from torch import Tensor

_PARTS = {"jaw": 17, "left_brow": 5, "right_brow": 5, "nose_bridge": 4, "nose_base": 5, "left_eye": 6, "right_eye": 6}
_PARTS |= {"outer_lip": 12, "inner_lip": 8}
_EYE_PAIRS = (36, 45), (37, 44), (38, 43), (39, 42), (40, 47), (41, 46)


def _names(parts: dict[str, int]) -> list[str]:
    return [f"{part}_{number}" for part, count in parts.items() for number in range(count)]


def _mirror_pairs(*runs: tuple[int, int]) -> list[tuple[int, int]]:
    """Of runs of points that a mirror reverses."""
    return [(a + step, b - step) for a, b in runs for step in range((b - a + 1) // 2)]


FACE68 = Scheme(
    _names(_PARTS),
    mirror_pairs=[*_mirror_pairs((0, 16), (17, 26), (31, 35), (48, 54), (55, 59), (60, 64), (65, 67)), *_EYE_PAIRS],
    outlines=[range(a, b) for a, b in [(0, 17), (17, 22), (22, 27), (27, 31), (31, 36)]]
    + [[*range(a, b), a] for a, b in [(36, 42), (42, 48), (48, 60), (60, 68)]],
    distances={"outer_corners": [[36], [45]], "eye_centres": [[36, 39], [42, 45]]},
)

FACE98 = Scheme(
    _names(_PARTS | {"jaw": 33, "left_brow": 9, "right_brow": 9, "left_eye": 8, "right_eye": 8, "pupil": 2}),
    mirror_pairs=[
        *_mirror_pairs((0, 32), (55, 59), (76, 82), (83, 87), (88, 92), (93, 95), (96, 97)),
        *(
            (a + step, b - step)
            for a, b, count in [(33, 46, 5), (38, 50, 4), (60, 72, 5), (65, 75, 3)]
            for step in range(count)
        ),
    ],
    outlines=[range(a, b) for a, b in [(0, 33), (51, 55), (55, 60)]]
    + [[*range(a, b), a] for a, b in [(33, 42), (42, 51), (60, 68), (68, 76), (76, 88), (88, 96)]],
    distances={"outer_corners": [[60], [72]], "eye_centres": [[60, 64], [68, 72]]},
)

# Without the inner corners of the mouth.
FACE66_POINTS = [index for index in range(68) if index not in (60, 64)]

# In the order of Table 1 of Zhao et al.
FACE9 = Scheme(
    [
        *("left_eye_centre", "right_eye_centre", "nose_tip", "left_mouth_corner", "right_mouth_corner"),
        *("left_eye_outer", "left_eye_inner", "right_eye_inner", "right_eye_outer"),
    ],
    mirror_pairs=[(0, 1), (3, 4), (5, 8), (6, 7)],
    outlines=[(5, 0, 6), (7, 1, 8), (3, 4)],
    distances={"eye_centres": [[5, 6], [7, 8]], "outer_corners": [[5], [8]]},
)
FACE9_CORNERS = [3, 4, 5, 6, 7, 8]

_MOST_ASYMMETRY = 0.6


def require_face68(count: int, key: str) -> None:
    """The centres of the two irises may follow the 68."""
    require(count in (68, 70), f"{key} is for faces of 68 points, not {count}; set it to 0")


def face9_from_68(points: "Tensor") -> "Tensor":
    """An eye's centre is the mean of the six points around it."""
    nine = points[:, [36, 42, 30, 48, 54, 36, 39, 42, 45]]
    nine[:, :2] = points[:, 36:48].unflatten(1, (2, 6)).mean(2)
    return nine


def recognise(points: np.ndarray) -> Scheme | None:
    """``FACE68``, if these ``(N, K, 2)`` points look like their own mirror images under its pairs.

    Formats such as ``.pts`` carry no names, and 68 points along a wing's edge must not be mirrored as a face.
    """
    if points.shape[1] != len(FACE68) or not len(whole := points[np.isfinite(points).all((1, 2))][:32]):
        return None
    shapes = whole @ np.array([1, 1j])
    shapes -= shapes.mean(1, keepdims=True)
    # The cosine of the Procrustes angle to the mirror image, times the squared size.
    alike, sizes = abs((shapes * shapes[:, FACE68.mirror_order()]).sum(1)), (abs(shapes) ** 2).sum(1)
    return FACE68 if 2 * (alike**2 > (1 - _MOST_ASYMMETRY**2) * sizes**2).sum() >= len(shapes) else None
