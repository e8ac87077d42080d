"""How far the model's points that the user saw were from those that they then accepted.

This is the error that the page plots. Validation holds out one or two of the first ten images, which is too few to
show a trend, whereas every accepted image tests the model that had not yet seen it.
"""

import math
from statistics import fmean
from typing import Any

from lmk.annotations.store.cells import Cells, ImageStatus, instances_of
from lmk.annotations.store.database import StoreTransaction


def correction_of(suggestion: Cells, cells: Cells) -> float | None:
    """The mean distance in pixels, from each instance to the nearest suggested one. None if they share no point.

    >>> correction_of({"1/0": {"xy": [90, 0]}, "2/0": {"xy": [3, 4]}}, {"1/0": {"xy": [0, 0]}, "1/1": {"xy": None}})
    5.0
    """
    suggested, nearest = instances_of(suggestion).values(), []
    for instance in instances_of(cells).values():
        if means := [fmean(distances) for other in suggested if (distances := _distances(instance, other))]:
            nearest.append(min(means))
    return fmean(nearest) if nearest else None


def corrections_by_round(tables: StoreTransaction) -> dict[int, dict[str, Any]]:
    query = """SELECT shown_round AS round, avg(correction) AS correction, count(*) AS checked FROM images
        WHERE status = ? AND correction IS NOT NULL GROUP BY shown_round"""
    return {row["round"]: dict(row) for row in tables.execute(query, [ImageStatus.ACCEPTED])}


def _distances(one: Cells, other: Cells) -> list[float]:
    pairs = ((one[part]["xy"], other[part]["xy"]) for part in one.keys() & other.keys() - {"box"})
    return [math.dist(*pair) for pair in pairs if all(pair)]
