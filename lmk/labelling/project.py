"""A folder of images and the store of its labels, as the page sees and edits them."""

import json
import os
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmk.annotations.store.cells import ImageStatus, is_scale, merge
from lmk.annotations.store.database import FRAMES, WORK_FOLDER, LabelStore
from lmk.errors import LmkError, require
from lmk.labelling.corrections import correction_of
from lmk.labelling.doubt import with_doubtful_points
from lmk.labelling.listing import FolderContents, list_folder


@dataclass(frozen=True)
class LabelProject:
    folder: Path  # of the images, resolved
    store: LabelStore

    @classmethod
    def open(cls, folder: Path, work: Path) -> "LabelProject":
        project = cls(folder.resolve(), LabelStore.create(work.resolve()))
        work, folder = project.store.work, project.folder
        with project.store.transaction(writes=True) as tables:
            before = tables.get("folder")
            other = before and (work / before).resolve()
            require(
                other in (None, folder) or not other.is_dir(),
                f"{work}: it holds the labels of {other}; give this folder another --output",
            )
            tables.put(folder=os.path.relpath(folder, work) if folder.drive == work.drive else str(folder))
        return project

    @property
    def export_folder(self) -> Path:
        """Beside the images, so that a file of labels names them plainly, unless the user chose another place."""
        return self.folder if self.store.work == self.folder / WORK_FOLDER else self.store.work

    def rescan(self) -> FolderContents:
        """An image that has gone keeps its labels, in case it comes back."""
        exported = {self.export_folder / name for name in self.store.get("exports", {})}
        contents = list_folder(self.folder, {self.store.work, self.folder / WORK_FOLDER, *exported})
        frames = list_folder(self.store.work / "frames", set()).images
        names = [*contents.images, *(FRAMES + name for name in frames)]
        positions = {os.fsencode(name): position for position, name in enumerate(names)}
        with self.store.transaction(writes=True) as tables:
            known = dict(map(tuple, tables.execute("SELECT name, position FROM images")))
            revision = tables.revision() + 1
            for name in [*positions, *known.keys() - positions.keys()]:
                if positions.get(name) != known.get(name):
                    tables.execute(
                        "INSERT INTO images (name, position, revision) VALUES (?1, ?2, ?3) "
                        "ON CONFLICT (name) DO UPDATE SET position = ?2, revision = ?3",
                        [name, positions.get(name), revision],
                    )
        return contents

    def changes(self, since: int) -> dict[str, Any]:
        """The settings, and a summary of each image that has changed after that revision."""
        with self.store.transaction() as tables:
            columns = "id, name, position, status, fault, finished, round, doubt, revision"
            rows = tables.execute(f"SELECT {columns} FROM images WHERE revision > ?", [since])
            return {
                "images": [dict(row) | {"name": os.fsdecode(row["name"])} for row in rows],
                "revision": tables.revision(),
                "landmarks": list(tables.landmarks().items()),
                "outlines": tables.get("relations", {}).get("outlines", []),
                "scale": tables.get("scale"),
                "unit": tables.get("unit", "mm"),
            }

    def path_of(self, image: int) -> Path:
        with self.store.transaction() as tables:
            name = os.fsdecode(tables.image(image)["name"])
        return self.store.locate(name, self.folder)

    def labels_of(self, image: int) -> dict[str, Any]:
        with self.store.transaction() as tables:
            row = tables.image(image)
            suggestion = row["suggestion"] and with_doubtful_points(json.loads(row["suggestion"]), row["round"], tables)
        return {"cells": json.loads(row["cells"]), "suggestion": suggestion, "revision": row["revision"]}

    def note_opened(self, image: int, size: tuple[int, int] | None, fault: str | None = None) -> str | None:
        """Returns a warning if the image has another size than when it was labelled."""
        with self.store.transaction(writes=True) as tables:
            tables.put(focus=image)
            row = tables.image(image)
            before = _size(row)
            labelled_at = before if before and (row["status"] != ImageStatus.EMPTY or not size) else size
            if (labelled_at, fault) != (before, row["fault"]):
                tables.update(image, size=labelled_at, fault=fault)
        if size and labelled_at and size != labelled_at:
            return f"It was labelled at {labelled_at[1]}×{labelled_at[0]} pixels, but is now {size[1]}×{size[0]}."
        return None

    def edit(self, image: int, changes: Any) -> dict[str, Any]:
        """The edit is on disk when this returns. ``refused`` lists the cells that another tab had changed first."""
        with self.store.transaction(writes=True) as tables:
            row = tables.image(image)
            cells = json.loads(row["cells"])
            refused = merge(cells, changes)
            tables.set_cells(image, cells)
            tables.update(image, correction=correction_of(json.loads(row["suggestion"] or "{}"), cells))
            return {"cells": cells, "refused": refused, "revision": tables.revision()}

    def set_common_scale(self, scale: Any) -> None:
        """For the images that have none of their own."""
        require(scale is None or is_scale(scale), "a scale is a length above 0")
        self.store.put(scale=scale)


def work_folder(folder: Path, output: Path | None) -> Path:
    """Made if need be."""
    work = output or folder / WORK_FOLDER
    cure = "keep the labels elsewhere with --output DIR"
    require(output or not work.is_symlink(), f"{work}: it is a link; to keep the labels there, give it as --output")
    require(not folder.resolve().is_relative_to(work.resolve()), f"{work}: it holds the images; give --output its own")
    try:
        work.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise LmkError(f"{work}: cannot make it ({error.strerror}); {cure}") from error
    require(os.access(work, os.W_OK), f"{work}: cannot write there; {cure}")
    return work


def _size(row: sqlite3.Row) -> tuple[int, int] | None:
    return tuple(json.loads(row["size"])) if row["size"] else None
