"""What cameras and scenes do to a picture: blur, exposure, noise, and things in the way."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lmk.errors import require_within

_BLUR_REACH = 4  # pixels each way
_OCCLUDER_REACH = 0.06, 0.26  # half an occluder's width or height, in box sides


@dataclass(frozen=True)
class Looks:
    blur: float  # the largest σ, in the crop's pixels; a third of the pictures stay sharp
    gamma: float  # a picture is raised to a power of up to e to this, either way
    noise: float  # the largest σ, as a share of white
    occlusion: float  # the share of the pictures that get an occluder

    def check(self, key: str) -> None:
        for name, most in ("blur", 2.5), ("gamma", 2), ("noise", 1), ("occlusion", 1):
            require_within(f"{key}.{name}", getattr(self, name), 0, most)


def restyle(pictures: Tensor, points: Tensor, side: float, looks: Looks, generator: torch.Generator) -> Tensor:
    """Give each of ``(N, S, S)`` pictures, from 0 to 1, looks of its own.

    Args:
        points: ``(N, K, 2)`` in pixels. An occluder is centred on one of them.
        side: a box's, in pixels.
    """
    device = pictures.device
    blur, gamma, noise, cover = torch.rand(4, len(pictures), generator=generator, dtype=torch.float32)
    if len(covered := (cover < looks.occlusion).nonzero()[:, 0].to(device)):
        pictures = pictures.index_copy(0, covered, _occluded(pictures, covered, points[covered], side, generator))
    pictures = blurred(pictures, ((1.5 * blur - 0.5).clamp(min=0) * looks.blur).to(device))
    powers = ((2 * gamma - 1) * looks.gamma).exp().to(device)[:, None, None]
    grain = torch.randn(pictures.shape[1:], generator=generator, dtype=torch.float32).to(device)
    pictures = pictures.clamp_(min=1e-4).log_().mul_(powers).exp_()
    return pictures.addcmul_((noise.square() * looks.noise).to(device)[:, None, None], grain).clamp_(0, 1)


def blurred(pictures: Tensor, sigmas: Tensor) -> Tensor:
    """Each of ``(N, H, W)`` under a Gaussian of its own."""
    steps = torch.arange(-_BLUR_REACH, _BLUR_REACH + 1, device=pictures.device)
    taps = (-0.5 * (steps / sigmas[:, None].clamp(min=1e-3)).square()).softmax(1)[:, None]
    padded = functional.pad(pictures[None], [_BLUR_REACH] * 4, "replicate")
    for kernel in taps[:, :, None], taps[..., None]:
        padded = functional.conv2d(padded, kernel, groups=len(pictures))
    return padded[0]


def _occluded(pictures: Tensor, rows: Tensor, points: Tensor, side: float, generator: torch.Generator) -> Tensor:
    """Ovals and boxes, flat or cut from a neighbour that lies on its side, so that it shows no landmark upright."""
    lots = torch.rand(7, len(rows), 1, 1, generator=generator, dtype=torch.float32).to(pictures.device)
    spot, wide, tall, shape, texture, shade, slant = lots
    centres = points[torch.arange(len(rows), device=rows.device), (spot[:, 0, 0] * points.shape[1]).long()]
    steps = torch.arange(pictures.shape[1], device=rows.device)
    x, y = steps - centres[:, 0, None, None], steps[:, None] - centres[:, 1, None, None]
    least, most = _OCCLUDER_REACH
    u = ((x + (slant - 0.5) * y) / (side * (least + wide * (most - least)))).square()
    v = (y / (side * (least + tall * (most - least)))).square()
    inside = torch.where(shape < 0.5, u + v, torch.maximum(u, v)) < 1
    other = pictures[rows - 1].mT.roll([pictures.shape[1] // 4] * 2, [1, 2])
    return torch.where(inside, torch.where(texture < 0.7, other, shade), pictures[rows])
