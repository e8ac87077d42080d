"""The database's tables, and how those of an older format become these."""

import json
import os
import sqlite3

from lmk.annotations.store.cells import ImageStatus

VERSION = 2
UNKNOWN_PICTURE = ""  # a fingerprint that no file has

_SETTINGS = "CREATE TABLE settings (key TEXT PRIMARY KEY, value TEXT NOT NULL)"
_INDEX = "CREATE INDEX by_revision ON images (revision)"
_IMAGES = f"""
CREATE TABLE images (
    id INTEGER PRIMARY KEY,              -- stays with one picture, whatever its name
    name BLOB NOT NULL,                  -- its last, from the folder of images; bytes, since not every name is Unicode
    position INTEGER,                    -- in the order of names; NULL while the picture is absent
    fingerprint TEXT,                    -- of the picture; NULL until something depends on which it is
    stamp TEXT,                          -- of its file, when that was last seen to have the fingerprint
    size TEXT,                           -- its height and width
    status TEXT NOT NULL DEFAULT '{ImageStatus.EMPTY}',
    fault TEXT,                          -- why it cannot be read
    question TEXT,                       -- the "row" that had this name, or the "columns" that a file now gives
    replaced INTEGER NOT NULL DEFAULT 0, -- whether the user knows that another picture has taken its place
    revision INTEGER NOT NULL DEFAULT 0, -- of the last change to anything in this row
    edited INTEGER NOT NULL DEFAULT 0,   -- the revision of the last change to its cells
    finished INTEGER NOT NULL DEFAULT 0, -- the revision at which it was accepted or skipped
    round INTEGER NOT NULL DEFAULT 0,    -- of training, whose model made the suggestion
    doubt REAL,                          -- the suggestion's expected error, as a share of its size
    shown TEXT,                          -- the suggestion that the user saw
    shown_round INTEGER,
    correction REAL,                     -- that one's mean distance from the cells, in pixels
    cells TEXT NOT NULL DEFAULT '{{}}',
    suggestion TEXT,                     -- the model's cells, which become the image's own when a person edits them
    imported TEXT NOT NULL DEFAULT '{{}}', -- by instance, what else the opened file said
    filed TEXT                           -- the "image" that the opened file named, its "cells", and their "traits"
)"""


def create_tables(connection: sqlite3.Connection) -> None:
    for statement in _SETTINGS, _IMAGES, _INDEX, f"PRAGMA user_version = {VERSION}":
        connection.execute(statement)


def migrate_from_1(connection: sqlite3.Connection) -> None:
    """Format 1 knew only names. Each image that was there takes the file of its name, if that has its size."""
    kept = "id, name, position, size, status, revision, edited, finished, round, doubt, correction"
    kept += ", cells, suggestion, imported"
    for statement in (
        "ALTER TABLE images RENAME TO by_name",
        _IMAGES,
        f"INSERT INTO images ({kept}, shown_round) SELECT {kept}, round FROM by_name",
        "DROP TABLE by_name",
        _INDEX,
        f"UPDATE images SET fingerprint = '{UNKNOWN_PICTURE}' WHERE position IS NULL",
        "DELETE FROM settings WHERE key = 'attempt'",
        f"PRAGMA user_version = {VERSION}",
    ):
        connection.execute(statement)
    settings = {key: json.loads(value) for key, value in connection.execute("SELECT key, value FROM settings")}
    names = dict(settings.get("landmarks", []))
    for each in settings.get("rounds", []):
        each["scheme"] = [[int(landmark), names.get(int(landmark))] for landmark in each["landmarks"]]
    if settings.get("source"):
        settings["source"] = _source_from_1(connection, settings["source"])
    connection.executemany("REPLACE INTO settings VALUES (?, ?)", [(k, json.dumps(v)) for k, v in settings.items()])


def _source_from_1(connection: sqlite3.Connection, source: dict) -> dict:
    """What the file gave is still known of the images that have not been edited since."""
    untouched = set()
    for row in connection.execute("SELECT * FROM images WHERE imported != '{}'").fetchall():
        cells, is_untouched = json.loads(row["cells"]), row["edited"] <= source["revision"]
        across = [round(cell["xy"][0], 1) for cell in cells.values() if isinstance(cell, dict) and cell["xy"]]
        filed = {"image": os.fsdecode(row["name"]), "traits": across, "cells": cells if is_untouched else {}}
        connection.execute("UPDATE images SET filed = ? WHERE id = ?", [json.dumps(filed), row["id"]])
        untouched |= {row["status"]} if is_untouched else set()
    file, given = source["paths"]
    # Predictions had no mark in their file then, and reading it again must not make them a person's.
    predicted = source["options"]["predicted"] or untouched == {ImageStatus.MODEL}
    return {
        "paths": [file, given],
        "files": {file: source["digest"]} if source["digest"] else {},
        "listing": None,
        "options": source["options"] | {"predicted": predicted},
        "landmarks": source["landmarks"] or [],
        "notes": source["notes"],
    }
