"""``cut_reference`` and ``halve_reference`` as Triton kernels. A crop reads only the pixels under its window."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from lmk.features import constants
from lmk.features.kernels.hog_triton import clamp

_SIDE = 16  # a program writes a square of this many pixels a side
_TILE = tl.constexpr(_SIDE)
_WHITE = tl.constexpr(float(constants.WHITE))
_RED, _GREEN, _BLUE = map(tl.constexpr, constants.LUMA)


def cut(images: Tensor, index: Tensor, windows: Tensor, size: int) -> Tensor:
    """``size`` is a multiple of 16."""
    crops = torch.empty(len(index), size, size, dtype=torch.int16, device=images.device)
    with torch.cuda.device_of(images):
        resample[(len(index), size // _SIDE, size // _SIDE)](
            images,
            index.contiguous(),
            windows.contiguous(),
            crops,
            *images.stride(),
            *images.shape[2:],
            size,
            constants.gain(images.dtype),
            COLOUR=images.shape[1] == 3,
        )
    return crops


def halve(crops: Tensor) -> Tensor:
    halves = crops.new_empty(len(crops), crops.shape[1] // 2, crops.shape[2] // 2)
    tiles = triton.cdiv(halves.shape[1], _SIDE)
    with torch.cuda.device_of(crops):
        blur_and_thin[(len(crops), tiles, tiles)](crops.contiguous(), halves, crops.shape[1])
    return halves


@triton.jit
def blur_and_thin(crops: tl.tensor, halves: tl.tensor, size: tl.tensor) -> None:
    crop, half = tl.program_id(0).to(tl.int64), size // 2
    rows = (tl.program_id(1) * _TILE + tl.arange(0, _TILE))[:, None]
    columns = (tl.program_id(2) * _TILE + tl.arange(0, _TILE))[None, :]
    total = tl.zeros((_TILE, _TILE), tl.int32)
    for down in tl.static_range(4):
        y = tl.minimum(tl.maximum(2 * rows + down - 1, 0), size - 1)
        for across in tl.static_range(4):
            x = tl.minimum(tl.maximum(2 * columns + across - 1, 0), size - 1)
            weight = (1 + down * (3 - down)) * (1 + across * (3 - across))
            total += tl.load(crops + (crop * size + y) * size + x).to(tl.int32) * weight
    inside = (rows < half) & (columns < half)
    tl.store(halves + (crop * half + rows) * half + columns, ((total + 32) >> 6).to(tl.int16), inside)


@triton.jit(do_not_specialize=["height", "width"])
def resample(
    images: tl.tensor,
    index: tl.tensor,
    windows: tl.tensor,
    crops: tl.tensor,
    image_stride: tl.tensor,
    channel_stride: tl.tensor,
    row_stride: tl.tensor,
    column_stride: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    size: tl.tensor,
    gain: tl.tensor,
    COLOUR: tl.constexpr,
) -> None:
    crop = tl.program_id(0).to(tl.int64)
    rows = (tl.program_id(1) * _TILE + tl.arange(0, _TILE))[:, None]
    columns = (tl.program_id(2) * _TILE + tl.arange(0, _TILE))[None, :]
    image, step = images + tl.load(index + crop) * image_stride, tl.load(windows + 3 * crop + 2)
    span = tl.where(step > 1, step, 1.0)
    left = tl.load(windows + 3 * crop) + step * (columns + 0.5) - span / 2
    top = tl.load(windows + 3 * crop + 1) + step * (rows + 0.5) - span / 2
    first_column, first_row = _nearest(left, width), _nearest(top, height)
    across = tl.max(_nearest(left + span, width) - first_column) + 1
    down = tl.max(_nearest(top + span, height) - first_row) + 1

    total, tap = tl.zeros((_TILE, _TILE), tl.float32), 0
    while tap < across * down:
        x, y = first_column + tap % across, first_row + tap // across
        inside = (x < width) & (y < height)
        pixel = image + y.to(tl.int64) * row_stride + x.to(tl.int64) * column_stride
        grey = tl.load(pixel, inside, 0).to(tl.float32)
        if COLOUR:
            grey = _RED * grey + _GREEN * tl.load(pixel + channel_stride, inside, 0).to(tl.float32)
            grey += _BLUE * tl.load(pixel + channel_stride + channel_stride, inside, 0).to(tl.float32)
        total += grey * _coverage(x, left, span, width) * _coverage(y, top, span, height)
        tap += 1
    tl.store(crops + (crop * size + rows) * size + columns, clamp(total * gain + 0.5, 0.0, _WHITE).to(tl.int16))


@triton.jit
def _nearest(place: tl.tensor, length: tl.tensor) -> tl.tensor:
    return clamp(place + 0.5, 0.0, length - 1.0).to(tl.int32)


@triton.jit
def _coverage(pixel: tl.tensor, low: tl.tensor, span: tl.tensor, length: tl.tensor) -> tl.tensor:
    """The share of ``low`` to ``low + span`` that falls on a pixel. The outermost pixels reach without end."""
    before = tl.where(pixel > 0, clamp((pixel - 0.5 - low) / span, 0.0, 1.0), 0.0)
    return tl.where(pixel < length - 1, clamp((pixel + 0.5 - low) / span, 0.0, 1.0), 1.0) - before
