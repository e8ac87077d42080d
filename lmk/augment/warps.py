"""Resampling crops through a smooth deformation, for augmentation."""

import torch
from torch import Tensor
from torch.nn import functional

from lmk import core
from lmk.backend import kernels_for
from lmk.features.constants import WHITE


def warp(crops: Tensor, index: Tensor, lattice: Tensor, size: int) -> Tensor:
    """``(N, size, size)`` from 0 to 1, sampled bilinearly. The border repeats outward.

    Args:
        crops: ``(M, S, S)`` int16.
        index: ``(N,)``, each picture's crop.
        lattice: ``(N, 2, 16, 16)``: the crop's x and y under a grid that runs from a picture's first pixel to its last.
        size: a multiple of 16.
    """
    if kernels_for(crops.device) == "core":
        pictures = torch.empty(len(index), size, size, dtype=torch.float32)
        core.warp(crops, crops.shape[1], index, lattice, size, pictures)
        return pictures
    from kornia.geometry.transform import remap  # slow to import, and the CPU's kernel does without

    grid = functional.interpolate(lattice * (2 / (crops.shape[1] - 1)) - 1, size, mode="bilinear", align_corners=True)
    sources = crops[index, None].float() / WHITE
    return remap(sources, *grid.unbind(1), padding_mode="border", align_corners=True, normalized_coordinates=True)[:, 0]
