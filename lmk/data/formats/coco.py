"""COCO keypoints."""

import json
import math
import shutil
from collections.abc import Iterable, Iterator
from itertools import pairwise
from tempfile import TemporaryFile
from typing import Any, TextIO

from lmk.data.formats.sheet import Sheet, rounded
from lmk.scheme import Scheme


def write(sheets: Iterable[Sheet], scheme: Scheme, file: TextIO) -> None:
    """A video has an entry in ``images`` for each frame."""
    skeleton = [[a + 1, b + 1] for outline in scheme.outlines for a, b in pairwise(outline)]
    category = {"id": 1, "name": "object", "supercategory": "object", "keypoints": scheme.names, "skeleton": skeleton}
    file.write(f'{{"info": {{}}, "licenses": [],\n"categories": [{json.dumps(category)}],\n"images": [')
    with TemporaryFile("w+", encoding="utf-8") as annotations:  # they follow all the images, and must not be held
        count = 0
        for number, sheet in enumerate(sheets, 1):
            image = {"id": number, "file_name": sheet.image, "height": sheet.size[0], "width": sheet.size[1]}
            file.write("," * (number > 1) + "\n" + json.dumps(image | _moment(sheet)))
            for entry in _annotations(sheet):
                count += 1
                annotations.write("," * (count > 1) + "\n" + json.dumps({"id": count, "image_id": number, **entry}))
        file.write('],\n"annotations": [')
        annotations.seek(0)
        shutil.copyfileobj(annotations, file)
    file.write("]}\n")


def _moment(sheet: Sheet) -> dict[str, Any]:
    return {} if sheet.time is None else {"frame": sheet.frame, "time": round(sheet.time, 6)}


def _annotations(sheet: Sheet) -> Iterator[dict[str, Any]]:
    for row, (points, (x0, y0, x1, y1)) in enumerate(zip(rounded(sheet.points), rounded(sheet.boxes), strict=True)):
        width, height = round(x1 - x0, 3), round(y1 - y0, 3)
        entry = {"category_id": 1, "iscrowd": 0, "bbox": [x0, y0, width, height], "area": round(width * height, 3)}
        triples = [[0, 0, 0] if math.isnan(x) else [x, y, 2] for x, y in points]
        entry |= {"num_keypoints": sum(triple[2] > 0 for triple in triples)}
        entry |= {"keypoints": [value for triple in triples for value in triple]}
        if sheet.scores[row].isfinite():
            entry |= {"score": rounded(sheet.scores[row], 5), "expected_errors": rounded(sheet.expected_errors[row])}
        yield entry | _moment(sheet) | ({} if sheet.ids is None else {"track_id": int(sheet.ids[row])})
