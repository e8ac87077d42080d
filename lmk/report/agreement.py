"""How far a model's measurements lie from the labels', and how its errors compare with two people's disagreement."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.metrics import Normaliser, is_fraction
from lmk.morphometry import known_mean
from lmk.report.tables import aligned
from lmk_runtime.measurements import unit_of
from lmk_runtime.measuring import measured

Rows = dict[str, dict[str, Any]]  # by name, and then by column; the figure of no instances is None

ALL_POINTS = "all points"
_PAIRS = {"between_people": (2, 1), "model_to_first": (0, 1), "model_to_second": (0, 2)}


def measurement_errors(found: Tensor, data: Annotations) -> Rows:
    """Of ``(N, K, 2)`` predictions. Empty if the scheme names no measurements."""
    rows = {}
    for name, (unit, (told, true)) in _measured(data, found, data.points).items():
        figures = {"mean": true, "mean_error": abs(told - true), "bias": told - true}
        rows[name] = _row(unit, figures, np.isfinite(told - true))
    return rows


def between_people(found: Tensor, data: Annotations, second: Tensor, normaliser: Normaliser) -> Rows:
    """Mean differences in each landmark and measurement, wherever the model and both people have placed it."""
    shapes = found, data.points, second
    shared = torch.stack(shapes).isfinite().all(3).all(0).numpy()
    if not shared.any():
        return {}
    gain, unit = (100, "%") if is_fraction(normaliser.name) else (1, normaliser.name)
    gaps = {
        pair: np.where(shared, gain * normaliser.score(shapes[one], shapes[other], "").errors.numpy(), np.nan)
        for pair, (one, other) in _PAIRS.items()
    }
    shared &= normaliser.lengths.isfinite()[:, None].numpy()
    rows = {ALL_POINTS: _row(unit, {pair: known_mean(each) for pair, each in gaps.items()}, shared.any(1))}
    for k, name in enumerate(data.scheme.names):
        rows[name] = _row(unit, {pair: each[:, k] for pair, each in gaps.items()}, shared[:, k])
    for name, (unit, values) in _measured(data, *shapes).items():
        gaps = {pair: abs(values[one] - values[other]) for pair, (one, other) in _PAIRS.items()}
        rows[name] = _row(unit, gaps, np.isfinite(values).all(0))
    return rows


def table(heading: str, rows: Rows, without: Collection[str] = ()) -> str:
    def cell(value: Any) -> str:
        return "" if value is None else np.format_float_positional(value, 3, fractional=False, trim="-")

    columns = [column.replace("_", " ") for column in next(iter(rows.values()))]
    shown = {name: row.values() for name, row in rows.items() if name not in without}
    lines = [[name, unit, str(count), *map(cell, figures)] for name, (unit, count, *figures) in shown.items()]
    return aligned([[heading, *columns], *lines])


def _measured(data: Annotations, *shapes: Tensor) -> dict[str, tuple[str, np.ndarray]]:
    """Each measurement's unit, and its ``(len(shapes), N)`` values. Those are in pixels if a scale is unknown."""
    if not (definitions := data.scheme.measurements):
        return {}
    points, length = torch.stack(shapes).double(), "px"
    if data.pixel_size is not None and data.pixel_size.isfinite().all():
        points, length = points * data.pixel_size[:, None, None], data.unit
    return {
        name: (unit_of(definitions[name], length) if name in definitions else length, each.reshape(len(shapes), -1))
        for name, each in measured(data.scheme, points.flatten(0, 1).numpy()).items()
    }


def _row(unit: str, figures: dict[str, np.ndarray], kept: Any) -> dict[str, Any]:
    means = {column: float(known_mean(values[kept])) for column, values in figures.items()}
    plain = {column: float(f"{mean:.6g}") if math.isfinite(mean) else None for column, mean in means.items()}
    return {"unit": unit, "count": int(kept.sum()), **plain}
