"""Small arguments on which the kernels are checked against the tensor ops."""

import torch
from torch import Tensor
from torch.nn import functional

from lmk.features.constants import WHITE
from lmk.geometry import affine


def smooth_crops(count: int, size: int, generator: torch.Generator) -> Tensor:
    """Random blobs. In noise, the smallest change in a point's place would change its descriptor."""
    coarse = torch.rand(count, 1, 7, 7, generator=generator, dtype=torch.float32)
    return (functional.interpolate(coarse, size, mode="bicubic")[:, 0].clamp(0, 1) * WHITE).short()


def cut_examples(generator: torch.Generator) -> list[tuple]:
    """Colour bytes and grey floats, under windows that enlarge, shrink, and cross the edges."""
    colour = torch.randint(0, 256, (2, 19, 23, 3), generator=generator, dtype=torch.uint8).permute(0, 3, 1, 2)
    windows = torch.tensor([[3.2, 5.7, 0.3], [-9.1, 2.3, 2.37]], dtype=torch.float32)
    return [(images, torch.tensor([1, 0]), windows, 16) for images in (colour, colour[:, :1].float() / 255)]


def halve_examples(generator: torch.Generator) -> list[tuple]:
    return [(torch.randint(0, WHITE, (2, 36, 36), generator=generator, dtype=torch.int16),)]


def hog_examples(generator: torch.Generator) -> list[tuple]:
    """Turned and scaled frames, with points in the crop and beyond it."""
    cosine, sine = torch.tensor([[0.7, -1.2], [0.4, 0.3]], dtype=torch.float32)
    frames, crops = affine(cosine, cosine.new_full([2, 2], 15.3), sine), smooth_crops(2, 32, generator)
    points = (torch.rand(2, 2, 2, generator=generator, dtype=torch.float32) - 0.5) * 36
    return [(crops, torch.tensor([1, 0]), frames, points)]
