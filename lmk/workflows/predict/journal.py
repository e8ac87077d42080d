"""What a job has found in its videos so far. It is kept beside the output, so that a stopped job can go on."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import numpy as np
from safetensors.numpy import load, save

from lmk.errors import warn
from lmk_runtime.results import Tracked

SUFFIX = ".resume"
_EVERY = 2  # seconds between writes, which is what a kill can lose
_TABLES = """
CREATE TABLE IF NOT EXISTS frames (video, number, time, height, width, found, UNIQUE (video, number));
CREATE TABLE IF NOT EXISTS videos (video UNIQUE, frames, tracker, finished);
"""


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
        if self.path:
            with self._guarded():
                self.path.parent.mkdir(parents=True, exist_ok=True)
                database = sqlite3.connect(self.path)
                database.executescript(_TABLES)
                self._database = database  # only now, since a file of another kind must never be removed

    def key(self, video: Path) -> bytes:
        return sha256(ascii((self._settings, identity(video))).encode()).digest()[:16]

    def progress(self, key: bytes) -> tuple[int, bytes, bool]:
        """How many frames of a video it has, the tracker's state after them, and whether they are all."""
        return self._row("SELECT frames, tracker, finished FROM videos WHERE video = ?", key) or (0, b"", False)

    def entry(self, key: bytes, number: int) -> Entry:
        query = "SELECT time, height, width, found FROM frames WHERE video = ? AND number = ?"
        seconds, height, width, found = self._row(query, key, number)
        return Entry(number, seconds, (height, width), Tracked(**load(found)))

    def add(self, key: bytes, entry: Entry, tracker: bytes) -> None:
        """With the tracker's state after that frame."""
        found = save(
            {name: np.ascontiguousarray(array) for name, array in vars(entry.found).items() if array is not None}
        )
        self._write("REPLACE INTO frames VALUES (?, ?, ?, ?, ?, ?)", key, entry.number, entry.time, *entry.size, found)
        self._write("REPLACE INTO videos VALUES (?, ?, ?, FALSE)", key, entry.number + 1, tracker)

    def finish(self, key: bytes) -> None:
        self._write("UPDATE videos SET finished = TRUE WHERE video = ?", key)

    def close(self, keep: bool) -> bool:
        """Whether there is something to go on from."""
        if not (self._database and self.path):
            return False
        with self._guarded():
            self._database.commit()
        keep = keep and bool(self._row("SELECT 1 FROM videos"))
        self._database.close()
        if not keep:
            with suppress(OSError):
                self.path.unlink()
        return keep

    def _row(self, query: str, *values: object) -> tuple:
        return self._database.execute(query, values).fetchone() if self._database else ()

    def _write(self, statement: str, *values: object) -> None:
        if self._database and not self._failed:
            with self._guarded():
                self._database.execute(statement, values)
                if time.monotonic() > self._written + _EVERY:
                    self._database.commit()
                    self._written = time.monotonic()

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if not self._failed:
                warn(f"{self.path}: cannot keep the progress in it ({error}), so this job could not resume from here")
            self._failed = True
