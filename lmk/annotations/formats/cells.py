"""The cells of a table as spreadsheets save it, and text that they must not run."""

import csv
import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from lmk.annotations.formats.text import NUMBER, coordinate, plain_spaces
from lmk.errors import LmkError

T = TypeVar("T")

FORMULA = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet would run a cell that starts with one
_EMPTY = frozenset({"", ".", "na", "n/a", "#n/a", "null", "none", "missing", "-", "?"})
_NEEDS_QUOTES = re.compile(r'[,"\r\n]')
_TITLE_LINES = 100
_GROUPED = re.compile(r"-?[1-9]\d{0,2},\d{3}")
_THOUSANDS = re.compile(r"-?[1-9]([.,])\d{3}")  # from ten thousand on, it is no place in an image


@dataclass(frozen=True)
class Table:
    path: Path
    lines: list[str]
    start: int  # the header's line, from 0
    delimiter: str

    @classmethod
    def find(
        cls, path: Path, lines: list[str], understand: Callable[[list[str]], T | None]
    ) -> tuple["Table", T] | None:
        """From the first line whose cells, parted one way or another, ``understand`` makes something of."""
        for start in range(min(len(lines), _TITLE_LINES)):
            for delimiter in sorted(",;\t", key=lambda each: (each == ",", -lines[start].count(each))):
                try:  # a quoted cell may run on over further lines
                    cells = _stripped(next(_reader(lines[start : start + _TITLE_LINES], delimiter)))
                except csv.Error:
                    continue
                if len(cells) > 1 and (header := understand(cells)) is not None:
                    return cls(path, lines, start, delimiter), header
        return None

    def rows(self) -> Iterator[tuple[str, list[str]]]:
        """The header and each row that is not empty, with its place."""
        reader, name = _reader(self.lines[self.start :], self.delimiter), str(self.path)
        try:
            for row in reader:
                if any(cells := _stripped(row)):
                    yield f"{name}, line {self.start + reader.line_num}", cells
        except csv.Error as error:
            raise LmkError(f"{self.path}, line {self.start + reader.line_num}: not a CSV table ({error})") from error

    def body(self, headers: int = 1) -> Iterator[tuple[str, list[str]]]:
        """The rows under the header, each as wide as it is. A header that comes again is passed over."""
        rows = self.rows()
        heads = [cells for _, (_, cells) in zip(range(headers), rows, strict=False)]
        width = len(heads[0]) if heads else 0
        least = max(index for index, cell in enumerate(heads[-1]) if cell) + 1 if heads else 0
        for place, cells in rows:
            width = width or len(cells)
            if len(cells) < (least or width) or any(cells[width:]):
                raise LmkError(f"{place}: {len(cells)} values under {width} columns; give one for each")
            if cells not in heads:
                yield place, cells + [""] * (width - len(cells))

    def number(self, cell: str, place: str) -> float:
        if cell[-4:-3] in (".", ",") and self._may_be_thousands(cell):
            cure = "save the numbers with a decimal point, and no mark for thousands"
            raise LmkError(f"{place}: {cell!r} may be thousands or a decimal; {cure}")
        return math.nan if cell.lower() in _EMPTY else coordinate(cell, place)

    def _may_be_thousands(self, cell: str) -> bool:
        if self.delimiter == "," and _GROUPED.fullmatch(cell):
            return True
        if not (match := _THOUSANDS.fullmatch(cell)):
            return False
        marks = self._decimal_marks
        return "," not in marks if match[1] == "," else marks == [","]

    @cached_property
    def _decimal_marks(self) -> list[str]:
        """Those that it shows in a number that leaves no doubt."""
        cells = [cell for _, row in self.rows() for cell in row if not _THOUSANDS.fullmatch(cell)]
        return [mark for mark in ".," if any(mark in cell and is_number(cell) for cell in cells)]

    def point(self, cells: list[str], columns: Sequence[int], place: str) -> tuple[float, float]:
        return self.number(cells[columns[0]], place), self.number(cells[columns[1]], place)


def _reader(lines: list[str], delimiter: str) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True)


def _stripped(row: list[str]) -> list[str]:
    return [(cell if cell.isascii() else plain_spaces(cell)).strip() for cell in row]


def is_number(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell))


def csv_line(cells: Iterable[object]) -> str:
    r"""Python's own writer leaves a carriage return unquoted unless it ends lines with one. None and NaN are empty.

    >>> csv_line(["a\rb", "c", 1.5, None, math.nan])
    '"a\rb",c,1.5,,\n'
    """
    return ",".join(map(_written, cells)) + "\n"


def _written(cell: object) -> str:
    if isinstance(cell, str):
        return '"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES.search(cell) else cell
    return "" if cell is None or cell != cell else str(cell)


def as_text(cell: str) -> str:
    """Spreadsheets take an apostrophe to mean that text follows.

    >>> as_text("=1+1"), from_text(as_text("=1+1"))
    ("'=1+1", '=1+1')
    """
    return "'" * cell.lstrip("'").startswith(FORMULA) + cell


def from_text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell.lstrip("'").startswith(FORMULA) else cell
