"""What a face's points tell. The core computes it, so the results have no gradient."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmk_runtime import expressions, faces


def _for_tensors(function: Callable[..., np.ndarray]) -> Callable[..., Tensor]:
    """Its result becomes a tensor on the points' device."""

    @wraps(function, ("__name__", "__qualname__", "__doc__"))  # with this module's name, pickle finds it
    def wrapper(points: Any, *others: Any, **named: Any) -> Tensor:
        result = torch.from_numpy(function(points, *others, **named))
        return result.to(points.device if isinstance(points, Tensor) else "cpu")

    return wrapper


head_pose = _for_tensors(faces.head_pose)
eye_openness = _for_tensors(faces.eye_openness)
five_points = _for_tensors(faces.five_points)
blendshapes = _for_tensors(expressions.blendshapes)
