"""The numbers that ``lmk predict --measure`` adds to each face."""

from dataclasses import replace

import numpy as np

from lmk.annotations.formats.instances import Instances
from lmk.errors import require
from lmk.scheme import Scheme
from lmk_runtime.faces import eye_openness, head_pose

MEASURES = "yaw", "pitch", "roll", "left_eye_openness", "right_eye_openness"

_FACE68_TWINS = {0: 16, 17: 26, 31: 35, 36: 45, 39: 42, 48: 54}


def require_face68(scheme: Scheme, model: str) -> None:
    """Users name the points as they like, so a face is known by its mirror pairs."""
    need = f"{model}: --measure needs a model of the 68 face points, such as face68"
    require(len(scheme) == 68, f"{need}, and this one has {len(scheme)} points")
    twins = scheme.mirror_order()
    is_face = twins and all(twins[one] == other for one, other in _FACE68_TWINS.items())
    require(is_face, f"{need}, and this one lacks their mirror pairs; if they are a face's, train it with data.scheme")


def measured(instances: Instances) -> Instances:
    openness = eye_openness(instances.points, instances.visibility)
    return replace(instances, measures=np.hstack([head_pose(instances.points), openness]))
