"""Telling copies of one photo by their pixels: renamed, encoded anew, resized, mirrored or turned by quarters."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from lmk.annotations.thumbnails import SIDE, Thumbnail, thumbnail
from lmk.io.images import ImageLike

_FREQUENCIES = 5  # along each axis, in the key by which candidates are looked up
_CANDIDATES = 4
_NEAR = 0.1  # between two keys, in deviations of the grey values
_CLOSE_SIDES = 16, 128  # of the thumbnails that decide. They must show that a small animal has moved
_CLOSE_CELL = 4  # pixels of the smaller image, at least, which evens out what resizing and compression leave
_SAME = 0.1  # of the range of the grey values: the most by which copies differ, anywhere
_SAME_RESIZED = 0.2  # crude resizing moves edges, and two frames of one video never differ in size


def originals(images: Sequence[ImageLike], small: Sequence[Thumbnail]) -> list[int]:
    """For each image, the first of those that show its picture.

    A copy must match that first one, or else a slow video would be one long chain of copies.
    """

    @lru_cache(64)
    def close(row: int, side: int) -> np.ndarray:
        return thumbnail(images[row], side).pixels

    def is_copy(row: int, other: int) -> bool:
        sides = small[row].shorter_side, small[other].shorter_side
        side = int(np.clip(min(sides) // _CLOSE_CELL, *_CLOSE_SIDES))
        tolerance = _SAME if sides[0] == sides[1] else _SAME_RESIZED
        coarse = side < SIDE or _match(small[row].pixels, small[other].pixels, tolerance)
        return coarse and _match(close(row, side), close(other, side), tolerance)

    firsts = list(range(len(images)))
    for row, earlier in sorted(_candidates(small).items()):
        tried = dict.fromkeys(firsts[other] for other in earlier)
        firsts[row] = next((first for first in tried if is_copy(row, first)), row)
    return firsts


def _candidates(small: Sequence[Thumbnail]) -> dict[int, list[int]]:
    """For some images, earlier ones that may be the same, nearest first."""
    from scipy.spatial import KDTree  # slow to import

    rows, pairs = [row for row, each in enumerate(small) if each.shorter_side], set[tuple[float, int, int]]()
    if len(rows) < 2:
        return {}
    keys, firsts, kinds = np.unique([_key(small[row].pixels) for row in rows], True, True, axis=0)
    pairs |= {(0, rows[firsts[kind]], row) for row, kind in zip(rows, kinds, strict=True)}
    distances, nearest = KDTree(keys).query(keys, 1 + _CANDIDATES, eps=1, distance_upper_bound=2 * _NEAR)
    for kind, rank in zip(*np.nonzero(distances < _NEAR), strict=True):
        one, other = rows[firsts[kind]], rows[firsts[nearest[kind, rank]]]
        pairs.add((distances[kind, rank], min(one, other), max(one, other)))
    found = dict[int, list[int]]()
    for _, earlier, later in sorted(pairs):
        if earlier != later:
            found.setdefault(later, []).append(earlier)
    return found


_COSINES = np.cos(np.pi * np.outer(np.arange(_FREQUENCIES), np.arange(SIDE) + 0.5) / SIDE).astype(np.float32) / SIDE
_UPPER = np.triu_indices(_FREQUENCIES)


def _key(pixels: np.ndarray) -> np.ndarray:
    """The lowest frequencies of the cosine transform, without what a mirror or a quarter turn changes."""
    amounts = np.abs(_COSINES @ pixels.astype(np.float32) @ _COSINES.T)
    return (amounts + amounts.T)[_UPPER]


def _match(one: np.ndarray, other: np.ndarray, tolerance: float) -> bool:
    one, other = one.astype(np.float32), other.astype(np.float32)
    limit = tolerance * np.ptp(one)
    views = (each[::down, ::across] for each in (other, other.T) for down in (1, -1) for across in (1, -1))
    return any(np.abs(one - view).max() < limit for view in views)
