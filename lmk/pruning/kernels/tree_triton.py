"""``infer_reference`` as one Triton kernel. A program passes all of one instance's messages."""

from functools import lru_cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from lmk.features.kernels.twins import launch
from lmk.pruning.tree import Inference, Tree

_TILE = tl.constexpr(32)  # candidates that meet as many others at a time
_LANES = tl.constexpr(128)


def infer(tree: Tree, unary: Tensor, positions: Tensor, weights: Tensor, marginals: bool) -> Inference:
    count, landmarks, candidates = unary.shape
    beliefs = unary.to(torch.float32, copy=True, memory_format=torch.contiguous_format)
    choice = unary.new_empty(count, landmarks, dtype=torch.long)
    tensors = positions.float().contiguous(), weights.float().contiguous(), _edges(tree, unary.device)
    sizes = tree.root, landmarks, candidates, int(marginals)
    launch(pass_messages, (count,), beliefs, torch.empty_like(beliefs), choice, *tensors, *sizes)
    return Inference(choice, beliefs)


@lru_cache(None)  # never dropped, since a caller's CUDA graph may read it
def _edges(tree: Tree, device: torch.device) -> Tensor:
    return torch.tensor(tree.edges, dtype=torch.int32).to(device)


@triton.jit(do_not_specialize=["root", "landmarks", "candidates", "marginals"])
def pass_messages(
    beliefs: tl.tensor,
    upward: tl.tensor,
    choice: tl.tensor,
    positions: tl.tensor,
    weights: tl.tensor,
    edges: tl.tensor,
    root: tl.tensor,
    landmarks: tl.tensor,
    candidates: tl.tensor,
    marginals: tl.tensor,
) -> None:
    """It goes up the edges, and then down them. A barrier ends each step, whose results other threads read."""
    start = tl.program_id(0).to(tl.int64) * landmarks
    beliefs, upward, choice = beliefs + start * candidates, upward + start * candidates, choice + start
    positions += 2 * start * candidates
    for step in range(2 * landmarks - 1):
        is_up, is_root = step < landmarks - 1, step == landmarks - 1
        edge = tl.where(is_up, step, 2 * landmarks - 2 - step)
        child = tl.load(edges + 2 * edge, ~is_root, root)
        parent = tl.load(edges + 2 * edge + 1, ~is_root, root)
        weight = weights + 4 * edge
        linear = tl.load(weight, ~is_root, 0.0), tl.load(weight + 1, ~is_root, 0.0)
        square = tl.load(weight + 2, ~is_root, 0.0), tl.load(weight + 3, ~is_root, 0.0)
        if ~is_up:
            above = positions + 2 * (parent * candidates + tl.load(choice + parent, ~is_root, 0))
            own = child * candidates
            tl.store(choice + child, _best(beliefs + own, positions + 2 * own, above, linear, square, candidates))
        if is_up | ((marginals != 0) & ~is_root):
            _send(beliefs, upward, positions, child, parent, is_up, linear, square, candidates)
        tl.debug_barrier()


@triton.jit
def _best(
    scores: tl.tensor, places: tl.tensor, above: tl.tensor, linear: tl.tuple, square: tl.tuple, candidates: tl.tensor
) -> tl.tensor:
    """The first of the best candidates, given the parent's."""
    best, number = -float("inf"), 0
    for first in range(0, candidates, _LANES):
        some = first + tl.arange(0, _LANES)
        inside = some < candidates
        dx = tl.load(places + 2 * some, inside, 0.0) - tl.load(above)
        dy = tl.load(places + 2 * some + 1, inside, 0.0) - tl.load(above + 1)
        totals = _with_deformation(tl.load(scores + some, inside, -float("inf")), dx, dy, linear, square)
        most = tl.max(totals)
        number = tl.where(most > best, tl.min(tl.where(totals == most, some, candidates - 1)), number)
        best = tl.maximum(best, most)
    return number


@triton.jit
def _send(
    beliefs: tl.tensor,
    upward: tl.tensor,
    positions: tl.tensor,
    child: tl.tensor,
    parent: tl.tensor,
    is_up: tl.tensor,
    linear: tl.tuple,
    square: tl.tuple,
    candidates: tl.tensor,
) -> None:
    """One message along an edge. On the way down, it leaves out what came up."""
    source, target = tl.where(is_up, child, parent) * candidates, tl.where(is_up, parent, child) * candidates
    upward, sign = upward + child * candidates, tl.where(is_up, 1.0, -1.0)
    for first_target in range(0, candidates, _TILE):
        to = first_target + tl.arange(0, _TILE)
        reached = to < candidates
        x = tl.load(positions + 2 * (target + to), reached, 0.0)
        y = tl.load(positions + 2 * (target + to) + 1, reached, 0.0)
        message = tl.full((_TILE,), -float("inf"), tl.float32)
        for first_source in range(0, candidates, _TILE):
            some = first_source + tl.arange(0, _TILE)[:, None]
            inside = some < candidates
            scores = tl.load(beliefs + source + some, inside, -float("inf"))
            scores -= tl.load(upward + some, inside & ~is_up, 0.0)
            dx = sign * (tl.load(positions + 2 * (source + some), inside, 0.0) - x[None, :])
            dy = sign * (tl.load(positions + 2 * (source + some) + 1, inside, 0.0) - y[None, :])
            message = tl.maximum(message, tl.max(_with_deformation(scores, dx, dy, linear, square), 0))
        before = tl.load(beliefs + target + to, reached, 0.0)
        tl.debug_barrier()  # several threads read each belief, and none may see the new one
        tl.store(upward + to, message, reached & is_up)
        tl.store(beliefs + target + to, before + message, reached)


@triton.jit
def _with_deformation(scores: tl.tensor, dx: tl.tensor, dy: tl.tensor, linear: tl.tuple, square: tl.tuple) -> tl.tensor:
    return scores + dx * (linear[0] + square[0] * dx) + dy * (linear[1] + square[1] * dy)
