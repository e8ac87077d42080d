"""Opening an annotation file, reading it again, and taking it back. The file itself is only ever read.

Each image remembers what the file gave it. So what differs the next time is the file's change, and what differs in the
store is the user's. Both are kept, and where they clash, the user is asked.
"""

import json
import math
import sqlite3
from pathlib import Path
from typing import Any

from lmk.annotations.formats.files import read_labels
from lmk.annotations.store.cells import Cells, changes_between, instances_of, is_models, merge
from lmk.annotations.store.database import StoreTransaction
from lmk.annotations.store.listing import FolderContents
from lmk.annotations.store.reading import changed_files
from lmk.annotations.store.schema import UNKNOWN_PICTURE
from lmk.errors import LmkError, counted, require
from lmk.labelling.coco_extras import coco_extras
from lmk.labelling.filed_images import FiledImages
from lmk.labelling.model_files import forget_models
from lmk.labelling.project import LabelProject
from lmk.labelling.questions import is_about_the_picture
from lmk.labelling.source import as_seen_now, describe_source, has_edits
from lmk.scheme import Scheme

_NOTHING: dict[str, Any] = {"cells": {}, "imported": {}, "filed": None}


def import_labels(
    project: LabelProject, source: Path, y_up: bool = False, predicted: bool = False, curves: bool = False
) -> list[str]:
    """In place of whatever file was opened before. Returns what the user should know.

    Args:
        y_up: whether a table's y counts from the bottom.
        predicted: whether a model placed the points. Files that lmk wrote say so themselves.
        curves: whether its curves become the scheme's. Otherwise they are only kept for exports.
    """
    contents, exports = project.rescan(), {project.export_folder / name for name in project.store.get("exports", [])}
    labels = read_labels(source.resolve(), project.folder, exports) if source.is_dir() else read_labels(source, None)
    require(labels.source != project.store.file, f"{source}: no annotation file here; give one")
    filed = FiledImages.of(project, labels, y_up, curves)
    state = describe_source(project, source, labels, contents, filed.is_whole)
    other_sizes = filed.other_sizes()
    extras = coco_extras(labels.source, project, filed.images) if labels.records[0].details.coco else None
    with project.store.transaction(writes=True) as tables:
        landmarks = _adopt_landmarks(project, tables, filed.scheme, source)
        given = filed.columns(list(landmarks), predicted)
        for image, size in other_sizes.items():  # those labels are of another picture, so the user will be asked
            if not instances_of(json.loads(tables.image(image)["cells"])):
                tables.update(image, size=size, fingerprint=UNKNOWN_PICTURE, stamp=None)
        asked = _take_in(tables, given, filed.waiting, predicted)
        has_scale = any(math.isfinite(record.scale) for record in labels.records)
        tables.put(coco=extras, unit=labels.unit if has_scale else tables.get("unit", "mm"))
        state |= {
            "options": {"y_up": y_up, "predicted": predicted, "curves": curves},
            "landmarks": list(landmarks.items()),
        }
        tables.put(source=state | {"notes": filed.notes})
    project.rescan()
    return filed.notes + asked


def read_again(project: LabelProject, source: dict[str, Any], contents: FolderContents) -> None:
    """If it cannot be read any more, its labels stay, and whoever uses them is told why."""
    try:
        import_labels(project, project.folder / source["paths"][0], **source["options"])
    except LmkError as error:
        fault = f"it has changed, and its labels here are still the earlier ones: {error}"
        source |= {"fault": fault} if changed_files(source, project.folder) else {}
        project.store.put(source=as_seen_now(project, source, contents))


def take_back(project: LabelProject) -> list[str]:
    """Remove what the opened file gave. Returns what the user should know."""
    with project.store.transaction(writes=True) as tables:
        require(tables.get("source"), "no file is open, so there is none to take back")
        asked = _take_in(tables, {}, set(), predicted=False)
        tables.put(source=False, coco=None)  # unlike None, this keeps lmk label from opening the folder's only file
        if not has_edits(tables):
            _start_anew(project, tables, {})
    return asked


