"""Shutting the eyes of faces. Few labelled photos catch a blink, so a model would otherwise keep the lids apart."""

import torch
from torch import Tensor
from torch.nn import functional

from lmk.annotations.face_schemes import require_face68
from lmk.augment.transfers import upload

_UPPER, _LOWER = [[37, 38], [43, 44]], [[41, 40], [47, 46]]
_CORNERS = [36, 42], [39, 45]
_LASHES = 0.08  # the width of their line, in eye widths. It moves with the lid, and only the skin above is stretched.


def shut_eyes(pictures: Tensor, points: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
    """Draw the upper lids of ``(n, S, S)`` faces down, most of them all the way. Their ``(n, 68, 2)`` pixels follow."""
    require_face68(points.shape[1], "shut_eyes")
    count, size, device = *pictures.shape[:2], pictures.device
    amount, skin, darkness, lift = torch.rand(4, count, 1, generator=generator)
    winks = torch.rand(count, 2, generator=generator) < 0.06
    amount, z = (0.4 + 2 * amount).clamp(max=1) * ~winks, torch.view_as_complex(points.contiguous()).clone()

    # Each eye has a frame in which its corners are at -1 and 1, and its lids are parabolas.
    centre, across = (z[:, _CORNERS[0]] + z[:, _CORNERS[1]]) / 2, (z[:, _CORNERS[1]] - z[:, _CORNERS[0]]) / 2
    across = torch.where(across.abs() < 1, 1, across)
    upper, lower = (
        ((z[:, lid] - centre[..., None]) / across[..., None]).imag.mean(2) * 9 / 8 for lid in (_UPPER, _LOWER)
    )
    drop = (lower - upper).clamp(min=0) * amount
    rise = 0.25 * lift * drop  # of the lower lid
    z[:, _UPPER] += (z[:, _LOWER] - z[:, _UPPER]) * (0.96 * amount)[..., None]
    for lid in _UPPER, _LOWER:
        z[:, lid] -= (1j * across * rise * 8 / 9)[..., None]

    reach = min(int(2 * across.abs().max()) + 2, size // 2)
    steps, pictures = torch.arange(2 * reach, device=device), pictures.clone()
    fields = centre.real, centre.imag, across.real, across.imag, upper, drop, rise, amount, skin, darkness
    for eye in upload(torch.stack(torch.broadcast_tensors(*fields)), device).unbind(2):
        x, y, dx, dy, upper, drop, rise, amount, skin, darkness = eye[..., None, None]
        columns, rows = ((middle.long() - reach).clamp(0, size - 2 * reach) + steps for middle in (x, y))
        rows, squared = rows.mT, dx.square() + dy.square()
        u, v = ((columns - x) * dx + (rows - y) * dy) / squared, ((rows - y) * dx - (columns - x) * dy) / squared
        arch = (1 - (u / 1.1).square()).clamp(min=0)
        below = v - (upper + drop - rise) * arch  # the lid's new edge
        lid = (1 + (below + 2 * _LASHES) / (drop * arch + 0.15 + 0.5 * skin)).clamp(0, 1) * (
            drop - rise + 0.06 * amount
        )
        cheek = (1 - below).clamp(0, 1) * (rise + 0.06 * amount)
        grid = (torch.stack([columns - dy * shift, rows + dx * shift], 3) for shift in (-lid * arch, cheek * arch))
        above, under = (
            functional.grid_sample(pictures[:, None], each * (2 / (size - 1)) - 1, "bilinear", "border", True)[:, 0]
            for each in grid
        )
        lashes = (1 - ((below - _LASHES / 2) / (2 * _LASHES)).square()).clamp(min=0) * arch.sqrt() * amount
        shut = above.lerp(under, (below * squared.sqrt() + 0.5).clamp(0, 1)) * (1 - 0.7 * darkness * lashes)
        pictures[torch.arange(count, device=device)[:, None, None], rows, columns] = shut
    return pictures, torch.view_as_real(z)
