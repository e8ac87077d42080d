"""What covers faces: masks, glasses, hands, hair and things held up, drawn in random shapes and shades."""

import math

import torch
from torch import Tensor

from lmk.augment.painting import FIELDS, Fill, RoundedBox

_MOST_BOXES = 7


class _Faces:
    """n faces' 68 points as complex numbers, and random draws with a number for each face."""

    def __init__(self, points: Tensor, generator: torch.Generator) -> None:
        self.points, self._generator = torch.view_as_complex(points.contiguous()), generator
        self.eyes = self.points[:, 36:42].mean(1), self.points[:, 42:48].mean(1)
        self.down = (self.points[:, 8] - self.points[:, 27]).sgn()
        self.right = self.down * -1j  # even in a mirrored sample
        self.size = (self.points - self.points.mean(1, keepdim=True)).abs().mean(1) * 2.9  # about the face's width

    def uniform(self, least: float = 0, most: float = 1) -> Tensor:
        return torch.empty(len(self.points), dtype=torch.float32).uniform_(least, most, generator=self._generator)

    def chance(self, share: float) -> Tensor:
        return self.uniform() < share

    def turn(self, most: float) -> Tensor:
        return (1j * self.uniform(-most, most)).exp()

    def any_of(self, first: int, last: int) -> Tensor:
        return self.points[torch.arange(len(self.points)), self.uniform(first, last + 0.99).long()]


def draw_face_coverings(points: Tensor, generator: torch.Generator) -> Tensor:
    """``(n, P, 18)`` packed boxes: one covering for each of ``(n, 68, 2)`` faces, in pixels."""
    boxes, shares = torch.zeros(len(points), _MOST_BOXES, FIELDS), torch.tensor(list(_SHARES.values()))
    kinds = torch.bucketize(torch.rand(len(points), generator=generator), shares.cumsum(0)[:-1])
    for number, draw in enumerate(_SHARES):
        if len(rows := (kinds == number).nonzero()[:, 0]):
            parts = draw(_Faces(points[rows], generator))
            boxes[rows, : len(parts)] = torch.stack([part.packed() for part in parts], 1)
    return boxes


def _stroke(start: Tensor, end: Tensor, half_width: Tensor, fill: Fill, bend: Tensor | float = 0) -> RoundedBox:
    return RoundedBox((start + end) / 2, (end - start) / 2, half_width, fill, bend=bend)


def _cloth(faces: _Faces) -> Fill:
    uniform, chance = faces.uniform, faces.chance
    stripes, texture = uniform(0, 0.1) * chance(0.6), uniform() ** 2
    rim = uniform(0, 0.03) * faces.size * chance(0.3)
    return Fill(uniform(), uniform(-0.2, 0.2), stripes, uniform(0.7, 4), texture, 1, uniform(1, 2), rim, uniform())


def _mask(faces: _Faces) -> list[RoundedBox]:
    """From the nose to under the chin, with straps to the ears. The widest are scarves."""
    points, uniform = faces.points, faces.uniform
    fill = _cloth(faces)._replace(shade=uniform(0.01, 0.9) ** 0.7, texture=uniform(-1, 1))
    top = points[:, 28] + (points[:, 33] - points[:, 28]) * (uniform() ** 2 * 1.1 - 0.1)
    bottom = points[:, 8] + faces.down * faces.size * (uniform() ** 3 * 0.4 - 0.02)
    left, right = (points[:, 2] + points[:, 3]) / 2, (points[:, 13] + points[:, 14]) / 2
    sideways = (((left + right) - (top + bottom)) / 2 * faces.right.conj()).real
    centre, half_height = (top + bottom) / 2 + faces.right * sideways, (bottom - top).abs() / 2
    across = faces.right * (right - left).abs() * uniform(0.4, 0.56) * faces.turn(0.08)
    strap, width = Fill(uniform()), faces.size * uniform(0.008, 0.02) * faces.chance(0.7)
    straps = [_stroke(centre, points[:, ear], width, strap) for ear in (0, 3, 13, 16)]
    body = RoundedBox(centre, across, half_height, fill, uniform(0.3, 1), uniform(-0.35, 0.4), uniform(-0.3, 0))
    peak = RoundedBox(top + faces.down * half_height / 2, across / 2, half_height * 0.6 * faces.chance(0.5), fill)
    return [*straps, peak._replace(fill=Fill(fill.shade, texture=fill.texture), taper=0.6), body]


