"""COCO keypoints. A point's third number is 0 if it is unlabelled, 1 if it is hidden, and 2 if it shows.

Its points are the indices of pixels, and its boxes count from the image's edge, which is how Detectron2 reads them.
"""

import json
import math
import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, TextIO

import numpy as np

from lmk.annotations.formats.instances import DEFAULT_CATEGORY, Header, Instances, rounded
from lmk.annotations.formats.records import EDGE, MISSING, CocoEntries, Details, LabelFile, Record
from lmk.annotations.formats.text import coordinate, stated_size
from lmk.errors import require
from lmk.scheme import Curve

_SCALES = {"mm": "pixel_size", "scale_units": "units_per_pixel"}  # "scale" means a box's size to other tools
# An annotation's other fields are kept as they are.
_READ = "keypoints", "num_keypoints", "bbox", "image_id", "model_placed", "individual", *_SCALES.values()


def read(path: Path, document: dict[str, Any]) -> LabelFile:
    images, labels = {image["id"]: image for image in document["images"]}, LabelFile(path, box_origin=EDGE)
    require(len(images) == len(document["images"]), f"{path}: two images have the same id; export the file again")
    rest, used = _without(document, "images", "annotations"), set()
    categories = {each.get("id"): each for each in document.get("categories", [])}
    names = {
        key: str(each["name"]) for key, each in categories.items() if each.get("name") not in (None, DEFAULT_CATEGORY)
    }
    labels.unit = "mm" if any(_SCALES["mm"] in entry for entry in document["annotations"]) else labels.unit
    scale_key = _SCALES[labels.unit]
    for number, entry in enumerate(document["annotations"]):
        place = f"{path}, annotation {entry.get('id', number)}"
        values = [coordinate(value, place) for value in entry.get("keypoints") or []]
        require(len(values) % 3 == 0, f"{place}: {len(values)} keypoint values, where each point has three")
        require(entry["image_id"] in images, f"{place}: no image has its image_id; export the file again")
        triples = list(zip(values[::3], values[1::3], values[2::3], strict=True))
        if not has_points(entry):
            labels.unread.add("crowds, and instances with no points")
            continue
        image, box = images[entry["image_id"]], [coordinate(value, place) for value in entry.get("bbox") or []]
        corners = [box[0], box[1], box[0] + box[2], box[1] + box[3]] if box and min(box[2:4]) > 0 else None
        details = Details(
            size=stated_size(image.get("height"), image.get("width")),
            occluded=tuple(index for index, triple in enumerate(triples) if triple[2] == 1),
            category=names.get(entry.get("category_id")),
            coco=CocoEntries(rest, image, _without(entry, *_READ)),
            model_placed=entry.get("model_placed", "expected_errors" in entry) is True,
            individual=None if entry.get("individual") is None else str(entry["individual"]),
        )
        points = [(x, y) if shown > 0 else MISSING for x, y, shown in triples]
        scale = math.nan if entry.get(scale_key) is None else coordinate(entry[scale_key], place)
        require(not scale <= 0, f"{place}: its {scale_key} is not above 0; correct it, or remove it")
        labels.records.append(Record(place, str(image["file_name"]), points, corners, scale, details))
        used.add(entry.get("category_id"))
    if len({record.image for record in labels.records}) < len({str(each["file_name"]) for each in images.values()}):
        labels.unread.add("images with no instances")

    skeletons = [each for key, each in categories.items() if key in used and each.get("keypoints")]
    kinds = {tuple(map(str, each["keypoints"])) for each in skeletons}
    require(len(kinds) <= 1, f"{path}: its categories have different keypoints; export one category at a time")
    if skeletons:
        labels.names = list(kinds.pop())
        edges = [[int(end) for end in edge] for edge in skeletons[0].get("skeleton") or []]
        first = min((end for edge in edges for end in edge), default=1) > 0  # some tools count from 0
        labels.outlines = _chains([[end - first for end in edge] for edge in edges if len(edge) == 2])
        labels.curves = [Curve(**each) for each in skeletons[0].get("curves") or []]
    return labels


def has_points(annotation: dict[str, Any]) -> bool:
    """A crowd's do not count."""
    visibilities = (coordinate(value, "") for value in (annotation.get("keypoints") or [])[2::3])
    return not float(annotation.get("iscrowd") or 0) and any(shown > 0 for shown in visibilities)


def list_images(path: Path, document: dict[str, Any]) -> list[Record]:
    """For predictions that share the file's ids, so that pycocotools can score them against it."""
    rest, categories = _without(document, "images", "annotations"), document.get("categories") or [{"id": 1}]
    category = {"category_id": next((each for each in categories if each.get("keypoints")), categories[0])["id"]}
    rest["categories"] = [
        {"name": DEFAULT_CATEGORY} | each for each in categories if each["id"] == category["category_id"]
    ]
    return [
        Record(str(path), str(image["file_name"]), [], details=Details(coco=CocoEntries(rest, image, category)))
        for image in document["images"]
    ]


