"""Which instances come from one photo, as far as their files' names tell."""

import os
import re
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    from lmk.io.images import ImageLike

# AFW and Helen keep a copy of a photo for each of its faces: 134212_1.jpg, 134212_2.jpg.
_COPY_OF_A_PHOTO = re.compile(r"(\d{5,})_\d{1,2}")
_FEWEST_PHOTOS = 10


def source_photos(images: Sequence["ImageLike"]) -> "Tensor":
    """``(N,)``: each instance's photo, numbered in order of appearance.

    >>> source_photos(["a.jpg", "b.jpg", "a.jpg"])
    tensor([0, 1, 0])
    """
    import torch  # reading and writing labels uses the rest of this module, and needs no torch

    keys = [_key(image, merge_copies=True) for image in images]
    if len(set(keys)) < _FEWEST_PHOTOS:  # more likely a date and a serial number
        keys = [_key(image, merge_copies=False) for image in images]
    numbers: dict[Hashable, int] = {}
    return torch.tensor([numbers.setdefault(key, len(numbers)) for key in keys])


def rows_by_image(images: Sequence["ImageLike"]) -> list[list[int]]:
    """The instances of each image.

    >>> rows_by_image(["a.jpg", "b.jpg", "a.jpg"])
    [[0, 2], [1]]
    """
    rows: dict[Hashable, list[int]] = {}
    for row, image in enumerate(images):
        rows.setdefault(_key(image, merge_copies=False), []).append(row)
    return list(rows.values())


def _key(image: "ImageLike", merge_copies: bool) -> Hashable:
    if not isinstance(image, str | os.PathLike):
        return id(image)
    path = image if isinstance(image, Path) else Path(image)
    copy = _COPY_OF_A_PHOTO.fullmatch(path.stem) if merge_copies else None
    return (path.parent, copy[1]) if copy else path
