"""``cut_reference`` and ``halve_reference`` as Triton kernels. A crop reads only the pixels under its window."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from lmk.features import constants
from lmk.features.kernels.hog_triton import clamp
from lmk.features.kernels.twins import launch

_COLUMNS, _ROWS = tl.constexpr(32), tl.constexpr(16)  # that a program writes
_WHITE = tl.constexpr(float(constants.WHITE))
_LUMA = tl.constexpr(constants.LUMA)


def cut(images: Tensor, index: Tensor, windows: Tensor, size: int, out: Tensor | None = None) -> Tensor:
    """``out`` is contiguous."""
    crops = torch.empty(len(index), size, size, dtype=torch.int16, device=images.device) if out is None else out
    tensors, gain = (images, index.long().contiguous(), windows.contiguous(), crops), constants.gain(images.dtype)
    launch(resample, _grid(crops), *tensors, *images.stride(), *images.shape[1:], size, gain, num_warps=2)
    return crops


def halve(crops: Tensor) -> Tensor:
    halves = crops.new_empty(len(crops), crops.shape[1] // 2, crops.shape[2] // 2)
    launch(blur_and_thin, _grid(halves), crops.contiguous(), halves, crops.shape[1])
    return halves


def _grid(crops: Tensor) -> tuple[int]:
    return (len(crops) * triton.cdiv(crops.shape[1], _ROWS.value) * triton.cdiv(crops.shape[2], _COLUMNS.value),)


@triton.jit(do_not_specialize=["size"])
def blur_and_thin(crops: tl.tensor, halves: tl.tensor, size: tl.tensor) -> None:
    half = size // 2
    crop, rows, columns = _tile(half)
    crops, total = crops + crop * size * size, tl.zeros_like(rows)
    for down in range(4):
        line = crops + tl.minimum(tl.maximum(2 * rows + down - 1, 0), size - 1) * size
        for across in tl.static_range(4):
            x = tl.minimum(tl.maximum(2 * columns + across - 1, 0), size - 1)
            total += tl.load(line + x).to(tl.int32) * ((1 + down * (3 - down)) * (1 + across * (3 - across)))
    inside = (rows < half) & (columns < half)
    tl.store(halves + crop * half * half + (rows * half + columns), ((total + 32) >> 6).to(tl.int16), inside)


_LAYOUT = ["image_stride", "channel_stride", "row_stride", "column_stride", "channels", "height", "width", "size"]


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
    size: tl.tensor,
    gain: tl.tensor,
) -> None:
    crop, rows, columns = _tile(size)
    image, step = images + tl.load(index + crop) * image_stride, tl.load(windows + 3 * crop + 2)
    span = tl.where(step > 1, step, 1.0)
    left = tl.load(windows + 3 * crop) + step * (columns + 0.5) - span / 2
    top = tl.load(windows + 3 * crop + 1) + step * (rows + 0.5) - span / 2
    first_column, first_row = _nearest(left, width), _nearest(top, height)
    across = tl.max(_nearest(left + span, width) - first_column) + 1
    down = tl.max(_nearest(top + span, height) - first_row) + 1
    channel_stride = tl.where(channels == 3, channel_stride, 0).to(tl.int64)  # grey is read three times

    total, inverse = tl.zeros_like(top), 1 / span
    for row in range(down):
        y, line = first_row + row, tl.zeros_like(top)
        start = image + tl.minimum(y, height - 1).to(tl.int64) * row_stride
        for column in range(across):
            x = first_column + column
            place, share = tl.minimum(x, width - 1).to(tl.int64) * column_stride, _coverage(x, left, inverse, width)
            for channel in tl.static_range(3):
                line += tl.load(start + (place + channel * channel_stride)).to(tl.float32) * (_LUMA[channel] * share)
        total += line * _coverage(y, top, inverse, height)
    pixels, inside = clamp(total * gain + 0.5, 0.0, _WHITE).to(tl.int16), (rows < size) & (columns < size)
    tl.store(crops + (crop * size + rows) * size + columns, pixels, inside)


@triton.jit
def _tile(size: tl.tensor) -> tl.tuple:
    """A program's crop, and its pixels' rows and columns.

    The pixels are a flat list, so that a warp reads along a row, and all of a thread's pixels share one column.
    """
    across, down, lanes = tl.cdiv(size, _COLUMNS), tl.cdiv(size, _ROWS), tl.arange(0, _ROWS * _COLUMNS)
    strip, place = tl.program_id(0) // across, tl.program_id(0) % across
    return (strip // down).to(tl.int64), strip % down * _ROWS + lanes // _COLUMNS, place * _COLUMNS + lanes % _COLUMNS


@triton.jit
def _nearest(place: tl.tensor, length: tl.tensor) -> tl.tensor:
    return clamp(place + 0.5, 0.0, length - 1.0).to(tl.int32)


@triton.jit
def _coverage(pixel: tl.tensor, low: tl.tensor, inverse: tl.tensor, length: tl.tensor) -> tl.tensor:
    """The share of ``low`` to ``low + 1 / inverse`` that falls on a pixel. The outermost pixels reach without end."""
    before = tl.where(pixel > 0, clamp((pixel - 0.5 - low) * inverse, 0.0, 1.0), 0.0)
    through = tl.where(pixel < length - 1, clamp((pixel + 0.5 - low) * inverse, 0.0, 1.0), 1.0)
    return tl.where(pixel < length, through - before, 0.0)
