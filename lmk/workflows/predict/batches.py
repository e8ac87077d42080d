"""Searching pictures ahead of their turn, in the batches that a GPU needs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar

import numpy as np

from lmk_runtime.finder import Found

_PICTURES_AT_ONCE, _BYTES_AT_ONCE = 64, 1 << 28

Item = TypeVar("Item")
FindAll = Callable[[list[np.ndarray]], list[Found]]


class Searched(NamedTuple):
    pixels: np.ndarray
    found: Found


def in_batches(
    find_all: FindAll | None, items: Iterable[Item], pixels_of: Callable[[Item], np.ndarray | None]
) -> Iterator[tuple[Item, Searched | None]]:
    """Each item, with its picture's result if a batch gave one. The caller searches the others itself."""
    if find_all is None:
        yield from ((item, None) for item in items)
        return
    batch, size = list[tuple[Item, np.ndarray | None]](), 0
    try:
        for item in items:
            batch.append((item, pixels := pixels_of(item)))
            size += 0 if pixels is None else pixels.nbytes
            if len(batch) == _PICTURES_AT_ONCE or size >= _BYTES_AT_ONCE:
                yield from _searched(find_all, batch)
                batch, size = [], 0
    except Exception:  # a damaged video keeps the frames before the damage
        yield from _searched(find_all, batch)
        raise
    yield from _searched(find_all, batch)


def _searched(find_all: FindAll, batch: list[tuple[Item, np.ndarray | None]]) -> list[tuple[Item, Searched | None]]:
    """Pictures of one size are searched together if they follow each other."""
    pictures = {row: pixels for row, (_, pixels) in enumerate(batch) if pixels is not None}
    rows, results = sorted(pictures, key=lambda row: pictures[row].shape), {}
    with suppress(Exception):  # the caller then meets the fault, at the picture that has it
        found = find_all([pictures[row] for row in rows]) if rows else []
        results = {row: Searched(pictures[row], each) for row, each in zip(rows, found, strict=True)}
    return [(item, results.get(row)) for row, (item, _) in enumerate(batch)]
