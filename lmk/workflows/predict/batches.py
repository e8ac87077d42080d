"""Searching pictures ahead of their turn, in the batches that a GPU needs."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

import lmk_runtime
from lmk_runtime.finder import Found
from lmk_runtime.options import Search
from lmk_runtime.results import Tracked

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


class VideoTracker(lmk_runtime.Tracker):
    """A tracker that can be told what a search of its next frame finds."""

    def __init__(self, model: Any, **options: Any) -> None:
        self._told = _Told(model)
        super().__init__(self._told, **options)

    def search_all(self, frames: list[np.ndarray]) -> list[Found]:
        """Unlike the model's ``predict``, it leaves a mesh as its control points."""
        return self._told.finder(self._search).search_all(frames)

    def update_from(self, searched: Searched, time: float) -> Tracked[np.ndarray]:
        self._told.found = searched.found
        try:
            return self.update(searched.pixels, time=time)
        finally:
            self._told.found = None


class _Told:
    def __init__(self, model: Any) -> None:
        self._model, self.scheme = model, model.scheme
        self.found: Found | None = None

    def finder(self, search: Search) -> Any:
        finder, found = self._model.finder(search), self.found
        return finder if found is None else replace(finder, search=lambda _: found)