def _glasses(faces: _Faces) -> list[RoundedBox]:
    """Dark, mirrored or clear lenses, with a bridge and arms."""
    points, uniform, size, (left, right) = faces.points, faces.uniform, faces.size, faces.eyes
    opacity = torch.where(faces.chance(0.75), uniform(0.65, 1.4).clamp(max=1), uniform(0, 0.3))
    rim, rim_shade = size * uniform(0.006, 0.035), uniform() ** 3
    fill = Fill(uniform() ** 4 * 0.7, uniform(-0.1, 0.1), 0, 0, uniform() ** 3 * 0.6, opacity, 1, rim, rim_shade)
    nose = ((points[:, 27] - (left + right) / 2) * faces.right.conj()).real  # lenses stand before a turned face
    shift = faces.right * nose * 0.7 + faces.down * size * uniform(-0.01, 0.05)
    across, half_height = (right - left) * uniform(0.38, 0.52), size * uniform(0.09, 0.17)
    outline = uniform(0.3, 1), uniform(-0.1, 0.15), uniform(-0.2, 0.05)
    centres, frame = (left + shift - across * 0.1, right + shift + across * 0.1), Fill(rim_shade)
    high = faces.down * half_height * uniform(-0.6, -0.1)
    return [
        _stroke(centres[0] + across * 0.8 + high, centres[1] - across * 0.8 + high, rim / 2 + 0.5, frame),
        _stroke(centres[0] - across * 0.8 + high, points[:, 0], rim / 2 + 0.5, frame),
        _stroke(centres[1] + across * 0.8 + high, points[:, 16], rim / 2 + 0.5, frame),
        *(RoundedBox(centre, across, half_height, fill, *outline) for centre in centres),
    ]


def _hand(faces: _Faces) -> list[RoundedBox]:
    """An arm, a palm and five fingers, which mostly point upward."""
    uniform, size = faces.uniform, faces.size * faces.uniform(0.75, 1.15)
    along = -faces.down * (1j * math.pi * uniform(-1, 1) * uniform(0.3, 1)).exp() * size
    knuckles, shade = faces.any_of(0, 67) - along * uniform(-0.05, 0.35), uniform(0.15, 0.85)
    skin = Fill(shade, uniform(-0.1, 0.1), 0, 0, uniform(0, 0.8), 1, uniform(1, 4))
    finger = skin._replace(stripes=shade * uniform(-0.2, 0), stripe_count=0.5, rim=uniform(0, 2), rim_shade=shade / 2)
    spread, length, side = uniform() ** 2 * 0.25, uniform(0.25, 0.6), uniform(-1, 1).sign()
    parts = [_stroke(knuckles - along * 1.5, knuckles - along * 0.2, size * 0.19, skin)]
    for place in (-1.5, -0.5, 0.5, 1.5, 2.1):  # the last is the thumb
        thumb = place > 2
        root = knuckles + along * (0.125j * place * side - 0.1 - 0.25 * thumb)
        direction = along * (1j * side * (place * spread + 0.4 * thumb)).exp() * faces.turn(0.06)
        tip = root + direction * (0.1 + length * uniform(0.8, 1.1))
        parts.append(_stroke(root, tip, size * 0.066, finger, uniform(-0.6, 0.6)))
    return [*parts, RoundedBox(knuckles - along * 0.22, along * 0.28, size * 0.26, skin, 0.6)]


def _hair(faces: _Faces) -> list[RoundedBox]:
    """Locks that hang from above the brows, and now and then a hat's brim."""
    uniform, size, shade = faces.uniform, faces.size, faces.uniform() ** 2 * 0.8
    parting, parts = faces.any_of(17, 26) - faces.down * size * 0.45, []
    for _ in range(3):
        fill = Fill(shade, 0, uniform(0, 0.1), uniform(1, 5), uniform(0, 0.3), uniform(0.6, 1), uniform(1, 5))
        end = parting + faces.down * faces.turn(0.7) * size * uniform(0.45, 1.1)
        parts.append(_stroke(parting, end, size * uniform(0.02, 0.12), fill, uniform(-1.5, 1.5)))
    centre = faces.points[:, 27] - faces.down * size * uniform(0.32, 0.5)
    across, half_height = faces.right * faces.turn(0.3) * size * 0.7, size * 0.35 * faces.chance(0.35)
    return [*parts, RoundedBox(centre, across, half_height, _cloth(faces), 0.7, uniform(-0.4, 0.3))]


def _held(faces: _Faces) -> list[RoundedBox]:
    """A microphone, a cup or food, near the mouth."""
    uniform, size, away = faces.uniform, faces.size, faces.down * faces.turn(1.8)
    radius = size * uniform(0.05, 0.22)
    centre = faces.any_of(48, 59) + away * radius * uniform(0, 1.5)
    handle = _stroke(centre, centre + away * size, radius * uniform(0.3, 1), _cloth(faces))
    return [handle, RoundedBox(centre, away * radius * uniform(1, 1.5), radius, _cloth(faces), uniform(0.4, 1))]


_SHARES = {_mask: 0.38, _glasses: 0.22, _hand: 0.22, _hair: 0.1, _held: 0.08}
