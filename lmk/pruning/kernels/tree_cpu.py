"""``infer_reference`` as one fused CPU kernel, which stores no pair's score."""

import numpy as np
import torch
from torch import Tensor

from lmk.backend import split_over_threads
from lmk.features.kernels import simd
from lmk.features.kernels.compiling import kernel
from lmk.features.kernels.simd import LANES
from lmk.pruning.tree import Inference, Tree

_WORTH_A_THREAD = 8  # instances


def infer(tree: Tree, unary: Tensor, positions: Tensor, weights: Tensor, marginals: bool) -> Inference:
    beliefs, choice = unary.clone(memory_format=torch.contiguous_format), torch.empty(unary.shape[:2], dtype=torch.long)
    arrays = [tensor.contiguous().numpy() for tensor in (positions, weights, beliefs, choice)]
    edges = np.array(tree.edges, np.int64).reshape(-1, 2)

    def work(start: int, stop: int) -> None:
        _infer(edges, tree.root, marginals, *arrays, start, stop)

    split_over_threads(work, len(unary), least=_WORTH_A_THREAD)
    return Inference(choice, beliefs)


@kernel
def _infer(
    edges: np.ndarray,
    root: int,
    marginals: bool,
    positions: np.ndarray,
    weights: np.ndarray,
    beliefs: np.ndarray,
    choice: np.ndarray,
    start: int,
    stop: int,
) -> None:
    count = beliefs.shape[2]
    upward = np.empty((len(edges), count + LANES), np.float32)
    downward, targets = np.empty(count + LANES, np.float32), np.zeros((2, count + LANES), np.float32)
    for n in range(start, stop):
        belief, places = beliefs[n], positions[n]
        for edge in range(len(edges)):
            child, parent = edges[edge]
            _message(belief[child], places[child], places[parent], weights[edge], 1, targets, upward[edge])
            for c in range(count):
                belief[parent, c] += upward[edge, c]
        choice[n, root] = belief[root].argmax()
        for edge in range(len(edges) - 1, -1, -1):
            (child, parent), w = edges[edge], weights[edge]
            x, y = places[parent, choice[n, parent]]
            for c in range(count):
                dx, dy = places[child, c, 0] - x, places[child, c, 1] - y
                downward[c] = belief[child, c] + dx * (w[0] + w[2] * dx) + dy * (w[1] + w[3] * dy)
            choice[n, child] = downward[:count].argmax()
            if marginals:
                _message(belief[parent] - upward[edge, :count], places[parent], places[child], w, -1, targets, downward)
                for c in range(count):
                    belief[child, c] += downward[c]


@kernel
def _message(
    scores: np.ndarray,
    sources: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
    direction: int,
    scratch: np.ndarray,
    best: np.ndarray,
) -> None:
    count, along_x, along_y = len(targets), weights[0] * direction, weights[1] * direction
    for target in range(count):
        scratch[0, target], scratch[1, target], best[target] = targets[target, 0], targets[target, 1], -np.inf
    for source in range(len(sources)):
        score, x, y = scores[source], sources[source, 0], sources[source, 1]
        if score > -np.inf:
            for at in range(0, count, LANES):
                dx, dy = x - simd.load(scratch, at), y - simd.load(scratch, scratch.shape[1] + at)
                pair = dx * (dx * weights[2] + along_x) + (dy * (dy * weights[3] + along_y) + score)
                simd.store(best, at, simd.maximum(pair, simd.load(best, at)))
