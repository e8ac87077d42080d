"""The store's labels, as any other format's reader gives them."""

import json
import math
import os
import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from lmk.annotations.formats.records import MISSING, LabelFile, Record
from lmk.annotations.store.cells import Cells, ImageStatus, instance_status, instances_of
from lmk.annotations.store.database import LabelStore
from lmk.annotations.store.details import CocoNumbering, details_from_json
from lmk.annotations.store.matching import FolderScan
from lmk.errors import LmkError, counted, first_of, require
from lmk.io.files import file_digest
from lmk_runtime.images import pixel_spacing

_GONE = "the picture that was labelled under this name is no longer in the folder"
_LEFT_OUT = {
    ImageStatus.EMPTY: "it has no accepted points",
    ImageStatus.STARTED: "a landmark has no point yet",
    ImageStatus.MODEL: "the model's points are not accepted yet",
    ImageStatus.SKIPPED: "it is skipped",
    ImageStatus.CHANGED: "it has changed since it was labelled, and lmk label asks which points hold",
}

LeftOut = list[tuple[str, str]]  # images' names, and why


def read_store(work: Path) -> LabelFile:
    """For jobs that read it as they would a file."""
    store = LabelStore(work.resolve())
    with store.copy_in_memory() as tables:
        folder, source = store.image_folder(tables), tables.get("source")
    changed = changed_files(source, folder)
    cure = f"take in its changes with: lmk label {folder}" + f" --output {work}" * (
        store.export_folder(folder) != folder
    )
    require(not changed, f"{first_of(changed)} has changed since its labels were copied into {work}; {cure}")
    labels, _ = stored_labels(store)
    require(labels.records, first_of(labels.notes) or f"{work}: no image is accepted yet; label some with lmk label")
    labels.notes += [f"{folder / source['paths'][0]}: {source['fault']}"] if source and "fault" in source else []
    return labels


def changed_files(source: dict[str, Any] | None, folder: Path) -> list[Path]:
    """Of those that the labels were copied from. One that has gone has corrected nothing."""
    digests = {folder / name: digest for name, digest in source["files"].items()} if source else {}
    return [file for file, digest in digests.items() if os.path.isfile(file) and file_digest(file) != digest]


def stored_labels(store: LabelStore, with_model: bool = False, with_uneven: bool = False) -> tuple[LabelFile, LeftOut]:
    """The accepted images, as the folder has them now. Instances from a file keep its order, and others follow by name.

    Args:
        with_model: also take the images on which a model placed points. Those instances are marked.
        with_uneven: also take the file's specimens that had another count of points, and are not labelled anew yet.
    """
    with store.copy_in_memory() as tables:
        scan = FolderScan(store, store.image_folder(tables), tables.get("exports", []))
        scan.store(tables)
        landmarks, coco, common_scale = tables.landmarks(), tables.get("coco"), tables.get("scale")
        labels = LabelFile(store.file, names=list(landmarks.values()), unit=tables.get("unit", "mm"))
        _relate(labels, tables.get("relations", {}), ids := list(landmarks))
        labels.curves = [curve.renumbered({each: at for at, each in enumerate(ids)}) for curve in tables.curves()]
        rows = tables.execute("SELECT * FROM images WHERE NOT replaced ORDER BY position").fetchall()
    numbering = CocoNumbering(coco) if coco else None
    asked_about = {json.loads(row["question"]).get("row") for row in rows if row["question"]}

    ordered, left_out, lost = list[tuple[float, Record]](), LeftOut(), LeftOut()
    for row in rows:
        cells, imported, name = json.loads(row["cells"]), json.loads(row["imported"]), os.fsdecode(row["name"])
        if row["position"] is None:
            lost += [(name, _GONE)] * (row["status"] == ImageStatus.ACCEPTED and row["id"] not in asked_about)
            continue
        instances, uneven = dict(_finished_instances(row, cells, ids, with_model)), {}
        if with_uneven and row["status"] not in (ImageStatus.SKIPPED, ImageStatus.CHANGED):
            uneven = {
                int(n): each["uneven"] for n, each in imported.items() if "uneven" in each and int(n) not in instances
            }
        if not (instances or uneven):
            reason = "it cannot be read" if row["fault"] and not row["finished"] else _LEFT_OUT[row["status"]]
            (lost if row["status"] == ImageStatus.CHANGED else left_out).append((name, reason))
        for number in sorted(instances.keys() | uneven.keys()):
            instance, fields = instances.get(number, {}), imported.get(str(number), {})
            details = replace(
                details_from_json(fields, ids, numbering.entries(row["id"], fields.get("coco")) if numbering else None),
                size=tuple(json.loads(row["size"])) if row["size"] else None,
                model_placed=instance_status(instance, ids) is ImageStatus.MODEL,
                uneven=tuple((x, y) for x, y in uneven.get(number, ())),
            )
            image, scale = os.fspath(scan.files[name].path), cells.get("scale") or fields.get("scale")
            if not scale and common_scale and not (labels.unit == "mm" and _has_spacing(image)):
                scale = common_scale
            points = [(x, y) for x, y in (instance.get(str(each), {}).get("xy") or MISSING for each in ids)]
            record = Record(name, image, points, instance.get("box"), scale or math.nan, details)
            ordered.append((fields.get("row", math.inf), record))
    labels.records = [record for _, record in sorted(ordered, key=lambda pair: pair[0])]
    for reason in dict.fromkeys(reason for _, reason in lost):
        names = [name for name, why in lost if why == reason]
        labels.notes.append(f"left out the labels of {counted(len(names), 'image')}: {first_of(names)}: {reason}")
    return labels, lost + left_out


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


def _has_spacing(image: str) -> bool:
    """A DICOM file's own counts before the scale for all images."""
    with suppress(LmkError):  # whoever opens the image next reports it
        return math.isfinite(pixel_spacing(Path(image)))
    return False


def _relate(labels: LabelFile, relations: dict[str, Any], landmarks: list[int]) -> None:
    """The opened file's outlines and mirror pairs. If a landmark has lost its twin, nothing can be mirrored."""
    outlines, pairs = (
        [[landmarks.index(each) for each in group if each in landmarks] for group in relations.get(key, [])]
        for key in ("outlines", "mirror_pairs")
    )
    labels.outlines = [line for line in outlines if len(line) > 1]
    if all(len(pair) != 1 for pair in pairs) and max(landmarks, default=0) < relations.get("count", 0):
        labels.mirror_pairs = [(pair[0], pair[1]) for pair in pairs if pair]
