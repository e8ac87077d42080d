"""The entries of an opened COCO file that have no points to edit, such as crowds, so that an export keeps them."""

import json
import os
from pathlib import Path
from typing import Any

from lmk.annotations.formats import coco
from lmk.annotations.formats.text import read_json
from lmk.annotations.image_finder import find_images
from lmk.annotations.store.database import StoreTransaction
from lmk.io.files import write_atomically


def coco_extras(source: Path, folder: Path, tables: StoreTransaction) -> dict[str, Any]:
    """What ``CocoNumbering`` needs, with every image's path and the annotations that the reader passes over."""
    document = read_json(source)
    entries, annotations = document["images"], document["annotations"]
    paths = [
        Path(os.path.realpath(image.parent), image.name)
        for image in find_images(source, coco.list_images(source, document))
    ]
    ours = {
        str(tables.add_image(path.relative_to(folder).as_posix())): entry
        for path, entry in zip(paths, entries, strict=True)
        if path.is_relative_to(folder)
    }
    return {
        "document": {key: value for key, value in document.items() if key not in ("images", "annotations")},
        "images": ours,
        "category": next(each.get("category_id", 1) for each in annotations if coco.has_points(each)),
        "largest_id": max((each["id"] for each in entries + annotations if type(each.get("id")) is int), default=0),
        "all_images": [
            entry | {"file_name": os.path.relpath(path, folder)} for path, entry in zip(paths, entries, strict=True)
        ],
        "without_points": [each for each in annotations if not coco.has_points(each)],
    }


def restore_coco_extras(exported: Path, folder: Path, extras: dict[str, Any]) -> None:
    document = json.loads(exported.read_bytes())
    written = {entry["id"] for entry in document["images"]}
    document["images"] += [
        entry | {"file_name": Path(os.path.relpath(folder / entry["file_name"], exported.parent)).as_posix()}
        for entry in extras["all_images"]
        if entry["id"] not in written
    ]
    document["annotations"] += extras["without_points"]
    write_atomically(exported, json.dumps(document).encode())
