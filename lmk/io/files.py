"""Writing files so that a failure leaves the old one whole."""

import errno
import hashlib
import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, TextIO

from lmk.errors import LmkError, require
from lmk.io.drafts import draft_file
from lmk_runtime.paths import PathLike, as_path

if TYPE_CHECKING:
    from PIL import Image

__all__ = [
    "PathLike",
    "as_path",
    "drafted",
    "drafted_text",
    "file_digest",
    "require_writable",
    "too_long",
    "write_atomically",
    "write_picture",
    "writing",
]

_SHOWN = 100  # characters of a name that is too long


def require_writable(path: Path) -> None:
    """Refuse, before the work and not after it, a name that no file or folder can have."""
    with writing(path):
        nearest = next(folder for folder in (path, *path.absolute().parents) if os.path.exists(folder))
        require(nearest == path or nearest.is_dir(), f"{path}: cannot write it, since {nearest} is no folder")
        # The system looks at a name's length only in a folder that exists.
        for place in path, *(nearest / part for part in path.parts if nearest != path):
            with suppress(FileNotFoundError):
                os.lstat(place)


@contextmanager
def drafted(path: Path, before_replacing: Callable[[Path], None] | None = None) -> Iterator[BinaryIO]:
    """A file beside ``path``, which takes its place if all goes well. Missing folders are made.

    Args:
        before_replacing: is given the finished draft, while the old file is still there.
    """
    require_writable(path)
    require(not path.is_dir(), f"{path}: cannot write it, since it is a folder; choose another name")
    with writing(path), draft_file(path.parent) as draft:
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if before_replacing:
            before_replacing(draft)
        draft.replace(path)


@contextmanager
def drafted_text(path: Path, before_replacing: Callable[[Path], None] | None = None) -> Iterator[TextIO]:
    """In UTF-8, with line ends as they are written."""
    with drafted(path, before_replacing) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", "")
        try:
            yield text
        finally:
            text.detach()


def write_atomically(path: Path, content: bytes) -> None:
    with drafted(path) as file:
        file.write(content)


def write_picture(path: Path, picture: "Image.Image", **options: Any) -> None:
    """As PNG if the suffix says so, and else as JPEG, with Pillow's options for either."""
    content = io.BytesIO()  # given a file, Pillow would not notice that a full disk took only part of a JPEG
    picture.save(content, "PNG" if path.suffix.lower() == ".png" else "JPEG", **options)
    write_atomically(path, content.getvalue())


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def too_long(name: PathLike) -> str:
    """What to tell of a name that the system refuses for its length."""
    text = os.fspath(name)
    shown = text if len(text) <= _SHOWN else f"{text[: _SHOWN // 2]}…{text[-_SHOWN // 4 :]}"
    return f"{shown}: this name is too long for the file system; choose a shorter one"


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Gives the system's errors their message."""
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG:
            raise LmkError(too_long(path)) from error
        raise LmkError(f"{path}: cannot write it ({error.strerror}); choose another place") from error
