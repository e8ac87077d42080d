"""Hidden folders that hold unfinished work, and the removal of those that a killed process has left.

A draft in use is locked, and the system lifts the lock when its process ends. Windows needs no lock, since it refuses
to delete an open file.
"""

import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

if sys.platform != "win32":
    import fcntl

_LOCKS = "." + "[0-9a-f]" * 32 + ".part/.lock"


@contextmanager
def draft_folder(folder: Path) -> Iterator[Path]:
    """A folder that holds only a hidden lock. It is removed at the end, with whatever is still in it."""
    _remove_abandoned(folder.absolute())
    lock = folder / f".{uuid.uuid4().hex}.part/.lock"
    try:
        with ExitStack() as held:
            while not lock.exists():  # another process may take it for abandoned, in the instant before it is locked
                lock.parent.mkdir(parents=True, exist_ok=True)
                file = held.enter_context(lock.open("xb"))
                if sys.platform != "win32":
                    with suppress(OSError):  # on a file system with no locks, no draft is ever removed
                        fcntl.flock(file, fcntl.LOCK_EX)
            yield lock.parent
    finally:
        shutil.rmtree(lock.parent, ignore_errors=True)


@lru_cache(maxsize=1024)  # listing a folder for each file that goes into it would take quadratic time
def _remove_abandoned(folder: Path) -> None:
    for lock in folder.glob(_LOCKS):
        with suppress(OSError):
            with ExitStack() as held:
                if sys.platform != "win32":
                    fcntl.flock(held.enter_context(lock.open("rb")), fcntl.LOCK_SH | fcntl.LOCK_NB)
                lock.unlink()
            shutil.rmtree(lock.parent)
