"""The store's labels, as any other format's reader gives them."""

import json
import math
import os
import sqlite3
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from lmk.annotations.formats.records import MISSING, LabelFile, Record
from lmk.annotations.store.cells import Cells, ImageStatus, instance_status, instances_of
from lmk.annotations.store.database import LabelStore
from lmk.annotations.store.details import CocoNumbering, details_from_json
from lmk.errors import LmkError, counted, first_of, require
from lmk_runtime.images import pixel_spacing


def read_store(work: Path, with_model: bool = False) -> LabelFile:
    """The accepted images. Instances that came from a file keep its order, and the others follow by name.

    Args:
        with_model: also take the images on which a model placed points. Those instances are marked.
    """
    store = LabelStore(work)
    folder = store.image_folder()
    with store.transaction() as tables:
        landmarks, coco, common_scale = tables.landmarks(), tables.get("coco"), tables.get("scale")
        labels = LabelFile(store.file, names=list(landmarks.values()), unit=tables.get("unit", "mm"))
        relations, rows = (
            tables.get("relations", {}),
            tables.execute("SELECT * FROM images ORDER BY position").fetchall(),
        )
    ids, numbering = list(landmarks), CocoNumbering(coco) if coco else None
    _relate(labels, relations, ids)

    ordered, unusable = list[tuple[float, Record]](), list[str]()
    for row in rows:
        cells, imported, name = json.loads(row["cells"]), json.loads(row["imported"]), os.fsdecode(row["name"])
        if not (instances := dict(_finished_instances(row, cells, ids, with_model))):
            continue
        try:
            image = store.locate(name, folder)
            require(os.path.isfile(image), f"{name}: no such image any more")
            spacing = pixel_spacing(image) if labels.unit == "mm" else math.nan
        except LmkError as error:
            unusable.append(str(error))
            continue
        for number, instance in instances.items():
            fields = imported.get(str(number), {})
            details = replace(
                details_from_json(fields, ids, numbering.entries(row["id"], fields.get("coco")) if numbering else None),
                size=tuple(json.loads(row["size"])) if row["size"] else None,
                model_placed=instance_status(instance, ids) is ImageStatus.MODEL,
            )
            scales = cells.get("scale"), fields.get("scale"), spacing, common_scale
            scale = next((each for each in scales if each and not math.isnan(each)), math.nan)
            points = [(x, y) for x, y in (instance[str(each)]["xy"] or MISSING for each in ids)]
            record = Record(name, str(image), points, instance.get("box"), scale, details)
            ordered.append((fields.get("row", math.inf), record))
    labels.records = [record for _, record in sorted(ordered, key=lambda pair: pair[0])]
    labels.notes += [f"left out the labels of {counted(len(unusable), 'image')}: {first_of(unusable)}"] * bool(unusable)
    require(labels.records, first_of(labels.notes) or f"{work}: no image is accepted yet; label some with lmk label")
    return labels


def _finished_instances(
    row: sqlite3.Row, cells: Cells, landmarks: list[int], with_model: bool
) -> Iterator[tuple[int, Cells]]:
    """All of an image's or none, since an instance that is left out would pass for background."""
    if row["status"] == ImageStatus.ACCEPTED or (with_model and row["status"] == ImageStatus.MODEL):
        yield from instances_of(cells).items()
    elif with_model and row["status"] == ImageStatus.EMPTY:
        suggested = instances_of(json.loads(row["suggestion"] or "{}"))
        if all(instance_status(each, landmarks) is ImageStatus.MODEL for each in suggested.values()):
            yield from suggested.items()


def _relate(labels: LabelFile, relations: dict[str, Any], landmarks: list[int]) -> None:
    """The opened file's outlines and mirror pairs. If a landmark has lost its twin, nothing can be mirrored."""
    outlines, pairs = (
        [[landmarks.index(each) for each in group if each in landmarks] for group in relations.get(key, [])]
        for key in ("outlines", "mirror_pairs")
    )
    labels.outlines = [line for line in outlines if len(line) > 1]
    if all(len(pair) != 1 for pair in pairs) and max(landmarks, default=0) < relations.get("count", 0):
        labels.mirror_pairs = [(pair[0], pair[1]) for pair in pairs if pair]
