"""Joining a video's tracklets into one track for each individual. A tracklet is what one of a tracker's ids follows."""

import heapq
import math
import operator
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lmk_runtime.errors import require
from lmk_runtime.results import Tracked

MOST_INDIVIDUALS = 1000
_BEAM = 32  # hypotheses
_FRAME_WORTH = 2.0  # the cost of leaving out a frame that has a score of 1
_STEP = 0.5  # sizes that an instance may well move in a frame
_LEAST_SIZE = 8  # pixels
_FIRST_SIGHT = 0.5  # the cost of beginning a track, where another could go on
_LOOKS, _TELLING_FRAMES = 0.15, 25  # the weight of a frame's looks; neighbouring frames err alike, so no more count


@dataclass
class _Tracklet:
    start: int
    first: np.ndarray  # (K, 2)
    end: int
    last: np.ndarray
    worth: float = 0
    frames: int = 0
    looks: Any = 0  # (I,): the sum of its probabilities of being each individual


class _Hypothesis(NamedTuple):
    cost: float
    ends: tuple[int, ...]  # each track's last tracklet, or -1
    history: Any  # (tracklet, track, earlier history), or None


class Tracklets:
    """It keeps only each tracklet's ends, so a video of any length fits."""

    def __init__(self) -> None:
        self._all, self._frame = dict[int, _Tracklet](), 0

    def add(self, found: Tracked) -> None:
        """The next frame's instances."""
        rows = zip(found.ids.tolist(), np.array(found.points.tolist()), found.scores.tolist(), strict=True)
        for row, (number, shape, score) in enumerate(rows):
            each = self._all.setdefault(number, _Tracklet(self._frame, shape, self._frame, shape))
            each.end, each.last, each.frames = self._frame, shape, each.frames + 1
            each.worth += _FRAME_WORTH * (1 if math.isnan(score) else score)
            if found.identities is not None:
                each.looks = each.looks + np.array(found.identities[row].tolist())
        self._frame += 1

    def tracks(self, count: int) -> dict[int, int]:
        """The track, below ``count``, of each id that belongs to one. It is a beam search, in order of appearance.

        Where a model tells ``count`` individuals apart, track i is its individual i.
        """
        check_individuals(count)
        beam = [_Hypothesis(0, (-1,) * count, None)]
        for number, tracklet in self._all.items():
            named = np.size(tracklet.looks) == count > 1
            looks = (self._surprise(tracklet) if named else np.zeros(count)).tolist()
            links = {end: self._link(end, tracklet) for end in {end for each in beam for end in each.ends}}
            options = [(each.cost + tracklet.worth + 2 * _FIRST_SIGHT, at, -1) for at, each in enumerate(beam)]
            for at, each in enumerate(beam):
                begun = count if named or -1 not in each.ends else each.ends.index(-1) + 1  # empty tracks are alike
                costs = enumerate(links[end] + look for end, look in zip(each.ends[:begun], looks, strict=False))
                options += [(each.cost + cost, at, track) for track, cost in costs if cost < math.inf]
            best = dict[tuple[int, ...], _Hypothesis]()
            for cost, at, track in heapq.nsmallest(4 * _BEAM, options):
                _, ends, history = beam[at]
                if track >= 0:
                    ends, history = (*ends[:track], number, *ends[track + 1 :]), (number, track, history)
                best.setdefault(ends if named else tuple(sorted(ends)), _Hypothesis(cost, ends, history))
            beam = list(best.values())[:_BEAM]
        tracks, history = {}, beam[0].history
        while history:
            number, tracks[number], history = history
        return tracks

    def looks(self, tracks: dict[int, int], count: int) -> list[Any]:
        """For each track, ``(I,)``: in how many frames it looks like each individual."""
        totals: list[Any] = [0] * count
        for number, track in tracks.items():
            totals[track] = totals[track] + self._all[number].looks
        return totals

    def _link(self, end: int, later: _Tracklet) -> float:
        """The cost of the leap from one tracklet to the next, and of the frames that they share."""
        if end < 0:
            return _FIRST_SIGHT
        if later.end <= (earlier := self._all[end]).end:
            return math.inf
        gap, moves, leap = later.start - earlier.end, np.linalg.norm(later.first - earlier.last, axis=1), _FIRST_SIGHT
        if (shared := np.isfinite(moves)).any():
            size = max(float(np.ptp(earlier.last[shared], axis=0).max()), _LEAST_SIZE)
            leap = 2 * math.log1p((float(np.median(moves[shared])) / (_STEP * size)) ** 2 / max(gap, 1))
        return leap + _FRAME_WORTH * max(1 - gap, 0)

    @staticmethod
    def _surprise(tracklet: _Tracklet) -> np.ndarray:
        shares = tracklet.looks / tracklet.frames + 0.05
        return _LOOKS * min(tracklet.frames, _TELLING_FRAMES) * np.log(shares.max() / shares)


def check_individuals(count: Any) -> None:
    whole = hasattr(count, "__index__") and 1 <= operator.index(count) <= MOST_INDIVIDUALS
    require(whole, f"individuals={count!r}: give a whole number from 1 to {MOST_INDIVIDUALS}")


def rows_of_tracks(found: Tracked, tracks: dict[int, int]) -> dict[int, int]:
    """For each track that is in a frame, in order, its row. Of two rows that it has at once, the better one counts."""
    ids = found.ids.tolist()
    return dict(
        sorted({tracks[ids[row]]: row for row in found.scores.argsort().tolist() if ids[row] in tracks}.items())
    )


def with_tracks(found: Tracked, rows: dict[int, int]) -> Tracked:
    """These rows alone, with their tracks for ids."""
    kept = found.rows(list(rows.values()))
    for row, track in enumerate(rows):
        kept.ids[row] = track
    return kept


def join_tracks(frames: Iterable[Tracked], individuals: int) -> list[Tracked]:
    """A whole video's results from a ``Tracker``, with ids below ``individuals``. What fits no track is left out.

    If the model tells just so many individuals apart, id i is ``model.individuals[i]``.
    """
    check_individuals(individuals)
    frames, tracklets = list(frames), Tracklets()
    for each in frames:
        require(isinstance(each, Tracked), "join_tracks takes a list of what Tracker.update returned")
        tracklets.add(each)
    tracks = tracklets.tracks(individuals)
    return [with_tracks(each, rows_of_tracks(each, tracks)) for each in frames]
