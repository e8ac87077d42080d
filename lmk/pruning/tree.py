"""Tree-structured scores over shapes, and their exact maxima by max-sum dynamic programming (DP).

The score is equation 4 of Zhao et al.

Each of N instances has C candidates for each of K landmarks. A score of -inf masks one out.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from lmk import core
from lmk.backend import kernels_for
from lmk.errors import require
from lmk.features.kernels.twins import Twins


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

    @cached_property
    def depth(self) -> int:
        """The most edges between the root and a leaf."""
        depths = {self.root: 0}
        for child, parent in reversed(self.edges):
            depths[child] = depths[parent] + 1
        return max(depths.values())

    @classmethod
    def learn(cls, shapes: Tensor) -> "Tree":
        """The spanning tree whose edges vary least over ``(N, K, 2)`` shapes."""
        spread = (shapes - shapes.mean(0)).transpose(0, 1).flatten(1)
        return cls.spanning(torch.cdist(spread, spread), 0)

    @classmethod
    def spanning(cls, cost: Tensor, root: int) -> "Tree":
        """The cheapest, by Prim's algorithm. ``cost`` is ``(K, K)``, and is overwritten."""
        joined, edges = [root], list[tuple[int, int]]()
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


class Inference(NamedTuple):
    choice: Tensor  # (N, K): the candidates of the best shapes
    beliefs: Tensor  # (N, K, C): the best score of a candidate's subtree or, if asked for, of any shape that has it


def infer(tree: Tree, unary: Tensor, positions: Tensor, weights: Tensor, marginals: bool) -> Inference:
    """Infer with the device's fused kernel. ``infer_reference`` defines the result."""
    if kernels_for(unary.device) == "core":
        choice, beliefs = torch.empty(unary.shape[:2], dtype=torch.long), torch.empty(unary.shape, dtype=torch.float32)
        edges = torch.tensor(tree.edges)
        core.tree_infer(edges, tree.root, weights, marginals, positions, *unary.shape[1:], beliefs.copy_(unary), choice)
        return Inference(choice, beliefs)
    return INFERENCE(unary.device, tree, unary, positions, weights, marginals)


def infer_reference(tree: Tree, unary: Tensor, positions: Tensor, weights: Tensor, marginals: bool) -> Inference:
    """The quadratic weights may be positive, which rules out a distance transform, so every pair is tried.

    Args:
        unary: ``(N, K, C)``.
        positions: ``(N, K, C, 2)``.
        weights: ``(K - 1, 4)``, on each edge's deformation.
        marginals: whether to pass messages down again, which turns the beliefs into max-marginals.
    """
    beliefs, places, upward = list(unary.unbind(1)), positions.unbind(1), []
    for (child, parent), weight in zip(tree.edges, weights, strict=True):
        upward.append(_pairs(beliefs[child], places[child], places[parent], weight).amax(1))
        beliefs[parent] = beliefs[parent] + upward[-1]

    choice, rows = {tree.root: beliefs[tree.root].argmax(1)}, torch.arange(len(unary), device=unary.device)
    for edge, (child, parent) in reversed(list(enumerate(tree.edges))):
        above = places[parent][rows, choice[parent]][:, None]
        choice[child] = _pairs(beliefs[child], places[child], above, weights[edge])[..., 0].argmax(1)
        if marginals:
            back, rest = torch.cat([-weights[edge, :2], weights[edge, 2:]]), beliefs[parent] - upward[edge]
            beliefs[child] = beliefs[child] + _pairs(rest, places[parent], places[child], back).amax(1)
    return Inference(torch.stack([choice[landmark] for landmark in range(len(choice))], 1), torch.stack(beliefs, 1))


def _pairs(scores: Tensor, sources: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """``(N, C, P)``: each source's score, plus the weights on (dx, dy, dx², dy²) of source - target."""
    dx, dy = (sources[:, :, None, axis] - targets[:, None, :, axis] for axis in range(2))
    return scores[..., None] + dx * (weights[0] + weights[2] * dx) + dy * (weights[1] + weights[3] * dy)


def pick(values: Tensor, choice: Tensor) -> Tensor:
    """``(N, K, …)``: of ``(N, K, C, …)`` values, those of the ``(N, K)`` chosen candidates."""
    rows, landmarks = (torch.arange(count, device=choice.device) for count in choice.shape)
    return values[rows[:, None], landmarks, choice]


def _examples(generator: torch.Generator) -> list[tuple]:
    """A tree that forks, with some candidates masked out, for inference with marginals and without."""
    unary, positions, weights = (
        torch.randn(shape, generator=generator, dtype=torch.float32) for shape in ((2, 4, 35), (2, 4, 35, 2), (3, 4))
    )
    unary[:, 1:, ::3] = -torch.inf
    return [(Tree(((3, 0), (0, 2), (1, 2))), unary, positions, weights, marginals) for marginals in (True, False)]


INFERENCE = Twins("tree inference", "lmk.pruning.kernels.tree_triton.infer", infer_reference, _examples, 1e-3)
