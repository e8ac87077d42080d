"""From the curves that a file traces to the semilandmarks of a scheme."""

from collections import Counter
from dataclasses import replace

import numpy as np

from lmk.annotations.formats.records import MISSING, LabelFile, Point, Record
from lmk.annotations.landmark_names import in_order_of_fullest
from lmk.morphometry import as_complex, known_mean, known_median
from lmk.scheme import Curve, Scheme

_SEMILANDMARKS = 12  # on a traced curve
_EVEN = 0.2  # of a step between a curve's points: lengths that differ by less are the same


def with_curves(labels: LabelFile, as_points: bool) -> LabelFile:
    """Traced curves get one order. ``as_points`` puts every curve's points after the landmarks."""
    traced = in_order_of_fullest([record.traces for record in labels.records])
    if traced and as_points:
        return _resampled_traces(labels, traced)
    if traced:
        return replace(labels, records=[_with_lines(each, _traces(each, traced)) for each in labels.records])
    return _joined_lines(labels) if as_points and any(each.details.curves for each in labels.records) else labels


def _traces(record: Record, names: list[str]) -> tuple[tuple[Point, ...], ...]:
    return tuple(record.traces.get(name, ()) for name in names)


def _with_lines(record: Record, lines: tuple[tuple[Point, ...], ...]) -> Record:
    return replace(record, details=replace(record.details, curves=lines))


def _in_a_row(first: int, counts: dict[str, int]) -> list[Curve]:
    return [Curve(name, range(first, first := first + count)) for name, count in counts.items() if count]


def _resampled_traces(labels: LabelFile, traced: list[str]) -> LabelFile:
    names = in_order_of_fullest([each.points for each in labels.records])
    extra, records = [f"{name}_{k + 1}" for name in traced for k in range(_SEMILANDMARKS)], []
    for record in labels.records:
        points = dict(zip(extra, (p for line in _traces(record, traced) for p in _resampled(line)), strict=True))
        records.append(replace(record, points=record.points | points) if isinstance(record.points, dict) else record)
    curves = _in_a_row(len(names), dict.fromkeys(traced, _SEMILANDMARKS))
    return replace(labels, records=records, names=names + extra, curves=curves)


def _resampled(line: tuple[Point, ...]) -> list[Point]:
    """Evenly along its length, from one end to the other."""
    if not line:
        return [MISSING] * _SEMILANDMARKS
    xs, ys = np.transpose(line)
    along = np.cumsum([0, *np.hypot(np.diff(xs), np.diff(ys))])
    steps = np.linspace(0, along[-1], _SEMILANDMARKS)
    return list(zip(np.interp(steps, along, xs).round(4), np.interp(steps, along, ys).round(4), strict=True))


def _joined_lines(labels: LabelFile) -> LabelFile:
    """A record that divides its points otherwise than most is miscounted, even if their sum is right."""
    layouts = [(len(each.points), *map(len, each.details.curves)) for each in labels.records]
    uses = Counter(layout for layout in layouts if len(layout) > 1)
    usual, records = max(uses, key=lambda layout: (all(layout[1:]), uses[layout])), []
    for record, layout in zip(labels.records, layouts, strict=True):
        lines = [line or [MISSING] * count for line, count in zip(record.details.curves, usual[1:], strict=False)]
        if len(layout) == len(usual) and (layout[0], *map(len, lines)) == usual and isinstance(record.points, list):
            record = replace(_with_lines(record, ()), points=[*record.points, *(p for line in lines for p in line)])
        elif any(layout):
            told, others = (" + ".join(map(str, each)) for each in (layout, usual))
            fault = f"{told} points in its landmarks and curves, where the others have {others}"
            record = replace(record, miscount=record.miscount or fault)
        records.append(record)
    counts = {f"curve_{len(labels.curves) + k}": count for k, count in enumerate(usual[1:], 1)}
    names = labels.names and labels.names + [str(k + 1) for k in range(usual[0], sum(usual))]
    added = _in_a_row(usual[0], counts)
    return replace(labels, records=records, names=names, curves=labels.curves + added, hides_ends=bool(added))


@np.errstate(invalid="ignore", divide="ignore")
def with_end_landmarks(scheme: Scheme, points: np.ndarray) -> Scheme:
    """TPS does not say between which landmarks a curve runs, so they are told from ``(N, K, 2)`` points.

    A curve runs from a landmark if that lies where one more step would lead. One that was traced from a landmark has
    its first point on that, and needs none.
    """
    shapes, fixed = as_complex(points), scheme.fixed

    def beyond(last: int, before: int) -> int | None:
        offsets = (shapes[:, fixed] - shapes[:, [last]]) / (shapes[:, [last]] - shapes[:, [before]])
        turns, stretches = abs(offsets - 1), abs(abs(offsets) - 1) / _EVEN
        best = np.nan_to_num(known_mean((turns + stretches).clip(max=4), 0), nan=np.inf).argmin()
        fits = known_median(turns[:, best]) < 1 > known_median(stretches[:, best])
        return fixed[best] if fits and not (known_mean(abs(offsets), 0) < _EVEN).any() else None

    curves = [
        Curve(name, own, beyond(*own[:2]), beyond(*own[:-3:-1]))
        if fixed and len(own) > 1 and start is end is None
        else Curve(name, own, start, end)
        for name, own, start, end in scheme.curves
    ]
    return replace(scheme, curves=curves)
