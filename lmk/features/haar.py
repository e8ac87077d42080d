"""Haar-like features: the difference between two rectangles' mean greys, in units of their window's contrast.

A rectangle is ``(x0, y0, x1, y1)`` in pixel edges from its window's corner, and a feature is two: ``(2, 4)``.
"""

import torch
from torch import Tensor

from lmk import core
from lmk.backend import kernels_for

# Added to a window's variance, in 8-bit levels squared, so that a flat window's noise is not blown up.
VARIANCE_FLOOR = 4.0


def integral_images(grey: Tensor) -> Tensor:
    """``(N, 2, H + 1, W + 1)`` int32: the sums of ``(N, H, W)`` uint8, and of its squares, up to each corner.

    Large images overflow, harmlessly: a rectangle's sum is still right wherever it fits in 31 bits itself.
    """
    if kernels_for(grey.device) == "core":
        count, height, width = grey.shape
        integrals = torch.empty(count, 2, height + 1, width + 1, dtype=torch.int32)
        core.integral_images(grey, height, width, integrals)
        return integrals
    values = grey.int()
    powers = torch.nn.functional.pad(torch.stack([values, values * values], 1), (1, 0, 1, 0))
    return powers.cumsum(2, dtype=torch.int32).cumsum(3, dtype=torch.int32)


def random_features(count: int, window: int, generator: torch.Generator) -> Tensor:
    """``(count, 2, 4)``: edges, lines and spots in equal shares, most of them near the window's centre."""

    def uniform(*shape: int) -> Tensor:
        return torch.rand(count, *shape, generator=generator, dtype=torch.float32)

    kind, axis = torch.arange(count)[:, None] % 3, torch.arange(2) == (uniform(1) < 0.5)
    edge, cut = kind == 0, axis | (kind == 2)
    parts = torch.where(cut, torch.where(edge, 2, 3), 1)  # along x and y
    largest = window // parts
    unit = (largest ** (0.6 * uniform(1) + 0.4 * uniform(2))).round().long()
    size = unit * parts
    place = 0.5 + (uniform(2) - 0.5) * uniform(1).sqrt()
    corner = (place * (window - size)).round().long()
    inner = corner + unit * cut  # an edge's second half, or the middle third
    whole, part = torch.cat([corner, corner + size], 1), torch.cat([inner, inner + unit], 1)
    return torch.stack([whole, part], 1)


def responses(integrals: Tensor, corners: Tensor, features: Tensor, contrast: Tensor) -> Tensor:
    """``(N, G, F, P)``: each group's features in each of its windows.

    Args:
        integrals: ``(N, 2, H + 1, W + 1)``.
        corners: ``(G, P)``, of the windows, as ``y * (W + 1) + x``.
        features: ``(G, F, 2, 4)``.
        contrast: ``(N, G, P)``, from ``inverse_contrast``.
    """
    means = [_means(integrals[:, 0], corners, rectangles) for rectangles in features.unbind(2)]
    return (means[0] - means[1]) * contrast[:, :, None]


def inverse_contrast(integrals: Tensor, corners: Tensor, window: int) -> Tensor:
    """``(N, G, P)``: one over each window's standard deviation."""
    whole = (torch.arange(4, device=corners.device) // 2 * window).expand(len(corners), 1, 4)
    mean, square = (_means(plane, corners, whole)[:, :, 0] for plane in integrals.unbind(1))
    return (square - mean * mean + VARIANCE_FLOOR).rsqrt()


def _means(integral: Tensor, corners: Tensor, rectangles: Tensor) -> Tensor:
    flat, stride = integral.flatten(1), integral.shape[2]
    x0, y0, x1, y1 = rectangles[..., None].unbind(2)

    def at(x: Tensor, y: Tensor) -> Tensor:
        return flat[:, corners[:, None] + y * stride + x]

    return (at(x1, y1) - at(x0, y1) - at(x1, y0) + at(x0, y0)) / ((x1 - x0) * (y1 - y0))


def patch_responses(patches: Tensor, features: Tensor) -> Tensor:
    """``(F, N)``: ``(F, 2, 4)`` features in ``(N, window, window)`` uint8 patches."""
    integrals = integral_images(patches)
    origin = torch.zeros(1, 1, dtype=torch.long, device=patches.device)
    contrast = inverse_contrast(integrals, origin, patches.shape[1])
    if kernels_for(patches.device) == "core":
        values = contrast.new_empty(len(features), len(patches))
        core.patch_responses(integrals, contrast, len(patches), integrals.shape[3], features, len(features), values)
        return values
    return responses(integrals, origin, features[None], contrast)[:, 0, :, 0].T
