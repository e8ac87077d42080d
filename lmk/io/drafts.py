"""Hidden files and folders that hold unfinished work, and the removal of those that a killed process has left.

A draft in use is locked, and the system lifts the lock when its process ends. Windows needs no lock, since it refuses
to delete an open file.
"""

import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_PATTERN = "." + "[0-9a-f]" * 32 + ".part"
_LOCK_FILE = ".lock"  # in a folder


@contextmanager
def draft_file(folder: Path) -> Iterator[Path]:
    """An empty file. It is removed at the end, unless it has been renamed."""
    draft = _new_name(folder)
    try:
        with ExitStack() as held:
            _create_locked(draft, held)
            if sys.platform == "win32":  # it would refuse to rename the file too
                held.close()
            yield draft
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def draft_folder(folder: Path) -> Iterator[Path]:
    """A folder that holds only a hidden lock. It is removed at the end, with whatever is still in it."""
    draft = _new_name(folder)
    try:
        with ExitStack() as held:
            _create_locked(draft / _LOCK_FILE, held)
            yield draft
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _new_name(folder: Path) -> Path:
    _remove_abandoned(folder.absolute())
    return folder / f".{uuid.uuid4().hex}.part"


def _create_locked(path: Path, held: ExitStack) -> None:
    while not path.exists():  # another process may take it for abandoned, in the instant before it is locked
        path.parent.mkdir(parents=True, exist_ok=True)
        file = held.enter_context(path.open("xb"))
        if sys.platform != "win32":
            with suppress(OSError):  # on a file system with no locks, no draft is ever removed
                fcntl.flock(file, fcntl.LOCK_EX)


@lru_cache(maxsize=1024)  # listing a folder for each file that goes into it would take quadratic time
def _remove_abandoned(folder: Path) -> None:
    for draft in folder.glob(_PATTERN):
        with suppress(OSError):
            if draft.is_dir():
                _remove_unlocked(draft / _LOCK_FILE)
                shutil.rmtree(draft)
            else:
                _remove_unlocked(draft)


def _remove_unlocked(path: Path) -> None:
    with ExitStack() as held:
        if sys.platform != "win32":
            fcntl.flock(held.enter_context(path.open("rb")), fcntl.LOCK_SH | fcntl.LOCK_NB)
        os.remove(path)
