"""A face's expression, as the coefficients of ARKit's blend shapes."""

from typing import Any

import numpy as np

from lmk_runtime import core
from lmk_runtime.meshes import checked_meshes

_NAMES = """
    browDown* browInnerUp browOuterUp* cheekPuff cheekSquint* eyeBlink* eyeLookDown* eyeLookIn* eyeLookOut* eyeLookUp*
    eyeSquint* eyeWide* jawForward jaw* jawOpen mouth* mouthClose mouthDimple* mouthFrown* mouthFunnel mouthLowerDown*
    mouthPress* mouthPucker mouthRollLower mouthRollUpper mouthShrugLower mouthShrugUpper mouthSmile* mouthStretch*
    mouthUpperUp* noseSneer* tongueOut
"""
BLENDSHAPES = tuple(sorted({name.replace("*", side) for name in _NAMES.split() for side in ("Left", "Right")}))
"""ARKit's 52 names, in alphabetical order. Left is the face's own left, which a photo shows on its right."""


def blendshapes(points: Any, depths: Any) -> np.ndarray:
    """How far a face makes each movement of ``BLENDSHAPES``, from 0 to 1. Left is the face's own left.

    Args:
        points: ``(n, 478, 2)``, or ``(478, 2)`` for one face, as ``face478`` gives them.
        depths: ``(n, 478)`` or ``(478,)``.
    Returns:
        ``(n, 52)`` or ``(52,)``, NaN for a face that lacks a point that is needed.
    """
    flat, deep = checked_meshes(points, depths, "blendshapes")
    values = np.empty((*flat.shape[:-2], len(BLENDSHAPES)), np.float32)
    core.library().lmk_blendshapes(
        *map(core.address, (flat, deep)), values.size // len(BLENDSHAPES), core.address(values)
    )
    return values
