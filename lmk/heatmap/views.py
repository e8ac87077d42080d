"""How an augmented view of a training instance is warped, and where its landmarks then lie."""

import torch
from torch import Tensor
from torch.nn import functional

from lmk.features.constants import LATTICE
from lmk.features.framing import Crop
from lmk.geometry import invert, transform

_CONTROL_POINTS = 6  # along a side of an elastic deformation
_INVERSION_ROUNDS = 8


def warped(crop: Crop, frame: Tensor, shape: Tensor, sigma: float, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """A ``Renderer``'s geometry for one view, and the ``(K, 2)`` shape in that view's box units.

    Args:
        frame: ``(1, 2, 3)``, from the view's box units to the instance's.
        sigma: of the elastic deformation, in box units.
    """
    field = torch.randn(1, 2, _CONTROL_POINTS, _CONTROL_POINTS, generator=generator) * sigma
    field = functional.interpolate(field, LATTICE, mode="bicubic", align_corners=True)
    steps = crop.to_box_units(torch.linspace(0, crop.size - 1, LATTICE))
    moved, back = shape[None], invert(frame)
    for _ in range(_INVERSION_ROUNDS):  # the warp maps the view to the instance, and the shape goes the other way
        shift = functional.grid_sample(field, moved[None] / steps[-1], padding_mode="border", align_corners=True)
        moved = transform(back, shape - shift[:, :, 0].mT)
    return transform(frame, torch.cartesian_prod(steps, steps).flip(1)[None]) + field.flatten(2).mT, moved[0]
