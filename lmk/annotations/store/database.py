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
from lmk.errors import LmkError, require

WORK_FOLDER, DATABASE = "lmk-labels", "labels.sqlite"
FRAMES = f"{WORK_FOLDER}/frames/"  # begins the name of a video's frame, wherever the work folder lies

_VERSION = 1
_PATIENCE = 30  # seconds to wait for another writer
_TABLES = f"""
BEGIN;
CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE images (
    id INTEGER PRIMARY KEY,
    name BLOB UNIQUE NOT NULL,           -- from the folder of images; bytes, since not every name is Unicode
    position INTEGER,                    -- in the order of names; NULL while the file is absent
    size TEXT,                           -- the height and width at which it was labelled
    status TEXT NOT NULL DEFAULT '{ImageStatus.EMPTY}',
    fault TEXT,                          -- why it cannot be read
    revision INTEGER NOT NULL DEFAULT 0, -- of the last change to anything in this row
    edited INTEGER NOT NULL DEFAULT 0,   -- the revision of the last change to its cells
    finished INTEGER NOT NULL DEFAULT 0, -- the revision at which it was accepted or skipped
    round INTEGER NOT NULL DEFAULT 0,    -- of training, whose model made the suggestion
    doubt REAL,                          -- the suggestion's expected error, as a share of its size
    correction REAL,                     -- its mean distance from the cells, in pixels
    cells TEXT NOT NULL DEFAULT '{{}}',
    suggestion TEXT,                     -- the model's cells, which become the image's own when a person edits them
    imported TEXT NOT NULL DEFAULT '{{}}'  -- by instance, what else the opened file said
);
CREATE INDEX by_revision ON images (revision);
PRAGMA user_version = {_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class LabelStore:
    work: Path  # the folder that holds the database

    @classmethod
    def create(cls, work: Path) -> "LabelStore":
        """Unless it is there already."""
        store = cls(work)
        with store._connected("rwc") as connection:
            if not connection.execute("SELECT * FROM sqlite_master").fetchone():
                connection.executescript(_TABLES)
        return store

    @property
    def file(self) -> Path:
        return self.work / DATABASE

    @contextmanager
    def transaction(self, writes: bool = False) -> Iterator["StoreTransaction"]:
        with self._connected("rw") as connection, connection:
            connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            require(version, f"{self.file}: lmk label did not write this file; move it away")
            newer = f"{self.file}: its format is version {version}, and this lmk reads {_VERSION}; update lmk"
            require(version <= _VERSION, newer)
            yield StoreTransaction(connection)

    def get(self, key: str, default: Any = None) -> Any:
        with self.transaction() as tables:
            return tables.get(key, default)

    def put(self, **settings: Any) -> None:
        with self.transaction(writes=True) as tables:
            tables.put(**settings)

    def image_folder(self) -> Path:
        return (self.work / self.get("folder", "..")).resolve()

    def locate(self, name: str, folder: Path) -> Path:
        """The file of an image in ``folder``, which is refused if a link or ``..`` leads out of it."""
        root, within = (self.work.resolve(), name.partition("/")[2]) if name.startswith(FRAMES) else (folder, name)
        inside = Path(os.path.realpath(root / within)).is_relative_to(root)
        require(inside, f"{name}: it leads out of the folder; put a copy of the file there")
        return root / within

    @contextmanager
    def _connected(self, mode: str) -> Iterator[sqlite3.Connection]:
        address = f"{self.file.absolute().as_uri()}?mode={mode}"
        try:
            with closing(sqlite3.connect(address, _PATIENCE, isolation_level=None, uri=True)) as connection:
                connection.row_factory = sqlite3.Row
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

    def landmarks(self) -> dict[int, str]:
        """Names by id, in order. An id stays with its points when the landmark is renamed or moved."""
        return dict(self.get("landmarks", []))

    def revision(self) -> int:
        return self.execute("SELECT coalesce(max(revision), 0) FROM images").fetchone()[0]

    def image(self, image: int) -> sqlite3.Row:
        row = self.execute("SELECT * FROM images WHERE id = ?", [image]).fetchone()
        require(row, f"there is no image number {image}; reload the page")
        return row

    def add_image(self, name: str) -> int:
        """Its id, whether it is new or not."""
        self.execute("INSERT OR IGNORE INTO images (name) VALUES (?)", [os.fsencode(name)])
        return self.execute("SELECT id FROM images WHERE name = ?", [os.fsencode(name)]).fetchone()[0]

    def update(self, image: int, **columns: Any) -> None:
        """Lists and dictionaries are stored as JSON."""
        columns["revision"] = self.revision() + 1
        values = [json.dumps(each) if isinstance(each, list | tuple | dict) else each for each in columns.values()]
        self.execute(f"UPDATE images SET {', '.join(f'{name} = ?' for name in columns)} WHERE id = ?", [*values, image])

    def set_cells(self, image: int, cells: Cells) -> None:
        status, revision = image_status(cells, list(self.landmarks())), self.revision() + 1
        finished = (self.image(image)["finished"] or revision) * (status in (ImageStatus.ACCEPTED, ImageStatus.SKIPPED))
        self.update(image, cells=cells, status=status, edited=revision, finished=finished)
