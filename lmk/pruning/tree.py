"""Tree-structured scores over shapes, and their exact maxima by max-sum dynamic programming (Zhao et al., eq. 4).

Each of N instances has C candidates for each of K landmarks. A score of -inf masks one out.
"""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from lmk.backend import kernels_for
from lmk.errors import require


@dataclass(frozen=True)
class Tree:
    """Edges are ``(child, parent)``, listed from the leaves: a landmark's edge to its parent comes after its others."""

    edges: tuple[tuple[int, int], ...]

    def __post_init__(self) -> None:
        joined = {self.root}
        for child, parent in reversed(self.edges):
            require(parent in joined and child not in joined, "the edges are not a tree, listed from the leaves")
            joined.add(child)
        whole = all(isinstance(landmark, int) for edge in self.edges for landmark in edge)
        require(whole and joined == set(range(len(joined))), "the tree skips a landmark")

    @cached_property
    def root(self) -> int:
        return self.edges[-1][1] if self.edges else 0

    @classmethod
    def learn(cls, shapes: Tensor) -> "Tree":
        """The spanning tree whose edges vary least over ``(N, K, 2)`` shapes, by Prim's algorithm."""
        spread = (shapes - shapes.mean(0)).transpose(0, 1).flatten(1)
        cost, joined, edges = torch.cdist(spread, spread), [0], list[tuple[int, int]]()
        for _ in range(len(cost) - 1):
            cost[:, joined[-1]] = torch.inf
            row, child = divmod(int(cost[joined].argmin()), len(cost))
            edges.append((child, joined[row]))
            joined.append(child)
        return cls(tuple(reversed(edges)))

    def deformations(self, shapes: Tensor) -> Tensor:
        """``(N, K - 1, 4)``: each edge's (dx, dy, dx², dy²) in ``(N, K, 2)`` shapes (eq. 5)."""
        each = [shapes[:, child, None] - shapes[:, parent, None] for child, parent in self.edges]
        steps = torch.cat([shapes[:, :0], *each], 1)  # a lone landmark has no edge
        return torch.cat([steps, steps.square()], 2)


class Inference:
    """The upward pass, done once, and what can be read from it.

    The quadratic weights may be positive, which rules out a distance transform, so every pair of candidates is tried.

    Args:
        unary: ``(N, K, C)``.
        positions: ``(N, K, C, 2)``.
        weights: ``(K - 1, 4)``, on each edge's deformation.
    """

    def __init__(self, tree: Tree, unary: Tensor, positions: Tensor, weights: Tensor) -> None:
        self._tree, self._positions, self._weights = tree, positions, weights
        self._beliefs, self._messages = list(unary.unbind(1)), []  # a belief is the best score of a landmark's subtree
        for edge, (child, parent) in enumerate(tree.edges):
            self._messages.append(
                message(self._beliefs[child], positions[:, child], positions[:, parent], weights[edge])
            )
            self._beliefs[parent] = self._beliefs[parent] + self._messages[edge]

    def best(self) -> tuple[Tensor, Tensor]:
        """The ``(N,)`` highest scores, and the ``(N, K)`` candidates that have them."""
        score, top = self._beliefs[self._tree.root].max(1)
        choice, rows = {self._tree.root: top}, torch.arange(len(top), device=top.device)
        for edge, (child, parent) in reversed(list(enumerate(self._tree.edges))):
            above = self._positions[rows, parent, choice[parent]][:, None]
            choice[child] = _pairs(self._beliefs[child], self._positions[:, child], above, self._weights[edge])[
                ..., 0
            ].argmax(1)
        return score, torch.stack([choice[landmark] for landmark in range(len(choice))], 1)

    def max_marginals(self) -> Tensor:
        """``(N, K, C)``: the highest score of any shape that has this candidate."""
        marginals = list(self._beliefs)
        for edge, (child, parent) in reversed(list(enumerate(self._tree.edges))):
            rest = marginals[parent] - self._messages[edge]
            linear, quadratic = self._weights[edge].split(2)
            from_above = message(
                rest, self._positions[:, parent], self._positions[:, child], torch.cat([-linear, quadratic])
            )
            marginals[child] = marginals[child] + from_above
        return torch.stack(marginals, 1)


def message(scores: Tensor, sources: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Pass a message with the device's fused kernel. ``message_reference`` defines the result."""
    if kernels_for(scores.device) == "numba":
        from lmk.pruning.kernels import messages_cpu

        return messages_cpu.message(scores, sources, targets, weights)
    return message_reference(scores, sources, targets, weights)


def message_reference(scores: Tensor, sources: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """``(N, P)``: for each target, the most that a source's score and the deformation from it add up to.

    Args:
        scores: ``(N, C)``, of the ``(N, C, 2)`` sources.
        targets: ``(N, P, 2)``.
        weights: ``(4,)``, on (dx, dy, dx², dy²) of source - target.
    """
    return _pairs(scores, sources, targets, weights).amax(1)


def _pairs(scores: Tensor, sources: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    dx, dy = (sources[:, :, None, axis] - targets[:, None, :, axis] for axis in range(2))
    return scores[..., None] + dx * (weights[0] + weights[2] * dx) + dy * (weights[1] + weights[3] * dy)


def pick(values: Tensor, choice: Tensor) -> Tensor:
    """``(N, K, …)``: of ``(N, K, C, …)`` values, those of the ``(N, K)`` chosen candidates."""
    rows, landmarks = (torch.arange(count, device=choice.device) for count in choice.shape)
    return values[rows[:, None], landmarks, choice]
