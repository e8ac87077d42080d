"""Augmented views for the networks that learn from pixels alone: warped, joined with other views, and lit anew."""

import math
from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor
from torch.nn import functional

from lmk.augment.clutter import clutter
from lmk.augment.image_cache import ImageCache
from lmk.augment.photometric import Photometric, photometric_augment
from lmk.augment.transfers import upload
from lmk.augment.warps import warp
from lmk.features.constants import LATTICE
from lmk.geometry import affine, invert, transform
from lmk.ranges import Share, Within

_CONTROL_POINTS = 5  # along a side of an elastic deformation
_INVERSION_ROUNDS, _INVERSION_STEP = 12, 0.8
_PULL, _STEEPEST = 0.09, 0.7  # how far a moved point drags the picture, in its sides; the slope that cannot fold it
_SEAMS, _SEAM_OFFSET, _SEAM_WIDTH = 24, 0.08, 10  # how many are tried; in sides, from the centre; in pixels
_CLUTTERS = 128
_LIFT = 0.1  # the most that black is raised by; a video may store it as 16 of 255
_BACKGROUND_STEP = 8  # pixels between those whose median is taken for the background's grey


@dataclass(frozen=True)
class ViewAugmentation:
    elastic_deformation: Annotated[float, Within(0, 0.05)]  # the deviation of a shift, as a share of the view's side
    contrast: Annotated[float, Within(0, 2)]  # it is multiplied by up to e to this, either way
    overlaid: Share  # the share of the views that get another's animals too, if images hold several
    clutter: Annotated[float, Within(0, 2)]  # its most contrast over a view's own, in the half that it is laid over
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
    cache: ImageCache,
    rows: Tensor,
    maps: Tensor,
    size: int,
    points: Tensor,
    elastic: float,
    generator: torch.Generator,
    moves: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """``(n, size, size)`` views on the device, and the points in their pixels, counted from the centre, on the CPU.

    Args:
        maps: ``(n, 2, 3)``, from those pixels to the box units of the cache's rows.
        points: ``(n, P, 2)`` in those units.
        moves: ``(n, P, 2)`` in pixels. The picture is bent so that each point goes about so far.
    """
    places, moved = deformed(maps, size, points, elastic, generator, moves)
    (crops, index), lattice = cache.take(rows), cache.crop.to_pixels(places).mT.unflatten(2, (LATTICE, LATTICE))
    return warp(crops, index, upload(lattice, crops.device), size), moved


def deformed(
    maps: Tensor, size: int, points: Tensor, elastic: float, generator: torch.Generator, moves: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """The geometry of ``warped``, as a ``Renderer`` takes it, and the points."""
    half = (size - 1) / 2
    field = torch.randn(len(maps), 2, _CONTROL_POINTS, _CONTROL_POINTS, generator=generator) * (elastic * size)
    field = functional.interpolate(field, LATTICE, mode="bicubic", align_corners=True)
    steps = torch.linspace(-half, half, LATTICE)
    grid = torch.stack(torch.meshgrid(steps, steps, indexing="xy"))
    moved = straight = transform(invert(maps), points)
    if moves is not None:
        field -= _dragged(grid, straight + moves, moves, size)
    for _ in range(_INVERSION_ROUNDS):  # the warp maps the view to the source
        at = moved.nan_to_num()[:, None] / half
        shifts = functional.grid_sample(field, at, padding_mode="border", align_corners=True)[:, :, 0].mT
        moved = moved.lerp(straight - shifts, _INVERSION_STEP)
    return transform(maps, (grid + field).flatten(2).mT), moved


def _dragged(grid: Tensor, places: Tensor, moves: Tensor, size: int) -> Tensor:
    """``(n, 2, L, L)``: the moves that end at ``(n, P, 2)`` places, spread smoothly over the ``(2, L, L)`` grid."""
    squares = (grid.flatten(1).T[:, None] - places[:, None]).square().sum(3).nan_to_num(1e9)
    weights = (squares / (-2 * (_PULL * size) ** 2)).clamp(min=-30).exp()
    field = (weights @ moves / (weights.sum(2, keepdim=True) + 0.1)).mT.unflatten(2, (LATTICE, LATTICE))
    down, across = (field.diff(dim=axis).square().sum(1).amax((1, 2)).sqrt() for axis in (2, 3))
    slopes = down.maximum(across) * (LATTICE - 1) / size
    return field * (_STEEPEST / slopes.clamp(min=_STEEPEST))[:, None, None, None]


def spliced(
    views: Tensor, points: Tensor, others: Tensor, theirs: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor]:
    """Each view on one side of a line, and the other beyond it, which makes a posture that neither shows.

    The line must have each landmark on the same side in both. A view stays as it is if none such is found.

    Args:
        points: ``(n, P, 2)`` from the centre, as are ``theirs``.
    """
    (count, size), rows = views.shape[:2], torch.arange(len(views))
    angles = math.tau * torch.rand(count, _SEAMS, generator=generator)
    normals = torch.stack([angles.cos(), angles.sin()], 2)
    offsets = _SEAM_OFFSET * size * torch.randn(count, _SEAMS, 1, generator=generator)
    own, other = (normals @ each.mT - offsets for each in (points, theirs))
    clashes, blurred = (own * other < 0).any(2), (own.abs().fmin(other.abs()) < _SEAM_WIDTH / 2).sum(2)
    lopsided = (own > 0).sum(2).minimum((own < 0).sum(2)) < 2
    best = (blurred + 5 * lopsided).masked_fill(clashes, 1 << 30).argmin(1)
    normals, offsets, own, other, clashes = (each[rows, best] for each in (normals, offsets, own, other, clashes))
    beyond = (own.fmax(other) > 0) & ~clashes[:, None]
    x, y, offsets = upload(torch.cat([normals, offsets + 2 * size * clashes[:, None]], 1), views.device).T[
        ..., None, None
    ]
    steps = torch.arange(size, device=views.device) - (size - 1) / 2
    shares = ((x * steps + y * steps[:, None] - offsets) / _SEAM_WIDTH + 0.5).clamp_(0, 1)
    return views.lerp(others, shares), theirs.where(beyond[..., None], points)


class Clutter:
    """It shows a network both what is no animal, and that an animal may stand on any ground."""

    def __init__(self, size: int, amount: float, device: torch.device, generator: torch.Generator) -> None:
        self._pictures, self._amount = upload(clutter(_CLUTTERS, size, generator), device), amount

    def __call__(self, views: Tensor, alone: Tensor, generator: torch.Generator) -> Tensor:
        """The views with faint clutter over them, or with nothing but clutter where ``alone`` is set."""
        pick, amount, turn = torch.rand(3, len(views), generator=generator)
        pictures = self._pictures[upload((pick * _CLUTTERS).long(), views.device)] / 255
        pictures = pictures.rot90(int(4 * turn[0]), (1, 2))
        amount, alone = (upload(each[:, None, None], views.device) for each in ((2 * amount - 1).clamp(min=0), alone))
        (spread, mean), (own, _) = (
            torch.std_mean(each[:, ::_BACKGROUND_STEP, ::_BACKGROUND_STEP], (1, 2), keepdim=True)
            for each in (pictures, views)
        )
        return pictures.where(alone, views.addcmul(pictures - mean, self._amount * amount * own / (spread + 0.02)))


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