def _adopt_landmarks(
    project: LabelProject, tables: StoreTransaction, scheme: Scheme | None, file: Path
) -> dict[int, str]:
    """The file's names by our ids, in its order. The user may have renamed or reordered them since it was opened."""
    if scheme is None:
        return {}
    for known in dict((tables.get("source") or {}).get("landmarks", [])), tables.landmarks():
        if set(known.values()) == set(scheme.names):
            by_name = {name: each for each, name in known.items()}
            ids = [by_name[name] for name in scheme.names]
            break
    else:
        cure = "keep its labels in another folder with --output DIR"
        require(
            not has_edits(tables), f"{file}: its landmarks are not those of the images that you have edited; {cure}"
        )
        _start_anew(project, tables, dict(enumerate(scheme.names)))
        ids = list(range(len(scheme)))
    groups = {"outlines": scheme.outlines, "mirror_pairs": scheme.mirror_pairs}
    relations = {key: [[ids[k] for k in each] for each in value] for key, value in groups.items()}
    tables.put(relations=relations | {"count": max(ids) + 1})
    if scheme.curves and not tables.get("curves"):
        tables.put(curves=[curve.renumbered(ids) for curve in scheme.curves])
    return dict(zip(ids, scheme.names, strict=True))


def _start_anew(project: LabelProject, tables: StoreTransaction, landmarks: dict[int, str]) -> None:
    _take_in(tables, {}, set(), predicted=False)
    forget_models(project.store, tables)
    tables.put(landmarks=list(landmarks.items()), removed=[], relations={}, curves=[], unit="mm")


def _take_in(
    tables: StoreTransaction, given: dict[int, dict[str, Any]], waiting: set[int], predicted: bool
) -> list[str]:
    """``given`` has each image's columns, as the file now has them. Returns a note if the user has to be asked."""
    earlier = {
        image for (image,) in tables.execute("SELECT id FROM images WHERE filed IS NOT NULL OR question IS NOT NULL")
    }
    asked = 0
    for image in sorted(given.keys() | (earlier - waiting)):
        row, theirs = tables.image(image), given.get(image, _NOTHING)
        cells, clash = _merged(row, theirs["cells"], predicted)
        if clash:
            asked += row["position"] is not None
            tables.set_cells(image, json.loads(row["cells"]), question={"columns": theirs | {"cells": cells}})
            continue
        question = row["question"] if is_about_the_picture(row) else None
        if (cells, question) == (json.loads(row["cells"]), row["question"]):  # so no reason to train again
            tables.update(image, imported=theirs["imported"], filed=theirs["filed"])
        else:
            tables.set_cells(**theirs | {"cells": cells}, image=image, question=question)
    return [f"your edits to {counted(asked, 'image')} clash with this; the page asks about each"] * bool(asked)


def _merged(row: sqlite3.Row, theirs: Cells, predicted: bool) -> tuple[Cells, bool]:
    """The image's cells with the file's changes, and whether those override any of the user's."""
    mine, base = json.loads(row["cells"]), json.loads(row["filed"] or "{}").get("cells", {})
    if _by_model(theirs) and _by_person(mine) and not (predicted and base):  # as when predictions replace the file
        return mine, False
    if theirs == base or mine == base:
        return mine if theirs == base else theirs, False
    instances = instances_of(mine).keys()
    if instances_of(theirs) and instances not in (instances_of(base).keys(), instances_of(theirs).keys()):
        return {key: value for key, value in mine.items() if "/" not in key} | theirs, True
    refused = merge(mine, changes_between(base, theirs))
    forced = mine | {key: theirs.get(key) for key in refused}
    return {key: value for key, value in forced.items() if value is not None}, bool(refused)


def _by_model(cells: Cells) -> bool:
    return any(map(is_models, cells.values()))


def _by_person(cells: Cells) -> bool:
    return any(isinstance(cell, dict) and not is_models(cell) for cell in cells.values())
