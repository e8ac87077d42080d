"""The SQLite file. Each transaction is on disk when it ends, and several threads and processes may share it."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lmk.annotations.store.cells import Cells, ImageStatus, image_status
from lmk.annotations.store.schema import VERSION, create_tables, migrate_from_1
from lmk.errors import LmkError, require
from lmk.scheme import Curve

WORK_FOLDER, DATABASE = "lmk-labels", "labels.sqlite"
FRAMES = f"{WORK_FOLDER}/frames/"  # begins the name of a video's frame, wherever the work folder lies

_PATIENCE = 30  # seconds to wait for another writer


@dataclass(frozen=True)
class LabelStore:
    work: Path  # the folder that holds the database

    @classmethod
    def create(cls, work: Path) -> "LabelStore":
        """Unless it is there already. One of an older format is migrated."""
        store = cls(work)
        with store._connected(may_be_new=True) as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            if not connection.execute("SELECT * FROM sqlite_master").fetchone():
                create_tables(connection)
            store._bring_up_to_date(connection)
        return store

    @property
    def file(self) -> Path:
        return self.work / DATABASE

    @contextmanager
    def transaction(self, writes: bool = False) -> Iterator["StoreTransaction"]:
        with self._connected() as connection, connection:
            connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            self._bring_up_to_date(connection)
            yield StoreTransaction(connection)

    @contextmanager
    def copy_in_memory(self) -> Iterator["StoreTransaction"]:
        """For readers, which migrate it and follow its pictures as ``lmk label`` would, but leave the file as it is."""
        with self._connected() as connection, closing(sqlite3.connect(":memory:")) as copy:
            connection.backup(copy)
            copy.row_factory = sqlite3.Row
            self._bring_up_to_date(copy)
            yield StoreTransaction(copy)

    def get(self, key: str, default: Any = None) -> Any:
        with self.transaction() as tables:
            return tables.get(key, default)

    def put(self, **settings: Any) -> None:
        with self.transaction(writes=True) as tables:
            tables.put(**settings)

    def image_folder(self, tables: "StoreTransaction") -> Path:
        return (self.work / tables.get("folder", "..")).resolve()

    def export_folder(self, folder: Path) -> Path:
        """Beside the images, so that a file of labels names them plainly, unless the user chose another place."""
        return folder if self.work == folder / WORK_FOLDER else self.work

    def path_of(self, name: str, folder: Path) -> Path:
        return self.work / name.partition("/")[2] if name.startswith(FRAMES) else folder / name

    def locate(self, name: str, folder: Path) -> Path:
        """The file of an image in ``folder``, which is refused if a link or ``..`` leads out of it."""
        path, root = self.path_of(name, folder), self.work.resolve() if name.startswith(FRAMES) else folder
        inside = Path(os.path.realpath(path)).is_relative_to(root)
        require(inside, f"{name}: it leads out of the folder; put a copy of the file there")
        return path

    def _bring_up_to_date(self, connection: sqlite3.Connection) -> None:
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        require(version, f"{self.file}: lmk label did not write this file; move it away")
        newer = f"{self.file}: its format is version {version}, and this lmk reads {VERSION}; update lmk"
        require(version <= VERSION, newer)
        if version == 1:
            migrate_from_1(connection)

    @contextmanager
    def _connected(self, may_be_new: bool = False) -> Iterator[sqlite3.Connection]:
        """By its path, since SQLite refuses a URI that names a network drive's host."""
        require(may_be_new or os.path.isfile(self.file), f"{self.file}: it is gone; put it back")
        try:
            with closing(sqlite3.connect(self.file.absolute(), _PATIENCE, isolation_level=None)) as connection:
                connection.row_factory = sqlite3.Row
                # By default, a power cut can bring back the deleted journal, which undoes the last edit.
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute("PRAGMA fullfsync = ON")  # on macOS, fsync stops at the drive's cache
                yield connection
        except sqlite3.DatabaseError as error:
            cure = "check that its disk is there, is writable and has room, or else restore it from a copy"
            raise LmkError(f"{self.file}: cannot use it ({error}); {cure}") from error


class StoreTransaction:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.execute = connection.execute

    def get(self, key: str, default: Any = None) -> Any:
        row = self.execute("SELECT value FROM settings WHERE key = ?", [key]).fetchone()
        return json.loads(row[0]) if row else default

    def put(self, **settings: Any) -> None:
        for key, value in settings.items():
            self.execute("REPLACE INTO settings VALUES (?, ?)", [key, json.dumps(value)])

    def curves(self) -> list[Curve]:
        """By the landmarks' ids. Those that were removed stay in the setting, as their points do in the cells."""
        present = self.landmarks().keys()
        return [Curve(*each) for each in self.get("curves", []) if present >= set(each[1])]

    def landmarks(self) -> dict[int, str]:
        """Names by id, in order. An id stays with its points when the landmark is renamed or moved."""
        return dict(self.get("landmarks", []))

    def revision(self) -> int:
        return self.execute("SELECT coalesce(max(revision), 0) FROM images").fetchone()[0]

    def image(self, image: int) -> sqlite3.Row:
        row = self.execute("SELECT * FROM images WHERE id = ?", [image]).fetchone()
        require(row, f"there is no image number {image}; reload the page")
        return row

    def present(self) -> dict[str, int]:
        """The ids of the images that are in the folder, by name."""
        rows = self.execute("SELECT name, id FROM images WHERE position IS NOT NULL")
        return {os.fsdecode(name): image for name, image in rows}

    def update(self, image: int, **columns: Any) -> None:
        """Lists and dictionaries are stored as JSON."""
        columns["revision"] = self.revision() + 1
        values = [json.dumps(each) if isinstance(each, list | tuple | dict) else each for each in columns.values()]
        self.execute(f"UPDATE images SET {', '.join(f'{name} = ?' for name in columns)} WHERE id = ?", [*values, image])

    def set_cells(self, image: int, cells: Cells, **columns: Any) -> None:
        """With any other columns. An image that has a question is not finished, unless it is skipped."""
        row, revision = self.image(image), self.revision() + 1
        status = image_status(cells, list(self.landmarks()))
        if columns.get("question", row["question"]) and status is not ImageStatus.SKIPPED:
            status = ImageStatus.CHANGED
        finished = (row["finished"] or revision) * (status in (ImageStatus.ACCEPTED, ImageStatus.SKIPPED))
        self.update(image, cells=cells, status=status, edited=revision, finished=finished, **columns)
