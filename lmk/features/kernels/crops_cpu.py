"""``cut_reference`` and ``halve_reference`` as fused CPU kernels. A crop reads only the pixels under its window."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lmk.backend import split_over_threads
from lmk.features.constants import LUMA, WHITE, gain
from lmk.features.kernels import simd
from lmk.features.kernels.compiling import inlined, kernel
from lmk.features.kernels.simd import LANES

_RED, _GREEN, _BLUE = LUMA
_BYTE_GAIN = gain(torch.uint8)
_ROWS_AHEAD = 4  # a window's rows lie too far apart for the hardware to see them coming


class Source(NamedTuple):
    """An image's pixels as they lie in memory: ``(H, W, 3)`` if they are interleaved, else ``(C, H, W)``."""

    pixels: np.ndarray
    interleaved: bool
    bgr: bool
    gain: float

    @classmethod
    def of(cls, image: Tensor) -> "Source":
        planes = image.numpy(force=True)
        if planes.shape[2] < LANES:  # the kernel reads whole vectors; the border would repeat anyway
            planes = np.pad(planes, ((0, 0), (0, 0), (0, LANES)), "edge")
        interleaved = len(planes) == 3 and planes.strides[0] < planes.strides[2]
        pixels = np.ascontiguousarray(planes.transpose(1, 2, 0) if interleaved else planes)
        return cls(_read_only(pixels), interleaved, False, gain(image.dtype))

    @classmethod
    def each(cls, images: Sequence[Tensor]) -> list["Source"]:
        made = {key: cls.of(image) for key, image in {id(image): image for image in images}.items()}
        return [made[id(image)] for image in images]

    @classmethod
    def as_it_is(cls, image: object, bgr: bool) -> "Source | None":
        """Of the usual arrays, ``(H, W[, 3])`` uint8, with no tensor made and no channel swapped."""
        if not (type(image) is np.ndarray and image.dtype == np.uint8 and image.ndim > 1 and image.shape[1] >= LANES):
            return None
        colour = image.shape[2:] == (3,)
        if colour and image.strides[2] < 0:
            image, bgr = image[..., ::-1], not bgr
        fits = image.flags.c_contiguous and image.size and (colour or image.ndim == 2)
        return cls(_read_only(image if colour else image[None]), colour, bgr, _BYTE_GAIN) if fits else None


def _read_only(pixels: np.ndarray) -> np.ndarray:
    """Numba would compile each kernel twice, for arrays that can be written and for others."""
    view = pixels.view()
    view.setflags(write=False)
    return view


def cut_each(images: Sequence[Tensor], windows: Tensor, size: int) -> Tensor:
    """``size`` is a multiple of 16."""
    crops = torch.empty(len(images), size, size, dtype=torch.int16)
    out, places, sources = crops.numpy(), windows.contiguous().numpy(), Source.each(images)

    def work(start: int, stop: int) -> None:
        for n in range(start, stop):
            cut_one(*sources[n], places[n], out[n])

    split_over_threads(work, len(images))
    return crops


