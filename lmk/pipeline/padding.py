"""The flat colour that an editor puts around a photo that it has turned. Its edge is no edge of the specimen."""

import numpy as np
import torch
from torch import Tensor

from lmk.features.constants import WHITE
from lmk.features.crops import grey_of

_CORNER = 4  # pixels
_TOLERANCE = 4 / 255  # for JPEG
_CELL, _FRINGE = 4, 2  # pixels along the squares that are painted; squares that may be mixed with the padding


def padding_grey(image: Tensor) -> float | None:
    """From 0 to 1, if two or more corners of a ``(C, H, W)`` image are flat and alike."""
    ends = slice(_CORNER), slice(-_CORNER, None)
    corners = grey_of(torch.stack([image[:, rows, columns] for rows in ends for columns in ends])).flatten(1).cpu()
    flat = corners[corners.amax(1) == corners.amin(1), 0]
    return float(flat.median()) / WHITE if len(flat) and (flat == flat.median()).sum() >= 2 else None


def without_padding(picture: Tensor, grey: float) -> Tensor:
    """``(1, S, S)`` from 0 to 1: where that grey reaches in from the border, the nearest other grey replaces it."""
    from scipy import ndimage  # slow to import

    cells = picture[0].unflatten(1, (-1, _CELL)).unflatten(0, (-1, _CELL))
    regions, _ = ndimage.label(((cells - grey).abs().amax((1, 3)) <= _TOLERANCE).numpy(force=True))
    outer = {*regions[0], *regions[-1], *regions[:, 0], *regions[:, -1]} - {0}
    padding = ndimage.maximum_filter(np.isin(regions, list(outer)), 2 * _FRINGE + 1)
    if padding.all() or not outer:
        return picture
    nearest = ndimage.distance_transform_edt(padding, return_distances=False, return_indices=True)
    fill, painted = cells.mean((1, 3))[tuple(torch.from_numpy(nearest).to(picture.device))], torch.from_numpy(padding)
    return torch.where(painted.to(picture.device)[:, None, :, None], fill[:, None, :, None], cells).view_as(picture)
