"""Ridge regression from streamed Gram matrices."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.augment.transfers import upload
from lmk.backend import eigh
from lmk.errors import require

_STRIP = 512
# Below this ridge, float32's rounding in a Cholesky factor is no longer small beside it.
_SINGLE_PRECISION_RIDGE = 0.01
# Stands in for a ridge of 0. The pseudo-inverse is the limit of a vanishing ridge, and this one is just clear of
# float64's rounding in a covariance of standardised features. A Cholesky factor costs a twentieth of an SVD.
VANISHING_RIDGE = 1e-10


def gram_matrix(batches: Iterable[tuple[Tensor, Tensor]]) -> Tensor:
    """The sum of zzᵀ over the rows z = (inputs, targets, 1) of every batch. Those of disjoint samples add."""
    gram = None
    for inputs, targets in batches:
        rows = torch.cat([inputs, targets, inputs.new_ones(len(inputs), 1)], 1)
        if gram is None:
            gram = rows.new_zeros(rows.shape[1], rows.shape[1])
        for top in range(0, len(gram), _STRIP):  # the upper triangle alone is half the work
            gram[top : top + _STRIP, top:].addmm_(rows[:, top : top + _STRIP].T, rows[:, top:])
    assert gram is not None, "there are no samples"
    for top in range(_STRIP, len(gram), _STRIP):
        gram[top : top + _STRIP, :top] = gram[:top, top : top + _STRIP].T
    return gram


class Regressor(NamedTuple):
    weight: Tensor  # (F, T)
    bias: Tensor  # (T,)

    def __call__(self, inputs: Tensor) -> Tensor:
        return torch.addmm(self.bias, inputs, self.weight)


@dataclass(frozen=True)
class Moments:
    """A least-squares problem with F inputs and T targets, centred, and with each input divided by its ``scale``."""

    covariance: Tensor  # (F, F)
    cross: Tensor  # (F, T)
    input_mean: Tensor  # (F,), before scaling
    target_mean: Tensor  # (T,)
    scale: Tensor  # (F,)

    @classmethod
    def of(cls, gram: Tensor, scale: Tensor) -> "Moments":
        inputs, count = len(scale), gram[-1, -1]
        means = gram[-1, :-1] / count
        centred = (gram[:inputs, :-1] / count).addr_(means[:inputs], means, alpha=-1).div_(scale[:, None])
        return cls(centred[:, :inputs].div_(scale), centred[:, inputs:], means[:inputs], means[inputs:], scale)

    def regressor(self, weight: Tensor) -> Regressor:
        """What applies this solution to inputs as they come."""
        weight = weight / self.scale[:, None]
        return Regressor(weight, self.target_mean - self.input_mean @ weight)


def variances(gram: Tensor, inputs: int) -> Tensor:
    """Of the first ``inputs`` columns."""
    count = gram[-1, -1]
    return (gram.diagonal()[:inputs] / count - (gram[-1, :inputs] / count).square()).clamp(min=0)


def principal_axes(covariance: Tensor) -> tuple[Tensor, Tensor]:
    """Rising variances, and their axes as columns, over any leading batch dimensions.

    Flat pictures leave rows of zeros, on which LAPACK may return NaN. Lifting the diagonal turns no axis.
    """
    lifted = covariance.clone()
    diagonal = lifted.diagonal(dim1=-2, dim2=-1)
    lift = 1e-4 * diagonal.mean(-1, keepdim=True)
    diagonal += lift
    values, axes = eigh(lifted)
    return (values - lift).clamp(min=0), axes


def solve_ridge(covariance: Tensor, cross: Tensor, ridge: float) -> Tensor:
    """``(covariance + ridge · I)⁻¹ cross``, over any leading batch dimensions (Sánchez-Lozano et al., eq. 4).

    With no ridge, a singular float64 covariance gives the solution of least norm, as its pseudo-inverse would.
    """
    precise = ridge < _SINGLE_PRECISION_RIDGE and covariance.device.type != "mps"
    system = covariance.to(torch.float64 if precise else covariance.dtype, copy=True)
    system.diagonal(dim1=-2, dim2=-1).add_(ridge or VANISHING_RIDGE)
    factor, failed = torch.linalg.cholesky_ex(system)
    require(not failed.any(), f"model.ridges: {ridge:g} is too small to make the covariance invertible; raise it")
    # Two steps, since cholesky_solve would copy the factor.
    half = torch.linalg.solve_triangular(factor, cross.to(system.dtype), upper=False)
    return torch.linalg.solve_triangular(factor.mT, half, upper=True).to(covariance.dtype)


def solving_bytes(inputs: int, ridges: Sequence[float], itemsize: int = 4) -> int:
    """What ``solve_ridge`` holds beside the covariance: a copy, and its factor."""
    return 2 * inputs**2 * (8 if min(ridges) < _SINGLE_PRECISION_RIDGE else itemsize)


def solve_blocks(moments: Moments, blocks: Sequence[Sequence[int]], width: int, ridge: float) -> Tensor:
    """The block solver: each group of landmarks alone, as if the covariance between groups were 0.

    These are the regressors of eq. 5 in Sánchez-Lozano et al. Groups of one size are solved as one batch.

    Args:
        blocks: disjoint groups of landmarks. Landmark k has the ``width`` inputs from ``k * width`` on.
    Returns:
        ``(F, T)``. The rows of a group predict all the targets; those of no group are 0.
    """
    if len(blocks[0]) * width == len(moments.covariance):
        return solve_ridge(moments.covariance, moments.cross, ridge)
    weight = moments.cross.new_zeros(moments.cross.shape)
    for size in {len(block) for block in blocks}:
        members = torch.tensor([block for block in blocks if len(block) == size])
        rows = upload((members[..., None] * width + torch.arange(width)).flatten(1), weight.device)
        weight[rows] = solve_ridge(moments.covariance[rows[:, :, None], rows[:, None]], moments.cross[rows], ridge)
    return weight


def line_search(choices: Sequence[float], error_of: Callable[[float], float]) -> float:
    """The choice with the least error, walking from the middle one. Exact where the error has a single valley."""
    ordered, error_of = sorted(set(choices)), cache(error_of)
    at = len(ordered) // 2
    for step in (-1, 1):
        while 0 <= at + step < len(ordered) and error_of(ordered[at + step]) < error_of(ordered[at]):
            at += step
    return ordered[at]


def mean_distance(moves: Tensor, targets: Tensor) -> float:
    """Between two ``(N, 2 * K)`` sets of moves."""
    return float((moves - targets).unflatten(1, (-1, 2)).norm(dim=2).mean())
