"""What a folder holds. No image is opened, so that thousands are listed at once."""

import os
from collections.abc import Set
from dataclasses import dataclass, field
from pathlib import Path

from lmk.annotations.formats.text import natural_order
from lmk.io.video import is_video
from lmk_runtime.images import SUFFIXES, is_image_file


@dataclass
class FolderContents:
    """Each name counts from the folder."""

    images: list[str] = field(default_factory=list)
    videos: list[str] = field(default_factory=list)
    others: list[str] = field(default_factory=list)
    unlisted: list[str] = field(default_factory=list)  # links that lead out or to a folder, and unreadable folders


def list_folder(folder: Path, passed_over: Set[Path]) -> FolderContents:
    """With its subfolders, and without what is hidden. ``folder`` and ``passed_over`` are resolved."""
    found, prefixes, unwanted = FolderContents(), [""], set(map(str, passed_over))
    for prefix in prefixes:
        try:
            entries = [entry for entry in os.scandir(folder / prefix) if not entry.name.startswith((".", "~$"))]
        except OSError:
            found.unlisted.append(prefix.removesuffix("/") or ".")
            continue
        for entry in (entry for entry in entries if entry.path not in unwanted):
            if entry.is_dir(follow_symlinks=False):
                prefixes.append(f"{prefix}{entry.name}/")
            elif entry.is_symlink() and not _leads_to_a_file_in(folder, entry.path):
                found.unlisted.append(prefix + entry.name)
            elif os.path.splitext(entry.name)[1].lower() in SUFFIXES:
                found.images.append(prefix + entry.name)
            elif is_video(file := Path(entry.path)):
                found.videos.append(prefix + entry.name)
            else:
                (found.images if is_image_file(file) else found.others).append(prefix + entry.name)
    for names in vars(found).values():
        names.sort(key=lambda name: (natural_order(name.casefold()), name))
    return found


def _leads_to_a_file_in(folder: Path, link: str) -> bool:
    return os.path.isfile(link) and Path(os.path.realpath(link)).is_relative_to(folder)
