"""Harder pictures of labelled faces, for finding: behind a fitted mask, or cheek to cheek with another face."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter
from scipy.spatial import ConvexHull
from torch import Tensor
from torch.nn import functional

from lmk.geometry import bounding_boxes, box_side
from recipes.faces.pasting import Surroundings, grey, save
from recipes.faces.work import Faces, generator_for


def masked(faces: Faces, surroundings: Surroundings, folder: Path) -> Faces:
    """Each mask follows the jaw and the nose, takes on the photo's light, and has folds and perhaps a pattern.

    The points behind it are no longer ``known``.
    """
    generator, files = generator_for(folder.name), [folder / f"{row}.jpg" for row in range(len(faces))]
    in_sight = faces.known.clone()
    for image, points, known, file in zip(faces.images, faces.points, in_sight, files, strict=True):
        picture, side = grey(image)[0] / 255, float(box_side(bounding_boxes(points[None])))
        height, bulge, shade, pattern, folds, relief, straps, tone = torch.rand(8, generator=generator).tolist()
        down = (points[8] - points[27]) / (points[8] - points[27]).norm()
        top = points[27].lerp(points[33], 0.08 + 0.75 * height**2)
        jaw = points[1 + (height > 0.3) : 16 - (height > 0.3)]
        outline = torch.cat([jaw, jaw + down * side * 0.16 * bulge**2, top[None], points[30:31], points[48:60]])
        outline = torch.cat([outline, top + (outline[-13:] - top) * (1.1 + 0.3 * bulge)])
        outline = outline + 0.012 * side * torch.randn(outline.shape, generator=generator)
        cloth, strap = (Image.new("L", list(picture.shape[::-1])) for _ in range(2))
        ImageDraw.Draw(cloth).polygon(outline[ConvexHull(outline).vertices].flatten().tolist(), 255)
        for corner, ear in (jaw[0], points[0]), (jaw[-1], points[16]), (jaw[3], points[2]), (jaw[-4], points[14]):
            ImageDraw.Draw(strap).line([*corner.tolist(), *(ear + 0.1 * (ear - top)).tolist()], 255, 2)
        opacity = ((_blurred(cloth, 0.025 * side) / 255 - 0.45) * 7 + 0.5).clamp(0, 1)

        light = _blurred(picture, 0.12 * side) + 0.05
        level = float((light * opacity).sum() / (opacity.sum() + 1))
        shade = min(level * 4 ** (2.2 * shade**0.6 - 1.45), 0.95)
        rows = torch.cartesian_prod(*(torch.arange(each) for each in picture.shape)).flip(1) - top
        along, across = (rows @ down / side).view_as(picture), (rows @ (down.flip(0) * torch.tensor([1, -1])) / side)
        waves = _noise(picture, 7, generator)
        phase = (along + (tone - 0.3) * across.view_as(picture).square() + 0.05 * waves) * (5 + 8 * relief)
        texture = 0.5 * folds**2 * ((phase % 1) - 0.5) + 0.3 * relief * waves + 0.1 * _noise(picture, 24, generator)
        texture += 0.8 * tone * (_blurred(opacity, 0.12 * side) - 0.8)  # it darkens toward its edge
        printed = surroundings.draw(torch.tensor([0.5]), 16 * -(-max(picture.shape) // 16), generator)[0]
        printed = printed[: picture.shape[0], : picture.shape[1]] - printed.mean()
        fabric = shade * (light / level) ** 0.7 * (1 + texture) + printed * (1.2 if pattern < 0.25 else 0.25 * shade)
        picture.lerp_(torch.tensor(min(1.3 * shade, 1.0)), _blurred(strap, 0.6) / 255 * (straps < 0.7))
        save(picture.lerp_(fabric.clamp(0, 1), opacity), file)
        x, y = points.round().long().clamp(0, min(picture.shape) - 1).T
        known &= opacity[y, x] < 0.3
    return Faces.of(files, faces.points, in_sight)


def accompanied(faces: Faces, folder: Path) -> Faces:
    """Beside each face stands the one before it, mostly on the side that it looks to. The pictures are of one size."""
    generator, files = generator_for(folder.name), [folder / f"{row}.jpg" for row in range(len(faces))]
    boxes = bounding_boxes(faces.points)
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2, (boxes[:, 2:] - boxes[:, :2]) / 2
    looks = (faces.points[:, 30, 0] - centres[:, 0]).sign()
    for row, file in enumerate(files):
        picture, other = (grey(faces.images[each])[0] / 255 for each in (row, row - 1))
        side, gap, rise, scale = torch.rand(4, generator=generator).tolist()
        side, scale = float(looks[row]) * (1 if side < 0.7 else -1), 0.75 + 0.4 * scale
        reach = (halves[row, 0] + scale * halves[row - 1, 0]) * (0.8 + 0.35 * gap)
        centre = centres[row] + torch.stack([side * reach, (2 * rise - 1) * 0.8 * halves[row, 1]])
        pixels = torch.cartesian_prod(*(torch.arange(each) for each in picture.shape)).flip(1).view(*picture.shape, 2)
        offsets = (pixels - centre) / scale * torch.tensor([-side * float(looks[row - 1]) or 1, 1])
        grid = (offsets + centres[row - 1]) * (2 / (len(other) - 1)) - 1
        other = functional.grid_sample(other[None, None], grid[None], padding_mode="border", align_corners=True)[0, 0]
        inside = 1 - ((offsets + torch.tensor([0, 0.15]) * halves[row - 1]) / (halves[row - 1] * 1.3)).norm(dim=2)
        behind = ((pixels - centres[row]) / halves[row]).norm(dim=2) - 0.95
        save(picture.lerp_(other, (12 * inside.minimum(behind)).clamp(0, 1)), file)
    return Faces.of(files, faces.points, faces.known)


def _blurred(picture: Image.Image | Tensor, sigma: float) -> Tensor:
    return torch.from_numpy(gaussian_filter(np.asarray(picture).astype(np.float32), sigma, truncate=2))


def _noise(picture: Tensor, cells: int, generator: torch.Generator) -> Tensor:
    values = torch.rand(1, 1, cells, cells, generator=generator) - 0.5
    return functional.interpolate(values, picture.shape, mode="bilinear")[0, 0]
