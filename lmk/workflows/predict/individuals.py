"""From a tracker's ids to individuals. That takes the whole video, so its results wait in a temporary file."""

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from lmk.workflows.predict.journal import Entry
from lmk_runtime.tracklets import Tracklets, rows_of_tracks, with_tracks


class Roster(AbstractContextManager["Roster"]):
    """Args:
    count: the most ids to give. With ``None``, the ids stay as they are, and only get names.
    names: of the individuals that the model tells apart.
    """

    def __init__(self, count: int | None, names: Sequence[str]) -> None:
        self._count, self._names, self._tracklets, self._frames = count, names, Tracklets(), 0
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - closed on leaving

    def __exit__(self, *error: object) -> None:
        self._file.close()

    def add(self, entry: Entry) -> None:
        self._tracklets.add(entry.found)
        pickle.dump(entry, self._file)
        self._frames += 1

    def entries(self) -> Iterator[tuple[Entry, list[str | None]]]:
        """Each frame again, and the name of each of its instances."""
        count = self._count or len(self._names)
        tracks = self._tracklets.tracks(count)
        names = self._named(tracks, count)
        self._file.seek(0)
        for _ in range(self._frames):
            entry = pickle.load(self._file)
            rows = rows_of_tracks(entry.found, tracks)
            if self._count:
                yield replace(entry, found=with_tracks(entry.found, rows)), [names[track] for track in rows]
            else:
                by_row = {row: names[track] for track, row in rows.items()}
                yield entry, [by_row.get(row) for row in range(len(entry.found.ids))]

    def _named(self, tracks: dict[int, int], count: int) -> Sequence[str | None]:
        """With more animals than names, some name would be shared, so none is given."""
        if count >= len(self._names):
            return self._names if count == len(self._names) else [None] * count
        from scipy.optimize import linear_sum_assignment

        looks = np.array([np.zeros(len(self._names)) + each for each in self._tracklets.looks(tracks, count)])
        return [self._names[column] for column in linear_sum_assignment(looks, maximize=True)[1]]
