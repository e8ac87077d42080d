"""The numbers that ``lmk predict --measure`` adds to each face."""

from dataclasses import replace

import numpy as np

from lmk.annotations.formats.instances import Header, Instances
from lmk.scheme import Scheme
from lmk_runtime.expressions import BLENDSHAPES, blendshapes
from lmk_runtime.faces import eye_openness, head_pose
from lmk_runtime.meshes import POINTS

_MEASURES = "yaw", "pitch", "roll", "left_eye_openness", "right_eye_openness"

_TWINS = {68: {0: 16, 17: 26, 31: 35, 36: 45, 39: 42, 48: 54}, 478: {33: 263, 61: 291, 133: 362, 468: 473}}


def is_face(scheme: Scheme) -> bool:
    """Users name the points as they like, so a face is known by its mirror pairs."""
    twins = scheme.mirror_order() or []
    return len(twins) in _TWINS and all(twins[one] == other for one, other in _TWINS[len(twins)].items())


def measure_names(header: Header) -> tuple[str, ...]:
    return _MEASURES + BLENDSHAPES * _is_mesh(len(header.scheme), header.depths)


def measured(instances: Instances) -> Instances:
    points, depths = instances.points, instances.depths
    expression = [blendshapes(points, depths)] if _is_mesh(points.shape[1], depths is not None) else []
    openness = eye_openness(points, instances.visibility)
    return replace(instances, measures=np.hstack([head_pose(points), openness, *expression]))


def _is_mesh(points: int, has_depths: bool) -> bool:
    return has_depths and points == POINTS
