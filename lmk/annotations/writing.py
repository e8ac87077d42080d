"""From annotations or predictions to a file, whose suffix picks the format."""

import math
import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from lmk.annotations.annotations import Annotations, require_annotations
from lmk.annotations.formats import coco
from lmk.annotations.formats.instances import DEFAULT_CATEGORY, Header, Instances, rounded
from lmk.annotations.formats.records import EDGE
from lmk.annotations.formats.writers import output_format, write_instances
from lmk.annotations.photos import rows_by_image
from lmk.errors import require
from lmk.io.files import PathLike, as_path
from lmk.io.images import image_size, is_path

_KEEPS = {
    ".json": {"boxes", "names", "outlines", "occlusion", "categories", "coco", "individual"},
    ".yaml": {"boxes", "names", "mirror pairs", "occlusion", "categories"},
    ".csv": {"boxes", "names", "ID", "SCALE", "individual"},
    ".tps": {"ID", "SCALE", "comments", "curves", "OUTLINES"},
    ".xml": {"boxes", "names", "categories"},
    ".pts": {"boxes"},
}
_NEEDS_BOXES = ".json", ".yaml", ".xml"
_IN_WORDS = {
    "names": "the landmarks' names",
    "ID": "each specimen's ID",
    "SCALE": "each specimen's SCALE",
    "occlusion": "which points are hidden (occluded)",
    "OUTLINES": "each specimen's OUTLINES",
    "coco": "COCO's ids, areas and other fields, such as segmentations and scores",
    "individual": "the individuals' names",
}


def write_annotations(data: Annotations, path: PathLike) -> list[str]:
    """Write COCO (``.json``), ``.csv``, ``.tps``, dlib's ``.xml``, YOLO pose (``.yaml``), or a folder of ``.pts``.

    A file that was there, and that lmk did not write, is kept as a numbered backup.

    Returns:
        What the format could not hold, in words.
    """
    require_annotations(data, "data")
    require(
        all(map(is_path, data.images)), "a file can only name images that are files; save them, and list their paths"
    )
    return write_labels(data, as_path(path), y_up=False)


def write_labels(data: Annotations, path: Path, y_up: bool) -> list[str]:
    suffix, details = output_format(path), data.details
    require(
        not y_up or suffix in (".csv", ".tps"), f"{path}: without the images, y cannot be turned downward; write CSV"
    )
    made = data.boxes is not None and data.box_source == "labels"
    given = data.boxes is not None and (not made or any(each.has_box for each in details))
    held = {
        "boxes": given,
        "names": not data.scheme.is_numbered,
        "outlines": data.scheme.outlines,
        "mirror pairs": data.scheme.mirror_pairs,
        "ID": any(each.specimen for each in details),
        "SCALE": data.pixel_size is not None,
        "occlusion": any(each.occluded for each in details),
        "comments": any(each.comment for each in details),
        "curves": any(each.curves for each in details),
        "OUTLINES": any(each.outlines for each in details),
        "categories": any(each.category for each in details),
        "coco": any(each.coco for each in details),
        "individual": any(each.individual for each in details),
    }
    keeps, boxes = set(_KEEPS[suffix]), given or (made and suffix in _NEEDS_BOXES)
    if suffix != ".json" or not coco.ids_can_stay(details):  # a teacher's mark is among COCO's entries
        keeps, data = keeps - {"coco"}, data[:]
        data.details = [replace(each, coco=None, model_placed=each.by_model) for each in details]
    if suffix in (".yaml", ".xml"):  # an image has one entry
        data = data[[row for rows in rows_by_image(data.images) for row in rows]]
    declared = [name for names in dict.fromkeys(each.categories for each in details) for name in names]
    categories = tuple(dict.fromkeys([*declared, *(each.category or DEFAULT_CATEGORY for each in details)]))
    unit = data.unit if held["SCALE"] else None
    header = Header(data.scheme, path.parent, boxes, bool(held["ID"]), unit, y_up=y_up, categories=categories)
    header = replace(header, model_placed=any(each.by_model for each in details), individuals=bool(held["individual"]))
    write_instances(_by_image(data, boxes), header, path)

    keeps -= {"boxes"} if suffix == ".pts" and not path.is_dir() else set()
    losses = [f"dropped {_IN_WORDS.get(what, what)}" for what, present in held.items() if present and what not in keeps]
    losses += ["made a box around the points of each instance that had none"] * (made and boxes and "boxes" in keeps)
    exact = [data.points, *([] if data.boxes is None else [data.boxes + EDGE])]
    fractional = any((each.frac().abs() > 0).any() for each in exact)
    return losses + ["rounded the coordinates to whole pixels"] * (suffix == ".xml" and fractional)


def _by_image(data: Annotations, boxes: bool) -> Iterator[Instances]:
    scales = [math.nan] * len(data) if data.pixel_size is None else rounded(data.pixel_size.numpy())
    for image, group in groupby(range(len(data)), lambda row: as_path(str(data.images[row]))):
        rows = list(group)
        details = [data.details[row] for row in rows]
        size = image_size(image) if os.path.isfile(image) else details[0].size
        if os.path.isfile(image):  # the name that it had may lead nowhere from the new file's folder
            details = [replace(each, tps_image=None) for each in details]
        some = data.boxes[rows].numpy() if boxes and data.boxes is not None else None
        yield Instances(image, size, data.points[rows].numpy(), some, details, [scales[row] for row in rows])
