"""``hog_reference`` as one Triton kernel. A program describes one landmark, and writes nothing but the result."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from lmk.features import constants

_BLOCKS = tl.constexpr(constants.BLOCKS)
_CELLS = tl.constexpr(constants.CELLS)
_ORIENTATIONS = tl.constexpr(constants.ORIENTATIONS)
_REACH = tl.constexpr(constants.REACH)
_NOISE_FLOOR = tl.constexpr(constants.NOISE_FLOOR)
_FARTHEST = tl.constexpr(constants.FARTHEST)
_LANES = tl.constexpr(triton.next_power_of_2(constants.BLOCKS**2))


def hog(crops: Tensor, index: Tensor, frames: Tensor, points: Tensor) -> Tensor:
    count, landmarks = points.shape[:2]
    features = points.new_empty(count, landmarks, constants.FEATURES)
    inputs = [tensor.contiguous() for tensor in (crops, index, frames, points)]
    with torch.cuda.device_of(crops):
        describe[(count * landmarks,)](*inputs, features, crops.shape[1], landmarks)
    return features


@triton.jit
def describe(
    crops: tl.tensor,
    index: tl.tensor,
    frames: tl.tensor,
    points: tl.tensor,
    features: tl.tensor,
    size: tl.tensor,
    landmarks: tl.tensor,
) -> None:
    landmark = tl.program_id(0).to(tl.int64)
    instance = landmark // landmarks
    crop, frame = crops + tl.load(index + instance) * size * size, frames + instance * 6
    across = clamp(tl.load(points + 2 * landmark), -_FARTHEST, _FARTHEST) / 2 - _REACH
    down = clamp(tl.load(points + 2 * landmark + 1), -_FARTHEST, _FARTHEST) / 2 - _REACH
    left, top = tl.floor(across), tl.floor(down)

    # A lane holds one 2×2 block: its pixels a b / c d, and the eight around them that the gradients need.
    block = tl.arange(0, _LANES)
    column, row = (block % _BLOCKS).to(tl.float32), (block // _BLOCKS).to(tl.float32)
    u, v = 2 * (left + column), 2 * (top + row)
    a, b = _sample(crop, size, frame, u, v), _sample(crop, size, frame, u + 1, v)
    c, d = _sample(crop, size, frame, u, v + 1), _sample(crop, size, frame, u + 1, v + 1)
    sums = _orient(b - _sample(crop, size, frame, u - 1, v), c - _sample(crop, size, frame, u, v - 1))
    sums += _orient(_sample(crop, size, frame, u + 2, v) - a, d - _sample(crop, size, frame, u + 1, v - 1))
    sums += _orient(d - _sample(crop, size, frame, u - 1, v + 1), _sample(crop, size, frame, u, v + 2) - a)
    sums += _orient(_sample(crop, size, frame, u + 2, v + 1) - c, _sample(crop, size, frame, u + 1, v + 2) - b)

    # The spare lanes are rows past the last cell's window, so they weigh nothing.
    cell = tl.arange(0, _CELLS * _CELLS)
    windows = _window(column, across - left, cell % _CELLS) * _window(row, down - top, cell // _CELLS)
    cells = tl.sum(windows[:, :, None] * sums[:, None, :], 0)
    shares = cells / (tl.sum(tl.sum(cells, 1), 0) + _NOISE_FLOOR)
    places = (landmark * _CELLS * _CELLS + cell[:, None]) * _ORIENTATIONS + tl.arange(0, _ORIENTATIONS)[None, :]
    tl.store(features + places, tl.sqrt(shares))


@triton.jit
def _sample(crop: tl.tensor, size: tl.tensor, frame: tl.tensor, u: tl.tensor, v: tl.tensor) -> tl.tensor:
    x = clamp(tl.load(frame) * u + tl.load(frame + 2) + tl.load(frame + 1) * v, 0.0, size - 1.0)
    y = clamp(tl.load(frame + 3) * u + tl.load(frame + 5) + tl.load(frame + 4) * v, 0.0, size - 1.0)
    column, row = tl.minimum(x.to(tl.int32), size - 2), tl.minimum(y.to(tl.int32), size - 2)
    corner, right = crop + row * size + column, x - column
    a, b = tl.load(corner).to(tl.float32), tl.load(corner + 1).to(tl.float32)
    c, d = tl.load(corner + size).to(tl.float32), tl.load(corner + size + 1).to(tl.float32)
    upper, lower = a + (b - a) * right, c + (d - c) * right
    return upper + (lower - upper) * (y - row)


@triton.jit
def _orient(dx: tl.tensor, dy: tl.tensor) -> tl.tensor:
    """``(lanes, 8)``. Each pair of orientations sees the gradient turned back by another quarter."""
    orientation = tl.arange(0, _ORIENTATIONS)[None, :]
    odd_quarter, sign = orientation // 2 % 2 == 1, tl.where(orientation < 4, 1.0, -1.0)
    along = sign * tl.where(odd_quarter, dy[:, None], dx[:, None])
    aside = sign * tl.where(odd_quarter, -dx[:, None], dy[:, None])
    share = tl.where(orientation % 2 == 0, along - tl.abs(aside), 2**0.5 * tl.minimum(along, aside))
    return tl.maximum(share, 0.0)


@triton.jit
def _window(block: tl.tensor, offset: tl.tensor, cell: tl.tensor) -> tl.tensor:
    return tl.maximum(1 - tl.abs(block[:, None] - (offset + 1 + 2 * cell[None, :])) / 2, 0.0)


@triton.jit
def clamp(value: tl.tensor, low: tl.tensor, high: tl.tensor) -> tl.tensor:
    """NaN becomes ``low``, which ``tl.clamp`` does not promise."""
    return tl.where(value > low, tl.minimum(value, high), low)
