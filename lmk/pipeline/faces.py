"""What a face's points tell. The core computes it, so the results have no gradient."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmk_runtime import expressions, faces


def head_pose(points: Any) -> Tensor:
    """Yaw, pitch and roll in degrees: positive toward the image's right, upward, and clockwise on screen.

    A head that looks into the camera is pitched first, then yawed, and then rolled, each time about the camera's axes.
    So rotating the image changes the roll alone, which runs from -180 to 180.

    Args:
        points: ``(n, K, 2)``, or ``(K, 2)`` for one face, where K is 68 or 478.
            Those that are NaN are left out.
    Returns:
        ``(n, 3)`` or ``(3,)``, NaN for a face with too few points.
    """
    return _beside(points, faces.head_pose(points))


def eye_openness(points: Any, visibility: Any = None) -> Tensor:
    """The gap between the lids over the eye's width, as seen from the front: 0 when shut, and about 0.3 when open.

    Args:
        points: ``(n, K, 2)``, or ``(K, 2)`` for one face, where K is 68 or 478.
        visibility: ``(n, K)`` or ``(K,)``, as a prediction has it. It tells which eyes are covered.
    Returns:
        ``(n, 2)`` or ``(2,)``, for the eye on the image's left and then the other. NaN where a lid is, for a covered
        eye, and for the far eye past 60° of yaw.
    """
    return _beside(points, faces.eye_openness(points, visibility))


def five_points(points: Any) -> Tensor:
    """ArcFace's points: the left and right eye's centre, the nose tip, and the left and right corner of the mouth.

    Args:
        points: ``(n, K, 2)``, or ``(K, 2)`` for one face, where K is 478, 68, 9 or 5.
    Returns:
        ``(n, 5, 2)`` or ``(5, 2)``. Left is the image's left.
    """
    return _beside(points, faces.five_points(points))


def blendshapes(points: Any, depths: Any) -> Tensor:
    """How far a face makes each movement of ``lmk.BLENDSHAPES``, from 0 to 1. Left is the face's own left.

    Args:
        points: ``(n, 478, 2)``, or ``(478, 2)`` for one face, as ``face478`` gives them.
        depths: ``(n, 478)`` or ``(478,)``.
    Returns:
        ``(n, 52)`` or ``(52,)``, NaN for a face that lacks a point that is needed.
    """
    return _beside(points, expressions.blendshapes(points, depths))


def _beside(points: Any, result: np.ndarray) -> Tensor:
    """On the points' device."""
    return torch.from_numpy(result).to(points.device if isinstance(points, Tensor) else "cpu")
