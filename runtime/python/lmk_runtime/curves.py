"""Semilandmarks as every model gives them: evenly spaced along their curve."""

from collections.abc import Sequence
from typing import Any

from lmk_runtime.scheme import Curve

_TINY = 1e-6  # pixels, so that a step of no length can be divided by


def evenly_spaced(points: Any, curves: Sequence[Curve], ops: Any) -> Any:
    """``(N, K, 2)``, with each sliding point moved along the line that joins its curve's points.

    A curve that lacks a point stays as it is. ``lmk_write_points`` is the twin of this in the core.

    Args:
        ops: ``numpy``, ``torch``, or the ONNX graph that the points are a value of.

    >>> import numpy as np
    >>> line = np.array([[[0.0, 0], [1, 0], [6, 0], [6, 3]]])
    >>> evenly_spaced(line, [Curve("rim", [1, 2], 0, 3)], np).round(3).tolist()
    [[[0.0, 0.0], [3.0, 0.0], [6.0, 0.0], [6.0, 3.0]]]
    """
    for chain in (curve.chain for curve in curves if len(curve.chain) > 2):
        line = ops.concatenate([points[:, k : k + 1] for k in chain], 1)
        steps = line[:, 1:] - line[:, :-1]
        lengths = (steps[:, :, :1] ** 2.0 + steps[:, :, 1:] ** 2.0) ** 0.5 + _TINY
        ends, count = lengths.cumsum(1), len(chain) - 1
        wanted = ops.concatenate([ends[:, -1:] * (k / count) for k in range(1, count)], 1)
        taken = (wanted - (ends - lengths).swapaxes(1, 2)) / lengths.swapaxes(1, 2)  # (N, sliders, steps)
        moved = line[:, :1] + taken.clip(0.0, 1.0) @ steps
        moved, parts, done = ops.where(ops.isnan(moved), line[:, 1:-1], moved), list[Any](), 0
        for k, at in sorted((k, at) for at, k in enumerate(chain[1:-1])):  # by slices, which never wait for a GPU
            parts, done = [*parts, *[points[:, done:k]] * (done < k), moved[:, at : at + 1]], k + 1
        points = ops.concatenate([*parts, points[:, done:]], 1)
    return points
