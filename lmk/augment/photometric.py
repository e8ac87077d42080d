"""Photometric augmentation: blur, gamma, noise, occlusion and shadows."""

import math
from dataclasses import dataclass, replace
from typing import Annotated

import torch
from torch import Tensor
from torch.nn import functional

from lmk import core
from lmk.annotations.face_schemes import require_face68
from lmk.augment.face_coverings import draw_face_coverings
from lmk.augment.painting import FIELDS, Fill, RoundedBox, paint
from lmk.augment.transfers import upload
from lmk.backend import kernels_for
from lmk.ranges import Share, Within

_BLUR_REACH = 4  # pixels each way
_OCCLUDER_REACH = 0.06, 0.26  # half an occluder's width or height, in box sides
_DOWNSCALED_SIDE = 20, 80  # a box's, in pixels
_DOWNSCALED_NOISE = 0.08  # the largest σ
_GRAIN = 0.3  # the most, as a share of a picture's deviation


@dataclass(frozen=True)
class Photometric:
    blur: Annotated[float, Within(0, 2.5)]  # the largest σ, in the crop's pixels; a third of the pictures stay sharp
    gamma: Annotated[float, Within(0, 2)]  # a picture is raised to a power of up to e to this, either way
    noise: Share  # the largest σ, as a share of white
    occlusion: Share  # the share of the pictures that get an occluder
    shadows: Share = 0  # the share that get a cast shadow
    face_coverings: Share = 0  # the share that get a mask, glasses, a hand or the like; for faces of 68 points
    downscale: Share = 0  # the share that are shrunk to a few noisy pixels, and enlarged again


@dataclass(frozen=True)
class PhotometricChanges:
    """The random amounts for n pictures. They are drawn on the CPU, and only the pixels' work is the device's."""

    boxes: Tensor | None  # (n, P, 18): coverings, and shadows over them
    texture_shifts: list[int]
    small_grains: list[Tensor | None]  # a downscaled picture's noise, which also tells its size
    covered: Tensor  # (n,): which have an occluder
    occluders: Tensor  # (n, 7); these and the rest are as in ``degraded``
    taps: Tensor
    tones: Tensor
    grain: Tensor

    @classmethod
    def draw(
        cls, points: Tensor, size: int, side: float, photometric: Photometric, generator: torch.Generator
    ) -> "PhotometricChanges":
        """For pictures that are ``size`` pixels wide. The rest is as for ``photometric_augment``."""
        count, points, boxes, shifts = len(points), points.cpu(), None, [0, 0]
        blur, gamma, noise, cover = torch.rand(4, count, generator=generator, dtype=torch.float32)
        if photometric.shadows or photometric.face_coverings:
            boxes = _draw_boxes(points, side, photometric, generator)
            shifts = torch.randint(size, [2], generator=generator).tolist()
        small = [False] * count
        if photometric.downscale:
            small = (torch.rand(count, generator=generator) < photometric.downscale).tolist()
        small_grains = [_draw_small_grain(size, side, generator) if each else None for each in small]
        covered, occluders = cover < photometric.occlusion, torch.zeros(count, 7, dtype=torch.float32)
        occluders[covered] = _draw_occluders(points[covered].float(), side, generator)
        taps = gaussians((1.5 * blur - 0.5) * photometric.blur)
        tones = torch.stack([((2 * gamma - 1) * photometric.gamma).exp(), noise.square() * photometric.noise], 1)
        grain = torch.randn(size, size, generator=generator, dtype=torch.float32)
        return cls(boxes, shifts, small_grains, covered, occluders, taps, tones, grain)

    def of(self, rows: slice) -> "PhotometricChanges":
        each = {name: getattr(self, name)[rows] for name in ("small_grains", "covered", "occluders", "taps", "tones")}
        return replace(self, boxes=None if self.boxes is None else self.boxes[rows], **each)

    def __call__(self, pictures: Tensor) -> Tensor:
        """Change ``(n, S, S)`` pictures, which may be overwritten."""
        if self.boxes is not None:  # the texture is the last picture, on its side so that no landmark is upright
            texture = pictures[-1].T.roll(self.texture_shifts, [0, 1]) - pictures[-1].mean()
            pictures = paint(pictures, self.boxes, texture)
        for row, grain in enumerate(self.small_grains):
            if grain is not None:
                pictures[row] = _downscaled(pictures[row], upload(grain, pictures.device))
        rows = self.covered.nonzero()[:, 0]
        amounts = rows, self.occluders[rows], self.taps, self.tones, self.grain
        return degraded(pictures, *(upload(each, pictures.device) for each in amounts))


def photometric_augment(
    pictures: Tensor, points: Tensor, side: float, photometric: Photometric, generator: torch.Generator
) -> Tensor:
    """Augment each of ``(N, S, S)`` pictures, from 0 to 1, with random amounts of its own. They may be overwritten.

    Args:
        points: ``(N, K, 2)`` in pixels, best on the CPU. An occluder is centred on one of them.
        side: a box's, in pixels.
    """
    return PhotometricChanges.draw(points, pictures.shape[1], side, photometric, generator)(pictures)


