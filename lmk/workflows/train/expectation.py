"""The errors that a model can be expected to make on new images, as its ``origin`` records them."""

import math
from dataclasses import replace
from typing import Any

from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.metrics import is_fraction
from lmk.training.examples import Examples
from lmk.workflows.evaluate.scoring import Scored, normaliser_for


def expectation(
    held_out: Scored, data: Annotations, out_of_fold_errors: Tensor | None, examples: Examples, model: str
) -> dict[str, Any]:
    """In the labels' own unit of length, or else in pixels.

    Args:
        out_of_fold_errors: ``(N, K)`` in pixels, on all the training data. They take the place of the held-out ones.
    """
    name = held_out.normaliser.name
    measured = not is_fraction(name) and name != "pixels"
    result = held_out.result if measured else held_out.in_pixels
    if out_of_fold_errors is not None:
        lengths = normaliser_for(data, data.scheme, name if measured else "pixels", None).lengths
        result = replace(result, errors=out_of_fold_errors / lengths[:, None])
    errors = map(_rounded, result.point_errors.tolist())
    return {
        "unit": result.normaliser if measured else "px",
        "mean_error": _rounded(result.mean_error),
        "landmarks": dict(zip(held_out.data.scheme.names, errors, strict=True)),
        "count": result.count,
        "cross_validated": out_of_fold_errors is not None,
        "stretch_of_time": examples.grouped.has_video,
    }


def _rounded(error: float) -> float | None:
    """None for a landmark that no held-out instance has. JSON has no NaN."""
    return float(f"{error:.3g}") if math.isfinite(error) else None
