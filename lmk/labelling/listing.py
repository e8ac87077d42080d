"""What a folder holds. No image is opened, so that thousands are listed at once."""

import os
import re
from collections.abc import Set
from dataclasses import dataclass, field
from pathlib import Path

from lmk.annotations.formats.box_table import BOX_TABLE
from lmk.annotations.formats.files import SUFFIXES
from lmk.io.video import is_video
from lmk_runtime.images import is_image_file

_ONE_FOR_EACH_IMAGE = ".pts", ".fcsv"


@dataclass
class FolderContents:
    """Each name counts from the folder."""

    images: list[str] = field(default_factory=list)
    videos: list[str] = field(default_factory=list)
    label_files: list[str] = field(default_factory=list)  # that may hold labels; "." stands for a file for each image
    unlisted: list[str] = field(default_factory=list)  # links that lead out or to a folder, and unreadable folders


def list_folder(folder: Path, passed_over: Set[Path]) -> FolderContents:
    """With its subfolders, and without what is hidden. ``folder`` and ``passed_over`` are resolved."""
    found = FolderContents()

    def name_of(path: str | Path) -> str:
        return Path(path).relative_to(folder).as_posix()

    for parent, folders, files in os.walk(folder, onerror=lambda error: found.unlisted.append(name_of(error.filename))):
        folders[:] = [name for name in folders if not name.startswith(".") and Path(parent, name) not in passed_over]
        found.unlisted += [name_of(Path(parent, name)) for name in folders if os.path.islink(Path(parent, name))]
        prefix = f"{name_of(parent)}/".removeprefix("./")
        for name in (name for name in files if not name.startswith((".", "~$"))):
            file = Path(parent, name)
            if file.is_symlink() and not Path(os.path.realpath(file)).is_relative_to(folder):
                found.unlisted.append(prefix + name)
            elif is_video(file):
                found.videos.append(prefix + name)
            elif is_image_file(file):
                found.images.append(prefix + name)
            elif file.suffix.lower() in SUFFIXES and name.lower() != BOX_TABLE and file not in passed_over:
                found.label_files.append(name_of(parent if file.suffix.lower() in _ONE_FOR_EACH_IMAGE else file))
    lists = found.images, found.videos, found.label_files, found.unlisted
    return FolderContents(*(sorted(set(names), key=natural_order) for names in lists))


def natural_order(name: str) -> tuple[list[str | int], str]:
    """
    >>> sorted(["wing10.jpg", "Wing2.jpg", "wing1.jpg"], key=natural_order)
    ['wing1.jpg', 'Wing2.jpg', 'wing10.jpg']
    """
    parts = re.split("([0-9]+)", name.casefold())
    return [int(part) if at % 2 else part for at, part in enumerate(parts)], name
