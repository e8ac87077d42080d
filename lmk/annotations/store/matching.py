"""Which of the folder's files holds each row's picture.

A row stays with its picture through any renaming. A picture that no row knows gets a new row, and if a labelled one
had its name, the user is asked whether those labels fit. The row of a picture that has gone waits for it to return.
"""

import json
import os
import sqlite3
from collections import defaultdict
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from lmk.annotations.store.database import FRAMES, WORK_FOLDER, LabelStore, StoreTransaction
from lmk.annotations.store.fingerprints import PictureFile, glance_of, length_of
from lmk.annotations.store.listing import FolderContents, list_folder
from lmk.annotations.store.schema import UNKNOWN_PICTURE
from lmk.errors import LmkError
from lmk_runtime.images import image_size

# Where copies of a picture are fewer than its rows, those with the most work in them come first.
_POINTS, _LABELS, _SKIP, _NOTHING = range(4)
_ROWS = f"""
SELECT id, name, position, fingerprint, stamp, size, question, replaced, suggestion IS NULL AS unsuggested, CASE
    WHEN cells LIKE '%/%' THEN {_POINTS} WHEN cells LIKE '%scale%' OR imported != '{{}}' THEN {_LABELS}
    WHEN cells != '{{}}' THEN {_SKIP} ELSE {_NOTHING} END AS work
FROM images ORDER BY work, replaced, position IS NULL, position, id DESC"""


class FolderScan:
    """One look at the folder, which remembers what it has read."""

    def __init__(self, store: LabelStore, folder: Path, exports: list[str]) -> None:
        exported = {store.export_folder(folder) / name for name in exports}
        self.contents: FolderContents = list_folder(folder, {store.work, folder / WORK_FOLDER, *exported})
        self.files: dict[str, PictureFile] = {}  # by name, in order
        self._sizes: dict[str, list[int] | None] = {}
        frames = store.work / "frames"
        for prefix, root, names in (
            ("", folder, self.contents.images),
            (FRAMES, frames, list_folder(frames, set()).images),
        ):
            for name in names:
                with suppress(OSError):
                    self.files[prefix + name] = PictureFile(os.path.join(root, name))

    def is_stored(self, store: LabelStore) -> bool:
        """Whether ``store`` would change nothing. This does its reading, which must not keep other writers waiting."""
        with store.transaction() as tables:
            rows = tables.execute(_ROWS).fetchall()
        return not any(self._changes(rows))

    def store(self, tables: StoreTransaction) -> None:
        changes, new = self._changes(tables.execute(_ROWS).fetchall())
        for image, columns in changes.items():
            tables.update(image, **columns)
        revision = tables.revision() + 1
        for name, columns in new.items():
            values = [os.fsencode(name), columns["position"], revision]
            added = tables.execute("INSERT INTO images (name, position, revision) VALUES (?, ?, ?)", values).lastrowid
            if added and columns["question"]:
                tables.update(added, **columns)
                changes[added] = columns
        for image in (image for image, columns in changes.items() if "question" in columns):
            tables.set_cells(image, json.loads(tables.image(image)["cells"]))

    def _changes(self, rows: list[sqlite3.Row]) -> tuple[dict[int, dict[str, Any]], dict[str, dict[str, Any]]]:
        """The columns to change, by each row's id; and those of the rows to add, by name."""
        holders, wanted, new = self._holders(rows), dict[int, dict[str, Any]](), dict[str, dict[str, Any]]()
        present = {row["id"] for row in holders.values()}
        forerunners = dict[str, int]()
        for row in (row for row in rows if row["id"] not in present):
            unknown = row["fingerprint"] is None and row["work"] < _NOTHING
            wanted[row["id"]] = {"position": None} | ({"fingerprint": UNKNOWN_PICTURE} if unknown else {})
            if row["work"] <= _LABELS and not row["replaced"]:
                forerunners.setdefault(os.fsdecode(row["name"]), row["id"])
        for position, name in enumerate(self.files):
            question = json.dumps({"row": forerunners[name]}) if name in forerunners else None
            if holder := holders.get(name):
                wanted[holder["id"]] = {"position": position} | self._columns(holder, name, question)
            else:
                tie = self._tie(name) if question else {}
                new[name] = {"position": position, "question": question} | tie
        changes = {}
        for row in rows:
            if changed := {key: value for key, value in wanted[row["id"]].items() if value != row[key]}:
                is_back = row["position"] is None and row["id"] in present
                if is_back or changed.keys() & {"name", "stamp"}:  # whatever kept the model from it may be over
                    changed |= {"fault": None} | ({"round": 0} if row["unsuggested"] else {})
                changes[row["id"]] = changed
        return changes, new

    def _columns(self, row: sqlite3.Row, name: str, question: str | None) -> dict[str, Any]:
        columns: dict[str, Any] = {"name": os.fsencode(name), "replaced": 0}
        if not row["question"] or "row" in json.loads(row["question"]):
            columns["question"] = question if row["work"] > _LABELS else None
        if row["fingerprint"]:
            return columns | {"stamp": self.files[name].stamp}
        return columns | (self._tie(name) if row["work"] < _NOTHING or question else {})

    def _tie(self, name: str) -> dict[str, Any]:
        file, size = self.files[name], self._size(name)
        return {"fingerprint": file.fingerprint, "stamp": file.stamp, "size": size and json.dumps(size)}

    def _holders(self, rows: list[sqlite3.Row]) -> dict[str, sqlite3.Row]:
        holders: dict[str, sqlite3.Row] = {}
        for _, group in groupby(rows, lambda row: row["work"]):
            moved, untied = [], []
            for row in group:
                name, fingerprint = os.fsdecode(row["name"]), row["fingerprint"]
                if not fingerprint:
                    untied += [row] * (fingerprint is None)
                elif name in self.files and name not in holders and self.files[name].holds(fingerprint, row["stamp"]):
                    holders[name] = row
                else:
                    moved.append(row)
            self._follow(moved, holders)
            for row in untied:
                if (name := os.fsdecode(row["name"])) in self.files and name not in holders and self._fits(row, name):
                    holders[name] = row
        return holders

    def _follow(self, moved: list[sqlite3.Row], holders: dict[str, sqlite3.Row]) -> None:
        """Of several copies, a row takes one that has kept its file's name."""
        lengths, alike = {length_of(row["fingerprint"]) for row in moved}, defaultdict[str, list[str]](list)
        for name, file in self.files.items():
            if file.length in lengths and name not in holders:
                alike[file.glance].append(name)
        for row in moved:
            names, last = alike[glance_of(row["fingerprint"])], os.fsdecode(row["name"]).rpartition("/")[2].casefold()
            for name in sorted(names, key=lambda name: name.rpartition("/")[2].casefold() != last):
                if self.files[name].holds(row["fingerprint"]):
                    holders[name] = row
                    names.remove(name)
                    break

    def _fits(self, row: sqlite3.Row, name: str) -> bool:
        """Of a row that knows only its picture's name, and perhaps its size."""
        return row["work"] == _NOTHING or not row["size"] or json.loads(row["size"]) == self._size(name)

    def _size(self, name: str) -> list[int] | None:
        if name not in self._sizes:
            self._sizes[name] = None
            with suppress(LmkError):
                self._sizes[name] = list(image_size(self.files[name].path))
        return self._sizes[name]
