"""A scheme as users write it, in YAML or JSON."""

from pathlib import Path
from typing import Any

from lmk.annotations.cephalogram import CEPHALOGRAM
from lmk.annotations.formats.text import read_yaml
from lmk.errors import naming, require
from lmk.scheme import Curve, Scheme
from lmk_runtime.measurements import COMPOSITE

_KEYS = "names", "mirror_pairs", "outlines", "distances", "curves", "measurements"
_SHIPPED = {"isbi": CEPHALOGRAM}
_DEEPEST = 8  # measurements within measurements
_MOST_MENTIONS = 100_000  # YAML's aliases can make a short file stand for a huge one


def read_scheme(path: Path, current: Scheme) -> Scheme:
    """Landmarks are called by name. Without ``names``, those are the ``current`` ones."""
    if str(path) in _SHIPPED and not path.is_file():
        return _SHIPPED[str(path)]
    require(path.is_file(), f"{path}: no such scheme file; check the path")
    values = read_yaml(path)
    require(isinstance(values, dict) and set(values) <= set(_KEYS), f"{path}: a scheme's keys are {', '.join(_KEYS)}")
    names, mentions = values.get("names", list(current.names)), 0
    require(
        isinstance(names, list) and all(isinstance(name, str) for name in names), f"{path}: names is a list of names"
    )
    curves = values.get("curves") or {}
    names = _with_curve_points(path, names, curves, current, "names" in values)
    numbers = {name: number for number, name in enumerate(names)}

    def groups(lists: Any, key: str) -> list[list[int]]:
        nonlocal mentions
        require(isinstance(lists, list), f"{path}: {key} is a list of lists of names")
        lists = [each if isinstance(each, list) else [each] for each in lists]
        mentions += sum(map(len, lists)) + len(lists)
        require(mentions <= _MOST_MENTIONS, f"{path}: it mentions more than the limit of {_MOST_MENTIONS:,} landmarks")
        for name in (name for group in lists for name in group):
            require(isinstance(name, str), f"{path}: {key} is a list of lists of names")
            require(name in numbers, f"{path}: {key} has {name!r}, which is not among {', '.join(names[:5])}, …")
        return [[numbers[name] for name in group] for group in lists]

    distances = values.get("distances") or {}
    require(isinstance(distances, dict), f"{path}: distances gives each name its two ends, as length: [tip, base]")
    lists = {key: groups(values.get(key) or [], key) for key in ("mirror_pairs", "outlines")}
    ends = {name: groups(each, name) for name, each in distances.items()}

    def curve(name: str, keys: dict[str, Any]) -> Curve:
        start, end = (groups([[keys[key]]], name)[0][0] if keys.get(key) else None for key in ("start", "end"))
        return Curve(name, groups([keys["points"]], name)[0], start, end)

    measurements = values.get("measurements") or {}
    require(isinstance(measurements, dict), f"{path}: measurements defines each name, as length: {{distance: [a, b]}}")

    def definition(value: Any, name: str, depth: int = 0) -> Any:
        """An operand may be another measurement's name, and a pair of landmarks stands for their distance."""
        require(depth < _DEEPEST, f"{path}: {name} is defined by itself, or through over {_DEEPEST} measurements")
        if isinstance(value, str):
            require(value in measurements, f"{path}: {name} has {value!r}, which is no measurement of this file")
            return definition(measurements[value], name, depth + 1)
        value = {"distance": value} if isinstance(value, list) and len(value) == 2 else value
        lists = isinstance(value, dict) and all(isinstance(each, list) for each in value.values())
        require(lists, f"{path}: give {name} a kind and a list, as {{angle: [tip, base, side]}}")
        groups([[]], name)  # even an empty one counts towards the limit
        return {
            kind: [definition(each, name, depth + 1) for each in parts]
            if kind in COMPOSITE
            else groups([parts], name)[0]
            for kind, parts in value.items()
        }

    defined = {name: definition(each, name) for name, each in measurements.items()}
    if set(names) == set(current.names):  # they may come in another order
        current = current.select([current.names.index(name) for name in numbers])
    traced = [curve(*each) for each in curves.items()] or (current.curves if len(names) == len(current) else ())
    with naming(path):
        return Scheme(names, distances=ends, curves=traced, measurements=defined, **lists)


def _with_curve_points(path: Path, names: list[str], curves: Any, current: Scheme, is_named: bool) -> list[str]:
    """A curve whose ``points`` is a count gets names for them, in ``curves`` too, and they follow the landmarks."""
    form = f"{path}: curves describes each by its name, as margin: {{start: tip, end: base, points: 12}}"
    require(isinstance(curves, dict), form)
    added: list[str] = []
    for name, keys in curves.items():
        require(isinstance(keys, dict) and {"points"} <= set(keys) <= {"start", "end", "points"}, form)
        if not isinstance(count := keys["points"], list):
            require(str(count).isdecimal() and len(str(count)) < 4, f"{form}, with under 1,000 points")
            curves[name] = keys | {"points": [f"{name}_{k + 1}" for k in range(int(count))]}
            added += curves[name]["points"]
            require(len(added) <= _MOST_MENTIONS, f"{path}: its curves have over {_MOST_MENTIONS:,} points")
    if not curves and current.fixed == list(range(len(names))):
        return [*names, *current.names[len(names) :]]
    if added and not is_named:
        names = [names[index] for index in current.fixed]
    return names + [name for name in added if name not in names]
