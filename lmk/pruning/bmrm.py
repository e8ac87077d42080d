"""BMRM: the bundle method for minimising ``λ/2 ‖w‖² + risk(w)``, for any convex risk (Teo et al.)."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.augment.transfers import upload
from lmk.training.distributed import Distributed

# Damping: a new plane is taken this far from the best point towards the bundle's minimum, which jumps about at first.
_DAMPING = 0.15


class Solution(NamedTuple):
    weights: Tensor
    objective: float
    gaps: list[float]  # after each iteration: how far the objective may be above the optimum, as a share of it


def bmrm(
    risk: Callable[[Tensor], tuple[Tensor, Tensor]],
    start: Tensor,
    regularisation: float,
    gap: float,
    max_iterations: int,
    distributed: Distributed | None = None,
) -> Solution:
    """Add cutting planes until the relative gap is at most ``gap``, or ``max_iterations`` are spent.

    The planes stay on the device. An iteration waits for it once, for the few numbers of the small dual problem.

    Args:
        risk: its value, which is never negative, and a subgradient.
        distributed: the processes that compute the risk together. They must all stop at the same iteration.
    """
    planes = start.new_zeros(max_iterations + 1, len(start))  # the first says that risk ≥ 0
    products = torch.zeros(max_iterations + 1, max_iterations + 1, dtype=torch.float64)
    offsets, shares = products.new_zeros(max_iterations + 1), products.new_ones(1)
    point, best, upper, gaps = start, start, torch.inf, []
    for count in range(2, max_iterations + 2):
        value, planes[count - 1] = risk(point)
        plane = planes[count - 1]
        numbers = torch.stack([value + regularisation / 2 * point @ point, value - plane @ point])
        numbers = (distributed or Distributed()).copy_from(0, torch.cat([numbers, planes[:count] @ plane])).cpu()
        if (objective := float(numbers[0])) < upper:
            best, upper = point, objective
        offsets[count - 1] = numbers[1]
        products[count - 1, :count] = products[:count, count - 1] = numbers[2:]

        hessian = products[:count, :count] / regularisation
        shares = solve_on_simplex(hessian, offsets[:count], torch.cat([shares, shares.new_zeros(1)]))
        lower = float(offsets[:count] @ shares - shares @ hessian @ shares / 2)  # any shares give a true bound
        gaps.append(max(upper - lower, 0) / max(upper, 1e-9))
        if gaps[-1] <= gap:
            break
        point = best.lerp(upload(shares.to(start.dtype), start.device) @ planes[:count] / -regularisation, _DAMPING)
    return Solution(best, upper, gaps)


def solve_on_simplex(hessian: Tensor, linear: Tensor, shares: Tensor) -> Tensor:
    """Minimise ``x·hessian·x / 2 - linear·x`` over x ≥ 0 that sum to 1, by an active set, from ``shares`` on."""
    shares, active = shares.clone(), shares > 0
    jitter = 1e-9 * float(hessian.diagonal().max()) + 1e-12  # planes can repeat
    for _ in range(4 * len(shares)):
        rows = active.nonzero()[:, 0]
        system = hessian[rows[:, None], rows] + jitter * torch.eye(len(rows), dtype=hessian.dtype)
        free, level = torch.linalg.solve(system, torch.stack([linear[rows], torch.ones_like(linear[rows])], 1)).T
        wanted = free + level * (1 - free.sum()) / level.sum()
        if wanted.min() < 0:  # go as far as stays feasible, and drop the share that runs out
            now = shares[rows]
            reach, first = torch.where(wanted < 0, now / (now - wanted), torch.inf).min(0)
            shares[rows] = now.lerp(wanted, reach).clamp(min=0)
            shares[rows[first]], active[rows[first]] = 0, False
            continue
        shares[rows] = wanted
        slope = hessian @ shares - linear
        steepest, entering = slope.masked_fill(active, torch.inf).min(0)
        if steepest >= slope @ shares - 10 * jitter:
            break
        active[entering] = True
    return shares / shares.sum()
