"""Augmented views for the networks that learn from pixels alone: warped, overlaid with another view, and lit anew."""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor
from torch.nn import functional

from lmk.augment.image_cache import ImageCache
from lmk.augment.photometric import Photometric, photometric_augment
from lmk.augment.transfers import upload
from lmk.augment.warps import warp
from lmk.features.constants import LATTICE
from lmk.geometry import affine, invert, transform
from lmk.ranges import Share, Within

_CONTROL_POINTS = 5  # along a side of an elastic deformation
_INVERSION_ROUNDS = 4
_LIFT = 0.1  # the most that black is raised by; a video may store it as 16 of 255
_BACKGROUND_STEP = 8  # pixels between those whose median is taken for the background's grey


@dataclass(frozen=True)
class ViewAugmentation:
    elastic_deformation: Annotated[float, Within(0, 0.05)]  # the deviation of a shift, as a share of the view's side
    contrast: Annotated[float, Within(0, 2)]  # it is multiplied by up to e to this, either way
    overlaid: Share  # the share of the views that get another's animals too, if images hold several
    photometric: Photometric


def draw_maps(
    count: int, shift: float, scale: float, degrees: float, stretch: float, generator: torch.Generator
) -> Tensor:
    """``(count, 2, 3)`` near the identity. Each amount is the most, either way; scale and stretch are logarithms."""
    x, y, zoom, turn, wide, shear = torch.rand(6, count, generator=generator) * 2 - 1
    size, angle = (zoom * scale).exp(), turn * math.radians(degrees)
    maps = affine(size * angle.cos(), torch.stack([x, y], 1) * shift, size * angle.sin())
    maps[:, :, :2] += stretch * torch.stack([wide, shear, shear, -wide], 1).view(-1, 2, 2)
    return maps


def warped(
    cache: ImageCache, rows: Tensor, maps: Tensor, size: int, points: Tensor, elastic: float, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """``(n, size, size)`` views on the device, and the points in their pixels, counted from the centre, on the CPU.

    Args:
        maps: ``(n, 2, 3)``, from those pixels to the box units of the cache's rows.
        points: ``(n, P, 2)`` in those units.
    """
    half = (size - 1) / 2
    field = torch.randn(len(rows), 2, _CONTROL_POINTS, _CONTROL_POINTS, generator=generator) * (elastic * size)
    field = functional.interpolate(field, LATTICE, mode="bicubic", align_corners=True)
    steps = torch.linspace(-half, half, LATTICE)
    lattice = (torch.stack(torch.meshgrid(steps, steps, indexing="xy")) + field).flatten(2).mT
    lattice = cache.crop.to_pixels(transform(maps, lattice)).mT.unflatten(2, (LATTICE, LATTICE))
    moved = straight = transform(invert(maps), points)
    for _ in range(_INVERSION_ROUNDS if elastic else 0):  # the warp maps the view to the source
        at = moved.nan_to_num()[:, None] / half
        moved = straight - functional.grid_sample(field, at, padding_mode="border", align_corners=True)[:, :, 0].mT
    crops, index = cache.take(rows)
    return warp(crops, index, upload(lattice, crops.device), size), moved


def overlaid(views: Tensor, others: Tensor) -> Tensor:
    """Each pixel from the view in which it stands out more. It needs no outline of the animals."""
    own, theirs = (
        each[:, ::_BACKGROUND_STEP, ::_BACKGROUND_STEP].flatten(1).median(1).values[:, None, None]
        for each in (views, others)
    )
    marks = others - theirs
    return torch.where(marks.abs() > (views - own).abs(), (marks + own).clamp(0, 1), views)


def relit(views: Tensor, points: Tensor, side: float, amounts: ViewAugmentation, generator: torch.Generator) -> Tensor:
    """Occluders are centred on the ``(n, P, 2)`` points, and sized for an object of ``side`` pixels."""
    gain, pivot, lift = upload(torch.rand(3, len(views), 1, 1, generator=generator), views.device)
    gain, pivot = ((2 * gain - 1) * amounts.contrast).exp(), pivot * views.mean((1, 2), keepdim=True)
    views = torch.addcmul(pivot * (1 - gain) + _LIFT * (1.5 * lift - 0.5), views, gain).clamp_(0, 1)
    pixels = points.nan_to_num() + (views.shape[1] - 1) / 2
    return photometric_augment(views, pixels, side, amounts.photometric, generator)