def ids_can_stay(details: Sequence[Details]) -> bool:
    """Those of two files may clash, and so do those of an instance that is there twice."""
    entries = [each.coco for each in details if each.coco]
    ids = [repr(each.annotation["id"]) for each in entries if "id" in each.annotation]
    one_file = len(entries) == len(details) and len({id(each.document) for each in entries}) == 1
    return one_file and len(ids) in (0, len(entries)) and len(set(ids)) == len(ids)


def _without(entry: dict[str, Any], *keys: str) -> dict[str, Any]:
    return {key: value for key, value in entry.items() if key not in keys}


def _chains(edges: list[list[int]]) -> list[list[int]]:
    chains: list[list[int]] = []
    for start, end in edges:
        if chains and chains[-1][-1] == start:
            chains[-1].append(end)
        else:
            chains.append([start, end])
    return chains


def write(images: Iterable[Instances], header: Header, file: TextIO) -> None:
    """A video has an entry in ``images`` for each frame."""
    ids, taken, numbers, spare = dict[Path | None, Any](), set[str](), count(1), count(1)
    source, used = dict[str, Any](), set[str]()
    file.write('{"images": [')
    with TemporaryFile("w+", encoding="utf-8") as annotations:  # they follow all the images, and must not be held
        for instances in images:
            entries = instances.details[0].coco if instances.details else None
            source = entries.document if entries else source
            if instances.image not in ids or instances.frame is not None:
                image_id = entries.image["id"] if entries else _id_in_name(instances) if header.predicted else None
                while image_id is None or repr(image_id) in taken:
                    image_id = next(spare)
                image = {**(entries.image if entries else {}), "id": image_id, **instances.moment()}
                image |= {"file_name": header.name(instances.image)}
                image |= zip(("height", "width"), instances.size or (), strict=False)
                file.write("," * bool(ids) + "\n" + json.dumps(image))
                ids[instances.image] = image_id
                taken.add(repr(image_id))
            for entry in _annotations(instances, header):
                entry = {"id": (number := next(numbers)), "image_id": ids[instances.image], **entry}
                annotations.write("," * (number > 1) + "\n" + json.dumps(entry))
                used.add(repr(entry["category_id"]))
        file.write('],\n"annotations": [')
        annotations.seek(0)
        shutil.copyfileobj(annotations, file)
    skeleton = [[a + 1, b + 1] for outline in header.scheme.outlines for a, b in pairwise(outline)]
    points = {"keypoints": header.scheme.names, "skeleton": skeleton} | header.curves()
    ours = [{"id": k, "name": name, "supercategory": name, **points} for k, name in enumerate(header.categories, 1)]
    theirs = [each | points if repr(each.get("id")) in used else each for each in source.get("categories", [])]
    file.write("],\n" + json.dumps({"info": {}, "licenses": [], **source, "categories": theirs or ours})[1:] + "\n")


def _id_in_name(instances: Instances) -> int | None:
    """COCO names each image after its id."""
    number = re.fullmatch(r"(?:COCO_\w+_)?([0-9]{1,15})", instances.image.stem if instances.image else "")
    return int(number[1]) if number and instances.frame is None else None


def _annotations(instances: Instances, header: Header) -> Iterator[dict[str, Any]]:
    boxes = instances.some_boxes() + EDGE
    boxes[:, 2:] -= boxes[:, :2]
    for row, (points, box) in enumerate(zip(rounded(instances.points), rounded(boxes), strict=True)):
        details, box = instances.details[row], [round(value, 4) for value in box]
        entry = {"category_id": header.category_of(details) + 1, "iscrowd": 0, "area": round(box[2] * box[3], 3)}
        entry |= details.coco.annotation if details.coco else {}
        entry |= {"model_placed": True} if header.placed_by_model(details) else {}
        entry |= {"individual": details.individual} if details.individual else {}
        if header.unit and not math.isnan(instances.scales[row]):
            entry[_SCALES[header.unit]] = instances.scales[row]
        hidden = set(details.occluded)
        triples = [[0, 0, 0] if math.isnan(x) else [x, y, 2 - (k in hidden)] for k, (x, y) in enumerate(points)]
        entry |= {"bbox": box, "num_keypoints": sum(triple[2] > 0 for triple in triples)}
        entry |= {"keypoints": [value for triple in triples for value in triple]}
        entry |= {"score": 1.0} if header.predicted else {}  # pycocotools needs one, even of a model that gives none
        estimates = instances.scores, instances.expected_errors, instances.visibility, instances.depths
        for key, values in zip(("score", "expected_errors", "visibility", "depths"), estimates, strict=True):
            if values is not None and np.isfinite(values[row]).all():
                entry[key] = rounded(values[row])
        if instances.measures is not None:
            measures = zip(header.measures, rounded(instances.measures[row].astype(np.float32)), strict=True)
            entry |= {name: value for name, value in measures if math.isfinite(value)}
        if instances.measurements is not None:  # apart, since one may be named area
            named = zip(header.measurements, rounded(instances.measurements[row].astype(np.float32)), strict=True)
            entry["measurements"] = {"unit": instances.unit} | {
                name: each for name, each in named if math.isfinite(each)
            }
        yield entry | instances.moment() | ({} if instances.ids is None else {"track_id": int(instances.ids[row])})
