"""Telling labels that fit their images only upside down, as when a table's y counts from the bottom.

Right labels line the images up: the patches around one landmark look alike. A fixed background looks alike under
any labels, so what counts is how much more alike the patches are than with other images' labels.
"""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from lmk.errors import LmkError
from lmk_runtime.images import to_array

UPSIDE_DOWN = (
    "the points fit their images only upside down. If a table's y counts from the bottom, add data.y_up=true "
    "(--y-up for a command, y_up=True in Python), and if it does not, leave that out. "
    "Labels of another format can be turned so after lmk convert has made a CSV file of them"
)

_FEWEST, _MOST, _MOST_POINTS = 3, 32, 24  # images, and landmarks
_GRID = (np.arange(-4, 5) + 1j * np.arange(-4, 5)[:, None]).ravel()
_STEP = 1 / 16  # between a patch's samples, in the points' mean distance from their centre
_LEAST_RADIUS, _LONE_RADIUS = 0.03, 0.15  # of the image's side; the second is for a single point
_CONTROLS = 3
_LEAST_GAIN, _NOISE = 0.05, 0.8  # in correlation: over all patches, and what a single one may gain by chance
_TIMES, _FALSE_ALARMS = 2.0, 0.002  # the given labels' gain; the level of the t-test


def is_upside_down(images: Sequence[Any], points: np.ndarray) -> bool:
    """Of N instances with ``(N, K, 2)`` points. Images that cannot be read say nothing."""
    own, control = _likeness(images, points)
    if (count := own.shape[1]) < _FEWEST:
        return False
    given, flipped = own - control
    least = max(_LEAST_GAIN, _NOISE / math.sqrt(count * min(points.shape[1], _MOST_POINTS)), _TIMES * given.mean())
    if not (flipped.mean() > least and own[1].mean() > own[0].mean()):
        return False
    from scipy.special import stdtrit  # slow to import, and sound labels seldom get here

    lead = flipped - given
    return bool(lead.mean() > stdtrit(count - 1, 1 - _FALSE_ALARMS) * lead.std(ddof=1) / math.sqrt(count))


def _likeness(images: Sequence[Any], points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """``(2, n)`` twice: how like the others some images look, as labelled and upside down; and with others' labels."""
    shapes = (points[..., 0] + 1j * points[..., 1])[:, _spread(points.shape[1], _MOST_POINTS)]
    rows = np.flatnonzero(np.isfinite(shapes).any(1))
    pictures, kept = list[_Picture](), list[int]()
    for row in rows[_spread(len(rows), _MOST)]:
        with suppress(LmkError):
            pictures.append(_Picture(images[row], shapes[row]))
            kept.append(row)
    if (count := len(kept)) < _FEWEST:
        return np.zeros((2, 0)), np.zeros((2, 0))
    turns = _turns(shapes[kept])
    shifts = np.unique(np.linspace(0, count, _CONTROLS + 2).round().astype(int) % count)
    likeness = np.zeros((len(shifts), 2, count))
    for number, shift in enumerate(shifts):
        labels = [((row + shift) % count, picture) for row, picture in enumerate(pictures)]
        for flip in 0, 1:
            patches = np.stack([each.patches(pictures[row].shape, turns[row], bool(flip)) for row, each in labels])
            others = patches.sum(0) - patches
            likeness[number, flip] = (patches * others).sum((1, 2)) / (count - 1) / shapes.shape[1]
    return likeness[0], likeness[1:].mean(0)


class _Picture:
    """An image, shrunk until a patch's samples are about a pixel apart."""

    def __init__(self, image: Any, shape: np.ndarray) -> None:
        pixels = to_array(image, colour=False)
        height, width = pixels.shape[:2]
        radius = np.nanmean(abs(shape - np.nanmean(shape))) or _LONE_RADIUS * max(height, width)
        step = max(_STEP * max(radius, _LEAST_RADIUS * max(height, width)), 1)
        size = max(round(width / step), 1), max(round(height / step), 1)
        channels = (Image.fromarray(each) for each in pixels.transpose(2, 0, 1))
        small = [np.asarray(each.resize(size, Image.Resampling.BILINEAR, reducing_gap=3)) for each in channels]
        self._grey: np.ndarray = np.stack(small).mean(0, np.float32)
        self.shape = (shape.real + 0.5) / width + 1j * (shape.imag + 0.5) / height  # from 0 to 1

    def patches(self, shape: np.ndarray, turn: complex, flip: bool) -> np.ndarray:
        """``(K, samples)`` with a mean of 0 and a length near 1, or zeros where a patch is blank or has no point."""
        grey = self._grey[::-1] if flip else self._grey
        places = np.nan_to_num(shape.real * grey.shape[1] + 1j * shape.imag * grey.shape[0])[:, None] + turn * _GRID
        patches = _sampled(grey, places.real - 0.5, places.imag - 0.5)
        patches = (patches - patches.mean(1, keepdims=True)) * np.isfinite(shape)[:, None]
        return patches / (np.linalg.norm(patches, axis=1, keepdims=True) + 0.2 * grey.std() + 1e-9)


def _sampled(grey: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Bilinearly, with the edge repeated. Importing SciPy's would take longer than all of ``lmk check``."""
    x, y = x.clip(0, grey.shape[1] - 1), y.clip(0, grey.shape[0] - 1)
    (left, right), (top, bottom) = ((each.astype(int), np.ceil(each).astype(int)) for each in (x, y))
    upper, lower = (grey[row, left] + (x - left) * (grey[row, right] - grey[row, left]) for row in (top, bottom))
    return upper + (y - top) * (lower - upper)


def _turns(shapes: np.ndarray) -> np.ndarray:
    """``(n,)`` complex numbers of size 1: how each shape is turned from the most complete one."""
    centred = np.nan_to_num(shapes - np.nanmean(shapes, 1, keepdims=True))
    return np.exp(1j * np.angle(centred @ centred[np.isfinite(shapes).sum(1).argmax()].conj()))


def _spread(count: int, most: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
