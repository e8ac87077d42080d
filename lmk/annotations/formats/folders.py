"""Outputs of many files, which appear all together or not at all."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lmk.annotations.formats.text import match_key
from lmk.errors import LmkError, require
from lmk.io.backups import Backups
from lmk.io.drafts import draft_folder
from lmk.io.files import writing


class FolderDraft:
    """Files are named by their place in the folder, and wait in a hidden one."""

    def __init__(self, folder: Path, draft: Path) -> None:
        self._folder, self._draft, self._stems, self._made = f"{folder}/", f"{draft}/", set[str](), set[str]()
        self._names: set[str] = set()  # of all its files, also those that were there already
        self.digests: dict[str, dict[str, str]] = {}  # of the labels, by their folder and their name
        self.labels: list[str] = []
        self.images: list[str] = []

    def write(self, name: str, text: str) -> None:
        self.labels.append(name)
        self._names.add(match_key(name))
        content, (within, _, file) = text.encode("utf-8", "backslashreplace"), name.rpartition("/")
        self.digests.setdefault(within, {})[file] = hashlib.sha256(content).hexdigest()
        self._put(name, content)

    def copy(self, image: Path | None, within: str = "", stem: str | None = None) -> str:
        """For formats that match labels to their image by its name. Returns the stem, which no other copy has."""
        if image is None or not os.path.isfile(image):
            raise LmkError(f"{image}: no such image, and this format keeps a copy of it; put it beside the labels")
        stem = wanted = stem or image.stem
        while (key := match_key(stem)) in self._stems:
            stem = f"{wanted}_{len(self._stems)}" if stem == wanted else f"{stem}_"
        self._stems.add(key)
        name, content = f"{within}{stem}{image.suffix}", image.read_bytes()
        self._names.add(match_key(name))
        if os.path.exists(place := self._folder + name):
            require(
                Path(place).read_bytes() == content, f"{place}: another image has this name; choose an empty folder"
            )
        else:
            self.images.append(name)
            self._put(name, content)
        return stem

    def others(self, within: str = "") -> list[Path]:
        """What else lies there, and would be read with these files."""
        names = sorted(name for name in os.listdir(self._folder + within) if not name.startswith("."))
        return [Path(self._folder, within, name) for name in names if match_key(within + name) not in self._names]

    def _put(self, name: str, content: bytes) -> None:
        if (within := name.rpartition("/")[0]) not in self._made:
            os.makedirs(self._draft + within, exist_ok=True)
            self._made.add(within)
        with open(self._draft + name, "wb") as file:
            file.write(content)


@contextmanager
def drafted_folder(folder: Path, backups: Backups) -> Iterator[FolderDraft]:
    """A new folder takes its place in one step. An old one keeps its other files."""
    is_new = not os.path.lexists(folder)
    with writing(folder), draft_folder(folder.parent if is_new else folder) as hidden:
        (draft := hidden / "files").mkdir()
        yield (files := FolderDraft(folder, draft))
        for name in () if is_new else files.labels:
            require(not os.path.isdir(place := folder / name), f"{place}: cannot write it, since it is a folder")
        for within, digests in files.digests.items():
            backups.before_replacing_all(folder / within, digests)
        if is_new:
            draft.rename(folder)
            return
        try:
            _move(files.images + files.labels, draft, folder)
        except KeyboardInterrupt:  # some files are new already, so the rest must follow
            _move(files.images + files.labels, draft, folder)
            raise


def _move(names: list[str], draft: Path, folder: Path) -> None:
    for name in names:
        if os.path.exists(draft / name):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).replace(folder / name)
