"""When the background model trains again, and on which image it places points next."""

import math
import sqlite3
import sys
from dataclasses import dataclass

from lmk.annotations.store.cells import ImageStatus
from lmk.annotations.store.database import StoreTransaction

MODELS = "linear", "deep", "unet", "auto"
FEWEST_IMAGES = 3

_GROWTH = 0.2  # of the images last trained on: fewer new ones would hardly change the model
_FEWEST_NEW = 2
_WAITING = "FROM images WHERE round < ? AND position IS NOT NULL AND finished = 0"


@dataclass(frozen=True)
class TrainingChoice:
    """What the user has asked for."""

    model: str | None = MODELS[0]  # None turns training off
    any_rotation: bool = False
    request: int = 0  # counts the times that they asked for a training

    @classmethod
    def of(cls, tables: StoreTransaction) -> "TrainingChoice":
        return cls(**tables.get("choice", {}))


def accepted_count(tables: StoreTransaction, edited_after: int = -1) -> int:
    query = "SELECT count(*) FROM images WHERE status = ? AND position IS NOT NULL AND edited > ?"
    return tables.execute(query, [ImageStatus.ACCEPTED, edited_after]).fetchone()[0]


def is_requested(tables: StoreTransaction) -> bool:
    return TrainingChoice.of(tables).request > (tables.get("attempt") or {}).get("request", 0)


def images_until_training(tables: StoreTransaction) -> int:
    """How many more images must be accepted or corrected."""
    attempt, accepted = tables.get("attempt"), accepted_count(tables)
    if accepted < FEWEST_IMAGES or not attempt or is_requested(tables) or attempt["scheme"] != tables.get("landmarks"):
        return max(FEWEST_IMAGES - accepted, 0)
    # Once no image is left to do, the model that other commands take must not wait for more.
    is_done = not tables.execute(f"SELECT 1 {_WAITING} AND fault IS NULL", [sys.maxsize]).fetchone()
    wanted = 1 if attempt["error"] or is_done else max(math.ceil(_GROWTH * attempt["images"]), _FEWEST_NEW)
    edited = accepted_count(tables, attempt["revision"])
    return max(wanted - max(edited, abs(attempt["images"] - accepted)), 0)


def is_due(tables: StoreTransaction) -> bool:
    return not images_until_training(tables)


def unpredicted_count(tables: StoreTransaction, training_round: int) -> int:
    return tables.execute(f"SELECT count(*) {_WAITING}", [training_round]).fetchone()[0]


def next_to_predict(tables: StoreTransaction, training_round: int, prefer_unseen: bool) -> sqlite3.Row | None:
    """The image on the screen, or else one that no model has seen, or the one that an older model doubted most."""
    order = f"id != ?, round > 0 {'ASC' if prefer_unseen else 'DESC'}, doubt DESC, position"
    query = f"SELECT id {_WAITING} ORDER BY {order} LIMIT 1"
    return tables.execute(query, [training_round, tables.get("focus", 0)]).fetchone()
