"""One-sided Shampoo (Gupta et al. 2018), which takes an MLP further than AdamW does in as many steps."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from lmk.regression.closed_form.least_squares import principal_axes
from lmk.training.muon import nesterov

_STATISTICS_EVERY, _STATISTICS_DECAY, _ROOTS_EVERY = 4, 0.8, 32  # steps; both change slowly, and cost more than a step
_DAMPING = 1e-3  # of the mean eigenvalue
_STEP_SIZE = 0.2  # the root mean square of an update, which is about AdamW's, so that both take the same learning rate


class Shampoo(torch.optim.Optimizer):
    """Each ``(…, inputs, outputs)`` weight steps along its Nesterov momentum, whitened across the outputs."""

    def __init__(self, weights: Sequence[Tensor], lr: float, weight_decay: float) -> None:
        super().__init__(weights, {"lr": lr})
        self._weights, self._weight_decay, self._steps = weights, weight_decay, 0
        self._statistics = [each.new_zeros(*each.shape[:-2], each.shape[-1], each.shape[-1]) for each in weights]
        self._roots = [torch.zeros_like(each) for each in self._statistics]

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        lr, early = self.param_groups[0]["lr"], self._steps < _STATISTICS_EVERY
        for weight, statistics, root in zip(self._weights, self._statistics, self._roots, strict=True):
            direction = nesterov(weight, self.state[weight])
            if early or self._steps % _STATISTICS_EVERY == 0:
                statistics.mul_(_STATISTICS_DECAY).add_(direction.mT @ direction)
            if early or self._steps % _ROOTS_EVERY == 0:
                root.copy_(_inverse_root(statistics))
            update = direction @ root
            size = torch.linalg.matrix_norm(update, keepdim=True) / update.shape[-2:].numel() ** 0.5
            weight.mul_(1 - lr * self._weight_decay).addcmul_(update, -lr * _STEP_SIZE / (size + 1e-20))
        self._steps += 1


def _inverse_root(statistics: Tensor) -> Tensor:
    """Damped, and up to a factor. An eigendecomposition is quicker on a CPU, but would wait for a GPU."""
    usual = statistics.diagonal(dim1=-2, dim2=-1).mean(-1)[..., None, None]
    return (inverse_root_by_axes if statistics.is_cpu else inverse_root_by_iteration)(statistics / (usual + 1e-30))


def inverse_root_by_axes(statistics: Tensor) -> Tensor:
    """``(statistics + damping · I)^-½``, of statistics whose mean eigenvalue is 1."""
    variances, axes = principal_axes(statistics)
    return axes * (variances.clamp(min=0) + _DAMPING).rsqrt()[..., None, :] @ axes.mT


def inverse_root_by_iteration(statistics: Tensor) -> Tensor:
    """The same by the coupled Newton-Schulz iteration, which is matrix products alone."""
    side = statistics.shape[-1]
    unit, bound = torch.eye(side, device=statistics.device), side + _DAMPING  # no eigenvalue exceeds the trace
    root, inverse = (statistics + _DAMPING * unit) / bound, unit
    for _ in range(math.ceil(math.log(bound / _DAMPING, 2.25)) + 4):  # a small eigenvalue grows by 2.25 each time
        step = 1.5 * unit - 0.5 * inverse @ root
        root, inverse = root @ step, step @ inverse
    return inverse / bound**0.5
