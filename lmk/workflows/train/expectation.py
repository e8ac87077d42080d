"""The errors that a model can be expected to make on new images, as its ``origin`` records them."""

import math
from dataclasses import replace
from typing import Any

from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.geometry import box_side
from lmk.metrics import is_fraction
from lmk.training.examples import Examples
from lmk.workflows.evaluate.scoring import Scored, normaliser_for

_POOR, _POOR_BY_DISTANCE = 0.02, 0.08  # of the specimen's size; of a scheme's own distance, such as between the eyes
_FEW = 100  # instances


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
    pixels = held_out.in_pixels.mean_error if out_of_fold_errors is None else float(out_of_fold_errors.nanmean())
    errors = map(_rounded, result.point_errors.tolist())
    return {
        "unit": result.normaliser if measured else "px",
        "mean_error": _rounded(result.mean_error),
        "landmarks": dict(zip(held_out.data.scheme.names, errors, strict=True)),
        "count": result.count,
        "cross_validated": out_of_fold_errors is not None,
        "stretch_of_time": examples.grouped.has_video,
    } | ({"advice": _advice(examples)} if model == "linear" and _is_poor(pixels, data, examples) else {})


def _is_poor(error: float, data: Annotations, examples: Examples) -> bool:
    """Of a mean error in pixels."""
    if data.scheme.distances:
        return error > _POOR_BY_DISTANCE * float(examples.units.median())
    spans = (examples.points.amax(1) - examples.points.amin(1)).amax(1)
    return error > _POOR * float((spans if examples.aligns else box_side(examples.boxes)).median())


def _advice(examples: Examples) -> str:
    """For when the default model does badly."""
    model = "model=unet, which does better on animals and wherever limbs move"
    if not (examples.crowded or examples.grouped.has_video):
        model += ", model=deep, which does better where specimens differ much"
    elif examples.boxed and len(examples.boxes) >= 3 * _FEW:
        model += ", model=fast"
    more = ", label more images" * (len(examples.boxes) < _FEW)
    return (
        f"That error is large for specimens of this size. Try {model}, or model=auto, which compares the models. "
        f"Also look for mistakes with lmk check{more}, and see the worst images among the run's pictures."
    )


def _rounded(error: float) -> float | None:
    """None for a landmark that no held-out instance has. JSON has no NaN."""
    return float(f"{error:.3g}") if math.isfinite(error) else None
