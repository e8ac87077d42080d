"""Results as text."""

import math
from collections.abc import Iterable, Sequence

from lmk.metrics import Evaluation, error_name, is_fraction


def in_units(error: float, normaliser: str) -> str:
    """As people quote it.

    >>> in_units(0.04123, "outer_corners"), in_units(1.5, "mm")
    ('4.12%', '1.50 mm')
    """
    if math.isnan(error):  # nothing was found
        return "none"
    return (
        f"{error:.2%}" if is_fraction(normaliser) else f"{error:{'.2f' if abs(error) >= 0.5 else '.3g'}} {normaliser}"
    )


def with_pixels(error: float, normaliser: str, pixels: float) -> str:
    """The same error both ways.

    >>> with_pixels(1.5, "mm", 5), with_pixels(5, "pixels", 5)
    ('1.50 mm (5.00 px)', '5.00 pixels')
    """
    return in_units(error, normaliser) + f" ({pixels:.2f} px)" * (normaliser != "pixels" and not math.isnan(error))


def error_heading(results: Iterable[Evaluation]) -> str:
    """Of a column of mean errors."""
    names = {error_name(result.normaliser) for result in results}
    return names.pop() if len(names) == 1 else "mean error"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
