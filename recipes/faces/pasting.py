"""Giving faces surroundings. FairFace's crops are tight, and a turned head has nothing before it."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional

from lmk.features.constants import WHITE
from lmk.features.crops import cut_each
from lmk.geometry import affine, compose, invert, transform
from recipes.faces.head_model import HeadModel
from recipes.faces.profiling import turned, with_open_mouths
from recipes.faces.work import Faces, generator_for

FAIRFACE = 224  # pixels across its photos
_SHRUNK, _CANVAS = 144, 256  # across a pasted one, and across the picture that holds it
_BARE = 0.2  # the share that keep their edges, as the tight crops that users give do
_RENDERED, _CENTIMETRE = 224, 6.0  # pixels across a rendered picture, and to a centimetre in it
_AT_ONCE = 16


class Surroundings:
    """Random parts of photos, at any scale and contrast."""

    def __init__(self, photos: Sequence[Path]) -> None:
        self._photos = [grey(photo) for photo in photos]

    def draw(self, shades: Tensor, size: int, generator: torch.Generator) -> Tensor:
        """``(n, size, size)``, most of them about as bright as their ``(n,)`` shades."""
        which, zoom, x, y, contrast, brightness = torch.rand(6, len(shades), generator=generator)
        photos = [self._photos[number] for number in (which * len(self._photos)).long().tolist()]
        sizes = torch.tensor([photo.shape[:0:-1] for photo in photos])
        sides = sizes.amin(1) * 0.12 ** zoom.square()
        windows = torch.cat([(sizes - sides[:, None]) * torch.stack([x, y], 1), sides[:, None] / size], 1)
        parts = cut_each(photos, windows, size) / WHITE
        means = (shades * (3 * brightness - 1.7).exp()).clamp(max=0.95)
        gains = (1.3 * contrast * (2 * shades + 0.2).clamp(max=1))[:, None, None]
        return ((parts - parts.mean((1, 2), keepdim=True)) * gains + means[:, None, None]).clamp(0, 1)


def pasted(faces: Faces, surroundings: Surroundings, folder: Path) -> Faces:
    """FairFace's photos in the middle of larger pictures. Each one's outline and its softness are random."""
    files, margin = [folder / Path(image).name for image in faces.images], (_CANVAS - _SHRUNK) // 2
    steps = (torch.arange(_CANVAS) - (_CANVAS - 1) / 2).abs()
    outside = (steps[:, None] ** 7 + steps**7) ** (1 / 7) - _SHRUNK / 2  # pixels from a rounded square
    for image, file in zip(faces.images, files, strict=True):
        if file.is_file():
            continue
        generator = generator_for(file.name)
        bare, softness, reach = torch.rand(3, generator=generator).tolist()
        small = Image.open(image).convert("L").resize((_SHRUNK, _SHRUNK), Image.Resampling.BICUBIC)
        picture = functional.pad(torch.tensor(np.asarray(small))[None] / 255, [margin] * 4, "replicate")[0]
        if bare > _BARE:
            waves = functional.interpolate(torch.rand(1, 1, 9, 9, generator=generator), _CANVAS, mode="bilinear")[0, 0]
            width = 1.5 + 22 * softness**2
            opacity = ((waves * (6 + 26 * reach) - 3 - outside) / width + 0.8).clamp_(0, 1)
            shade = picture[margin:-margin, margin:-margin].mean()[None]
            picture = surroundings.draw(shade, _CANVAS, generator)[0].lerp_(picture, opacity)
        save(picture, file)
    return Faces.of(files, (faces.points + 0.5) * (_SHRUNK / FAIRFACE) - 0.5 + margin, faces.known)


def profiled(faces: Faces, head: HeadModel, order: Tensor, surroundings: Surroundings, folder: Path) -> Faces:
    """Each head turned further, by 15° to 65°. The trainers mirror their samples, so all look to the right."""
    generator, parts = generator_for(folder.name), []
    for rows in torch.arange(len(faces)).split(_AT_ONCE):
        pictures, points, known, yaws = _upright(faces[rows], head, order, 0.25, generator)
        turn, softness = torch.rand(2, len(rows), generator=generator)
        yaws = (yaws + 0.26 + 0.9 * turn.sqrt()).minimum(1.45 + 0.2 * turn)
        pictures, inside, points = turned(head, pictures, points, yaws, generator)
        opacity = (inside / (1 + 1.5 * softness[:, None, None]) + 0.5).clamp_(0, 1)
        shades = pictures[:, 80:150, 80:150].mean((1, 2))
        pictures = surroundings.draw(shades, _RENDERED, generator).lerp_(pictures, opacity)
        parts.append(_saved(pictures, points, known, rows, folder))
    return sum(parts[1:], parts[0])


def screaming(faces: Faces, head: HeadModel, order: Tensor, folder: Path) -> Faces:
    generator, parts = generator_for(folder.name), []
    for rows in torch.arange(len(faces)).split(_AT_ONCE):
        pictures, points, known, _ = _upright(faces[rows], head, order, 0, generator)
        parts.append(_saved(*with_open_mouths(pictures, points, generator), known, rows, folder))
    return sum(parts[1:], parts[0])


def covered(faces: Faces, hands: Sequence[Path], surroundings: Surroundings, folder: Path) -> Faces:
    """Pasted faces behind a real hand, or a part of another photo. The points behind it are no longer ``known``."""
    generator, parts, cutouts = generator_for(folder.name), [], torch.stack([_hand(photo) for photo in hands])
    pixels = torch.cartesian_prod(*[torch.arange(_CANVAS).float()] * 2).flip(1)[None]
    for rows in torch.arange(len(faces)).split(_AT_ONCE):
        some, count = faces[rows], len(rows)
        pictures = torch.cat([grey(image) for image in some.images]) / 255
        which, spot, size, turn, kind, shade = torch.rand(6, count, generator=generator)
        centres = some.points[torch.arange(count), (spot * 68).long()] + 14 * torch.randn(count, 2, generator=generator)
        size, turn, is_hand = 60 + 60 * size, 3 * (2 * turn - 1) ** 3, (kind < 0.5)[:, None, None]
        grid = transform(invert(affine(size * turn.cos(), centres, size * turn.sin())), pixels).unflatten(
            1, (_CANVAS, -1)
        )
        skin, opacity = functional.grid_sample(cutouts[(which * len(hands)).long()], grid, align_corners=False).unbind(
            1
        )
        waves = functional.interpolate(torch.rand(count, 1, 7, 7, generator=generator), _CANVAS, mode="bilinear")[:, 0]
        opacity = opacity.where(is_hand, ((0.15 + 0.55 * waves - grid.norm(dim=3)) * 50).clamp_(0, 1))
        shades = pictures[:, 100:156, 100:156].mean((1, 2))
        skin = (skin * (shades * (0.7 + 0.7 * shade))[:, None, None]).clamp_(max=1)
        pictures.lerp_(skin.where(is_hand, surroundings.draw(shades, _CANVAS, generator)), opacity)
        x, y = some.points.round().long().clamp(0, _CANVAS - 1).unbind(2)
        is_clear = opacity[torch.arange(count)[:, None], y, x] < 0.5
        parts.append(_saved(pictures, some.points, some.known & is_clear, rows, folder))
    return sum(parts[1:], parts[0])


def _hand(photo: Path) -> Tensor:
    """``(2, 100, 100)``: its shades over their mean, and its opacity. These hands stand before a grey wall."""
    red, green, blue = torch.tensor(np.asarray(Image.open(photo).convert("RGB").resize((100, 100)))).float().unbind(2)
    warmth = (red - blue) / (red + blue + 20)
    wall, skin = warmth[:10].median(), warmth.quantile(0.92)
    opacity, shades = (4 * (warmth - wall) / (skin - wall) - 1.5).clamp(0, 1), red + green + blue
    return torch.stack([shades * opacity.sum() / (shades * opacity).sum(), opacity])


def _upright(
    faces: Faces, head: HeadModel, order: Tensor, tilt: float, generator: torch.Generator
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Pictures of one scale that look to the right, their points, which of those are known, and their yaws.

    Args:
        tilt: the most roll to leave, in radians. After a turn, it is a view from above or below.
    """
    heads, count = head.fit(faces.points), len(faces)
    rolls = heads.rotations[:, 1, 0].atan2(heads.rotations[:, 0, 0])
    rolls += tilt * (torch.rand(2, count, generator=generator).sum(0) - 1)
    steps, is_left = heads.scales / _CENTIMETRE, heads.yaws < 0
    centres = faces.points.mean(1)
    to_photo = affine(steps * rolls.cos(), centres, steps * rolls.sin())
    to_photo[is_left, :, 0] *= -1
    to_photo = compose(to_photo, affine(torch.ones(1), torch.full([1, 2], (1 - _RENDERED) / 2)).expand(count, 2, 3))
    wide = 1.5 * _RENDERED  # sharp enough to be resampled once more
    windows = torch.cat([centres - (steps * wide / 2.5)[:, None], steps[:, None] / 1.25], 1)
    crops = cut_each([grey(image) for image in faces.images], windows, int(wide)) / WHITE
    to_crop = compose(invert(affine(windows[:, 2] * wide / 2, centres)), to_photo)
    pixels = torch.cartesian_prod(*[torch.arange(_RENDERED).float()] * 2).flip(1)
    grid = transform(to_crop, pixels[None]).unflatten(1, (_RENDERED, _RENDERED))
    pictures = functional.grid_sample(crops[:, None], grid, padding_mode="border", align_corners=False)[:, 0]
    points = transform(invert(to_photo), faces.points)
    points, known = points[:, order].where(is_left[:, None, None], points), faces.known
    return pictures, points, known[:, order].where(is_left[:, None], known), heads.yaws.abs()


def _saved(pictures: Tensor, points: Tensor, known: Tensor, rows: Tensor, folder: Path) -> Faces:
    files = [folder / f"{row}.jpg" for row in rows.tolist()]
    for picture, file in zip(pictures, files, strict=True):
        save(picture, file)
    return Faces.of(files, points, known)


def save(picture: Tensor, file: Path) -> None:
    part = file.with_suffix(".part")
    Image.fromarray((picture * 255).round_().byte().numpy()).save(part, "JPEG", quality=93)
    part.replace(file)


def grey(photo: Path | str) -> Tensor:
    """``(1, H, W)`` uint8."""
    with Image.open(photo) as picture:
        picture.draft("L", picture.size)
        return torch.tensor(np.asarray(picture.convert("L")))[None]
