"""``cut_reference`` and ``halve_reference`` as Triton kernels. A crop reads only the pixels under its window."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from lmk.features import constants
from lmk.features.kernels.hog_triton import clamp
from lmk.features.kernels.twins import launch

_SIDE = 16  # a program writes a square of this many pixels a side
_TILE = tl.constexpr(_SIDE)
_WHITE = tl.constexpr(float(constants.WHITE))
_RED, _GREEN, _BLUE = map(tl.constexpr, constants.LUMA)


def cut(images: Tensor, index: Tensor, windows: Tensor, size: int, out: Tensor | None = None) -> Tensor:
    """``size`` is a multiple of 16, and ``out`` is contiguous."""
    crops = torch.empty(len(index), size, size, dtype=torch.int16, device=images.device) if out is None else out
    tiles, gain = size // _SIDE, constants.gain(images.dtype)
    tensors = images, index.long().contiguous(), windows.contiguous(), crops
    launch(resample, (len(index) * tiles * tiles,), *tensors, *images.stride(), *images.shape[1:], tiles, gain)
    return crops


def halve(crops: Tensor) -> Tensor:
    halves = crops.new_empty(len(crops), crops.shape[1] // 2, crops.shape[2] // 2)
    tiles = triton.cdiv(halves.shape[1], _SIDE)
    launch(blur_and_thin, (len(crops) * tiles * tiles,), crops.contiguous(), halves, crops.shape[1], tiles)
    return halves


@triton.jit(do_not_specialize=["size", "tiles"])
def blur_and_thin(crops: tl.tensor, halves: tl.tensor, size: tl.tensor, tiles: tl.tensor) -> None:
    (crop, rows, columns), half = _tile(tiles), size // 2
    crops, total = crops + crop * size * size, tl.zeros((_TILE, _TILE), tl.int32)
    for down in range(4):
        y = tl.minimum(tl.maximum(2 * rows + down - 1, 0), size - 1)
        for across in tl.static_range(4):
            x = tl.minimum(tl.maximum(2 * columns + across - 1, 0), size - 1)
            weight = (1 + down * (3 - down)) * (1 + across * (3 - across))
            total += tl.load(crops + (y * size + x)).to(tl.int32) * weight
    inside = (rows < half) & (columns < half)
    tl.store(halves + (crop * half + rows) * half + columns, ((total + 32) >> 6).to(tl.int16), inside)


_LAYOUT = ["image_stride", "channel_stride", "row_stride", "column_stride", "channels", "height", "width", "tiles"]


# One compilation serves every layout, so the one that is checked is the one that runs.
@triton.jit(do_not_specialize=_LAYOUT, do_not_specialize_on_alignment=["images", "index", "windows"])
def resample(
    images: tl.tensor,
    index: tl.tensor,
    windows: tl.tensor,
    crops: tl.tensor,
    image_stride: tl.tensor,
    channel_stride: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    channels: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    tiles: tl.tensor,
    gain: tl.tensor,
) -> None:
    (crop, rows, columns), size = _tile(tiles), tiles * _TILE
    image, step = images + tl.load(index + crop) * image_stride, tl.load(windows + 3 * crop + 2)
    span = tl.where(step > 1, step, 1.0)
    left = tl.load(windows + 3 * crop) + step * (columns + 0.5) - span / 2
    top = tl.load(windows + 3 * crop + 1) + step * (rows + 0.5) - span / 2
    first_column, first_row = _nearest(left, width), _nearest(top, height)
    across = tl.max(_nearest(left + span, width) - first_column) + 1
    down = tl.max(_nearest(top + span, height) - first_row) + 1

    total, inverse = tl.zeros((_TILE, _TILE), tl.float32), 1 / span
    for row in tl.range(down, loop_unroll_factor=1):
        y, line = first_row + row, tl.zeros((_TILE, _TILE), tl.float32)
        start = image + y.to(tl.int64) * row_stride
        for column in tl.range(across, loop_unroll_factor=1):
            x = first_column + column
            pixel, inside = start + x.to(tl.int64) * column_stride, (x < width) & (y < height)
            red = tl.load(pixel, inside, 0).to(tl.float32)
            green = tl.load(pixel + channel_stride, inside & (channels == 3), 0).to(tl.float32)
            blue = tl.load(pixel + channel_stride + channel_stride, inside & (channels == 3), 0).to(tl.float32)
            grey = tl.where(channels == 3, _RED, 1.0) * red + _GREEN * green + _BLUE * blue
            line += grey * _coverage(x, left, inverse, width)
        total += line * _coverage(y, top, inverse, height)
    tl.store(crops + (crop * size + rows) * size + columns, clamp(total * gain + 0.5, 0.0, _WHITE).to(tl.int16))


@triton.jit
def _tile(tiles: tl.tensor) -> tl.tuple:
    """A program's crop, rows and columns. Neighbours in a crop run together, so what they share stays in the cache."""
    number, lanes = tl.program_id(0), tl.arange(0, _TILE)
    rows, columns = number // tiles % tiles * _TILE + lanes, number % tiles * _TILE + lanes
    return (number // tiles // tiles).to(tl.int64), rows[:, None], columns[None, :]


@triton.jit
def _nearest(place: tl.tensor, length: tl.tensor) -> tl.tensor:
    return clamp(place + 0.5, 0.0, length - 1.0).to(tl.int32)


@triton.jit
def _coverage(pixel: tl.tensor, low: tl.tensor, inverse: tl.tensor, length: tl.tensor) -> tl.tensor:
    """The share of ``low`` to ``low + 1 / inverse`` that falls on a pixel. The outermost pixels reach without end."""
    before = tl.where(pixel > 0, clamp((pixel - 0.5 - low) * inverse, 0.0, 1.0), 0.0)
    return tl.where(pixel < length - 1, clamp((pixel + 0.5 - low) * inverse, 0.0, 1.0), 1.0) - before
