"""Telling a video's frames from separate photos. Testing on a frame's neighbours would promise too much."""

import math
from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

# The first three are shares of the usual distance between two of the images.
_NEAR = 0.45  # in labels or in pixels, while the other is at least
_NEARER = 0.9
_APART = 0.75  # in both: a cut between two shots
_STILL = 0.27  # deviations of the grey values: pictures this alike are from one fixed camera
_FEWEST, _SIGNIFICANT = 6, 3.0  # images of a series; standard errors
_HIT_RATE = 0.75  # how often a video's neighbours are near,
_LEAST_CHANCE = 0.25  # and how often separate specimens are, if they were photographed in batches
_EVIDENCE = 5.0  # the log odds that a run needs, beyond those of the places where it could begin
_PAIRS = 2000


class Sequences(NamedTuple):
    runs: list[slice]
    cuts: np.ndarray  # (n,): which images are nothing like the one before


class _Distances(NamedTuple):
    """Each has two rows: between the pictures, and between the labels. NaN where that is unknown."""

    steps: np.ndarray  # (2, n - 1), from each image to the next
    chance: np.ndarray  # (2, _PAIRS), of random pairs
    usual: np.ndarray  # (2, 1), their median

    @classmethod
    def of(cls, pictures: np.ndarray, shapes: np.ndarray) -> "_Distances":
        def between(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
            pixels = np.sqrt(np.square(pictures[ones].astype(np.float32) - pictures[others]).mean(1))
            gaps = np.ma.masked_invalid(np.linalg.norm(shapes[ones] - shapes[others], axis=2))
            return np.stack([pixels, gaps.mean(1).filled(np.nan)])

        count, rng = len(shapes), np.random.default_rng(0)
        steps = [between(rows, rows + 1) for rows in np.array_split(np.arange(count - 1), count // _PAIRS + 1)]
        some = rng.integers(count, size=_PAIRS)
        chance = between(some, (some + rng.integers(1, count, _PAIRS)) % count)
        usual = np.ma.median(np.ma.masked_where(~(chance > 0), chance), 1, keepdims=True).filled(np.nan)
        return cls(np.concatenate(steps, 1), chance, usual)

    def near(self, distances: np.ndarray) -> np.ndarray:
        pixels, labels = distances / self.usual
        both = (np.fmin(pixels, labels) < _NEAR) & (np.fmax(pixels, labels) < _NEARER)
        return both | ((distances[0] < _STILL) & (np.fmin(pixels, labels) < _NEARER))


def find_sequences(pictures: np.ndarray, shapes: np.ndarray, series: Sequence[Hashable]) -> Sequences:
    """Of n images in the order of their names. A sequence may be a whole series, or a run among other images.

    Args:
        pictures: ``(n, P)`` standardised thumbnails; NaN for those that are not at hand.
        shapes: ``(n, K, 2)``, one instance of each.
        series: the same for images whose names differ only in their numbers.
    """
    if len(shapes) < _FEWEST:
        return Sequences([], np.ones(len(shapes), bool))
    distances = _Distances.of(pictures, shapes)
    linked, start = _in_runs(distances), 0
    for _, members in groupby(series):
        part = slice(start, start := start + len(list(members)))
        if part.stop - part.start >= _FEWEST and _is_video(_Distances.of(pictures[part], shapes[part])):
            linked[part.start : part.stop - 1] = True
    cuts = np.r_[True, ~(distances.steps < _APART * distances.usual).any(0)]
    linked &= ~cuts[1:] | [one == other for one, other in pairwise(series)]
    edges = np.flatnonzero(np.diff(linked, prepend=False, append=False)).reshape(-1, 2)
    return Sequences([slice(first, last + 1) for first, last in edges.tolist()], cuts)


def _is_video(distances: _Distances) -> bool:
    """Whether neighbours are more alike than chance would have it, and more so than specimens of one batch are."""
    steps, chance = (np.log(each / distances.usual + 0.01) for each in (distances.steps, distances.chance))
    for own, others in zip(steps, chance, strict=True):
        own, others = own[np.isfinite(own)], others[np.isfinite(others)]
        if len(own) and len(others) and others.mean() - own.mean() > _SIGNIFICANT * others.std() / math.sqrt(len(own)):
            return bool(distances.near(distances.steps).mean() > 0.5)
    return False


def _in_runs(distances: _Distances) -> np.ndarray:
    """``(n - 1,)``: the steps of the runs in which so many are near that chance cannot explain it."""
    near, chance = distances.near(distances.steps), max(distances.near(distances.chance).mean(), _LEAST_CHANCE)
    linked = np.zeros_like(near)
    if chance < _HIT_RATE:
        odds = np.where(near, math.log(_HIT_RATE / chance), math.log((1 - _HIT_RATE) / (1 - chance)))
        for first, last in _segments(odds, _EVIDENCE + math.log(len(near))):
            linked[first : last + 1] = True
    return linked


def _segments(odds: np.ndarray, needed: float) -> Iterator[tuple[int, int]]:
    """The first and last place of each run whose sum reaches ``needed``. It ends at its peak, once as much is lost.

    >>> list(_segments(np.array([-1, 2, 2, -1, 2, -2, -2, 1, -2, 4]), 3))
    [(1, 4), (9, 9)]
    """
    first, last, total, peak = 0, 0, 0.0, 0.0
    for place, step in enumerate([*odds.tolist(), -math.inf]):
        total += step
        if total > peak:
            last, peak = place, total
        if total <= max(peak - needed, 0):
            if peak >= needed:
                yield first, last
            first, total, peak = place + 1, 0.0, 0.0
