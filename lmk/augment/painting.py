"""Painting rounded boxes over pictures. Discs, strokes, lenses and shadows are all such boxes."""

from typing import NamedTuple

import torch
from torch import Tensor

from lmk import core
from lmk.augment.transfers import upload
from lmk.backend import kernels_for

Value = Tensor | float


class Fill(NamedTuple):
    """How a rounded box looks. Each field is a number or ``(n,)``. Shades are from 0 to 1, lengths in pixels."""

    shade: Value
    slope: Value = 0  # added to the shade at the right edge, and taken from it at the left
    stripes: Value = 0  # the contrast of folds that run along its width
    stripe_count: Value = 0  # in half its height
    texture: Value = 0  # the weight of the texture
    opacity: Value = 1
    softness: Value = 1  # the width of its edge
    rim: Value = 0  # the width of an opaque outline
    rim_shade: Value = 0


class RoundedBox(NamedTuple):
    """One for each of n pictures. Its ``(n,)`` places and directions are complex numbers, x + iy."""

    centre: Tensor
    across: Tensor  # from the centre to the middle of its right edge
    half_height: Tensor  # with none, nothing is painted
    fill: Fill
    roundness: Value = 1  # the corners' radius, as a share of the largest possible
    bend: Value = 0  # how far its two ends rise, in half heights
    taper: Value = 0  # it is this share wider at the bottom, and narrower at the top; from -0.9 to 0.9

    def packed(self) -> Tensor:
        """``(n, 18)``, as ``paint`` takes them."""
        width = self.across.abs().clamp(min=1e-3)
        axis = self.across / width
        outline = self.centre.real, self.centre.imag, axis.real, axis.imag, width, self.half_height
        packed = torch.empty(FIELDS, len(width), dtype=torch.float32)
        for number, value in enumerate((*outline, self.roundness, self.bend, self.taper, *self.fill)):
            packed[number] = value
        return packed.T


FIELDS = 9 + len(Fill._fields)


def paint(pictures: Tensor, boxes: Tensor, texture: Tensor) -> Tensor:
    """``(N, S, S)`` pictures, each behind its ``(N, P, 18)`` packed boxes in turn, perhaps in place.

    The texture is ``(S, S)``.
    """
    if kernels_for(pictures.device) == "core":
        core.paint(pictures := pictures.contiguous(), pictures.shape[1], boxes, boxes.shape[1], texture)
        return pictures
    steps, pictures = torch.arange(pictures.shape[1], device=pictures.device), pictures.clone()
    for layer in boxes.unbind(1):
        if not len(rows := (layer[:, 5] > 0).nonzero()[:, 0]):
            continue
        fields, rows = upload(layer[rows], pictures.device).T[..., None, None], upload(rows, pictures.device)
        (x, y, cosine, sine, wide, tall, roundness, bend, taper), fill = fields[:9], fields[9:]
        shade, slope, stripes, stripe_count, weight, opacity, softness, rim, rim_shade = fill
        x, y = steps - x, steps[:, None] - y
        u = (cosine * x + sine * y) / wide
        v = (cosine * y - sine * x) / tall + bend * u.square()
        radius = roundness * wide.minimum(tall)
        beside, above = (u.abs() - 1 - taper * v.clamp(-1, 1)) * wide + radius, (v.abs() - 1) * tall + radius
        depth = radius - beside.clamp(min=0).hypot(above.clamp(min=0)) - beside.maximum(above).clamp(max=0)
        phase, on_rim = v * stripe_count, (rim - depth).clamp(0, 1)
        shade = shade + slope * u + stripes * (4 * (phase - phase.round()).abs() - 1) + weight * texture
        alpha = (depth / softness).clamp(0, 1) * (opacity + (1 - opacity) * on_rim)
        pictures[rows] = pictures[rows].lerp(shade.clamp(0, 1).lerp(rim_shade, on_rim), alpha)
    return pictures
