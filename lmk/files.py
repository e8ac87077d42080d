"""Writing files so that a failure leaves the old one whole."""

import os
import uuid
from pathlib import Path

from lmk.errors import LmkError, require

PathLike = str | os.PathLike[str]


def as_path(name: PathLike) -> Path:
    """With ``~`` expanded. ``Path.expanduser`` would refuse a name such as ``~draft``."""
    require(isinstance(name, str | os.PathLike), f"expected a path, not {type(name).__name__}")
    return Path(os.path.expanduser(name))


def write_atomically(path: Path, content: bytes) -> None:
    """Write beside ``path``, then rename. Missing folders are made."""
    draft = path.parent / f".{uuid.uuid4().hex}.part"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise LmkError(f"{path}: cannot write it ({error.strerror}); choose another place") from error
