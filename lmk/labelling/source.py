"""Which annotation file the work began from, so that the command that began it also carries it on."""

import os
from pathlib import Path
from typing import Any

from lmk.annotations.store.database import StoreTransaction
from lmk.errors import require, warn
from lmk.io.files import file_digest
from lmk.labelling.project import LabelProject

_FROM_THE_FILE = "source", "landmarks", "removed", "relations", "coco", "unit", "rounds", "attempt"


def note_source(
    project: LabelProject,
    tables: StoreTransaction,
    paths: tuple[Path, Path],
    options: dict[str, bool],
    notes: list[str],
) -> None:
    """Once its labels are stored. ``paths`` are the file's, and the one that was given for it."""
    state = {"revision": tables.revision(), "landmarks": tables.get("landmarks")}
    tables.put(source={"options": options, "notes": notes} | state | _identity(project, *paths))


def options_to_open(project: LabelProject, source: Path, **options: bool) -> dict[str, bool] | None:
    """None if the store holds this file's labels already. A changed file, or a new option, has it opened again."""
    with project.store.transaction() as tables:
        stored, now = tables.get("source"), _identity(project, source)
        if not stored or now["paths"][0] not in stored["paths"]:
            return options
        options = {name: value or stored["options"][name] for name, value in options.items()}
        changed = source.is_file() and now["digest"] != stored["digest"]
        if changed and _has_work(tables):
            warn(f"{source} has changed since it was opened, and is not read again; to open it anew, add --output DIR")
        return options if options != stored["options"] or (changed and not _has_work(tables)) else None


def make_room(project: LabelProject, tables: StoreTransaction) -> None:
    """Forget the file that was opened before, unless the user has worked on it."""
    cure = "to open this file too, keep its labels in another folder with --output DIR"
    require(not _has_work(tables), f"{project.store.work}: it holds your edits already; {cure}")
    for key in _FROM_THE_FILE:
        tables.execute("DELETE FROM settings WHERE key = ?", [key])
    for (image,) in tables.execute("SELECT id FROM images WHERE edited OR round").fetchall():
        tables.update(image, imported={}, suggestion=None, doubt=None, correction=None, round=0, size=None)
        tables.set_cells(image, {})


def _has_work(tables: StoreTransaction) -> bool:
    source = tables.get("source", {})
    edited = tables.execute("SELECT 1 FROM images WHERE edited > ?", [source.get("revision", 0)]).fetchone()
    return bool(edited) or tables.get("landmarks") != source.get("landmarks")


def _identity(project: LabelProject, *paths: Path) -> dict[str, Any]:
    """The paths count from the images, so that all can be moved."""
    folder, resolved = project.folder, [path.resolve() for path in paths]
    return {
        "paths": [os.path.relpath(path, folder) if path.drive == folder.drive else str(path) for path in resolved],
        "digest": file_digest(paths[0]) if paths[0].is_file() else None,
    }
