"""Which landmarks share a regressor, and how the regressors' predictions are mixed (Sánchez-Lozano et al., §4)."""

import torch
from torch import Tensor

from lmk.regression.closed_form.least_squares import VANISHING_RIDGE

Components = tuple[tuple[int, ...], ...]


def block_correlation(covariance: Tensor, blocks: int) -> Tensor:
    """γ: how strongly each pair of landmarks' features covary, from 0 to 1 (eq. 10).

    Args:
        covariance: ``(K * D, K * D)``, of standardised features.
    Returns:
        ``(K, K)``, with ones on the diagonal.

    >>> block_correlation(torch.tensor([[1.0, 0.5], [0.5, 1.0]]), blocks=2)
    tensor([[1.0000, 0.2500],
            [0.2500, 1.0000]])
    """
    tiles = covariance.unflatten(1, (blocks, -1)).unflatten(0, (blocks, -1))
    norms = tiles.norm(dim=3).norm(dim=1)
    own = norms.diagonal().clamp(min=1e-12)
    return (norms * norms.T / (own[:, None] * own)).clamp(max=1).fill_diagonal_(1)


def components(gamma: Tensor, theta: float) -> Components:
    """The groups of landmarks that links of γ ≥ θ join, directly or not.

    These are true connected components: the paper's Algorithm 1 makes one pass, and can miss a merge.

    >>> components(torch.tensor([[1, 0.1, 0.6], [0.1, 1, 0.2], [0.6, 0.2, 1]]), theta=0.5)
    ((0, 2), (1,))
    """
    from scipy.sparse.csgraph import connected_components  # slow to import

    count, numbers = connected_components((gamma >= theta).cpu().numpy(), directed=False)
    return tuple(tuple((numbers == number).nonzero()[0].tolist()) for number in range(count))


def membership(groups: Components) -> Tensor:
    """``(C, K)``: 1 where a component holds a landmark."""
    matrix = torch.zeros(len(groups), sum(map(len, groups)), dtype=torch.float32)
    for row, group in zip(matrix, groups, strict=True):
        row[list(group)] = 1
    return matrix


def mixing_weights(predictions: Tensor, targets: Tensor) -> Tensor:
    """The ``(C,)`` weights whose sum of ``(C, …)`` predictions is nearest to the targets (eq. 6).

    They are not made to sum to 1: each component's prediction is shrunk towards 0, and they must undo that.
    """
    rows = predictions.flatten(1)
    gram = rows @ rows.T
    lift = VANISHING_RIDGE if gram.dtype == torch.float64 else 1e-5  # neighbours' predictions are nearly collinear
    gram.diagonal().add_(lift * gram.diagonal().mean() + 1e-20)
    return torch.linalg.solve(gram, rows @ targets.flatten())
