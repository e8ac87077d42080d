"""CVAT's XML for images: skeletons, or points that a ``group_id`` may join into instances."""

import os
from collections import defaultdict
from pathlib import Path
from xml.etree.ElementTree import Element

from lmk.annotations.formats.records import EDGE, MISSING, Details, LabelFile, Point, Record, enclosing_box, with_points
from lmk.annotations.formats.text import coordinate, stated_size
from lmk.errors import require


def read(path: Path, root: Element) -> LabelFile:
    require(root.find("track") is None, f"{path}: a video's tracks; export it as 'CVAT for images'")
    labels = LabelFile(path, origin=EDGE, box_origin=EDGE)
    subsets = {image.get("subset") for image in root.iter("image")}
    for image in root.iter("image"):
        name, subset = image.attrib["name"], image.get("subset")
        if subset and (len(subsets) > 1 or os.path.isdir(path.parent / "images" / subset)):
            name = f"images/{subset}/{name}"
        labels.records += _records(f"{path}, {name}", name, image, labels.unread)
    others = {".//image//attribute": "attributes", "meta//svg": "the skeletons' edges"}
    labels.unread |= {what for pattern, what in others.items() if root.find(pattern) is not None}
    return labels


def _records(place: str, name: str, image: Element, unread: set[str]) -> list[Record]:
    groups, boxes = defaultdict[str | None, list[Element]](list), defaultdict[str | None, list[Element]](list)
    instances: list[tuple[str | None, Element | None, list[Element]]] = []  # a group, a skeleton, its points
    for shape in image:
        group = shape.get("group_id") if shape.get("group_id") != "0" else None
        if shape.tag == "skeleton":
            instances.append((group, shape, shape.findall("points")))
        elif shape.tag in ("points", "box"):
            (groups if shape.tag == "points" else boxes)[group].append(shape)
        else:
            unread.add(f"{shape.tag} shapes")
    for group, shapes in groups.items():
        whole = all(";" in shape.attrib["points"] for shape in shapes)  # each holds all the points of an instance
        apart = whole and len({shape.get("label") for shape in shapes}) == 1
        instances += [(group, None, [shape]) for shape in shapes] if apart else [(group, None, shapes)]
    records, size = [], stated_size(image.get("height"), image.get("width"))
    for group, skeleton, shapes in instances:
        alone = len(boxes[group]) == 1 == sum(other == group for other, _, _ in instances)
        box = boxes[group].pop() if alone else None
        points = [(shape, pair) for shape in shapes for pair in _points(shape, len(shapes) > 1, place)]
        owners = [each for each in (skeleton, box) if each is not None]
        details = Details(
            size=size,
            occluded=tuple(k for k, (shape, _) in enumerate(points) if shape.get("occluded") == "1"),
            category=owners[0].get("label") if owners else None,
        )
        unread |= {"which instances are occluded" for owner in owners if owner.get("occluded") == "1"}
        corners = None if box is None else _corners(box, place)
        records.append(with_points(Record(place, name, [], corners, details=details), (pair for _, pair in points)))
    unread |= {"boxes that no group joins to an instance"} if any(boxes.values()) else set()
    return records


def _corners(box: Element, place: str) -> list[float]:
    x0, y0, x1, y1 = corners = [coordinate(box.attrib[key], place) for key in ("xtl", "ytl", "xbr", "ybr")]
    return enclosing_box(corners, coordinate(box.get("rotation", 0), place), ((x0 + x1) / 2, (y0 + y1) / 2))


def _points(shape: Element, among_others: bool, place: str) -> list[tuple[str, Point]]:
    pairs, label = [pair.split(",") for pair in shape.attrib["points"].split(";")], shape.attrib["label"]
    points = [
        MISSING if shape.get("outside") == "1" else (coordinate(x, place), coordinate(y, place)) for x, y in pairs
    ]
    numbered = among_others and len(points) > 1
    return [(f"{label}_{number}" if numbered else label, point) for number, point in enumerate(points, 1)]
