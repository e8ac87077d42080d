"""Augmented views of the training instances, with the landmarks where they then lie."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from lmk.augment.transfers import upload
from lmk.features.constants import WHITE
from lmk.features.framing import Crop
from lmk.geometry import invert, transform
from lmk.heatmap.settings import HeatmapSettings

_CONTROL_POINTS, _FIELD = 6, 48  # along a side: of an elastic deformation, and of its smooth field
_INVERSION_ROUNDS = 8
_CONTRAST, _NOISE = 0.15, 0.01


def augmented(
    pixels: Tensor,
    crop: Crop,
    frame: Tensor,
    shape: Tensor,
    size: float,
    settings: HeatmapSettings,
    generator: torch.Generator,
) -> tuple[Tensor, Tensor]:
    """An int16 crop, warped and lit anew, and its ``(K, 2)`` shape in the view's box units.

    Args:
        frame: ``(1, 2, 3)``, from the view's box units to the instance's.
        size: the specimen's, in box units.
    """
    half, device = crop.extent / 2, pixels.device
    field = torch.randn(1, 2, _CONTROL_POINTS, _CONTROL_POINTS, generator=generator)
    field = functional.interpolate(field * settings.elastic_deformation * size, [_FIELD, _FIELD], mode="bicubic")
    moved, back = shape[None], invert(frame)
    for _ in range(_INVERSION_ROUNDS):  # the warp maps the view to the instance, and the shape goes the other way
        shift = functional.grid_sample(field, moved[None] / half, padding_mode="border", align_corners=False)
        moved = transform(back, shape - shift[:, :, 0].mT)

    sides, scaled = [crop.size, crop.size], upload(frame / torch.tensor([1, 1, half]), device)
    grid = functional.affine_grid(scaled, [1, 1, *sides], align_corners=False)
    grid += functional.interpolate(upload(field / half, device), sides, mode="bilinear").permute(0, 2, 3, 1)
    grey = functional.grid_sample(pixels[None, None] / WHITE, grid, "bicubic", "border", False)[0, 0].clamp(0, 1)
    gamma, contrast, noise = (torch.rand(3, generator=generator) * 2 - 1).tolist()
    grain = upload(torch.randn(sides, generator=generator), device) * (_NOISE * noise)
    grey = grey ** math.exp(gamma * settings.gamma) * (1 + _CONTRAST * contrast) + grain
    return (grey.clamp(0, 1) * WHITE).to(torch.int16), moved[0]
