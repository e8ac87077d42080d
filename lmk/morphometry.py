"""Shapes apart from their position, size and turn."""

import torch
from torch import Tensor

_ROUNDS = 5


def superimposed(shapes: Tensor, target: Tensor) -> Tensor:
    """``(…, K)`` complex shapes, each moved, scaled and turned onto a target by its points that are not NaN."""
    known = (shapes + target).isfinite()

    def centred(points: Tensor) -> tuple[Tensor, Tensor]:
        centre = torch.where(known, points, 0).sum(-1, keepdim=True) / known.sum(-1, keepdim=True)
        return points - centre, centre

    (shapes, _), (target, centre) = centred(shapes), centred(target)
    used = torch.where(known, shapes, 0)
    turn = (used.conj() * torch.where(known, target, 0)).sum(-1, keepdim=True) / used.abs().square().sum(
        -1, keepdim=True
    )
    return shapes * turn + centre


def as_complex(points: Tensor) -> Tensor:
    return torch.view_as_complex(points.double().contiguous())


def medoid(shapes: Tensor) -> Tensor:
    """``(K,)``: a typical one of ``(N, K)`` complex shapes, of centroid size 1."""
    complete = shapes.isfinite().sum(1)
    fullest = shapes[complete == complete.max()][:32]
    misfits = (
        (superimposed(fullest[:, None], unit_size(fullest)) - unit_size(fullest)).abs().nanmean(2).nanmedian(0).values
    )
    return unit_size(fullest[misfits.nan_to_num(torch.inf).argmin()])


def consensus(shapes: Tensor) -> Tensor:
    """``(K,)``: the median of ``(N, K)`` complex shapes after generalised Procrustes analysis, of centroid size 1."""
    middle = medoid(shapes)  # since the first may be wrong
    for _ in range(_ROUNDS):
        middle = unit_size(as_complex(torch.view_as_real(superimposed(shapes, middle)).nanmedian(0).values))
    return middle


def is_reflected(shapes: Tensor, target: Tensor) -> Tensor:
    """``(N, 1)``: whether each complex shape's mirror image fits the target twice as well as it does."""
    plain, mirrored = ((superimposed(each, target) - target).abs().nanmean(1) for each in (shapes, shapes.conj()))
    return (2 * mirrored < plain)[:, None]


def procrustes_share(predicted: Tensor, truth: Tensor, population: Tensor) -> float:
    """The mean squared Procrustes distance of ``(n, K, 2)`` predictions from their labels, as a share of that of
    ``(N, K, 2)`` specimens from their consensus. NaN where shapes do not vary.
    """
    others, given, found = map(as_complex, (population, truth, predicted))
    others = others.conj().where(is_reflected(others, medoid(others)), others)  # handedness is no variation
    middle = consensus(others)
    given, found = (each.conj().where(is_reflected(given, middle), each) for each in (given, found))
    labels = superimposed(given, middle)
    error = (superimposed(found, labels) - labels).abs().square().nanmean()
    variation = (superimposed(others, middle) - middle).abs().square().nanmean()
    return float(error / variation) if variation > 1e-12 else float("nan")


def unit_size(shapes: Tensor) -> Tensor:
    """Complex shapes, centred, and scaled to a centroid size of 1."""
    centred = shapes - torch.complex(shapes.real.nanmean(-1, keepdim=True), shapes.imag.nanmean(-1, keepdim=True))
    return centred / centred.abs().square().nansum(-1, keepdim=True).sqrt()
