"""Telling pictures apart by their files' content, while reading as little of it as will do."""

import hashlib
import os
import time
from functools import cached_property, lru_cache
from pathlib import Path

from lmk.io.files import file_digest

_SAMPLES, _SAMPLE = 4, 8192  # evenly spaced from a file's start to its end; bytes in each
# Another picture shifts all of a JPEG's later bytes, and a PNG's pixels end in their checksum. Two uncompressed files
# may differ only where no sample lies.
_TOLD_BY_SAMPLES = b"\xff\xd8\xff", b"\x89PNG"
_COARSEST_CLOCK = 2 * 10**9  # nanoseconds, on FAT
_WHOLE = "+"


class PictureFile:
    """A file as it is now. Making one reads none of it, and raises OSError if it is gone.

    Attributes:
        stamp: changes whenever the content does. A file that has only just been written has none, since it could be
            written again before its clock moves on.
    """

    def __init__(self, path: str | Path) -> None:
        self.path, status = path, os.stat(path)
        self.length, age = status.st_size, time.time_ns() - max(status.st_mtime_ns, status.st_ctime_ns)
        stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        self.stamp = stamp if abs(age) > _COARSEST_CLOCK else None

    def holds(self, fingerprint: str, stamp: str | None = None) -> bool:
        """``stamp`` is that of a file that is known to hold it."""
        if stamp and stamp == self.stamp:
            return True
        alike = length_of(fingerprint) == self.length and glance_of(fingerprint) == self.glance
        return alike and fingerprint == self.fingerprint

    @cached_property
    def glance(self) -> str:
        """The start of its fingerprint, which a few samples give."""
        try:
            return (_glance if self.stamp else _glance.__wrapped__)(self.path, self.length, self.stamp)
        except OSError:
            return self._unreadable()

    @cached_property
    def fingerprint(self) -> str:
        try:
            return self.glance + (file_digest(Path(self.path))[:32] if self.glance.endswith(_WHOLE) else "")
        except OSError:
            return self._unreadable()

    def _unreadable(self) -> str:
        self.stamp = None  # so that it is tried again
        return f"{self.length}:unreadable"


def length_of(fingerprint: str) -> int:
    return int(fingerprint.partition(":")[0] or -1)


def glance_of(fingerprint: str) -> str:
    return "".join(fingerprint.partition(_WHOLE)[:2])


@lru_cache(maxsize=50_000)
def _glance(path: str | Path, length: int, _stamp: str | None) -> str:
    with open(path, "rb", buffering=0) as file:
        if is_small := length <= _SAMPLES * _SAMPLE:
            content = file.readall()
        else:
            content = b""
            for number in range(_SAMPLES):
                file.seek(number * (length - _SAMPLE) // (_SAMPLES - 1))
                content += file.read(_SAMPLE)
    is_told = is_small or content.startswith(_TOLD_BY_SAMPLES)
    return f"{length}:{hashlib.sha256(content).hexdigest()[:32]}" + _WHOLE * (not is_told)
