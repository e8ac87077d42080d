"""Where the last model lies. Other commands find it only while its landmarks are those that an export would have."""

from contextlib import suppress
from pathlib import Path

from lmk.annotations.store.database import LabelStore, StoreTransaction
from lmk_runtime.paths import MODEL_FILE

_OUTDATED = "outdated-model.safetensors"  # the page can still use it, since it knows each landmark by its id


def model_path(store: LabelStore, tables: StoreTransaction) -> Path:
    rounds = tables.get("rounds")
    return store.work / (_OUTDATED if rounds and rounds[-1]["scheme"] != tables.get("landmarks") else MODEL_FILE)


def place_model(store: LabelStore, tables: StoreTransaction, new: Path | None = None) -> None:
    """After a change to the landmarks, or with the file of a ``new`` model."""
    wanted = model_path(store, tables)
    other = store.work / (MODEL_FILE if wanted.name == _OUTDATED else _OUTDATED)
    if new:
        other.unlink(missing_ok=True)
    with suppress(FileNotFoundError):
        (new or other).replace(wanted)


def forget_models(store: LabelStore, tables: StoreTransaction) -> None:
    """For a start with other landmarks. The new era tells the worker that what it holds is of no use."""
    if tables.get("rounds"):
        model_path(store, tables).unlink(missing_ok=True)
    tables.put(rounds=[], attempt=None, era=tables.get("era", 0) + 1)
    for (image,) in tables.execute("SELECT id FROM images WHERE round OR shown_round").fetchall():
        tables.update(image, suggestion=None, doubt=None, round=0, shown=None, shown_round=None, correction=None)
