"""The entries of an opened COCO file that have no points to edit, such as crowds, so that an export keeps them."""

import json
from pathlib import Path
from typing import Any

from lmk.annotations.formats import coco
from lmk.annotations.formats.text import read_json
from lmk.annotations.image_finder import find_images
from lmk.io.files import write_atomically
from lmk.labelling.filed_images import FiledImage
from lmk.labelling.project import LabelProject, relative_name


def coco_extras(source: Path, project: LabelProject, filed: dict[int, FiledImage]) -> dict[str, Any]:
    """What ``CocoNumbering`` needs, with every image's path and the annotations that the reader passes over."""
    document = read_json(source)
    entries, annotations = document["images"], document["annotations"]
    paths = (image.parent.resolve() / image.name for image in find_images(source, coco.list_images(source, document)))
    names = [relative_name(path, project.folder) for path in paths]
    with project.store.transaction() as tables:
        unlabelled = {name: image for name, image in tables.present().items() if image not in filed}
    labelled = {each.written: image for image, each in filed.items()}
    ours = {
        str(image): entry
        for name, entry in zip(names, entries, strict=True)
        if (image := labelled.get(str(entry["file_name"])) or unlabelled.get(name))
    }
    return {
        "document": {key: value for key, value in document.items() if key not in ("images", "annotations")},
        "images": ours,
        "category": next(each.get("category_id", 1) for each in annotations if coco.has_points(each)),
        "largest_id": max((each["id"] for each in entries + annotations if type(each.get("id")) is int), default=0),
        "all_images": [entry | {"file_name": name} for name, entry in zip(names, entries, strict=True)],
        "without_points": [each for each in annotations if not coco.has_points(each)],
    }


def restore_coco_extras(exported: Path, project: LabelProject, extras: dict[str, Any]) -> None:
    """An image that has been renamed gets its new name, and one that has gone gives up a name that another has now."""
    document = json.loads(exported.read_bytes())
    with project.store.transaction() as tables:
        present = tables.present()
    now = {
        extras["images"][str(image)]["id"]: name for name, image in present.items() if str(image) in extras["images"]
    }
    gone = {entry["id"] for entry in extras["images"].values()} - now.keys()
    passed_over = {entry["id"] for entry in document["images"]}
    passed_over |= {
        entry["id"] for entry in extras["all_images"] if entry["id"] in gone and entry["file_name"] in present
    }
    document["images"] += [
        entry | {"file_name": relative_name(project.folder / now.get(entry["id"], entry["file_name"]), exported.parent)}
        for entry in extras["all_images"]
        if entry["id"] not in passed_over
    ]
    listed = {entry["id"] for entry in document["images"]}
    document["annotations"] += [each for each in extras["without_points"] if each["image_id"] in listed]
    write_atomically(exported, json.dumps(document).encode())
