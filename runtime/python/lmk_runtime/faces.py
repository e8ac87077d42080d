"""What a face's points tell: the head's pose, how open the eyes are, and the five points of face recognisers."""

from typing import Any

import numpy as np

from lmk_runtime import core
from lmk_runtime.boxes import as_array
from lmk_runtime.errors import require


def head_pose(points: Any) -> np.ndarray:
    """Yaw, pitch and roll in degrees: positive toward the image's right, upward, and clockwise on screen.

    A head that looks into the camera is pitched first, then yawed, and then rolled, each time about the camera's axes.
    So rotating the image changes the roll alone, which runs from -180 to 180.

    Args:
        points: ``(n, K, 2)``, or ``(K, 2)`` for one face, where K is 68 or 478.
            Those that are NaN are left out.
    Returns:
        ``(n, 3)`` or ``(3,)``, NaN for a face with too few points.
    """
    faces, angles = _faces_and_room(points, "head_pose", (478, 68), (3,))
    faces = face68_of_478(faces)
    core.library().lmk_head_pose(core.address(faces), angles.size // 3, core.address(angles))
    return angles


def eye_openness(points: Any, visibility: Any = None) -> np.ndarray:
    """The gap between the lids over the eye's width, as seen from the front: 0 when shut, and about 0.3 when open.

    Args:
        points: ``(n, K, 2)``, or ``(K, 2)`` for one face, where K is 68 or 478.
        visibility: ``(n, K)`` or ``(K,)``, as a prediction has it. It tells which eyes are covered.
    Returns:
        ``(n, 2)`` or ``(2,)``, for the eye on the image's left and then the other. NaN where a lid is, for a covered
        eye, and for the far eye past 60° of yaw.
    """
    faces, openness = _faces_and_room(points, "eye_openness", (478, 68), (2,))
    seen = np.ones(faces.shape[:-1], np.float32) if visibility is None else as_array(visibility, "visibility")
    fits = seen.shape == faces.shape[:-1] or seen.size == faces.size == 0
    require(fits, f"visibility has a number for each point, so its shape is {faces.shape[:-1]}, not {seen.shape}")
    faces, seen = face68_of_478(faces), face68_of_478(seen.reshape(*faces.shape[:-1], 1))
    core.library().lmk_visible_eye_openness(
        *map(core.address, (faces, seen)), openness.size // 2, core.address(openness)
    )
    return openness


def five_points(points: Any) -> np.ndarray:
    """ArcFace's points: the left and right eye's centre, the nose tip, and the left and right corner of the mouth.

    Args:
        points: ``(n, K, 2)``, or ``(K, 2)`` for one face, where K is 478, 68, 9 or 5.
    Returns:
        ``(n, 5, 2)`` or ``(5, 2)``. Left is the image's left.
    """
    faces, five = _faces_and_room(points, "five_points", (478, 68, 9, 5), (5, 2))
    core.library().lmk_five_points(core.address(faces), faces.shape[-2], five.size // 10, core.address(five), None)
    return five


def face68_of_478(values: np.ndarray) -> np.ndarray:
    """``(…, 68, D)`` from ``(…, 478, D)`` places, or other values of each point. 68 stay as they are."""
    if values.shape[-2] == 68:
        return values
    values, width = np.ascontiguousarray(values, np.float32), values.shape[-1]
    chosen = np.empty((*values.shape[:-2], 68, width), np.float32)
    core.library().lmk_face68_of_478(core.address(values), width, chosen.size // (68 * width), core.address(chosen))
    return chosen


def _faces_and_room(
    points: Any, call: str, counts: tuple[int, ...], each: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """The checked points, and an array with a result of the shape ``each`` for every face."""
    faces = as_array(points, "points")
    faces = faces.reshape(0, 68, 2) if faces.shape == (0,) else faces
    shapes = " or ".join(f"(n, {count}, 2)" for count in counts)
    fits = faces.ndim >= 2 and faces.shape[-2] in counts and faces.shape[-1] == 2
    require(fits, f"{call} takes the points of faces as {shapes}, not {faces.shape}")
    return faces, np.empty(faces.shape[:-2] + each, np.float32)
