"""Face profiling (Zhu et al. 2016): a labelled photo is laid on a fitted 3-D head, which then turns or opens its mouth.

The head turns about the picture's vertical, so every pixel stays in its row, and each row is resampled by itself.
"""

import torch
from torch import Tensor
from torch.nn import functional

from recipes.faces.head_model import CHIN, JAW, HeadModel, rotation

_CELL = 2  # pixels to a cell of the depth map
_DEPTH_VARIETY = 0.7  # a photo says little of depth, so some is drawn from the model's identities
_LEEWAY = torch.tensor([2.0] * CHIN + [0.5] * (68 - CHIN))  # centimetres between a label's depth and the head's point's
_LOWER_LIP, _UPPER_LIP = [*range(55, 60), 65, 66, 67], [*range(49, 54), 61, 62, 63]


def turned(
    model: HeadModel, pictures: Tensor, points: Tensor, yaws: Tensor, generator: torch.Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Turn the heads in ``(N, S, S)`` pictures further toward the right, to these yaws.

    Returns:
        The pictures; how many pixels inside the head's new outline each pixel lies; and the ``(N, 68, 2)`` points.
    """
    count, size = pictures.shape[:2]
    vertices = model.mean.repeat(count, 1, 1)
    drawn = _DEPTH_VARIETY * torch.randn(count, len(model.identity), generator=generator)
    vertices[..., 2] += drawn @ model.identity[..., 2]
    heads = model.fit(points, vertices[:, model.landmarks])
    vertices += torch.tensordot(heads.weights, model.modes, 1)
    depths, inside = _depth_map(model, heads.seen(vertices), heads.rotations[:, 2] @ model.normals.T < 0.1, size)

    shape, angles = vertices[:, model.landmarks], (yaws - heads.yaws).clamp(min=0)
    before = heads.seen(shape + model.marching(heads.yaws))
    cosine, sine = angles.cos()[:, None], angles.sin()[:, None]
    leeway = _LEEWAY * heads.scales[:, None]
    under = _sampled(depths, points[:, None])[:, 0].clamp(before[..., 2] - leeway, before[..., 2] + leeway)
    across = cosine * points[..., 0] - sine * under
    new_yaws = heads._replace(rotations=rotation(-angles[:, None] * torch.eye(3)[1]) @ heads.rotations).yaws
    after = heads.seen(shape + model.marching(new_yaws))
    outline = cosine * (after[..., 0] + points[..., 0] - before[..., 0]) - sine * after[..., 2]
    across[:, CHIN + 1 : JAW] = outline[:, CHIN + 1 : JAW]
    centring = (size - across.amin(1, keepdim=True) - across.amax(1, keepdim=True)) / 2

    columns = torch.arange(size).float()
    moves = (cosine[..., None] - 1) * columns - sine[..., None] * depths + centring[..., None]
    # What lies behind the head moves along with its edge. What lies before it is left out.
    is_kept = inside.flip(2).cummax(2).values.flip(2)
    small = functional.avg_pool2d(torch.stack([moves * inside, inside.float()], 1), _CELL)
    moves = torch.where(inside, moves, _enlarged(_filled(small), size))
    reached = (columns + moves).masked_fill(~is_kept, -size).cummax(2).values
    sources = _inverse(reached)
    sources = torch.where(columns < reached[..., :1], reached[..., :1] - columns, sources)
    edge = functional.avg_pool1d(functional.pad(reached[:, None, :, -1], [1, 1], "replicate"), 3, 1).mT
    rows = columns[:, None].expand(count, size, size)
    moved = _sampled(pictures, torch.stack([sources, rows], 3))
    return moved, edge - columns, torch.stack([across + centring, points[..., 1]], 2)


def with_open_mouths(pictures: Tensor, points: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Drop the jaws of upright faces in ``(N, S, S)`` pictures, as in a scream."""
    count, size = pictures.shape[:2]
    drop, dark, tongue, reach = torch.rand(4, count, 1, 1, generator=generator)
    left, right, middle = points[:, 60, None, None], points[:, 64, None, None], points[:, [62, 66]].mean(1)
    centre, half = (left + right) / 2, ((right - left)[..., 0] / 2).clamp(min=1)
    drop = (0.2 + 0.45 * drop) * (points[:, 45] - points[:, 36]).norm(dim=1)[:, None, None] * 0.7
    sag, slope = middle[:, 1, None, None] - centre[..., 1], (right - left)[..., 1] / 2

    def fall(x: Tensor, y: Tensor, is_lower: Tensor | None = None) -> Tensor:
        """The cheeks stretch evenly, and the lips part."""
        u = ((x - centre[..., 0]) / half).clamp(-1, 1)
        below = y - (centre[..., 1] + slope * u + sag * (1 - u.square()))
        parted = (below + 0.5).clamp(0, 1) if is_lower is None else is_lower
        return drop * (below / (2.4 * half) + 0.45).clamp(0, 1).lerp(parted, (1 - u.square()) ** 0.6)

    steps = torch.arange(size).float()
    reached = steps + fall(steps[:, None], steps[None])  # (N, columns, rows)
    sources = _inverse(reached.cummax(2).values).mT
    opened = _sampled(pictures, torch.stack([steps.expand_as(sources), sources], 3))
    gap = (1 - 2.5 * torch.gradient(sources, dim=1)[0]).clamp(0, 1) * (steps[:, None] > size / 3)
    gap = functional.avg_pool2d(gap[:, None], 3, 1, 1)[:, 0]
    depth = gap.cumsum(1) / (gap.sum(1, keepdim=True).amax(2, keepdim=True) + 1)
    skin = _sampled(pictures, points[:, None, 48:60]).mean(2, keepdim=True)
    shade = skin * (0.05 + 0.35 * dark + 0.7 * tongue * ((depth - 0.7 * reach) * 3).clamp(0, 1))
    x, y = points[:, None].unbind(3)
    is_lower = (y > middle[:, 1, None, None]).float()
    is_lower[..., _LOWER_LIP], is_lower[..., _UPPER_LIP], is_lower[..., [48, 54, 60, 64]] = 1, 0, 0.45
    return opened.lerp(shade, (1.5 * gap).clamp(max=1)), torch.stack([x, y + fall(x, y, is_lower)], 3)[:, 0]


def _depth_map(model: HeadModel, seen: Tensor, faces_camera: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """``(N, S, S)`` depths, and where the head is. Its vertices and its triangles' centres are splatted onto cells."""
    side, (a, b, c) = size // _CELL, model.triangles.T
    by_vertex = seen.transpose(0, 1).contiguous()
    seen = torch.cat([by_vertex, (by_vertex[a] + by_vertex[b] + by_vertex[c]) / 3]).transpose(0, 1)
    x, y = ((seen[..., :2] + 0.5) / _CELL).floor().unbind(2)
    counts = torch.cat([faces_camera, faces_camera[:, a]], 1) & (x >= 0) & (x < side) & (y >= 0) & (y < side)
    cells = torch.where(counts, y * side + x, side * side).long()
    depths = torch.full([len(seen), side * side + 1], 1e4).scatter_reduce_(1, cells, seen[..., 2], "amin")
    depths = depths[:, :-1].reshape(-1, 1, side, side)
    nearest = -functional.max_pool2d(-depths, 3, 1, 1)
    is_front = ((depths < 1e3) & (depths < nearest + 5 * _CELL)).float()
    inside = -functional.max_pool2d(-(nearest < 1e3).float(), 3, 1, 1)[:, 0]
    inside = inside.cummax(2).values * inside.flip(2).cummax(2).values.flip(2)  # the eyes and the mouth are holes
    depths = _filled(torch.cat([depths * is_front, is_front], 1))
    return _enlarged(depths, size), _enlarged(inside[:, None], size) > 0.5


def _filled(sums: Tensor) -> Tensor:
    """``(N, 1, S, S)`` smooth values everywhere, from ``(N, 2, S, S)`` weighted values and their weights."""
    if sums.shape[2] > 1:
        coarse = functional.avg_pool2d(sums, 2, ceil_mode=True)
        guess = functional.interpolate(_filled(coarse), sums.shape[2], mode="bilinear")
        sums = sums + 0.15 * torch.cat([guess, torch.ones_like(guess)], 1)
    return sums[:, :1] / sums[:, 1:].clamp(min=1e-9)


def _enlarged(maps: Tensor, size: int) -> Tensor:
    return functional.interpolate(maps, size, mode="bilinear")[:, 0]


def _inverse(reached: Tensor) -> Tensor:
    """For each pixel along the last axis, the place that first reaches it. ``reached`` never falls."""
    reached, size = reached.contiguous(), reached.shape[-1]
    wanted = torch.arange(size).float().expand_as(reached).contiguous()
    after = torch.searchsorted(reached, wanted.minimum(reached[..., -1:])).clamp(1, size - 1)
    low, high = reached.gather(2, after - 1), reached.gather(2, after)
    return after - 1 + ((wanted - low) / (high - low + 1e-6)).clamp(0, 1)


def _sampled(pictures: Tensor, places: Tensor) -> Tensor:
    grid = places * (2 / (pictures.shape[1] - 1)) - 1
    return functional.grid_sample(pictures[:, None], grid, padding_mode="border", align_corners=True)[:, 0]
