"""Shapes apart from their position, size and turn. In NumPy, so that checking labels need not wait for torch."""

import numpy as np
from numpy.typing import ArrayLike

_ROUNDS = 5


def as_complex(points: ArrayLike) -> np.ndarray:
    """Of ``(…, 2)``, which may be a tensor on the CPU."""
    return np.ascontiguousarray(np.asarray(points), float).view(complex)[..., 0]


def as_real(shapes: np.ndarray) -> np.ndarray:
    return np.stack([shapes.real, shapes.imag], -1)


@np.errstate(invalid="ignore")
def known_mean(values: np.ndarray, axis: int | None = -1) -> np.ndarray:
    """Of those that are not NaN. Unlike ``np.nanmean``, it gives NaN for none without a warning."""
    return np.nansum(values, axis) / (~np.isnan(values)).sum(axis)


def known_median(values: np.ndarray) -> np.ndarray:
    """Likewise, along the first axis. Of an even count, it is the lower of the middle two."""
    if np.iscomplexobj(values):
        return known_median(values.real) + 1j * known_median(values.imag)
    middle = ((~np.isnan(values)).sum(0, keepdims=True) - 1) // 2
    return np.take_along_axis(np.sort(values, 0), middle, 0)[0]


@np.errstate(invalid="ignore", divide="ignore")
def superimposed(shapes: np.ndarray, target: np.ndarray) -> np.ndarray:
    """``(…, K)`` complex shapes, each moved, scaled and turned onto a target by its points that are not NaN."""
    known = np.isfinite(shapes + target)

    def total(values: np.ndarray) -> np.ndarray:
        return np.where(known, values, 0).sum(-1, keepdims=True)

    count = known.sum(-1, keepdims=True)
    shapes, centre = shapes - total(shapes) / count, total(target) / count
    return shapes * (total(shapes.conj() * (target - centre)) / total(abs(shapes) ** 2)) + centre


def medoid(shapes: np.ndarray) -> np.ndarray:
    """``(K,)``: a typical one of ``(N, K)`` complex shapes, of centroid size 1."""
    complete = np.isfinite(shapes).sum(1)
    fullest = unit_size(shapes[complete == complete.max()][:32])
    misfits = known_median(known_mean(abs(superimposed(fullest[:, None], fullest) - fullest)))
    return fullest[np.nan_to_num(misfits, nan=np.inf).argmin()]


def consensus(shapes: np.ndarray) -> np.ndarray:
    """``(K,)``: the median of ``(N, K)`` complex shapes after generalised Procrustes analysis, of centroid size 1."""
    middle = medoid(shapes)  # since the first may be wrong
    for _ in range(_ROUNDS):
        middle = unit_size(known_median(superimposed(shapes, middle)))
    return middle


def is_reflected(shapes: np.ndarray, target: np.ndarray) -> np.ndarray:
    """``(N, 1)``: whether each complex shape's mirror image fits the target twice as well as it does."""
    plain, mirrored = (known_mean(abs(superimposed(each, target) - target)) for each in (shapes, shapes.conj()))
    return (2 * mirrored < plain)[:, None]


def one_handed(shapes: np.ndarray) -> np.ndarray:
    """``(N, K)`` complex shapes, with those mirrored back that are mirror images of a typical one."""
    return np.where(is_reflected(shapes, medoid(shapes)), shapes.conj(), shapes)


def procrustes_share(predicted: ArrayLike, truth: ArrayLike, population: ArrayLike) -> float:
    """The mean squared Procrustes distance of ``(n, K, 2)`` predictions from their labels, as a share of that of
    ``(N, K, 2)`` specimens from their consensus. NaN where shapes do not vary.
    """
    others, given, found = map(as_complex, (population, truth, predicted))
    others = one_handed(others)  # handedness is no variation
    middle = consensus(others)
    given, found = (np.where(is_reflected(given, middle), each.conj(), each) for each in (given, found))
    labels = superimposed(given, middle)
    error = known_mean(abs(superimposed(found, labels) - labels) ** 2, None)
    variation = known_mean(abs(superimposed(others, middle) - middle) ** 2, None)
    return float(error / variation) if variation > 1e-12 else float("nan")


@np.errstate(invalid="ignore", divide="ignore")
def unit_size(shapes: np.ndarray) -> np.ndarray:
    """Complex shapes, centred, and scaled to a centroid size of 1."""
    centred = shapes - known_mean(shapes)[..., None]
    return centred / np.sqrt(np.nansum(abs(centred) ** 2, -1, keepdims=True))


def radii(points: ArrayLike) -> np.ndarray:
    """``(N,)`` sizes of ``(N, K, 2)``: the root mean square of the known points' distances from their centre."""
    shapes = as_complex(points)
    return np.sqrt(known_mean(abs(shapes - known_mean(shapes)[:, None]) ** 2))
