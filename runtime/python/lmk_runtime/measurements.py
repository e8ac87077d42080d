"""How a scheme defines a measurement: ``{kind: operands}``, whose operands are landmarks or further definitions."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

from lmk_runtime.errors import require

Definition = Mapping[str, Sequence[Any]]

CENTROID_SIZE = "centroid_size"
COMPOSITE = "ratio", "sum", "difference"

_MANY = 10**6
_OPERANDS = {  # the fewest, the most, and what they are
    "distance": (2, _MANY, "two landmarks, or more for a path"),
    "signed_distance": (4, 4, "two landmarks, and two more that tell which way is forward"),
    "angle": (3, 4, "three landmarks with the vertex in the middle, or four for two lines"),
    "area": (3, _MANY, "three or more landmarks around a polygon"),
    "ratio": (2, 2, "two measurements"),
    "sum": (2, _MANY, "two or more measurements"),
    "difference": (2, 2, "two measurements"),
}
_COLUMNS = "image frame time id specimen individual pixel_size scale score unit placed_by yaw pitch roll"


def checked(measurements: Mapping[str, Definition], landmarks: Sequence[str]) -> dict[str, Definition]:
    """A copy. Each name must be able to head a column of predictions."""
    taken = {*_COLUMNS.split(), CENTROID_SIZE, *(name + end for name in landmarks for end in ("", "_x", "_y"))}
    for name in measurements:
        free = isinstance(name, str) and name.strip() and name not in taken and not name.endswith("_error")
        require(free, f"scheme: a measurement cannot be named {name!r}, as a landmark or another column is; rename it")
    return {name: _checked(each, f"scheme: in {name!r},", len(landmarks)) for name, each in measurements.items()}


def _checked(definition: Definition, place: str, count: int) -> Definition:
    known = isinstance(definition, Mapping) and len(definition) == 1 and set(definition) <= set(_OPERANDS)
    require(known, f"{place} give one of {', '.join(_OPERANDS)}, as {{distance: [tip, base]}}")
    ((kind, operands),) = definition.items()
    fewest, most, wanted = _OPERANDS[kind]
    require(fewest <= len(operands) <= most, f"{place} {kind} takes {wanted}")
    if kind in COMPOSITE:
        parts = tuple(_checked(each, place, count) for each in operands)
        require(kind == "ratio" or len(set(map(_powers, parts))) == 1, f"{place} the {kind} mixes different units")
        return {kind: parts}
    points = tuple(map(operator.index, operands))
    require(all(0 <= index < count for index in points), f"{place} {points} is not in 0 to {count - 1}")
    step = 2 if kind in ("angle", "signed_distance") and len(points) == 4 else 1
    require(all(map(operator.ne, points[::step], points[1::step])), f"{place} a line runs from a landmark to itself")
    return {kind: points}


def renumbered(definition: Definition, place: Mapping[int, int]) -> Definition | None:
    """None if one of its landmarks has no new place."""
    ((kind, operands),) = definition.items()
    new = [renumbered(each, place) if kind in COMPOSITE else place.get(each) for each in operands]
    return None if None in new else {kind: new}


def unit_of(definition: Definition, length: str) -> str:
    """Empty for a pure number.

    >>> unit_of({"area": [0, 1, 2]}, "mm"), unit_of({"ratio": [{"distance": [0, 1]}, {"distance": [1, 2]}]}, "mm")
    ('mm^2', '')
    """
    powers = zip((length, "degrees"), _powers(definition), strict=True)
    return " ".join(unit + f"^{power}" * (power != 1) for unit, power in powers if power)


def _powers(definition: Definition) -> tuple[int, int]:
    """Of length and of angle."""
    ((kind, operands),) = definition.items()
    if kind == "ratio":
        above, below = map(_powers, operands)
        return above[0] - below[0], above[1] - below[1]
    return _powers(operands[0]) if kind in COMPOSITE else {"angle": (0, 1), "area": (2, 0)}.get(kind, (1, 0))
