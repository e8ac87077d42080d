"""Tracking through one video, from where an earlier attempt stopped."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lmk.errors import naming, warn
from lmk.io import video
from lmk.workflows.predict.batches import in_batches
from lmk.workflows.predict.journal import Entry, Journal
from lmk.workflows.predict.predictor import Predictor
from lmk_runtime.finder import Found
from lmk_runtime.options import Search
from lmk_runtime.tracker import Tracker


class _Told:
    """The predictor as a tracker's model, which can be told what a search of the next frame finds."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor, self.scheme = predictor, predictor.scheme
        self.found: Found | None = None

    def finder(self, search: Search) -> Any:
        finder: Any = self._predictor.finder(search)
        return finder if self.found is None else replace(finder, search=lambda _: self.found)


def followed(
    path: Path, predictor: Predictor, journal: Journal, every_frame: bool
) -> Iterator[tuple[Entry, video.Frame | None]]:
    """Each frame's result, which comes from the journal if it is there, and else goes into it.

    Args:
        every_frame: whether the frames that the journal has must be decoded too.
    """
    key, told = journal.key(path), _Told(predictor)
    tracker = Tracker(told, smoothing=predictor.smoothing, **vars(predictor.search))
    count, last, state, finished = journal.progress(key)
    past = journal.entries(key, count)
    if count:
        warn(f"{path}: going on after the {count} frames in {journal.path}; to start anew, remove that file")
        tracker.restore(state)
    if not every_frame:
        yield from ((entry, None) for entry in past)
        if finished:
            return

    def pixels_of(frame: video.Frame) -> np.ndarray:
        return frame.pixels if predictor.colour else frame.grey

    def is_new(frame: video.Frame) -> bool:
        return last is None or frame.time > last

    frames = video.read_frames(path, last) if last and not every_frame else video.read_frames(path)
    search_all = told.finder(predictor.search).search_all if predictor.find_all else None  # leaves a mesh sparse
    for frame, searched in in_batches(search_all, frames, lambda each: pixels_of(each) if is_new(each) else None):
        if is_new(frame):
            pixels, told.found = searched or (pixels_of(frame), None)
            with naming(path):
                found = tracker.update(pixels, time=frame.time)
            entry = Entry(count, frame.time, (frame.picture.height, frame.picture.width), found)
            journal.add(key, entry, tracker.state())
            count += 1
            yield entry, frame
        elif earlier := next(past, None):
            yield earlier, frame
    journal.finish(key)
