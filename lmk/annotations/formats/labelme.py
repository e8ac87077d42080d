"""LabelMe's JSON, one file for each image. A ``group_id`` joins an instance's points and its rectangle."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from lmk.annotations.formats.records import EDGE, Details, LabelFile, Point, Record, with_points
from lmk.annotations.formats.text import coordinate, stated_size


def read(path: Path, document: dict[str, Any]) -> LabelFile:
    labels, place = LabelFile(path, origin=EDGE, box_origin=EDGE, per_image=True), str(path)
    groups, boxes = defaultdict[Any, list[tuple[str, Point]]](list), defaultdict[Any, list[list[float]]](list)
    for shape in document["shapes"]:
        kind, group = shape.get("shape_type") or "polygon", shape.get("group_id")
        points = [(coordinate(x, place), coordinate(y, place)) for x, y in shape["points"]]
        if kind in ("point", "points"):
            groups[group] += [(str(shape["label"]), point) for point in points]
        elif kind == "rectangle":
            xs, ys = zip(*points, strict=True)
            boxes[group].append([min(xs), min(ys), max(xs), max(ys)])
        else:
            labels.unread.add(f"{kind} shapes")
    details = Details(size=stated_size(document.get("imageHeight"), document.get("imageWidth")))
    for group, labelled in groups.items():
        box = boxes[group][0] if len(boxes[group]) == 1 else None
        labels.records.append(
            with_points(Record(place, str(document["imagePath"]), [], box, details=details), labelled)
        )
    return labels
