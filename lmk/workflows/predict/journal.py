"""What a job has found in its videos so far. It is kept beside the output, so that a stopped job can go on."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from itertools import pairwise
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save

from lmk.errors import warn
from lmk_runtime.results import Tracked

SUFFIX = ".resume"
_EVERY = 2  # seconds between writes, which is what a kill can lose
_TABLES = """
CREATE TABLE IF NOT EXISTS stretches (video, first, found, UNIQUE (video, first));
CREATE TABLE IF NOT EXISTS progress (video UNIQUE, frames, time, tracker, finished);
"""
_NO_PROGRESS = 0, None, b"", False


@dataclass(frozen=True)
class Entry:
    """One frame's result."""

    number: int
    time: float
    size: tuple[int, int]  # height and width
    found: Tracked[np.ndarray]


def identity(file: Path) -> str:
    """It changes when the file does. One that cannot be read is named by its reader."""
    try:
        status = file.stat()
    except OSError:
        return ""
    return f"{file.resolve()} {status.st_size} {status.st_mtime_ns}"


class Journal:
    """If it cannot be kept, it warns, and the job goes on without it. One thread uses it.

    Args:
        output: the job's. With none, nothing is kept.
        settings: all that the results depend on, but for the videos. What other settings gave is never used.
    """

    def __init__(self, output: Path | None = None, settings: str = "") -> None:
        self.path, self._settings = output and output.with_name(output.name + SUFFIX), settings
        self._database: sqlite3.Connection | None = None
        self._written, self._failed = time.monotonic(), False
        self._key, self._waiting, self._tracker = b"", list[Entry](), b""
        if self.path:
            with self._guarded():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                database = sqlite3.connect(self.path)
                database.executescript(_TABLES)
                self._database = database  # only now, since a file of another kind must never be removed

    def key(self, video: Path) -> bytes:
        return sha256(ascii((self._settings, identity(video))).encode()).digest()[:16]

    def progress(self, key: bytes) -> tuple[int, float | None, bytes, bool]:
        """How many frames of a video it has, the last one's time and tracker's state, and whether they are all."""
        self._flush()
        return self._row("SELECT frames, time, tracker, finished FROM progress WHERE video = ?", key) or _NO_PROGRESS

    def entries(self, key: bytes, count: int) -> Iterator[Entry]:
        """The first so many."""
        number = 0
        while number < count:
            arrays = load(*self._row("SELECT found FROM stretches WHERE video = ? AND first = ?", key, number))
            times, sizes, ends = (arrays.pop(name).tolist() for name in ("times", "sizes", "ends"))
            for seconds, size, rows in zip(times, sizes, pairwise([0, *ends]), strict=True):
                yield Entry(number, seconds, tuple(size), Tracked(**arrays).rows(slice(*rows)))
                number += 1

    def add(self, key: bytes, entry: Entry, tracker: bytes) -> None:
        """With the tracker's state after that frame."""
        if self._database and not self._failed:
            self._waiting.append(entry)
            self._key, self._tracker = key, tracker
            if time.monotonic() > self._written + _EVERY:
                self._flush()

    def finish(self, key: bytes) -> None:
        self._flush()
        self._write("UPDATE progress SET finished = TRUE WHERE video = ?", key)

    def close(self, keep: bool) -> bool:
        """Whether there is something to go on from."""
        if not (self._database and self.path):
            return False
        self._flush()
        keep = keep and bool(self._row("SELECT 1 FROM progress"))
        self._database.close()
        if not keep:
            with suppress(OSError):
                self.path.unlink()
        return keep

    def _row(self, query: str, *values: object) -> tuple:
        return self._database.execute(query, values).fetchone() if self._database else ()

    def _flush(self) -> None:
        """The frames since the last time go in as one row, which costs far less than a row for each."""
        entries, self._waiting, self._written = self._waiting, [], time.monotonic()
        if entries:
            found = Tracked.joined([each.found for each in entries], np.concatenate)
            arrays = {name: np.ascontiguousarray(array) for name, array in vars(found).items() if array is not None}
            arrays["times"] = np.array([each.time for each in entries])
            arrays["sizes"] = np.array([each.size for each in entries])
            arrays["ends"] = np.cumsum([len(each.found.ids) for each in entries])
            self._write("REPLACE INTO stretches VALUES (?, ?, ?)", self._key, entries[0].number, save(arrays))
            reached = entries[-1].number + 1, entries[-1].time, self._tracker
            self._write("REPLACE INTO progress VALUES (?, ?, ?, ?, FALSE)", self._key, *reached)
        if self._database:
            with self._guarded():
                self._database.commit()

    def _write(self, statement: str, *values: object) -> None:
        if self._database and not self._failed:
            with self._guarded():
                self._database.execute(statement, values)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if not self._failed:
                warn(f"{self.path}: cannot keep the progress in it ({error}), so this job could not resume from here")
            self._failed = True
