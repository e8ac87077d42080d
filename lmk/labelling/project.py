"""A folder of images and the store of its labels, as the page sees and edits them."""

import json
import os
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lmk.annotations.store.cells import changes_between, instances_of, is_scale, merge
from lmk.annotations.store.database import WORK_FOLDER, LabelStore
from lmk.annotations.store.fingerprints import PictureFile
from lmk.annotations.store.listing import FolderContents
from lmk.annotations.store.matching import FolderScan
from lmk.errors import LmkError, require
from lmk.labelling.corrections import correction_of
from lmk.labelling.doubt import with_doubtful_points
from lmk.labelling.questions import answer, is_about_the_picture, question_of


class PictureGone(LmkError):
    """``successor`` is the image that has its name now, if there is one."""

    def __init__(self, name: str, successor: int | None) -> None:
        super().__init__(f"{name}: this picture is no longer in the folder; its labels are kept until it is back")
        self.successor = successor


@dataclass(frozen=True)
class LabelProject:
    folder: Path  # of the images, resolved
    store: LabelStore
    _scanning: threading.Lock = field(default_factory=threading.Lock)  # so that no older look undoes a newer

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
            tables.put(folder=relative_name(folder, work))
        return project

    @property
    def export_folder(self) -> Path:
        return self.store.export_folder(self.folder)

    def rescan(self) -> FolderContents:
        """Follow the pictures that were added, renamed, replaced or removed."""
        with self._scanning:
            scan = FolderScan(self.store, self.folder, self.store.get("exports", []))
            if not scan.is_stored(self.store):
                with self.store.transaction(writes=True) as tables:
                    scan.store(tables)
        return scan.contents

    def changes(self, since: int) -> dict[str, Any]:
        """The settings, and a summary of each image that has changed after that revision."""
        with self.store.transaction() as tables:
            columns = "id, name, position, status, fault, finished, round, doubt, revision"
            rows = tables.execute(f"SELECT {columns} FROM images WHERE revision > ?", [since])
            return {
                "images": [dict(row) | {"name": os.fsdecode(row["name"])} for row in rows],
                "revision": tables.revision(),
                "landmarks": list(tables.landmarks().items()),
                "curves": [curve._asdict() for curve in tables.curves()],
                "outlines": tables.get("relations", {}).get("outlines", []),
                "scale": tables.get("scale"),
                "unit": tables.get("unit", "mm"),
            }

    def picture_of(self, image: int) -> tuple[Path, str]:
        """Its file, wherever that has gone, and its fingerprint."""
        if found := tied_picture(self.store, self.folder, image):
            return found
        self.rescan()
        if found := tied_picture(self.store, self.folder, image):
            return found
        with self.store.transaction() as tables:
            name = os.fsdecode(tables.image(image)["name"])
            raise PictureGone(name, tables.present().get(name))

    def labels_of(self, image: int) -> dict[str, Any]:
        with self.store.transaction() as tables:
            row = tables.image(image)
            suggestion = row["suggestion"] and with_doubtful_points(json.loads(row["suggestion"]), row["round"], tables)
            state = {"round": row["round"], "revision": row["revision"], "question": question_of(tables, row)}
        return {"cells": json.loads(row["cells"]), "suggestion": suggestion} | state

    def note_opened(self, image: int, size: tuple[int, int] | None, fault: str | None = None) -> None:
        with self.store.transaction(writes=True) as tables:
            tables.put(focus=image)
            row = tables.image(image)
            if (size and not row["size"]) or fault != row["fault"]:
                tables.update(image, size=row["size"] or size, fault=fault)

    def edit(self, image: int, changes: Any, shown: Any = None) -> dict[str, Any]:
        """The edit is on disk when this returns. ``refused`` lists the cells that another tab had changed first.

        Args:
            shown: the model's ``cells`` that were on the screen, and their ``round``.
        """
        seen = {}
        if shown:
            sound = isinstance(shown, dict) and isinstance(shown.get("cells"), dict)
            require(sound and shown.get("round") in range(10**6), "what was shown has a round and cells")
            merge({}, changes_between({}, shown["cells"]))  # refuses what is no cell
            seen = {"shown": json.dumps(shown["cells"]), "shown_round": shown["round"]}
        with self.store.transaction(writes=True) as tables:
            row = tables.image(image)
            cells = json.loads(row["cells"])
            refused = merge(cells, changes)
            if is_about_the_picture(row) and instances_of(cells):  # labelling it anew answers that
                answer(tables, row, take=False)
            offered = seen.get("shown", row["shown"])
            correction = correction_of(json.loads(offered), cells) if offered else row["correction"]
            tables.set_cells(image, cells, correction=correction, **seen)
            reply = {"cells": cells, "refused": refused, "revision": tables.revision()}
        if row["fingerprint"] is None:  # it was never opened
            self.rescan()
        return reply

    def set_common_scale(self, before: Any, scale: Any) -> None:
        """For the images that have none of their own. ``before`` is the one that the user means to replace."""
        require(scale is None or is_scale(scale), "a scale is a length above 0")
        with self.store.transaction(writes=True) as tables:
            require(tables.get("scale") in (before, scale), "another tab has changed the scale; look at it again")
            tables.put(scale=scale)


def tied_picture(store: LabelStore, folder: Path, image: int) -> tuple[Path, str] | None:
    """The file of its name and the fingerprint, or None if that holds another picture. The first call ties the two."""
    with store.transaction() as tables:
        row = tables.image(image)
    path = store.locate(os.fsdecode(row["name"]), folder)
    try:
        file = PictureFile(path)
    except OSError:
        return None
    if row["position"] is not None and row["fingerprint"] is None:
        tie = [file.fingerprint, file.stamp, image]
        with store.transaction(writes=True) as tables:
            tables.execute("UPDATE images SET fingerprint = ?, stamp = ? WHERE id = ? AND fingerprint IS NULL", tie)
            row = tables.image(image)
    is_there = row["position"] is not None and file.holds(row["fingerprint"], row["stamp"])
    return (path, row["fingerprint"]) if is_there else None


def relative_name(path: Path, folder: Path) -> str:
    """So that both can be moved together. On another drive, a path can only be absolute."""
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()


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
