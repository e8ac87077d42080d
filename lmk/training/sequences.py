"""Telling a video's frames from separate photos. Validating on a frame's neighbours would promise too much."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from lmk.io.images import ImageLike, is_path

_FEWEST = 12  # photos
_NEARER = 0.8  # neighbours' labels lie at most this share of the usual distance apart,
_SIGNIFICANT = 3.5  # and by more standard errors than chance would give
_SHUFFLES = 20


def frame_times(images: Sequence[ImageLike], photos: Tensor, shapes: Tensor) -> Tensor | None:
    """``(N,)``: each instance's photo's place in the order of the names, if neighbours there have like labels.

    Args:
        photos: ``(N,)``, numbered from 0 up.
        shapes: ``(N, K, 2)``, in box units.
    """
    first = {photo: row for row, photo in reversed(list(enumerate(photos.tolist())))}
    if len(first) < _FEWEST:
        return None
    named = all(map(is_path, images))
    rows = torch.tensor(sorted(first.values(), key=lambda row: (_natural(str(images[row])) if named else [], row)))
    generator = torch.Generator().manual_seed(0)
    steps = _log_steps(shapes[rows])
    chance = torch.cat(
        [_log_steps(shapes[rows[torch.randperm(len(rows), generator=generator)]]) for _ in range(_SHUFFLES)]
    )
    gain = chance.mean() - steps.mean()
    if not ((-gain).exp() < _NEARER and gain > _SIGNIFICANT * chance.std() / len(steps) ** 0.5):
        return None
    return photos[rows].argsort()[photos]


def _log_steps(shapes: Tensor) -> Tensor:
    return (shapes.diff(dim=0).norm(dim=2).mean(1) + 1e-3).log()


def _natural(name: str) -> list[str | int]:
    """So that img9 comes before img10.

    >>> sorted(["img10.png", "img9.png"], key=_natural)
    ['img9.png', 'img10.png']
    """
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"([0-9]{1,18})", name))]