def grainy(pictures: Tensor, amounts: Tensor, grain: Tensor) -> Tensor:
    """``(N, H, W)`` as another camera might give them, with ``(N, 1, 1)`` amounts from 0 to 1 of a standard grain."""
    return pictures + grain * (_GRAIN * amounts * pictures.float().std((1, 2), keepdim=True))


def gaussians(sigmas: Tensor) -> Tensor:
    """``(N, 9)`` taps. The faint ones are 0, since denormal numbers are slow."""
    steps = torch.arange(-_BLUR_REACH, _BLUR_REACH + 1)
    taps = (-0.5 * (steps / sigmas[:, None].clamp(min=1e-3)).square()).softmax(1)
    return taps * (taps > 1e-6)


def degraded(pictures: Tensor, rows: Tensor, occluders: Tensor, taps: Tensor, tones: Tensor, grain: Tensor) -> Tensor:
    """These rows of the pictures behind their occluders, and then each picture blurred by its taps, and toned.

    Args:
        occluders: for each row: x, y, half the width, half the height, the slant, 1 if it is an oval, and its shade.
            With a negative shade, it shows the picture before, on its side so that no landmark is upright.
        tones: ``(N, 2)``: the power that a picture is raised to, and the weight of the ``(S, S)`` grain on it.
    """
    if kernels_for(pictures.device) == "core":
        each = occluders.new_zeros(len(pictures), 7).index_copy_(0, rows, occluders)  # the others' have no height
        out = torch.empty(pictures.shape, dtype=torch.float32)
        core.degrade(pictures, *pictures.shape[:2], each, taps, tones, grain, out)
        return out
    from kornia.filters import filter2d_separable  # slow to import, and the CPU's kernel does without

    left, top, wide, tall, slant, oval, shade = occluders.T[..., None, None]
    steps = torch.arange(pictures.shape[1], device=rows.device)
    x, y = steps - left, steps[:, None] - top
    u, v = ((x + slant * y) / wide).square(), (y / tall).square()
    inside = torch.where(oval > 0, u + v, torch.maximum(u, v)) < 1
    other = pictures[rows - 1].mT.roll([pictures.shape[1] // 4] * 2, [1, 2])
    pictures = pictures.index_copy(0, rows, torch.where(inside, torch.where(shade < 0, other, shade), pictures[rows]))
    pictures = filter2d_separable(pictures[:, None], taps, taps, "replicate")[:, 0]
    powers, noise = tones.T[..., None, None]
    return pictures.clamp_(1e-4, 1).pow_(powers).addcmul_(noise, grain).clamp_(0, 1)


def _draw_small_grain(size: int, side: float, generator: torch.Generator) -> Tensor:
    (least, most), (amount, noise) = _DOWNSCALED_SIDE, torch.rand(2, generator=generator).tolist()
    pixels = min(math.ceil(size / side * least * (most / least) ** amount), size)
    return torch.randn(pixels, pixels, generator=generator) * noise**2 * _DOWNSCALED_NOISE


def _downscaled(picture: Tensor, grain: Tensor) -> Tensor:
    small = functional.interpolate(picture[None, None], len(grain), mode="bilinear", antialias=True).add_(grain)
    return functional.interpolate(small, len(picture), mode="bilinear")[0, 0]


def _draw_occluders(points: Tensor, side: float, generator: torch.Generator) -> Tensor:
    uniform = torch.rand(7, len(points), generator=generator, dtype=torch.float32)
    (spot, wide, tall, shape, texture, shade, slant), (least, most) = uniform, _OCCLUDER_REACH
    x, y = points[torch.arange(len(points)), (spot * points.shape[1]).long()].T
    halves = (side * (least + each * (most - least)) for each in (wide, tall))
    return torch.stack([x, y, *halves, slant - 0.5, (shape < 0.5).float(), torch.where(texture < 0.7, -1, shade)], 1)


def _draw_boxes(points: Tensor, side: float, photometric: Photometric, generator: torch.Generator) -> Tensor:
    boxes = _draw_shadows(points, side, photometric.shadows, generator)[:, None]
    if photometric.face_coverings:
        require_face68(points.shape[1], "face_coverings")
        covered = torch.rand(len(points), generator=generator) < photometric.face_coverings
        coverings = draw_face_coverings(points[covered], generator)
        all_coverings = torch.zeros(len(points), coverings.shape[1], FIELDS).index_put_((covered,), coverings)
        boxes = torch.cat([all_coverings, boxes], 1)
    return boxes


def _draw_shadows(points: Tensor, side: float, share: float, generator: torch.Generator) -> Tensor:
    """Packed boxes, each with its edge near a landmark."""
    cast, spot, angle, wide, tall, opacity, softness, bend = torch.rand(8, len(points), generator=generator)
    edge = torch.view_as_complex(points[torch.arange(len(points)), (spot * points.shape[1]).long()].contiguous())
    axis, half_height = (2j * math.pi * angle).exp(), side * (0.1 + 0.5 * tall) * (cast < share)
    fill = Fill(0, opacity=0.2 + 0.55 * opacity, softness=1 + 0.2 * side * softness.square())
    across = axis * side * (0.3 + wide)
    return RoundedBox(edge + 0.8j * axis * half_height, across, half_height, fill, bend=2 * bend - 1).packed()
