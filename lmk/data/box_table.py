"""``boxes.csv``: the columns ``image, x0, y0, x1, y1``, 0-based, in any order and among any others."""

import csv
from pathlib import Path, PureWindowsPath

from lmk.data.images import SUFFIXES
from lmk.data.text import coordinate, match_key, read_lines
from lmk.errors import LmkError, require

_COLUMNS = ("image", "x0", "y0", "x1", "y1")


def read_box_table(path: Path) -> dict[str, list[float]]:
    """Each box, under the ``match_key`` of its image's name without the suffix."""
    try:
        return _read(path, read_lines(path))
    except csv.Error as error:
        raise LmkError(f"{path}: not a CSV table ({error})") from error


def _read(path: Path, lines: list[str]) -> dict[str, list[float]]:
    start, delimiter, header = _find_header(path, lines)
    columns = [header.index(name) for name in _COLUMNS]
    boxes: dict[str, list[float]] = {}
    rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    for row in rows:
        cells = [cell.strip() for cell in row]
        if not any(cells) or [cell.lower() for cell in cells] == header:
            continue
        place = f"{path}, line {start + rows.line_num}"
        require(
            len(cells) > max(columns) and not any(cells[len(header) :]),
            f"{place}: {len(cells)} values under {len(header)} columns; give one for each",
        )
        name, *corners = (cells[column] for column in columns)
        x0, y0, x1, y1 = box = [coordinate(corner, place) for corner in corners]
        require(x0 < x1 and y0 < y1, f"{place}: the box is empty or reversed; it needs x0 < x1 and y0 < y1")
        file = PureWindowsPath(name)
        key = match_key(file.stem if file.suffix.lower() in SUFFIXES else file.name)
        require(boxes.setdefault(key, box) == box, f"{place}: a second box for {name}; keep one")
    return boxes


def _find_header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Its line's number, the delimiter that it shows, and its cells."""
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t":
            cells = next(csv.reader([line.lower()], delimiter=delimiter, skipinitialspace=True), [])
            header = [cell.strip() for cell in cells]
            if all(header.count(name) == 1 for name in _COLUMNS):
                return number, delimiter, header
    raise LmkError(f"{path}: no header; its first row should be {','.join(_COLUMNS)}")
