"""Redrawing a specimen upright, so that a model of lined-up specimens can fit it."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from lmk.features.constants import WHITE
from lmk.features.crops import cut_each
from lmk.features.framing import CROP_STEP, Crop
from lmk.geometry import affine, compose, invert, scale_of

_SHRINKING = 1.5  # beyond this, interpolation would alias, so the image is first averaged down
_SPARE = 4  # pixels, for the interpolation


def rectified(image: Tensor, pose: Tensor, crop: Crop) -> Tensor:
    """``(1, size, size)`` from 0 to 1: the crop that a ``(1, 2, 3)`` pose, from box units to pixels, frames."""
    width = float(scale_of(pose)) * crop.extent
    step = max(width / crop.size / _SHRINKING, 1.0)
    side = CROP_STEP * math.ceil((width * math.sqrt(2) / step + _SPARE) / CROP_STEP)
    corner = (pose[:, :, 2] - side * step / 2).round() - 0.5  # on the image's own pixels, which then are not blurred
    source = cut_each([image], functional.pad(corner, [0, 1], value=step), side)[None] / WHITE
    to_source = invert(affine(pose.new_full([1], side * step / 2), corner + side * step / 2))
    steps = crop.to_box_units(torch.arange(crop.size, device=pose.device))[:, None]
    across, down, centre = compose(to_source, pose)[0].T
    grid = (steps * across + (steps * down + centre)[:, None])[None]  # affine_grid takes as long as the sampling
    return functional.grid_sample(source, grid, "bicubic", "border", False)[0].clamp(0, 1)


def rectified_box(crop: Crop) -> Tensor:
    """``(1, 4)``: the box in such a picture."""
    return crop.to_pixels(torch.tensor([[-0.5, -0.5, 0.5, 0.5]]))
