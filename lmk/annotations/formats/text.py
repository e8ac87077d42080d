"""What the readers of text formats share."""

import io
import json
import math
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any
from xml.etree.ElementTree import Element, ParseError

from lmk.errors import LmkError, require
from lmk_runtime.images import SUFFIXES

MAX_BYTES = 512 << 20
MAX_DEPTH = 100
NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan", re.IGNORECASE | re.ASCII)
_PLAIN_NUMBER = re.compile(r"-?[0-9]{1,9}(?:\.[0-9]{,50})?")
_SPACES = dict.fromkeys([*range(32), 0xA0, 0x202F], " ")
_LONGEST_NUMBER = 64
_LARGEST = 1e9
_ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


def read_text(path: Path) -> str:
    """Every line ends in a line feed."""
    return re.sub("\r\n?", "\n", _decoded(path))


def read_lines(path: Path) -> list[str]:
    """With their own ends, which a table's quoted cell may hold."""
    return list(io.StringIO(_decoded(path), newline=""))


def _decoded(path: Path) -> str:
    """From UTF-8, UTF-16 with its mark, or Windows' own encoding."""
    from charset_normalizer import from_path

    try:
        require(path.stat().st_size <= MAX_BYTES, f"{path}: larger than the limit of {MAX_BYTES >> 20} MB; split it")
        # One sample of one byte, and no limit on its oddity: labels are no prose, so only the encoding's fit counts.
        text = str(from_path(path, 1, 1, math.inf, _ENCODINGS, preemptive_behaviour=False).best())
    except OSError as error:
        raise LmkError(f"{path}: cannot read it ({error.strerror})") from error
    require("\0" not in text, f"{path}: not a text file; save it as UTF-8 text")
    return text


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise LmkError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}); export it again") from error
    except (RecursionError, ValueError) as error:
        raise LmkError(f"{path}: its nesting or a number is past any annotation file's; export it again") from error


def read_yaml(path: Path) -> Any:
    """Every value stays text: a landmark may be called No."""
    import yaml

    try:
        return yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise LmkError(f"{path}: not valid YAML ({' '.join(str(error).split())[:160]})") from error


def parse_xml(path: Path, text: str) -> Element:
    from defusedxml import DefusedXmlException, ElementTree

    try:
        root = ElementTree.fromstring(text.lstrip())
    except DefusedXmlException as error:
        raise LmkError(f"{path}: it declares XML entities, which lmk never expands; remove its DOCTYPE") from error
    except ParseError as error:
        raise LmkError(f"{path}: not valid XML ({error}); export it again") from error
    level = [root]
    for _ in range(MAX_DEPTH):
        level = [child for element in level for child in element]
    require(not level, f"{path}: nested deeper than the limit of {MAX_DEPTH}; export it again")
    return root


@contextmanager
def expecting(path: Path, kind: str) -> Iterator[None]:
    """A reader takes for granted what its format's specification promises. Here a broken promise gets its message."""
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:80]
        raise LmkError(f"{path}: not as {kind} files are ({cause}); export it again") from error


def coordinate(value: str | float, place: str) -> float:
    """A number with a decimal point or a decimal comma, or NaN.

    >>> coordinate("12,5", "line 1")
    12.5
    """
    text = str(value)
    if _PLAIN_NUMBER.fullmatch(text):  # as nearly all are, and a large file has millions
        return float(text)
    text = text.strip().replace("−", "-")
    if len(text) <= _LONGEST_NUMBER and NUMBER.fullmatch(text):
        number = float(text.replace(",", "."))
        if not abs(number) > _LARGEST:
            return number
    raise LmkError(f"{place}: {text[:30]!r} is not a coordinate; write a plain number, such as 12.5")


def number_fields(line: str) -> list[str]:
    """A comma parts the numbers unless a space or a semicolon already does: then it is a decimal comma."""
    fields = [field for part in line.replace(";", " ").split() if (field := part.strip(","))]
    return fields[0].split(",") if len(fields) == 1 else fields


def stated_size(height: Any, width: Any) -> tuple[int, int] | None:
    return (int(float(height)), int(float(width))) if height and width and float(height) > 0 < float(width) else None


def is_image_name(text: str) -> bool:
    return PureWindowsPath(text).suffix.lower() in SUFFIXES


def plain_spaces(text: str) -> str:
    return text.replace("\xa0", " ").replace("\u202f", " ")


def match_key(name: str) -> str:
    """Equal for file names that differ only in case, in their kind of white space, or in how accents are stored."""
    return unicodedata.normalize("NFC", name).translate(_SPACES).casefold()


def natural_order(name: str) -> list[str | int]:
    """So that img9 comes before img10.

    >>> sorted(["img10.png", "img9.png"], key=natural_order)
    ['img9.png', 'img10.png']
    """
    return [int(part) if number % 2 else part for number, part in enumerate(re.split(r"([0-9]{1,18})", name))]
