"""Other orders in which an instance's points may have been meant. ``points[order]`` is the instance as it should be."""

import math

import numpy as np

from lmk.morphometry import superimposed, unit_size

_ROTATIONS, _STARTS, _ROUNDS = 24, 4, 3
_ALL_SHIFTS = 256  # points; of more, only the shifts by one are tried
_STAYING, _FAR = 3.0, 30.0  # usual misfits: the head start of a point's own place, and the most that a match can cost


def common_slips(count: int, candidates: np.ndarray) -> np.ndarray:
    """``(n, K)``: each swap of two of the candidate points, and the shifts of the order and of its reverse."""
    pairs, forward = candidates[np.transpose(np.triu_indices(len(candidates), 1))], np.arange(count)
    swaps = np.tile(forward, (len(pairs), 1))
    np.put_along_axis(swaps, pairs, pairs[:, ::-1], 1)
    steps = (forward if count <= _ALL_SHIFTS else np.arange(-1, 2))[:, None]
    return np.vstack([swaps, (steps + forward) % count, (steps - 1 - forward) % count])


def matched_orders(shape: np.ndarray, target: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """``(n, K)``: orders that lay a complex shape on a target, by optimal assignment and Procrustes fits in turn.

    Args:
        usual: ``(K,)``, how far each of the target's points usually is from an instance's.
    """
    from scipy.optimize import linear_sum_assignment  # slow to import, and sound labels never need it

    def distances(placed: np.ndarray) -> np.ndarray:
        return np.nan_to_num(abs(target[:, None] - placed), nan=math.inf)

    def chamfer(placed: np.ndarray) -> float:
        return float(distances(placed).min(0)[np.isfinite(shape)].mean())

    rotated = unit_size(shape) * np.exp(2j * math.pi * np.arange(_ROTATIONS) / _ROTATIONS)[:, None]
    orders = []
    for placed in [superimposed(shape, target), *sorted(rotated, key=chamfer)[:_STARTS]]:
        for _ in range(_ROUNDS):
            costs = (distances(placed) / usual[:, None]).clip(max=_FAR) ** 2
            costs[np.diag_indices(len(costs))] -= _STAYING**2
            order = linear_sum_assignment(costs)[1]
            placed = superimposed(shape[order], target)[order.argsort()]
        orders.append(order)
    return np.stack(orders)
