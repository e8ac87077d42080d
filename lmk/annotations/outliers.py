"""Labels that do not fit the others' shapes, and what seems wrong with them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np
from numpy.typing import ArrayLike

from lmk.annotations.point_order import common_slips, matched_orders
from lmk.morphometry import as_complex, as_real, consensus, known_mean, known_median, superimposed

FEWEST_INSTANCES, FEWEST_POINTS = 6, 3
_SUSPICIOUS = 7.0  # a point's misfit, in those of that point's usual one
_DECISIVE = 4  # an explanation that divides the misfit by this holds even for an odd specimen
_MODES = 10
_MOST_EXPLAINED, _MOST_PAIRS = 200, 20_000_000  # of instances, and of their points' pairs
_CANDIDATES = 6  # the points of an instance among which swaps are tried
_ENOUGH_TO_SPARE_ONE = 8  # points; fewer than these fit in too many orders
_TOGETHER = 0.3  # of two points' usual distance
_LOOKALIKES = 2  # other instances that make a shape a pose
_FURTHER = 1 / 3  # a shape may lie this far along the way to a lookalike
_COMMON_POSE = 0.25  # of the instances
_RECENT, _AT_REST = 8, 0.05  # instances, since several animals take turns; of the points' distance from their centre
_NAMED = 4


class Fault(Enum):
    WRONG_ORDER = auto()  # of two points or more
    MIRRORED = auto()
    MISPLACED = auto()  # one point
    UNUSUAL = auto()  # in a way that has no simple cause
    RARE_POSE = auto()  # a shape that other instances share, so most likely no fault


@dataclass(frozen=True)
class LabelOutlier:
    row: int
    misfit: float
    fault: Fault
    points: tuple[int, ...] = ()  # those at fault
    order: tuple[int, ...] = ()  # if it is wrong, the right one: landmark k was labelled as order[k]
    may_be_mirrored: bool = False  # a mirror explains it as well as that order does

    @property
    def is_conclusive(self) -> bool:
        """Whether the labels must be wrong. Other outliers may be true to an odd specimen."""
        return self.fault is Fault.WRONG_ORDER and not self.may_be_mirrored

    def describe(self, names: Sequence[str]) -> str:
        named = [names[point] for point in self.points]
        listed = _some(named)
        match self.fault:
            case Fault.MIRRORED:
                return "it seems mirrored"
            case Fault.MISPLACED:
                return f"point {listed} seems misplaced"
            case Fault.UNUSUAL | Fault.RARE_POSE:
                return f"its shape is unusual at point{'s' * (len(named) > 1)} {listed}"
        if len(named) == 2:
            return f"points {named[0]} and {named[1]} seem swapped"
        count, first = len(self.order), self.order[0]
        moves = [f"{names[point]} should be {names[self.order.index(point)]}" for point in self.points]
        if self.order == tuple((first - k) % count for k in range(count)):
            how = "reversed" if first == count - 1 else f"reversed, so that {moves[0]}"
        elif self.order == tuple((first + k) % count for k in range(count)):
            how = f"shifted by {min(first, count - first)}, so that {moves[0]}"
        elif self.may_be_mirrored:
            how = "left for right"
        else:
            how = _some(moves)
        return f"its points seem to be in the wrong order ({how})" + ", or it is mirrored" * self.may_be_mirrored


def _some(words: Sequence[str]) -> str:
    return ", ".join(words[:_NAMED]) + f", and {len(words) - _NAMED} more" * (len(words) > _NAMED)


def find_outliers(points: ArrayLike) -> list[LabelOutlier]:
    """Among ``(N, K, 2)``, worst first, and without the rare poses."""
    return [each for each in find_unusual(points) if each.fault is not Fault.RARE_POSE]


@np.errstate(invalid="ignore", divide="ignore", over="ignore")
def find_unusual(points: ArrayLike) -> list[LabelOutlier]:
    """The outliers and the rare poses among ``(N, K, 2)``, worst first."""
    shapes = as_complex(points)
    if len(shapes) < FEWEST_INSTANCES or shapes.shape[1] < FEWEST_POINTS:
        return []
    sample = _ShapeSample(shapes)
    worst = abs(sample.residuals).max(1)
    rows = _ranked(worst)[: (worst >= _SUSPICIOUS).sum()]
    explained = min(_MOST_EXPLAINED, _MOST_PAIRS // shapes.shape[1] ** 2)
    unusual = [_first_guess(sample, row) for row in rows.tolist()]
    slips = {each.row: slip for each, left in unusual[:explained] if (slip := _slip(sample, each, left))}
    sample.witnesses[[row for row, slip in slips.items() if len(slip.points) != 2]] = False
    found = []
    for outlier, _ in unusual:
        slip = slips.get(outlier.row)
        if slip and not (len(slip.points) == 2 and sample.meet(*slip.points)):
            found.append(slip)
        elif (lookalikes := sample.lookalikes(outlier.row)) < _LOOKALIKES and not slip:
            found.append(outlier)
        elif lookalikes < _COMMON_POSE * len(shapes):
            found.append(replace(outlier, fault=Fault.RARE_POSE, points=(slip or outlier).points))
    return found


class _ShapeSample:
    """``(N, K)`` complex shapes, and a model of them that a few wrong ones cannot bend."""

    def __init__(self, shapes: np.ndarray) -> None:
        distinct = _distinct(shapes)
        self.shapes, self.middle = shapes, consensus(shapes[distinct])
        self._aligned = superimposed(shapes, self.middle)
        self._modes = _usual_modes(self._aligned[distinct] - self.middle)
        offsets = self._offsets(shapes)
        gaps = abs(offsets[distinct])
        self.usual = np.nan_to_num(known_median(gaps)).clip(np.nan_to_num(known_median(gaps.ravel())) + 1e-6)
        self.residuals = np.nan_to_num(offsets) / self.usual
        self._sound = abs(self.residuals).max(1) < _SUSPICIOUS
        self.witnesses = np.ones_like(self._sound)  # the instances that may vouch for another's shape

    def _offsets(self, shapes: np.ndarray) -> np.ndarray:
        """From the nearest usual shape."""
        flat = as_real(superimposed(shapes, self.middle) - self.middle).reshape(*shapes.shape[:-1], -1)
        return as_complex((flat - np.nan_to_num(flat) @ self._modes.T @ self._modes).reshape(*shapes.shape, 2))

    def misfits(self, shapes: np.ndarray) -> np.ndarray:
        return np.nan_to_num(abs(self._offsets(shapes)) / self.usual)

    def worst_points(self, row: int) -> np.ndarray:
        return _ranked(abs(self.residuals[row]))[:_CANDIDATES]

    def lookalikes(self, row: int) -> int:
        """How many other instances deviate as this one does, or further that way, where it deviates most."""
        others = self.residuals[:, self.worst_points(row)]
        own = others[row]
        shares = ((others.conj() * own).real.sum(1) / (abs(others) ** 2).sum(1)).clip(_FURTHER, 1)
        alike = abs(shares[:, None] * others - own).max(1) < abs(own).max() / 2
        alike[row] = False
        return int((alike & self.witnesses).sum())

    def meet(self, one: int, other: int) -> bool:
        """Whether these points come together in several instances, as limbs do. Then they may also pass each other."""
        gaps = (self._aligned[:, one] - self._aligned[:, other]) / (self.middle[one] - self.middle[other])
        rows = np.flatnonzero((abs(gaps.real) < _TOGETHER) & self.witnesses)
        believed = sum(bool(self._sound[row]) or self.lookalikes(row) > 0 for row in rows[:_MOST_EXPLAINED].tolist())
        return believed >= _LOOKALIKES


def _distinct(shapes: np.ndarray) -> np.ndarray:
    """``(N,)``: those that do not repeat a recent one. An animal at rest would make any movement seem a mistake."""
    sizes, distinct = known_mean(abs(shapes - known_mean(shapes)[:, None])), np.ones(len(shapes), bool)
    for lag in range(1, min(_RECENT + 1, len(shapes))):
        distinct[lag:] &= ~(known_mean(abs(shapes[lag:] - shapes[:-lag])) < _AT_REST * sizes[lag:])
    return distinct if distinct.sum() >= FEWEST_INSTANCES else np.ones_like(distinct)


def _ranked(values: np.ndarray) -> np.ndarray:
    return np.argsort(-values, kind="stable")


def _without(shapes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """``(n, K)`` that each lack one of ``(n,)`` points."""
    return np.where(np.arange(shapes.shape[-1]) == points[:, None], complex(np.nan, np.nan), shapes)


def _first_guess(sample: _ShapeSample, row: int) -> tuple[LabelOutlier, float]:
    """One misplaced point, or else an unusual shape; and the least misfit that is left without one point."""
    shape, misfits = sample.shapes[row], abs(sample.residuals[row])
    suspects = _ranked(misfits)[: (misfits >= _SUSPICIOUS).sum()]
    outlier = LabelOutlier(row, float(misfits.max()), Fault.UNUSUAL, tuple(suspects.tolist()))
    if np.isfinite(shape).sum() <= FEWEST_POINTS:  # any two points fit
        return outlier, np.inf
    # A far point drags the Procrustes fit along, so it need not have the worst misfit.
    candidates = np.append(sample.worst_points(row), np.nan_to_num(abs(shape - known_median(shape))).argmax())
    lefts = sample.misfits(_without(shape, candidates)).max(1)
    left, best = lefts.min(), lefts.argmin()
    misplaced = replace(outlier, fault=Fault.MISPLACED, points=(int(candidates[best]),))
    return misplaced if left < _SUSPICIOUS else outlier, float(left)


def _slip(sample: _ShapeSample, outlier: LabelOutlier, without_one: float) -> LabelOutlier | None:
    """Another order, or a mirror, that makes the instance an ordinary one.

    Args:
        without_one: its misfit without its worst point. If that is ordinary, an order must do better.
    """
    shape, count = sample.shapes[outlier.row], len(sample.middle)
    many = np.isfinite(shape).sum() >= _ENOUGH_TO_SPARE_ONE
    ordinary = max(min(_SUSPICIOUS, outlier.misfit / 2), outlier.misfit / _DECISIVE)
    if without_one < _SUSPICIOUS:
        ordinary = min(ordinary, without_one)
    mirrored = bool(sample.misfits(shape.conj()).max() < ordinary)

    def best_of(orders: np.ndarray, limit: float) -> LabelOutlier | None:
        tries, moved = shape[orders], (orders != np.arange(count)).sum(1)
        left = sample.misfits(tries).max(1)
        if left.min() >= limit and many:  # who skips a point often adds a stray one at the end
            spared = _without(tries, sample.misfits(tries).argmax(1))
            left = np.where(moved <= 3, np.inf, sample.misfits(spared).max(1))
        order = orders[left.argmin()].tolist()
        points = tuple(k for k in range(count) if order[k] != k)
        mended = LabelOutlier(outlier.row, outlier.misfit, Fault.WRONG_ORDER, points, tuple(order), mirrored)
        return mended if left.min() < limit else None

    found = best_of(common_slips(count, sample.worst_points(outlier.row)), ordinary)
    # Among all orders, some fit by chance: along an outline, each point can take its neighbour's place.
    if not found and without_one >= _SUSPICIOUS:
        found = best_of(matched_orders(shape, sample.middle, sample.usual), min(ordinary, outlier.misfit / 3))
    return found or (replace(outlier, fault=Fault.MIRRORED, points=()) if mirrored else None)


def _usual_modes(offsets: np.ndarray) -> np.ndarray:
    """``(M, 2 * K)``, from the instances that lie nearest the consensus, so that a mistake does not become a mode."""
    sizes = np.nan_to_num(abs(offsets) / known_median(abs(offsets)).clip(1e-9)).max(1)
    tame = as_real(offsets[sizes <= min(np.quantile(sizes, 0.75), 3 * known_median(sizes))])
    count = min(_MODES, len(tame) // 12, offsets.shape[1] // 4)
    return np.linalg.svd(np.nan_to_num(tame.reshape(len(tame), -1)[:5000]), full_matrices=False).Vh[:count]
