"""Naming the landmarks, and changing them once some images are labelled."""

import json
from typing import Any

from lmk.annotations.formats.records import MAX_LANDMARKS
from lmk.annotations.store.cells import image_status
from lmk.annotations.store.database import LabelStore, StoreTransaction
from lmk.errors import require
from lmk.labelling.model_files import place_model
from lmk.scheme import Curve, Scheme

_LONGEST_NAME = 200


def set_landmarks(store: LabelStore, before: Any, after: Any, curves: Any = ()) -> None:
    """Both are lists of ``[id, name]``, in which a new landmark has no id. ``curves`` index the latter.

    A landmark that is removed keeps its points, and gets them back if its name is added again.
    """
    sound = isinstance(after, list) and all(isinstance(each, list) and len(each) == 2 for each in after)
    require(sound and all(isinstance(name, str) for _, name in after), "the landmarks are a list of [id, name]")
    names = [name.strip() for _, name in after]
    require(all(0 < len(name) <= _LONGEST_NAME for name in names), f"give each name 1 to {_LONGEST_NAME} characters")
    require(len(names) <= MAX_LANDMARKS, f"{len(names)} landmarks are more than the limit of {MAX_LANDMARKS}")
    scheme = Scheme(names, curves=curves)  # refuses none, and namesakes
    with store.transaction(writes=True) as tables:
        current, removed = tables.landmarks(), dict(tables.get("removed", []))
        require(before == tables.get("landmarks", []), "another tab has changed the landmarks; look at them again")
        kept = [each for each, _ in after if each is not None]
        known = all(type(each) is int and each in current for each in kept) and len(set(kept)) == len(kept)
        require(known, "a landmark's id is unknown or repeated; reload the page")
        removed |= {each: name for each, name in current.items() if each not in kept}
        by_name, unused = {name: each for each, name in removed.items()}, max([-1, *current, *removed]) + 1
        landmarks = {
            by_name.get(name, unused + at) if each is None else each: name
            for at, ((each, _), name) in enumerate(zip(after, names, strict=True))
        }
        tables.put(
            landmarks=list(landmarks.items()), removed=[each for each in removed.items() if each[0] not in landmarks]
        )
        _set_curves(tables, [curve.renumbered(list(landmarks)) for curve in scheme.curves])
        place_model(store, tables)
        for row in tables.execute("SELECT id, status, cells FROM images WHERE cells != '{}'").fetchall():
            if image_status(cells := json.loads(row["cells"]), list(landmarks)) != row["status"]:
                tables.set_cells(row["id"], cells)


def _set_curves(tables: StoreTransaction, curves: list[Curve]) -> None:
    """A removed curve's points come back by their names, so they must not become a part of another."""
    present, stored = tables.landmarks().keys(), [Curve(*each) for each in tables.get("curves", [])]
    for old, new in ((old, new) for old in stored for new in curves):
        if old.points != new.points and (shared := set(old.points) & set(new.points)):
            labelled = tables.execute("SELECT 1 FROM images WHERE instr(cells, ?)", [f'/{min(shared)}"']).fetchone()
            cure = "keep that count, or give the new one another name"
            require(not labelled, f"a curve named {old.name!r} was traced with {len(old.points)} points; {cure}")
    tables.put(curves=curves + [each for each in stored if present.isdisjoint(each.points)])
