"""``hog_reference`` as one Triton kernel. A program describes one landmark, and writes nothing but the result."""

import triton
import triton.language as tl
from torch import Tensor

from lmk.features import constants
from lmk.features.kernels.twins import launch

FEATURES = tl.constexpr(constants.FEATURES)
_BLOCKS = tl.constexpr(constants.BLOCKS)
_CELLS = tl.constexpr(constants.CELLS)
_ORIENTATIONS = tl.constexpr(constants.ORIENTATIONS)
_REACH = tl.constexpr(constants.REACH)
_NOISE_FLOOR = tl.constexpr(constants.NOISE_FLOOR)
_FARTHEST = tl.constexpr(constants.FARTHEST)
_SIDE = tl.constexpr(2 * constants.BLOCKS + 2)  # of the pixels that a landmark reads: one more around its blocks
_LANES = tl.constexpr(triton.next_power_of_2(constants.BLOCKS**2))  # for the blocks, and four times as many for pixels


def hog(crops: Tensor, index: Tensor, frames: Tensor, points: Tensor) -> Tensor:
    count, landmarks = points.shape[:2]
    features = points.new_empty(count, landmarks, constants.FEATURES)
    inputs = [tensor.contiguous() for tensor in (crops, index, frames, points)]
    launch(describe, (count * landmarks,), *inputs, features, crops.shape[1], landmarks)
    return features


@triton.jit(do_not_specialize=["size", "landmarks"])
def describe(
    crops: tl.tensor,
    index: tl.tensor,
    frames: tl.tensor,
    points: tl.tensor,
    features: tl.tensor,
    size: tl.tensor,
    landmarks: tl.tensor,
) -> None:
    landmark, instance = tl.program_id(0).to(tl.int64), (tl.program_id(0) // landmarks).to(tl.int64)
    crop, at = crops + tl.load(index + instance).to(tl.int64) * size * size, frames + instance * 6
    frame = tl.load(at), tl.load(at + 1), tl.load(at + 2), tl.load(at + 3), tl.load(at + 4), tl.load(at + 5)
    described = descriptor(crop, size, frame, tl.load(points + 2 * landmark), tl.load(points + 2 * landmark + 1))
    tl.store(features + landmark * FEATURES + tl.arange(0, FEATURES), described)


@triton.jit
def descriptor(crop: tl.tensor, size: tl.tensor, frame: tl.tuple, x: tl.tensor, y: tl.tensor) -> tl.tensor:
    """``(128,)``, of a point in a frame, which is six numbers. Each pixel is sampled once, and shared by gathers."""
    across, down = clamp(x, -_FARTHEST, _FARTHEST) * 0.5 - _REACH, clamp(y, -_FARTHEST, _FARTHEST) * 0.5 - _REACH
    left, top = tl.floor(across), tl.floor(down)
    pixel = tl.minimum(tl.arange(0, 4 * _LANES), _SIDE * _SIDE - 1)
    grey = _sample(crop, size, frame, 2 * left - 1 + pixel % _SIDE, 2 * top - 1 + pixel // _SIDE)

    # A lane holds a block. Its four pixels lie along the first axis.
    block, corner = tl.minimum(tl.arange(0, _LANES), _BLOCKS * _BLOCKS - 1)[None, :], tl.arange(0, 4)[:, None]
    centre = (block // _BLOCKS * 2 + 1 + corner // 2) * _SIDE + block % _BLOCKS * 2 + 1 + corner % 2
    dx = _gather(grey, centre + 1) - _gather(grey, centre - 1)
    dy = _gather(grey, centre + _SIDE) - _gather(grey, centre - _SIDE)
    sums = tl.reshape(tl.sum(_orient(dx, dy), 1), (_ORIENTATIONS * _LANES,))

    # Now a lane holds a feature. The 4×4 blocks under its cell lie along the first axis.
    feature, tap = tl.arange(0, FEATURES)[None, :], tl.arange(0, 16)[:, None]
    cell, column, row = feature // _ORIENTATIONS, tap % 4, tap // 4
    under = feature % _ORIENTATIONS * _LANES + (cell // _CELLS * 2 + row) * _BLOCKS + cell % _CELLS * 2 + column
    weights = (1 - tl.abs(column - 1 - (across - left)) * 0.5) * (1 - tl.abs(row - 1 - (down - top)) * 0.5)
    cells = tl.sum(_gather(sums, under) * weights, 0)
    return tl.sqrt(cells / (tl.sum(cells, 0) + _NOISE_FLOOR))


@triton.jit
def _gather(values: tl.tensor, places: tl.tensor) -> tl.tensor:
    return tl.reshape(tl.gather(values, tl.reshape(places, (places.numel,)), 0), places.shape)


@triton.jit
def _sample(crop: tl.tensor, size: tl.tensor, frame: tl.tuple, u: tl.tensor, v: tl.tensor) -> tl.tensor:
    x = clamp(frame[0] * u + frame[2] + frame[1] * v, 0.0, size - 1.0)
    y = clamp(frame[3] * u + frame[5] + frame[4] * v, 0.0, size - 1.0)
    column, row = tl.minimum(x.to(tl.int32), size - 2), tl.minimum(y.to(tl.int32), size - 2)
    corner, right = crop + (row * size + column), x - column
    a, b = tl.load(corner).to(tl.float32), tl.load(corner + 1).to(tl.float32)
    c, d = tl.load(corner + size).to(tl.float32), tl.load(corner + size + 1).to(tl.float32)
    upper, lower = a + (b - a) * right, c + (d - c) * right
    return upper + (lower - upper) * (y - row)


@triton.jit
def _orient(dx: tl.tensor, dy: tl.tensor) -> tl.tensor:
    """With 8 orientations along a new first axis. Each pair sees the gradient turned back by another quarter."""
    orientation = tl.arange(0, _ORIENTATIONS)[:, None, None]
    odd_quarter, sign = orientation // 2 % 2 == 1, tl.where(orientation < 4, 1.0, -1.0)
    along = sign * tl.where(odd_quarter, dy[None], dx[None])
    aside = sign * tl.where(odd_quarter, -dx[None], dy[None])
    share = tl.where(orientation % 2 == 0, along - tl.abs(aside), 2**0.5 * tl.minimum(along, aside))
    return tl.maximum(share, 0.0)


@triton.jit
def clamp(value: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    """NaN becomes ``low``, which ``tl.clamp`` does not promise."""
    return tl.where(value > low, tl.minimum(value, high), low)
