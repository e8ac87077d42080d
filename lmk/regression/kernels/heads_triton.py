"""A packed head as two Triton kernels: from a crop's pixels to projected descriptors, and then all of its layers."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from lmk.features.constants import PATCH
from lmk.features.kernels.hog_triton import FEATURES, descriptor
from lmk.features.kernels.twins import launch
from lmk.regression.kernels import packing
from lmk.regression.kernels.packing import PackedHead, padded_count

STATE = tl.constexpr(8)  # numbers for each instance, of which the first four are its frame's a, b, x and y
GROUP = tl.constexpr(packing.GROUP)
_COLUMNS = tl.constexpr(32)  # of a layer's outputs, at a time
_SMALL_BATCH = 512  # instances. Their groups are too few for a GPU's multiprocessors, so programs share each layer


def new_activations(head: PackedHead, count: int) -> Tensor:
    """A row for each instance: the first layer's inputs, and then each hidden layer's outputs."""
    return head.weights.new_empty(count, max(head.inputs + 2 * head.width, packing.GROUP))


def run_head(
    head: PackedHead, extent: float, crops: Tensor, state: Tensor, shapes: Tensor, activations: Tensor
) -> tuple[Tensor, Tensor]:
    """The last layer's ``(N, padded 2K)`` outputs, and the skip connections' ``(N, S, 2)``.

    Args:
        crops: ``(N, size, size)``, of the head's level.
        shapes: ``(N, K, 2)``, or ``(K, 2)`` for all.
        activations: from ``new_activations``, with the offsets filled in.
    """
    count, size, sampled, columns = len(crops), crops.shape[1], len(head.points), padded_count(2 * shapes.shape[-2])
    outputs = state.new_empty(count, columns if head.depth else packing.GROUP)
    skips = state.new_empty(count, sampled, 2)
    launch(
        project,
        (count * sampled,),
        *(crops, state, shapes, head.points, head.projection, head.local, head.usual, activations, skips),
        *(size, sampled, head.dimensions, shapes.stride(0) if shapes.ndim == 3 else 0, activations.shape[1]),
        *(head.descriptor.patch / PATCH, size / extent, head.floor),
        num_warps=2,
    )
    groups = [each // packing.GROUP for each in (head.inputs, head.width, columns)]
    for layers in [range(n, n + 1) for n in range(head.depth)] if count <= _SMALL_BATCH else [range(head.depth)]:
        tiles = triton.cdiv(head.width if layers.stop < head.depth else columns, _COLUMNS.value)
        launch(
            apply_layers,
            (triton.cdiv(count, packing.GROUP), tiles if len(layers) == 1 else min(len(layers), 1)),
            *(activations, head.weights, head.affine, outputs, count, head.depth, layers.start, layers.stop, *groups),
            STEP=product_step(torch.cuda.get_device_capability(crops.device) if crops.is_cuda else (9, 0)),
        )
    return outputs, skips


def product_step(capability: tuple[int, int]) -> int:
    """The inputs that a product takes at a time. Before Ampere, Triton keeps all of them in registers."""
    return 128 if capability >= (8, 0) else 16


@triton.jit(do_not_specialize=["size", "sampled", "dimensions", "shape_stride", "row_stride"])
def project(
    crops: tl.tensor,
    state: tl.tensor,
    shapes: tl.tensor,
    points: tl.tensor,
    projection: tl.tensor,
    local: tl.tensor,
    usual: tl.tensor,
    activations: tl.tensor,
    skips: tl.tensor,
    size: tl.tensor,
    sampled: tl.tensor,
    dimensions: tl.tensor,
    shape_stride: tl.tensor,
    row_stride: tl.tensor,
    pixel: tl.tensor,
    zoom: tl.tensor,
    floor: tl.tensor,
) -> None:
    """A program takes one sampling point of one instance. Its descriptor never leaves the chip."""
    instance, slot = (tl.program_id(0) // sampled).to(tl.int64), tl.program_id(0) % sampled
    own, point = state + instance * STATE, shapes + instance * shape_stride + 2 * tl.load(points + slot)
    a, b, middle = tl.load(own) * zoom * pixel, tl.load(own + 1) * zoom * pixel, (size - 1) * 0.5
    frame = a, -b, tl.load(own + 2) * zoom + middle, b, a, tl.load(own + 3) * zoom + middle
    features = descriptor(
        crops + instance * size * size, size, frame, tl.load(point) / pixel, tl.load(point + 1) / pixel
    )

    lanes, feature, groups = tl.arange(0, GROUP), tl.arange(0, FEATURES), tl.cdiv(dimensions, GROUP)
    row, skip = activations + instance * row_stride, skips + 2 * tl.program_id(0).to(tl.int64)
    to_x, to_y = tl.zeros((GROUP,), tl.float32), tl.zeros((GROUP,), tl.float32)
    for group in range(groups):
        column = group * GROUP + lanes
        weights = tl.load(projection + (slot * groups * GROUP + column)[:, None] * FEATURES + feature[None, :])
        at, part = local + slot * 4 * groups * GROUP + column, groups * GROUP
        values = tl.sum(weights.to(tl.float32) * features[None, :], 1) * tl.load(at) + tl.load(at + part)
        values = tl.maximum(values, floor)
        tl.store(row + slot * dimensions + column, values.to(tl.float16), column < dimensions)
        to_x += values * tl.load(at + 2 * part)
        to_y += values * tl.load(at + 3 * part)
    spare = sampled * dimensions + lanes  # the padding meets weights of 0, but must not be NaN
    tl.store(row + spare, 0.0, (slot == 0) & (spare < tl.cdiv(sampled * dimensions, GROUP) * GROUP))
    if dimensions == 0:
        gap = features - tl.load(usual + 3 * slot * FEATURES + feature)
        weight = tl.exp(tl.sum(gap * tl.load(usual + (3 * slot + 2) * FEATURES + feature), 0))
        tl.store(skip, tl.sum(gap * gap, 0) * weight)
        tl.store(skip + 1, tl.sum(features * tl.load(usual + (3 * slot + 1) * FEATURES + feature), 0))
    else:
        tl.store(skip, tl.sum(to_x, 0))
        tl.store(skip + 1, tl.sum(to_y, 0))


@triton.jit(do_not_specialize=["count", "depth", "start", "stop", "inputs", "width", "results"])
def apply_layers(
    activations: tl.tensor,
    weights: tl.tensor,
    affine: tl.tensor,
    outputs: tl.tensor,
    count: tl.tensor,
    depth: tl.tensor,
    start: tl.tensor,
    stop: tl.tensor,
    inputs: tl.tensor,
    width: tl.tensor,
    results: tl.tensor,
    STEP: tl.constexpr,
) -> None:
    """A program takes 16 instances through some layers, by float16 products that sum in float32.

    The programs along the second axis share out the columns. They cannot wait for each other, so they get one layer.
    Sizes and places are counted in groups of 16, which tells the compiler that loads are aligned.
    """
    instance = (tl.program_id(0) * GROUP + tl.arange(0, GROUP))[:, None]
    present = instance < count
    row = activations + instance.to(tl.int64) * (inputs + 2 * width) * GROUP
    source, reads, weights_done, columns_done = 0, inputs, 0, 0
    for layer in range(stop):
        is_last = layer == depth - 1
        writes = tl.where(is_last, results, width)
        tiles = tl.where(layer < start, 0, tl.cdiv(writes * GROUP, _COLUMNS))
        for tile in range(tl.program_id(1), tiles, tl.num_programs(1)):
            column = tile * _COLUMNS + tl.arange(0, _COLUMNS)[None, :]
            inside = column < writes * GROUP
            total = tl.zeros((GROUP, _COLUMNS), tl.float32)
            for step in range(tl.cdiv(reads * GROUP, STEP)):
                some = step * STEP + tl.arange(0, STEP)
                read = some < reads * GROUP
                values = tl.load(row + source * GROUP + some[None, :], present & read[None, :], 0.0)
                at = weights + (weights_done + column * reads) * GROUP + some[:, None]
                total = tl.dot(values, tl.load(at, inside & read[:, None], 0.0), total)
            at = affine + 2 * columns_done * GROUP + column
            total = total * tl.load(at, inside, 0.0) + tl.load(at + writes * GROUP, inside, 0.0)
            if is_last:
                tl.store(outputs + instance.to(tl.int64) * results * GROUP + column, total, present & inside)
            else:
                residual = tl.load(row + source * GROUP + column, present & inside & (layer > 0), 0.0)
                hidden = total * 0.5 * (1 + tl.erf(total * 0.5**0.5)) + residual
                tl.store(row + (source + reads) * GROUP + column, hidden.to(tl.float16), present & inside)
        tl.debug_barrier()  # the next layer reads what other threads have stored
        weights_done += writes * GROUP * reads
        columns_done += writes
        source += reads
        reads = writes
