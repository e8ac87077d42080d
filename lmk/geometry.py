"""Boxes and affine maps, batched.

Points are ``(x, y)``, with an integer at a pixel's centre. A map is ``(N, 2, 3)``. Nothing here is a matrix product,
so TF32 cannot round a coordinate.
"""

import torch
from torch import Tensor

from lmk import core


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


def turned(rolls: Tensor, scales: Tensor | float | None = None, shifts: Tensor | None = None) -> Tensor:
    """Similarities from ``(N,)`` radians and scales, and ``(N, 2)`` shifts."""
    shifts = rolls.new_zeros(rolls.shape[0], 2) if shifts is None else shifts
    cosine, sine = (each if scales is None else scales * each for each in (rolls.cos(), rolls.sin()))
    return affine(cosine, shifts, sine)


def identity(count: int, device: torch.device | None = None) -> Tensor:
    return torch.eye(2, 3, dtype=torch.float32, device=device).expand(count, 2, 3)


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


def is_mirrored(frames: Tensor) -> Tensor:
    return frames[:, 0, 0] * frames[:, 1, 1] < frames[:, 0, 1] * frames[:, 1, 0]


def with_mirror(frames: Tensor, flipped: Tensor) -> Tensor:
    """Where ``flipped``, the object's y is reversed first. That leaves ``roll_of`` as it is."""
    ones = torch.ones_like(flipped, dtype=frames.dtype)
    return frames * torch.stack([ones, 1 - 2 * flipped.to(frames.dtype), ones], 1)[:, None]


def fit_frames(shape: Tensor, points: Tensor, flipped: Tensor) -> Tensor:
    """The similarities, mirrored where ``flipped``, that lay a ``(K, 2)`` shape over ``(N, K, 2)`` points."""
    reflected = torch.stack([shape[:, 0], -shape[:, 1]], 1)
    frames = torch.where(flipped[:, None, None], fit_similarity(reflected, points), fit_similarity(shape, points))
    return with_mirror(frames, flipped)


def mirrored(shapes: Tensor, order: Tensor) -> Tensor:
    """``(…, K, 2)`` flipped about x = 0, with each landmark in its twin's place."""
    return shapes[..., order, :] * shapes.new_tensor([-1, 1])


def scale_of(maps: Tensor) -> Tensor:
    """``(N,)``: the square root of what each map multiplies areas by."""
    return (maps[:, 0, 0] * maps[:, 1, 1] - maps[:, 0, 1] * maps[:, 1, 0]).abs().sqrt()


def roll_of(maps: Tensor) -> Tensor:
    """``(N,)``: the radians by which each similarity turns, clockwise on a screen."""
    return torch.atan2(maps[:, 1, 0], maps[:, 0, 0])


def quarter_turn(turns: int, width: float, height: float) -> Tensor:
    """``(1, 2, 3)``: the map back from ``picture.rot90(turns)`` to a picture that spans from 0 to these sizes.

    >>> transform(quarter_turn(1, 40, 30), torch.tensor([[[5.0, 0.0]]]))
    tensor([[[40.,  5.]]])
    """
    cosine, sine, x, y = [(1, 0, 0, 0), (0, 1, width, 0), (-1, 0, width, height), (0, -1, 0, height)][turns % 4]
    return torch.tensor([[[cosine, -sine, x], [sine, cosine, y]]], dtype=torch.float32)


def farthest_points(shape: Tensor, count: int) -> Tensor:
    """The numbers, in order, of ``count`` points that cover a ``(K, 2)`` shape evenly, or of all if it has no more.

    >>> farthest_points(torch.tensor([[0.0, 0], [1, 0], [5, 0], [9, 0], [10, 0]]), 3)
    tensor([0, 2, 4])
    """
    if count >= len(shape):
        return torch.arange(len(shape))
    chosen, gaps = [int((shape - shape.mean(0)).norm(dim=1).argmin())], shape.new_full([len(shape)], torch.inf)
    while len(chosen) < count:
        gaps = gaps.minimum((shape - shape[chosen[-1]]).norm(dim=1))
        gaps[chosen[-1]] = -1  # even where points coincide
        chosen.append(int(gaps.argmax()))
    return torch.tensor(sorted(chosen))


def span(shape: Tensor) -> float:
    """The longer side of the box around ``(K, 2)`` points."""
    return float((shape.amax(0) - shape.amin(0)).max())


def box_side(boxes: Tensor) -> Tensor:
    """The side of the square with each ``(N, 4)`` box's area."""
    return (boxes[:, 2:] - boxes[:, :2]).prod(1).sqrt()


def box_centre(boxes: Tensor) -> Tensor:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def box_to_image(boxes: Tensor) -> Tensor:
    """Maps from box units, where a box has its centre at the origin and a side of 1, to pixels."""
    return affine(box_side(boxes), box_centre(boxes))


def box_iou(boxes: Tensor, others: Tensor) -> Tensor:
    """``(n, m)``: intersection over union with ``(m, 4)`` or ``(n, m, 4)`` others. torchvision's is slow to import.

    >>> box_iou(torch.tensor([[0.0, 0, 2, 2]]), torch.tensor([[1.0, 0, 4, 2]]))
    tensor([[0.2500]])
    """
    boxes = boxes[:, None]
    shared = (boxes[..., 2:].minimum(others[..., 2:]) - boxes[..., :2].maximum(others[..., :2])).clamp(min=0).prod(-1)
    return shared / (sum((each[..., 2:] - each[..., :2]).prod(-1) for each in (boxes, others)) - shared)


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """Non-maximum suppression, as torchvision's: the indices of the ``(n, 4)`` boxes to keep, best first.

    It runs in the compiled core, so boxes on a GPU make one round trip to the host.

    >>> nms(torch.tensor([[0.0, 0, 4, 4], [1, 0, 5, 4], [2, 0, 6, 4]]), torch.tensor([3.0, 2, 1]), 0.5)
    tensor([0, 2])
    """
    kept = torch.full([len(boxes)], -1)
    core.nms(boxes, scores, len(boxes), iou_threshold, kept)
    return kept[kept >= 0].to(boxes.device)


def boxes_around(centres: Tensor, sides: Tensor, aspect: float = 1.0) -> Tensor:
    """``(N, 4)`` with these ``(N, 2)`` centres and ``(N,)`` ``box_side``, ``aspect`` times as wide as high."""
    half = torch.stack([sides * (aspect**0.5 / 2), sides / (aspect**0.5 * 2)], 1)
    return torch.cat([centres - half, centres + half], 1)


def boxes_at(poses: Tensor, aspect: float = 1.0) -> Tensor:
    """``(N, 4)`` of instances at these poses. One that lies on its side has its width and height swapped."""
    upright, sideways = (boxes_around(poses[..., 2], scale_of(poses), each) for each in (aspect, 1 / aspect))
    return torch.where(poses[:, 1, :1].abs() > poses[:, 0, :1].abs(), sideways, upright)


def bounding_boxes(points: Tensor) -> Tensor:
    """``(N, 4)`` around the points of ``(N, K, 2)`` that are not missing."""
    return torch.cat([points.nan_to_num(torch.inf).amin(1), points.nan_to_num(-torch.inf).amax(1)], 1)


def whole_image_box(height: int, width: int) -> Tensor:
    return torch.tensor([-0.5, -0.5, width - 0.5, height - 0.5], dtype=torch.float32)
