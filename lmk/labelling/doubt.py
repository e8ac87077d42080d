"""How unsure the model is of an image, and which of its points to look at first."""

import numpy as np

from lmk.annotations.store.cells import Cells, instances_of
from lmk.annotations.store.database import StoreTransaction
from lmk.morphometry import as_complex, known_mean, superimposed

NOTHING_FOUND = 1e6  # the doubt of an image in which the model places no point

_DOUBTFUL = 2  # a point's expected error, in those of the usual point


def doubt_of(suggestion: Cells) -> float:
    """The mean expected error of the worst instance, as a share of its size, so that magnification does not count.

    >>> doubt_of({"1/0": {"xy": [0, 0], "error": 1}, "1/1": {"xy": [100, 0], "error": 3}})
    0.02
    """
    doubts = []
    for instance in instances_of(suggestion).values():
        errors = [point["error"] for part, point in instance.items() if part != "box" and "error" in point]
        doubts.append(float(np.mean(errors)) / _size(instance) if errors else NOTHING_FOUND)
    return max(doubts, default=NOTHING_FOUND)


def with_doubtful_points(suggestion: Cells, training_round: int, tables: StoreTransaction) -> Cells:
    """Marked in place. The usual point is that of the median image among those that the same model has seen."""
    query = "SELECT doubt FROM images WHERE round = ? AND doubt < ?"
    if doubts := [doubt for (doubt,) in tables.execute(query, [training_round, NOTHING_FOUND])]:
        for instance in instances_of(suggestion).values():
            limit = _DOUBTFUL * float(np.median(doubts)) * _size(instance)
            for part, point in instance.items():
                if part != "box" and point.get("error", 0) > limit:
                    point["doubtful"] = True
    return suggestion


def shape_misfits(points: np.ndarray, known: np.ndarray) -> np.ndarray:
    """``(K,)``: stands in for a model's own expected errors, as each point's distance from the likest known shape.

    Args:
        points: ``(K, 2)``, which may hold NaN.
        known: ``(N, K, 2)`` accepted shapes. They may be moved, scaled, rotated and mirrored.
    """
    target, shapes = as_complex(points), as_complex(known)
    misfits = abs(superimposed(np.vstack([shapes, shapes.conj()]), target) - target)
    return np.nan_to_num(misfits[np.nan_to_num(known_mean(misfits), nan=np.inf).argmin()])


def _size(instance: Cells) -> float:
    """The longer side of the box around its points. A lone point's errors stay in pixels."""
    shown = [point["xy"] for part, point in instance.items() if part != "box" and point["xy"]]
    return max(float(np.ptp(shown, 0).max()) if shown else 0, 1)
