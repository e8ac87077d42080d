"""The values of a scheme's measurements, and the errors that the landmarks' expected errors lead to."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lmk_runtime.errors import require
from lmk_runtime.measurements import CENTROID_SIZE, COMPOSITE, Definition
from lmk_runtime.scheme import Scheme

_ALONG_ONE_AXIS = 2 / np.pi  # of a mean distance, if it lies in any direction alike


def measure(model: Any, found: Any, pixel_size: ArrayLike = 1.0) -> dict[str, np.ndarray]:
    """The centroid size and the scheme's measurements, each ``(n,)``, and their expected errors under ``NAME_error``.

    A measurement is NaN where one of its landmarks is missing. Angles are in degrees.

    Args:
        found: the model's prediction for one image.
        pixel_size: a pixel's length in the unit that is wanted.
    """
    require(hasattr(model, "scheme") and hasattr(found, "points"), "measure takes a model, and one of its predictions")
    sizes = np.asarray(pixel_size, float)
    require(sizes.size == 1 and 0 < sizes.item() < np.inf, f"pixel_size={pixel_size!r}: give one number above 0")
    points, errors = (
        np.asarray(each.numpy(force=True) if hasattr(each, "numpy") else each) * sizes.item()
        for each in (found.points, found.expected_errors)
    )
    return measured(model.scheme, points, errors, model.origin.get("measuring", {}).get("gains", {}))


@np.errstate(invalid="ignore", divide="ignore")
def measured(
    scheme: Scheme, points: np.ndarray, errors: np.ndarray | None = None, gains: Mapping[str, float] | None = None
) -> dict[str, np.ndarray]:
    """Of ``(n, K, 2)`` points. Their ``(n, K)`` errors, if given, are propagated to first order, as independent ones.

    Args:
        gains: by how much each measurement's true errors exceeded such an estimate, on held-out instances.

    >>> scheme = Scheme(["a", "b", "c"], measurements={"corner": {"angle": [0, 1, 2]}, "face": {"area": [0, 1, 2]}})
    >>> measured(scheme, np.array([[[3.0, 0], [0, 0], [0, 3]]]))
    {'centroid_size': array([3.46410162]), 'corner': array([90.]), 'face': array([4.5])}
    """
    shapes = np.ascontiguousarray(points, float).view(complex)[..., 0]
    centred = shapes - shapes.mean(1, keepdims=True)
    size = np.linalg.norm(centred, axis=1, keepdims=True)
    results = {CENTROID_SIZE: (size, centred / size)}
    results |= {name: _evaluated(each, shapes) for name, each in scheme.measurements.items()}
    columns = {}
    for name, (value, gradient) in results.items():
        columns[name] = np.where(np.isfinite(value), value, np.nan)[:, 0]
        if errors is not None:
            spread = np.linalg.norm(np.where(gradient == 0, 0, abs(gradient) * errors), axis=1) + 0 * columns[name]
            columns[f"{name}_error"] = spread * _ALONG_ONE_AXIS * (gains or {}).get(name, 1)
    return columns


def _evaluated(definition: Definition, shapes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``(n, 1)`` values of ``(n, K)`` complex shapes, and their ``(n, K)`` complex gradients."""
    ((kind, operands),) = definition.items()
    if kind in COMPOSITE:
        values, gradients = map(np.stack, zip(*(_evaluated(each, shapes) for each in operands), strict=True))
        if kind == "ratio":
            return (ratio := values[0] / values[1]), (gradients[0] - ratio * gradients[1]) / values[1]
        if kind == "difference":
            return values[0] - values[1], gradients[0] - gradients[1]
        return values.sum(0), gradients.sum(0)

    points = list(operands)
    if kind == "angle":
        points = [points[1], points[0], *points[1:]] if len(points) == 3 else points
        starts, ends = points[::2], points[1::2]
    elif kind == "signed_distance":
        starts, ends = points[:1], points[1:2]
    else:
        starts, ends = (points, points[1:] + points[:1]) if kind == "area" else (points[:-1], points[1:])
    lines = shapes[:, ends] - shapes[:, starts]
    # Each term has its gradient at its line's end, and the opposite at its start.
    if kind == "angle":
        turn = np.angle(lines[:, 1:] / lines[:, :1]) + 0 / abs(lines[:, 1:])  # NaN for a line of no length
        value, pulls = np.degrees(abs(turn)), np.copysign(180 / np.pi, turn) * 1j / lines.conj() * [-1, 1]
    elif kind == "area":
        middles = (shapes[:, ends] + shapes[:, starts]) / 2 - shapes[:, points[:1]]
        signed = (middles.conj() * lines).imag.sum(1, keepdims=True) / 2
        value, pulls = abs(signed), np.sign(signed) * 1j * middles
    else:
        value, pulls = abs(lines).sum(1, keepdims=True), np.exp(1j * np.angle(lines))
        if kind == "signed_distance":
            forward = (shapes[:, points[3:]] - shapes[:, points[2:3]]).real
            sign = np.where(lines.real * forward < 0, -1, 1) + 0 * forward
            value, pulls = sign * value, sign * pulls
    gradient = np.zeros_like(shapes)
    np.add.at(gradient.T, ends + starts, np.hstack([pulls, -pulls]).T)
    return value, gradient
