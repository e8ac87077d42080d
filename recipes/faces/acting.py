"""Random expressions, as coefficients of ARKit's blend shapes, combined as faces combine them."""

import torch
from torch import Tensor

from lmk_runtime.expressions import BLENDSHAPES

# Each part of the face makes one movement: its share, and the least and most of each shape when it is at its fullest.
Movements = list[tuple[float, dict[str, tuple[float, float]]]]
_FULL = 1.0, 1.0
_SMILING_EYES = {"cheekSquint": (0.2, 1.0), "eyeSquint": (0.0, 1.0)}
_MOUTH: Movements = [
    (16, {}),
    (8, {"mouthSmile": _FULL, **_SMILING_EYES}),
    (
        14,
        {
            "mouthSmile": _FULL,
            "mouthUpperUp": (0, 0.7),
            "mouthLowerDown": (0.2, 1),
            "jawOpen": (0, 0.15),
            **_SMILING_EYES,
        },
    ),
    (4, {"mouthSmile": _FULL, "mouthUpperUp": (0, 0.6), "jawOpen": (0.2, 0.7), **_SMILING_EYES}),
    (10, {"jawOpen": _FULL}),
    (8, {"jawOpen": (0.05, 0.4), "mouthLowerDown": (0, 0.8), "mouthUpperUp": (0, 0.4)}),
    (3, {"jawOpen": (0.3, 1), "mouthStretch": (0.3, 1), "mouthUpperUp": (0, 0.8)}),
    (3, {"mouthStretch": _FULL, "mouthLowerDown": (0, 1)}),
    (5, {"mouthFunnel": _FULL, "mouthPucker": (0, 0.5), "jawOpen": (0, 0.4)}),
    (5, {"mouthPucker": _FULL}),
    (2, {"jawOpen": (0.4, 0.4), "mouthClose": (0.4, 0.4)}),
    (3, {"mouthRollLower": (0.4, 1), "mouthRollUpper": (0, 1)}),
    (2, {"mouthShrugLower": _FULL, "mouthShrugUpper": (0.4, 1)}),
    (4, {"mouthFrown": _FULL, "mouthShrugLower": (0, 0.4), "mouthShrugUpper": (0, 0.3)}),
    (3, {"noseSneer": _FULL, "mouthUpperUp": (0, 0.6), "browDown": (0, 0.6)}),
    *((1.5, {f"jaw{side}": _FULL, "jawOpen": (0, 0.3)}) for side in ("Left", "Right")),
    *((2, {name: _FULL}) for name in ("mouthLeft", "mouthRight", "mouthUpperUp", "mouthDimple", "mouthPress")),
    *((1.5, {name: _FULL}) for name in ("cheekPuff", "jawForward", "mouthLowerDown")),
]
_BROWS: Movements = [
    (56, {}),
    (18, {"browInnerUp": (0.6, 1), "browOuterUp": (0.6, 1)}),
    (14, {"browDown": _FULL}),
    (6, {"browInnerUp": _FULL}),
    (6, {"browOuterUp": _FULL}),
]
_LIDS: Movements = [
    (55, {}),
    (14, {"eyeBlink": _FULL}),
    (12, {"eyeBlink": (4, 4)}),  # shut
    (11, {"eyeWide": _FULL}),
    (8, {"eyeSquint": _FULL, "cheekSquint": (0, 0.5)}),
]
_ONE_SIDED = 0.2  # the share of the movements that one side makes far less
_GAZES = {"eyeLookOutLeft eyeLookInRight": (0, 1), "eyeLookInLeft eyeLookOutRight": (0, -1)}
_GAZES |= {"eyeLookDownLeft eyeLookDownRight": (1, 1), "eyeLookUpLeft eyeLookUpRight": (1, -1)}


def expressions(gazes: Tensor, generator: torch.Generator) -> Tensor:
    """``(N, 52)``, for ``(N, 2)`` gazes from -1 to 1, toward the face's left and downward."""
    count = len(gazes)
    values = torch.zeros(count, len(BLENDSHAPES))
    for movements in _MOUTH, _BROWS, _LIDS:
        chosen = torch.multinomial(
            torch.tensor([float(share) for share, _ in movements]), count, True, generator=generator
        )
        strength, uneven, side, less = torch.rand(4, count, generator=generator)
        strength, less = (0.25 + 0.85 * strength).clamp(max=1), (uneven < _ONE_SIDED) * (0.5 + 2 * less).clamp(max=1)
        sides = {"": 1, "Left": 1 - less * (side < 0.5), "Right": 1 - less * (side >= 0.5)}
        for number, (_, shapes) in enumerate(movements):
            for name, (least, most) in shapes.items():
                amount = (
                    (chosen == number) * strength * (least + (most - least) * torch.rand(count, generator=generator))
                )
                for ending in [""] if name in BLENDSHAPES else ["Left", "Right"]:
                    values[:, BLENDSHAPES.index(name + ending)] += amount * sides[ending]
    for names, (axis, sign) in _GAZES.items():
        values[:, [BLENDSHAPES.index(name) for name in names.split()]] = sign * gazes[:, axis, None]
    return values.clamp(0, 1)
