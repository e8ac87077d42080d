"""Tracking through one video, from where an earlier attempt stopped."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from lmk.errors import warn
from lmk.io import video
from lmk.workflows.predict.journal import Entry, Journal
from lmk.workflows.predict.predictor import Follow
from lmk_runtime.results import Tracked

_RUN_UP = 50  # frames that a new tracker sees again, to pick up the instances and to settle its smoothing
_SAME = 0.25  # box sides, within which two trackers' points are those of one instance


def followed(
    path: Path, follow: Follow, colour: bool, journal: Journal, every_frame: bool
) -> Iterator[tuple[Entry, video.Frame | None]]:
    """Each frame's result, which comes from the journal if it is there, and else goes into it.

    Args:
        colour: whether ``follow`` needs it.
        every_frame: whether the frames that the journal has must be decoded too.
    """
    key, ids = journal.key(path), _Ids()
    count, past = journal.count(key), journal.entries(key)
    if count:
        warn(f"{path}: going on after the {count} frames in {journal.path}; to start anew, remove that file")
    if journal.is_finished(key) and not every_frame:
        yield from ((entry, None) for entry in past)
        return
    start, earlier = journal.entry(key, count - _RUN_UP).time if count > _RUN_UP else 0, next(past, None)
    for frame in video.read_frames(path, start) if start and not every_frame else video.read_frames(path):
        found = follow(frame.pixels if colour else frame.grey, frame.time) if frame.time >= start else None
        if found is not None and earlier is None:
            entry = Entry(count, frame.time, (frame.picture.height, frame.picture.width), ids.continued(found))
            journal.add(key, entry)
            count += 1
            yield entry, frame
        while earlier and earlier.time <= frame.time:
            is_this = earlier.time == frame.time
            ids.learn(earlier.found, found if is_this else None)
            yield earlier, frame if is_this else None
            earlier = next(past, None)
    journal.finish(key)


class _Ids:
    """From a new tracker's ids to those of the earlier attempt, or else to unused ones."""

    def __init__(self) -> None:
        self._renamed: dict[int, int] = {}
        self._unused = 0

    def learn(self, earlier: Tracked[np.ndarray], found: Tracked[np.ndarray] | None) -> None:
        """From what both attempts found in one frame."""
        self._unused = max(self._unused, int(earlier.ids.max(initial=-1)) + 1)
        if found is None or not len(found.ids):
            return
        for id_, points, box in zip(earlier.ids.tolist(), earlier.points, earlier.boxes, strict=True):
            apart = np.ma.masked_invalid(np.linalg.norm(found.points - points, axis=2)).mean(1).filled(np.inf)
            if apart.min() < _SAME * np.sqrt(np.prod(box[2:] - box[:2])):
                others = {new: old for new, old in self._renamed.items() if old != id_}
                self._renamed = others | {int(found.ids[apart.argmin()]): id_}

    def continued(self, found: Tracked[np.ndarray]) -> Tracked[np.ndarray]:
        for id_ in found.ids.tolist():
            if id_ not in self._renamed:
                self._renamed[id_], self._unused = self._unused, self._unused + 1
        return replace(found, ids=np.array([self._renamed[id_] for id_ in found.ids.tolist()], np.int64))
