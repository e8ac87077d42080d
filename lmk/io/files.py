"""Writing files so that a failure leaves the old one whole."""

import errno
import hashlib
import io
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lmk.errors import LmkError, require
from lmk.io.drafts import draft_folder
from lmk_runtime.paths import PathLike as PathLike
from lmk_runtime.paths import as_path as as_path

if TYPE_CHECKING:
    from PIL import Image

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
def drafted(path: Path, before_replacing: Callable[[Path, Path], None] | None = None) -> Iterator[Path]:
    """An empty file near ``path``, which takes its place if all goes well. Missing folders are made.

    Args:
        before_replacing: is given the path and the finished draft, while the old file is still there.
    """
    require_writable(path)
    require(not path.is_dir(), f"{path}: cannot write it, since it is a folder; choose another name")
    with writing(path), draft_folder(path.parent) as folder:
        (draft := folder / "draft").touch()
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if before_replacing:
            before_replacing(path, draft)
        draft.replace(path)


def write_atomically(path: Path, content: bytes) -> None:
    with drafted(path) as draft:
        draft.write_bytes(content)


def encoded(picture: "Image.Image", file_format: str, **options: Any) -> bytes:
    picture.save(content := io.BytesIO(), file_format, **options)
    return content.getvalue()


def write_picture(path: Path, picture: "Image.Image", **options: Any) -> None:
    """As PNG if the suffix says so, and else as JPEG, with Pillow's options for either."""
    # Given a file, Pillow would not notice that a full disk took only part of a JPEG.
    write_atomically(path, encoded(picture, "PNG" if path.suffix.lower() == ".png" else "JPEG", **options))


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