def halve(crops: Tensor) -> Tensor:
    halves = torch.empty(len(crops), crops.shape[1] // 2, crops.shape[2] // 2, dtype=torch.int16)
    source, target = crops.contiguous().numpy(), halves.numpy()
    split_over_threads(lambda start, stop: halve_into(source[start:stop], target[start:stop]), len(crops))
    return halves


@kernel
def cut_one(image: np.ndarray, interleaved: bool, bgr: bool, scale: float, window: np.ndarray, out: np.ndarray) -> None:
    """Bands of 16 crop rows are summed downward, turned on their side, and summed across, all as whole vectors."""
    size = len(out)
    height, width = (image.shape[0], image.shape[1]) if interleaved else (image.shape[1], image.shape[2])
    first_row, row_starts, down = _taps(window[1], window[2], size, height)
    first_column, column_starts, across = _taps(window[0], window[2], size, width)
    left, right = width - LANES, 0
    for x in range(size):
        left, right = min(left, first_column[x]), max(right, first_column[x] + column_starts[x + 1] - column_starts[x])
    count = max(right - left, LANES)
    padded = (count + LANES - 1) // LANES * LANES

    grey, held = np.zeros((2, padded), np.float32), np.full(2, -1)  # the last two rows read: neighbours share them
    band, turned = np.empty(LANES * padded, np.float32), np.empty(LANES * padded, np.float32)
    square = np.empty(LANES * LANES, np.float32)
    zero = simd.lane_numbers() * 0
    for top in range(0, size, LANES):
        for lane in range(LANES):
            begin = row_starts[top + lane]
            for tap in range(begin, row_starts[top + lane + 1]):
                row = first_row[top + lane] + tap - begin
                if held[row & 1] != row:
                    held[row & 1] = row
                    _read_grey(image, interleaved, bgr, row * width + left, width, count, grey, (row & 1) * padded)
                weight = down[tap]
                for at in range(0, padded, LANES):
                    so_far = zero if tap == begin else simd.load(band, lane * padded + at)
                    simd.store(band, lane * padded + at, so_far + simd.load(grey, (row & 1) * padded + at) * weight)
        for at in range(0, padded, LANES):
            simd.transpose(band, at, padded, turned, at * LANES, LANES)
        for at in range(0, size, LANES):
            for lane in range(LANES):
                begin, end = simd.element(column_starts, at + lane), simd.element(column_starts, at + lane + 1)
                source = (simd.element(first_column, at + lane) - left) * LANES
                value = simd.load(turned, source) * simd.element(across, begin)
                if end - begin == 2:  # the usual count, which a loop would spend more on setting up than on doing
                    value = value + simd.load(turned, source + LANES) * simd.element(across, begin + 1)
                else:
                    for tap in range(1, end - begin):
                        value = value + simd.load(turned, source + tap * LANES) * simd.element(across, begin + tap)
                simd.store(square, lane * LANES, simd.minimum(simd.maximum(value * scale + 0.5, 0), WHITE))
            simd.transpose(square, 0, LANES, out, top * size + at, size)


@kernel
def _taps(edge: float, step: float, size: int, length: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Along one axis: crop pixel ``i`` has ``weights[starts[i]:starts[i + 1]]`` on the pixels from ``first[i]`` on."""
    span = step if step > 1 else 1.0
    first, starts = np.empty(size, np.int64), np.zeros(size + 1, np.int64)
    for i in range(size):
        low = edge + step * (i + 0.5) - span / 2
        first[i] = _nearest(low, length)
        starts[i + 1] = starts[i] + max(_nearest(low + span, length) - first[i], 0) + 1
    weights = np.empty(starts[size], np.float32)
    for i in range(size):
        low, covered = edge + step * (i + 0.5) - span / 2, 0.0
        for tap in range(starts[i], starts[i + 1] - 1):
            before = (first[i] + tap - starts[i] + 0.5 - low) / span
            weights[tap], covered = before - covered, before
        weights[starts[i + 1] - 1] = 1 - covered
    return first, starts, weights


@inlined
def _nearest(place: float, length: int) -> int:
    return int(min(place + 0.5, length - 1)) if place > 0 else 0


@inlined
def _read_grey(
    image: np.ndarray, interleaved: bool, bgr: bool, pixel: int, width: int, count: int, grey: np.ndarray, at: int
) -> None:
    """``count`` pixels of a row, 16 or more. The last vector overlaps the one before, so as not to read past them."""
    plane, ahead = image.size // 3, _ROWS_AHEAD * width
    outer = (np.float32(_BLUE), np.float32(_RED)) if bgr else (np.float32(_RED), np.float32(_BLUE))
    for step in range(0, count, LANES):
        x = min(step, count - LANES)
        if interleaved:
            simd.prefetch(image, 3 * (pixel + x + ahead))
            first, green, last = simd.load_three(image, 3 * (pixel + x))
            value = first * outer[0] + green * _GREEN + last * outer[1]
        else:
            simd.prefetch(image, pixel + x + ahead)
            value = simd.load(image, pixel + x)
            if len(image) == 3:
                green, blue = simd.load(image, plane + pixel + x), simd.load(image, 2 * plane + pixel + x)
                value = value * _RED + green * _GREEN + blue * _BLUE
        simd.store(grey, at + x, value)


@kernel
def halve_into(crops: np.ndarray, halves: np.ndarray) -> None:
    size = crops.shape[1]
    padded = np.empty(size + 2, np.int32)
    sums = padded[1:]
    for n in range(len(crops)):
        for y in range(size // 2):
            above, below = max(2 * y - 1, 0), min(2 * y + 2, size - 1)
            for x in range(size):
                sums[x] = crops[n, above, x] + 3 * (crops[n, 2 * y, x] + crops[n, 2 * y + 1, x]) + crops[n, below, x]
            padded[0], padded[size + 1] = padded[1], padded[size]
            for x in range(size // 2):
                blurred = np.int32(padded[2 * x] + 3 * (padded[2 * x + 1] + padded[2 * x + 2]) + padded[2 * x + 3] + 32)
                halves[n, y, x] = blurred >> 6
