"""``suppress_reference`` as a sort and one Triton kernel. A program takes one frame's boxes, from the best down."""

import triton
import triton.language as tl
from torch import Tensor

from lmk.features.kernels.twins import launch

_LANES = tl.constexpr(128)


def suppress(boxes: Tensor, scores: Tensor, overlap: float, most: int) -> Tensor:
    ranked, order = scores.contiguous().sort(dim=1, descending=True, stable=True)
    kept = order.new_full([len(scores), most], -1)
    launch(keep_distinct, (len(scores),), boxes.contiguous(), ranked, order, kept, scores.shape[1], most, overlap)
    return kept


@triton.jit(do_not_specialize=["count", "most"])
def keep_distinct(
    boxes: tl.tensor,
    ranked: tl.tensor,
    order: tl.tensor,
    kept: tl.tensor,
    count: tl.tensor,
    most: tl.tensor,
    overlap: tl.tensor,
) -> None:
    frame, lanes = tl.program_id(0).to(tl.int64), tl.arange(0, _LANES)
    boxes, ranked, order = boxes + frame * count * 4, ranked + frame * count, order + frame * count
    kept += frame * most
    found, first = 0, 0
    while (first < count) & (found < most):
        alive = tl.load(ranked + first + lanes, first + lanes < count, -float("inf")) > -float("inf")
        own = _box(boxes, tl.load(order + first + lanes, alive, 0))
        is_last = tl.max(alive.to(tl.int32)) == 0
        for earlier in range(tl.where(is_last, 0, found)):
            alive &= ~(_overlap(own, _box(boxes, tl.load(kept + earlier))) > overlap)
        best = tl.min(tl.where(alive, lanes, _LANES))
        while (best < _LANES) & (found < most):
            number = tl.load(order + first + best)
            tl.store(kept + found, number)
            alive &= (lanes > best) & ~(_overlap(own, _box(boxes, number)) > overlap)
            best = tl.min(tl.where(alive, lanes, _LANES))
            found += 1
        tl.debug_barrier()  # one thread stored those numbers, and all will read them
        first = tl.where(is_last, count, first + _LANES)


@triton.jit
def _box(boxes: tl.tensor, number: tl.tensor) -> tl.tuple:
    box = boxes + 4 * number
    return tl.load(box), tl.load(box + 1), tl.load(box + 2), tl.load(box + 3)


@triton.jit
def _overlap(box: tl.tuple, other: tl.tuple) -> tl.tensor:
    across = tl.maximum(tl.minimum(box[2], other[2]) - tl.maximum(box[0], other[0]), 0.0)
    down = tl.maximum(tl.minimum(box[3], other[3]) - tl.maximum(box[1], other[1]), 0.0)
    areas = (box[2] - box[0]) * (box[3] - box[1]) + (other[2] - other[0]) * (other[3] - other[1])
    return across * down / (areas - across * down)
