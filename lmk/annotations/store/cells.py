"""An image's labels, as a flat mapping of *cells*, so that edits from two tabs can be merged one cell at a time.

======================  ==========================================================================================
``INSTANCE/LANDMARK``   ``{"xy": [x, y]}``, with None for a point that is not visible. A model's point also has
                        ``"model": true``, and may have ``"error"`` and ``"doubtful"``. Both ids are whole numbers.
``INSTANCE/box``        ``[x0, y0, x1, y1]``
``scale``               the length of a pixel
``skip``                true, for an image that is left out
======================  ==========================================================================================
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from enum import StrEnum
from typing import Any

from lmk.errors import require

Cells = dict[str, Any]

_KEY = re.compile(r"[1-9][0-9]{0,14}/([0-9]{1,9}|box)|scale|skip")
_LARGEST = 1e9


class ImageStatus(StrEnum):
    EMPTY = "empty"
    STARTED = "started"  # some landmark has no point yet
    MODEL = "model"  # some point is a model's
    ACCEPTED = "accepted"
    SKIPPED = "skipped"
    CHANGED = "changed"  # its picture or its file of labels has, and the user has still to say which points hold


def instances_of(cells: Cells) -> dict[int, Cells]:
    """In the order of their ids.

    >>> instances_of({"2/0": {"xy": None}, "scale": 0.1, "1/box": [0, 0, 9, 9]})
    {1: {'box': [0, 0, 9, 9]}, 2: {'0': {'xy': None}}}
    """
    found = defaultdict[int, Cells](dict)
    for key, value in cells.items():
        instance, slash, part = key.partition("/")
        if slash:
            found[int(instance)][part] = value
    return dict(sorted(found.items()))


def instance_status(instance: Cells, landmarks: Sequence[int]) -> ImageStatus:
    points = [instance.get(str(landmark)) for landmark in landmarks]
    if not points or not all(points):
        return ImageStatus.STARTED
    return ImageStatus.MODEL if any(point and point.get("model") for point in points) else ImageStatus.ACCEPTED


def image_status(cells: Cells, landmarks: Sequence[int]) -> ImageStatus:
    """That of its least finished instance."""
    if cells.get("skip"):
        return ImageStatus.SKIPPED
    statuses = {instance_status(instance, landmarks) for instance in instances_of(cells).values()}
    return next((each for each in ImageStatus if each in statuses), ImageStatus.EMPTY)


def merge(cells: Cells, changes: Any) -> list[str]:
    """Apply ``[key, before, after]`` changes in place, where None is no cell. Returns the keys that were refused.

    A change is refused if someone else has changed that cell since, so that neither overwrites what they never saw.
    A model's point always gives way to a person's. Sending a change twice does no harm.

    >>> cells = {"scale": 2}
    >>> merge(cells, [["scale", 1, 3], ["skip", None, True]]), cells
    (['scale'], {'scale': 2, 'skip': True})
    """
    sound = isinstance(changes, list) and all(isinstance(each, list) and len(each) == 3 for each in changes)
    require(sound, "an edit is a list of [key, before, after]")
    for key, _, after in changes:
        require(_is_cell(key, after), f"{str(key)[:40]}: this is no point, box or scale that can be stored")
    refused = []
    for key, before, after in changes:
        now = cells.get(key)
        if now not in (before, after) and not is_models(now):
            refused += [key] * (not is_models(after))
        elif after is None:
            cells.pop(key, None)
        else:
            cells[key] = after
    return refused


def changes_between(before: Cells, after: Cells) -> list[list[Any]]:
    """As ``merge`` takes them."""
    return [[key, before.get(key), after.get(key)] for key in before | after if before.get(key) != after.get(key)]


def is_scale(value: Any) -> bool:
    return _are_numbers([value], 1) and value > 0


def is_models(value: Any) -> bool:
    return isinstance(value, dict) and bool(value.get("model"))


def _is_cell(key: Any, value: Any) -> bool:
    if not (isinstance(key, str) and _KEY.fullmatch(key)):
        return False
    if value is None:
        return True
    if key in ("scale", "skip"):
        return is_scale(value) if key == "scale" else value is True
    if key.endswith("/box"):
        return _are_numbers(value, 4) and value[0] < value[2] and value[1] < value[3]
    return (
        isinstance(value, dict)
        and {"xy"} <= value.keys() <= {"xy", "model", "error", "doubtful"}
        and (value["xy"] is None or _are_numbers(value["xy"], 2))
        and _are_numbers([value.get("error", 0)], 1)
        and value.get("model", True) is value.get("doubtful", True) is True
    )


def _are_numbers(values: Any, count: int) -> bool:
    fits = isinstance(values, list) and len(values) == count
    return fits and all(type(value) in (int, float) and abs(value) <= _LARGEST for value in values)
