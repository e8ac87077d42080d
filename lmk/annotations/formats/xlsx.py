"""Excel's workbooks. Each worksheet becomes the lines of a table with tabs, one for each row."""

import warnings
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from lmk.annotations.formats.text import MAX_BYTES
from lmk.errors import LmkError, require

_WIDEST_GAP = 64  # empty columns; a stray cell may lie thousands of them away
_MOST_CELLS, _MOST_ROWS = 50_000_000, 1 << 20

_Cells = dict[tuple[int, int], Any]  # by row and column, from 1


def read_worksheets(path: Path) -> dict[str, list[str]]:
    try:
        with ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        require(size <= MAX_BYTES, f"{path}: unpacked, larger than the limit of {MAX_BYTES >> 20} MB; split it")
        values, formulas = _cells(path, data_only=True), _cells(path, data_only=False)
    except LmkError:
        raise
    except Exception as error:  # openpyxl has no one class for a damaged file
        raise LmkError(f"{path}: cannot read it as an Excel workbook; save it again, as .xlsx or CSV") from error
    for name, cells in values.items():
        results = [cells.get(place) for place, formula in formulas[name].items() if cells.get(place) != formula]
        computed = not results or any(result is not None for result in results)
        require(computed, f"{path}: the formulas in {name!r} have no values yet; open it in Excel, and save it")
    return {name: _lines(cells, f"{path}, {name}") for name, cells in values.items()}


def _cells(path: Path, data_only: bool) -> dict[str, _Cells]:
    """Those that hold something. openpyxl's public readers pad each row up to its last formatted cell."""
    from openpyxl import load_workbook
    from openpyxl.worksheet._reader import WorkSheetParser

    found = {}
    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:  # of styles and other such features
        workbook = load_workbook(file, read_only=True)
        for sheet in workbook.worksheets:
            with sheet._get_source() as source:
                rows = WorkSheetParser(source, sheet._shared_strings, data_only, workbook.epoch, workbook._date_formats)
                cells = (cell for _, row in rows.parse() for cell in row if cell["value"] not in (None, ""))
                found[sheet.title] = {(cell["row"], cell["column"]): cell["value"] for cell in cells}
    return found


def _lines(cells: _Cells, place: str) -> list[str]:
    columns, rows = sorted({column for _, column in cells}), {row for row, _ in cells}
    steps = (min(column - before, _WIDEST_GAP) for before, column in pairwise([0, *columns]))
    places = dict(zip(columns, accumulate(steps), strict=True))
    width, height = max(places.values(), default=0), max(rows, default=0)
    fits = width * len(rows) <= _MOST_CELLS and height <= _MOST_ROWS
    require(fits, f"{place}: its table spans more than the limit of {_MOST_CELLS:,} cells; split it")
    texts = {row: [""] * width for row in rows}
    for (row, column), value in cells.items():
        texts[row][places[column] - 1] = '"' + str(value).replace('"', '""') + '"'
    return ["\t".join(texts.get(row, ())) for row in range(1, height + 1)]
