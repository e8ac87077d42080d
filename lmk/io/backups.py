"""Before lmk replaces annotations that it cannot tell it wrote, it keeps them as a numbered backup.

To tell, it notes a digest of each file that it writes, in the user's state folder. Nothing is added to the data's own
folder, and a file that a person has corrected since no longer matches. Where the notes are lost or cannot be kept, the
worst that happens is a backup too many.
"""

import filecmp
import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TextIO

from platformdirs import user_state_path

from lmk.errors import first_of, warn
from lmk.io.files import drafted, file_digest

SUFFIX = ".bak"  # which no reader takes
_TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": ""}
_DISOWNED = "-"  # before a note that takes an earlier one back


@contextmanager
def keeping_backups(predicted: bool) -> Iterator["Backups"]:
    """For all the files of one output. One warning tells of their backups.

    Args:
        predicted: whether they are predictions. Labels that lmk only converted are still a person's work, so
            predictions never replace those without a backup.
    """
    backups = Backups(predicted)
    try:
        yield backups
    finally:
        if len(backups.made) == 1:
            warn(f"the labels that were in {backups.made[0].with_suffix('').stem} are kept as {backups.made[0]}")
        elif backups.made:
            warn(f"the labels that were in {len(backups.made)} files are kept as {first_of(backups.made)}")


def disown(path: Path) -> None:
    """Have this file backed up when it is replaced, even if lmk wrote it: what replaces it is incomplete."""
    with suppress(OSError):
        if path.is_file():
            _add_notes(path.parent, [_DISOWNED + _note("predictions", path.name, file_digest(path))])


class Backups:
    def __init__(self, predicted: bool) -> None:
        self.made: list[Path] = []
        self._kind = "predictions" if predicted else "labels"
        self._notes: dict[Path, set[str]] = {}  # by folder
        self._number = 1  # the files of one output share theirs, where they can

    @contextmanager
    def drafted_text(self, path: Path) -> Iterator[TextIO]:
        """In UTF-8, with line ends as they are written."""
        with drafted(path, self.before_replacing) as draft, draft.open("w", **_TEXT) as file:
            yield file

    def before_replacing(self, path: Path, draft: Path) -> None:
        self.before_replacing_all(path.parent, {path.name: file_digest(draft)})

    def before_replacing_all(self, folder: Path, digests: dict[str, str]) -> None:
        """For the files of one folder, with the digest of what each name is about to hold."""
        notes = []
        for name, new in digests.items():
            if os.path.isfile(place := os.path.join(folder, name)) and os.path.getsize(place):
                if (old := file_digest(Path(place))) == new:
                    continue
                if not {_note(kind, name, old) for kind in (self._kind, "predictions")} & self.notes_of(folder):
                    self.made.append(self._back_up(Path(place)))
            notes.append(_note(self._kind, name, new))
        with suppress(OSError):
            _add_notes(folder, notes)

    def retire(self, labels: Iterable[Path], images: Iterable[Path]) -> None:
        """Take files out of use, and keep them under backups' names. The warning counts only the labels."""
        for files, made in (labels, self.made), (images, []):
            for path in files:
                made.append(self._back_up(path))
                path.unlink()

    def note_copies(self, folder: Path, names: Iterable[str]) -> None:
        """Of images that lmk has put beside their labels. Their sizes stand in for digests, which would be slow."""
        with suppress(OSError):
            _add_notes(folder, [_copy_note(folder, name) for name in names])

    def is_copy(self, path: Path) -> bool:
        return path.is_file() and _copy_note(path.parent, path.name) in self.notes_of(path.parent)

    def notes_of(self, folder: Path) -> set[str]:
        if folder not in self._notes:
            notes = self._notes[folder] = set()
            with suppress(OSError):
                for line in _notes_file(folder).read_text("ascii", "replace").split():
                    (notes.discard if line.startswith(_DISOWNED) else notes.add)(line.removeprefix(_DISOWNED))
        return self._notes[folder]

    def _back_up(self, path: Path) -> Path:
        """An older backup with the same content will do."""
        number = 1
        while os.path.lexists(backup := path.with_name(f"{path.name}.{number}{SUFFIX}")) or number < self._number:
            if os.path.isfile(backup) and filecmp.cmp(backup, path, shallow=False):
                return backup
            number += 1
        with drafted(backup) as copy:
            shutil.copyfile(path, copy)
        with suppress(OSError):  # its date and permissions, where the file system has them
            shutil.copystat(path, backup)
        self._number = self._number if self.made else number
        return backup


def _notes_file(folder: Path) -> Path:
    return user_state_path("lmk", False) / "written" / hashlib.sha256(os.fsencode(folder.resolve())).hexdigest()[:32]


def _add_notes(folder: Path, lines: list[str]) -> None:
    notes = _notes_file(folder)
    notes.parent.mkdir(parents=True, exist_ok=True)
    with notes.open("a", encoding="ascii") as file:  # appending lets several processes write to one folder
        file.write("".join(f"{line}\n" for line in lines))


def _note(kind: str, name: str, digest: str) -> str:
    return hashlib.sha256(os.fsencode(f"{kind}/{name}/{digest}")).hexdigest()[:32]


def _copy_note(folder: Path, name: str) -> str:
    return _note("copy", name, str(os.path.getsize(os.path.join(folder, name))))
