"""Muon (Jordan et al. 2024). Torch has one, but for matrices alone, and always in bfloat16, which most CPUs emulate."""

from collections.abc import Iterable

import torch
from torch import Tensor

from lmk.backend import fast_products

_MOMENTUM = 0.9


class Muon(torch.optim.Optimizer):
    """Each ``(outputs, …)`` weight steps along its Nesterov momentum, with the singular values brought near 1."""

    def __init__(self, weights: Iterable[Tensor], lr: float, weight_decay: float = 0) -> None:
        super().__init__(weights, {"lr": lr, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                with fast_products(weight.device):
                    update = _orthogonalised(nesterov(weight, self.state[weight]).flatten(1)).view_as(weight)
                weight.mul_(1 - group["lr"] * group["weight_decay"]).sub_(update, alpha=group["lr"])


def nesterov(weight: Tensor, state: dict[str, Tensor]) -> Tensor:
    """The direction of Nesterov's momentum, which is kept in ``state``. It uses up the gradient."""
    assert weight.grad is not None
    if "momentum" not in state:
        state["momentum"] = torch.zeros_like(weight)
    return weight.grad.lerp_(state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM), _MOMENTUM)


def _orthogonalised(matrix: Tensor) -> Tensor:
    """By Newton-Schulz iteration."""
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445)
    return matrix
