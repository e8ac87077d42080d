"""The errors that a model can be expected to make on new images, as its ``origin`` records them."""

import math
from typing import Any

from lmk.metrics import is_fraction
from lmk.workflows.scoring import Scored


def expectation(held_out: Scored, stretch_of_time: bool) -> dict[str, Any]:
    """In the labels' own unit of length, or else in pixels."""
    measured = not is_fraction(held_out.normaliser.name) and held_out.normaliser.name != "pixels"
    result = held_out.result if measured else held_out.in_pixels
    errors = map(_rounded, result.point_errors.tolist())
    return {
        "unit": result.normaliser if measured else "px",
        "mean_error": _rounded(result.mean_error),
        "landmarks": dict(zip(held_out.data.scheme.names, errors, strict=True)),
        "count": result.count,
        "stretch_of_time": stretch_of_time,
    }


def _rounded(error: float) -> float | None:
    """None for a landmark that no held-out instance has. JSON has no NaN."""
    return float(f"{error:.3g}") if math.isfinite(error) else None
