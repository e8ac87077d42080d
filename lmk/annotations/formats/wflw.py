"""WFLW's lists. A line has 98 points, then a box and six attributes unless it is a test subset's, and the image."""

import re
from collections.abc import Sequence
from pathlib import Path

from lmk.annotations.face_schemes import FACE98
from lmk.annotations.formats.records import LabelFile, Record
from lmk.annotations.formats.text import coordinate
from lmk.errors import require

_VALUES, _BOX, _ATTRIBUTES = 2 * 98, 4, 6
_NUMBERS = re.compile(r"(?:[-+]?[0-9.]{1,30}(?:[eE][-+]?[0-9]{1,3})?[ \t]++){,300}")


def is_list(lines: Sequence[str]) -> bool:
    values, image = _fields(next((line for line in lines if line.strip()), ""))
    return len(values) in (_VALUES, _VALUES + _BOX + _ATTRIBUTES) and bool(image)


def read(path: Path, lines: Sequence[str]) -> LabelFile:
    labels, top = LabelFile(path, [], list(FACE98.names)), path.resolve().parents[:3]
    images = next((folder / "WFLW_images" for folder in top if (folder / "WFLW_images").is_dir()), Path())
    for number, line in enumerate(lines, 1):
        if line.strip():
            place, (fields, image) = f"{path}, line {number}", _fields(line)
            sound = len(fields) in (_VALUES, _VALUES + _BOX + _ATTRIBUTES) and image
            require(sound, f"{place}: {len(fields)} numbers, where WFLW has 196 or 206 and then an image; correct it")
            values = [coordinate(field, place) for field in fields]
            points = list(zip(values[:_VALUES:2], values[1:_VALUES:2], strict=True))
            labels.records.append(Record(place, str(images / image), points, values[_VALUES:][:_BOX] or None))
            labels.unread |= {"attributes"} if values[_VALUES:] else set()
    return labels


def _fields(line: str) -> tuple[list[str], str]:
    numbers = _NUMBERS.match(line := line.strip())
    assert numbers
    return numbers[0].split(), line[numbers.end() :]
