"""Boxes and affine maps, batched.

Points are ``(x, y)``, with an integer at a pixel's centre. A map is ``(N, 2, 3)``. Nothing here is a matrix product,
so TF32 cannot round a coordinate.
"""

import torch
from torch import Tensor


def transform(maps: Tensor, points: Tensor) -> Tensor:
    """Apply ``(N, 2, 3)`` maps to ``(N, K, 2)`` points.

    >>> transform(affine(torch.tensor([2.0]), torch.tensor([[1.0, 0.0]])), torch.tensor([[[3.0, 4.0]]]))
    tensor([[[7., 8.]]])
    """
    rows = torch.addcmul(maps[..., 2:], maps[..., :1], points[:, None, :, 0])  # (N, 2, K)
    return rows.addcmul_(maps[..., 1:2], points[:, None, :, 1]).mT


def compose(outer: Tensor, inner: Tensor) -> Tensor:
    """The maps that apply ``inner``, then ``outer``."""
    maps = outer[..., :1] * inner[:, :1] + outer[..., 1:2] * inner[:, 1:]
    maps[..., 2] += outer[..., 2]
    return maps


def invert(maps: Tensor) -> Tensor:
    """The inverse maps, in closed form, since ``linalg.inv`` would synchronise."""
    a, b, x, c, d, y = maps.flatten(1).unbind(1)
    inverse = torch.stack([d, -b, b * y - d * x, -c, a, c * x - a * y], 1) / (a * d - b * c)[:, None]
    return inverse.unflatten(1, (2, 3))


def affine(cosine: Tensor, shift: Tensor, sine: Tensor | None = None) -> Tensor:
    """Similarities from ``(N,)`` scale × cos, ``(N, 2)`` shifts and ``(N,)`` scale × sin."""
    sine = torch.zeros_like(cosine) if sine is None else sine
    return torch.stack([cosine, -sine, shift[:, 0], sine, cosine, shift[:, 1]], 1).unflatten(1, (2, 3))


def fit_similarity(source: Tensor, targets: Tensor) -> Tensor:
    """The least-squares similarities from one ``(K, 2)`` shape onto each of ``(N, K, 2)``."""
    centre = source.mean(0)
    spread = source - centre
    u, v = (spread / spread.square().sum()).unbind(1)
    x, y = targets.unbind(2)
    cosine, sine = (x * u + y * v).sum(1), (y * u - x * v).sum(1)
    shift_x = x.mean(1) - cosine * centre[0] + sine * centre[1]
    shift_y = y.mean(1) - sine * centre[0] - cosine * centre[1]
    return affine(cosine, torch.stack([shift_x, shift_y], 1), sine)


def box_side(boxes: Tensor) -> Tensor:
    """The side of the square with each ``(N, 4)`` box's area."""
    return (boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt()


def box_centre(boxes: Tensor) -> Tensor:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def box_to_image(boxes: Tensor) -> Tensor:
    """Maps from box units, where a box has its centre at the origin and a side of 1, to pixels."""
    return affine(box_side(boxes), box_centre(boxes))


def bounding_boxes(points: Tensor) -> Tensor:
    """``(N, 4)`` around the points of ``(N, K, 2)`` that are not missing."""
    return torch.cat([points.nan_to_num(torch.inf).amin(1), points.nan_to_num(-torch.inf).amax(1)], 1)


def whole_image_box(height: int, width: int) -> Tensor:
    return torch.tensor([-0.5, -0.5, width - 0.5, height - 0.5], dtype=torch.float32)
