"""What the readers of text formats share."""

import re
import unicodedata
from pathlib import Path

from lmk.errors import LmkError, require

MAX_BYTES = 64 << 20
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan", re.IGNORECASE | re.ASCII)
_LONGEST_NUMBER = 64
_LARGEST = 1e9


def read_lines(path: Path) -> list[str]:
    try:
        require(path.stat().st_size <= MAX_BYTES, f"{path}: larger than the limit of {MAX_BYTES >> 20} MB; split it")
        return path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise LmkError(f"{path}: not UTF-8 text (byte {error.start}); save it as UTF-8") from error
    except OSError as error:
        raise LmkError(f"{path}: cannot read it ({error.strerror})") from error


def coordinate(text: str, place: str) -> float:
    """A number with a decimal point or a decimal comma, or NaN.

    >>> coordinate("12,5", "line 1")
    12.5
    """
    text = text.strip().replace("−", "-")
    if len(text) <= _LONGEST_NUMBER and _NUMBER.fullmatch(text):
        value = float(text.replace(",", "."))
        if not abs(value) > _LARGEST:
            return value
    raise LmkError(f"{place}: {text[:30]!r} is not a coordinate; write a plain number, such as 12.5")


def match_key(name: str) -> str:
    """Equal for file names that differ only in case, or in how accents are stored."""
    return unicodedata.normalize("NFC", name).casefold()
