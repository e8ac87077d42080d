"""Label Studio's JSON. Coordinates are percentages, and a point's parent or relation names its rectangle."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from lmk.annotations.formats.records import EDGE, Details, LabelFile, Point, Record, enclosing_box, with_points
from lmk.annotations.formats.text import coordinate, stated_size


def read(path: Path, tasks: list[dict[str, Any]]) -> LabelFile:
    labels = LabelFile(path, origin=EDGE, box_origin=EDGE)
    for number, task in enumerate(tasks):
        kept = [each for each in task["annotations"] if not each.get("was_cancelled") and each["result"]]
        labels.unread |= {"all but each task's last annotation"} if len(kept) > 1 else set()
        if kept:
            labels.records += _records(
                f"{path}, task {task.get('id', number)}", _image(task), kept[-1]["result"], labels
            )
    return labels


def _image(task: dict[str, Any]) -> str:
    """From an address such as ``/data/upload/3/a.jpg`` or ``/data/local-files/?d=photos/a.jpg``."""
    data = task["data"]
    address = (
        data.get("image") or data.get("img") or next(value for value in [*data.values(), ""] if isinstance(value, str))
    )
    return unquote(re.sub(r"^.*\?d=|\?.*$", "", address))


def _records(place: str, image: str, results: list[dict[str, Any]], labels: LabelFile) -> list[Record]:
    def pixels(result: dict[str, Any], across: str, down: str) -> Point:
        x, y = (coordinate(result["value"][key], place) for key in (across, down))
        return x * float(result["original_width"]) / 100, y * float(result["original_height"]) / 100

    boxes, parents, groups = {}, dict[Any, Any](), defaultdict[Any, list[tuple[str, Point]]](list)
    named = {each["id"]: each["value"]["labels"] for each in results if each["type"] == "labels"}
    for result in results:
        if result["type"] in ("rectangle", "rectanglelabels"):
            (x, y), (width, height) = pixels(result, "x", "y"), pixels(result, "width", "height")
            degrees = coordinate(result["value"].get("rotation") or 0, place)  # about its first corner
            boxes[result["id"]] = enclosing_box([x, y, x + width, y + height], degrees, (x, y))
            named[result["id"]] = result["value"].get("rectanglelabels") or named.get(result["id"])
    for result in results:
        if result["type"] == "relation":
            ends = result["from_id"], result["to_id"]
            parents |= {point: box for point, box in (ends, ends[::-1]) if box in boxes}
    size = None
    for result in results:
        if result["type"] in ("keypoint", "keypointlabels"):
            label = (result["value"].get("keypointlabels") or named.get(result.get("id")) or ["point"])[0]
            only = next(iter(boxes)) if len(boxes) == 1 else None
            parent = result.get("parentID") or parents.get(result.get("id"), only)
            groups[parent].append((str(label), pixels(result, "x", "y")))
            size = stated_size(result["original_height"], result["original_width"])
        elif result["type"] not in ("rectangle", "rectanglelabels", "relation", "labels"):
            labels.unread.add(f"{result['type']} results")
    categories = {key: str(named[key][0]) for key in boxes if named[key]}
    return [
        with_points(
            Record(place, image, [], boxes.get(key), details=Details(size=size, category=categories.get(key))), each
        )
        for key, each in groups.items()
    ]
