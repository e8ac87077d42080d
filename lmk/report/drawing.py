"""Predictions drawn over their picture. It uses Pillow alone, since matplotlib and torch are slow to import."""

import math
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lmk.io.video import Overlay
from lmk.scheme import Scheme
from lmk_runtime.results import Prediction, Tracked

_UNSURE, _BOX = (255, 59, 60), (255, 255, 255)
# One for each id, in turn. None is near the red of an unsure point.
_COLOURS = (38, 255, 110), (70, 170, 255), (255, 225, 40), (230, 120, 255), (60, 245, 245), (255, 170, 70)
_UNCERTAINTY_RANGE = 0.025, 0.06  # expected errors, in box sides, from fully sure to fully unsure
_VISIBLE = 0.5
_DENSE = 200  # from so many points on, full-sized marks and rings would hide the picture
_TRAIL = 25  # frames
# An instance is drawn up to three times as large, to smooth its edges, if its layer then has no more pixels than this.
_PHOTO_LAYER, _VIDEO_LAYER = 6_000_000, 400_000

Spot = tuple[float, float]


def draw(pixels: np.ndarray, found: Prediction[np.ndarray], scheme: Scheme, boxes: bool) -> Image.Image:
    """A point turns red as its expected error grows, and a ring around an unsure one is that long.

    A hidden point is hollow. A dense shape has smaller points, and no rings.

    Args:
        pixels: ``(H, W, 1|3)`` uint8, or float32 from 0 to 1.
    """
    pixels = pixels if pixels.dtype == np.uint8 else (pixels * 255).round().astype(np.uint8)
    picture = Image.fromarray(pixels[..., 0]).convert("RGB") if pixels.shape[2] == 1 else Image.fromarray(pixels)
    for row in range(len(found.points)):
        for layer, left, top in _overlay(found, row, scheme, boxes, [], picture.size, _PHOTO_LAYER):
            picture.paste(drawn := Image.fromarray(layer), (left, top), drawn)
    return picture


class TrackDrawer:
    """Draws a video's frames, in order, as ``draw`` would. Each id has a colour, and a trail of where it has been.

    If the scheme has no lines, the first whole instance gives a skeleton.
    """

    def __init__(self, scheme: Scheme, boxes: bool) -> None:
        self._scheme, self._boxes = scheme, boxes
        self._past = deque[dict[int, np.ndarray]](maxlen=_TRAIL)  # each frame's centres, by id

    def overlays(self, found: Tracked[np.ndarray], size: tuple[int, int]) -> list[Overlay]:
        """For a frame of this width and height."""
        ids, placed = found.ids.tolist(), [points[np.isfinite(points).all(1)] for points in found.points]
        self._past.append({id_: points.mean(0) for id_, points in zip(ids, placed, strict=True) if len(points)})
        if not self._scheme.lines and ids and len(placed[0]) == len(self._scheme) < _DENSE:
            self._scheme = replace(self._scheme, outlines=_skeleton(placed[0]))
        overlays: list[Overlay] = []
        for row, id_ in enumerate(ids):
            trail = [centres[id_] for centres in self._past if id_ in centres]
            overlays += _overlay(found, row, self._scheme, self._boxes, trail, size, _VIDEO_LAYER)
        return overlays


def _skeleton(points: np.ndarray) -> list[Sequence[int]]:
    """The shortest tree through ``(K, 2)`` points."""
    from scipy.sparse.csgraph import minimum_spanning_tree  # slow to import

    lengths = np.linalg.norm(points[:, None] - points, axis=2) + 1  # 0 would mean no edge
    return np.transpose(minimum_spanning_tree(lengths).nonzero()).tolist()


class _Layer:
    """A transparent part of a picture, which is drawn on in the picture's own coordinates."""

    def __init__(self, left: int, top: int, right: int, bottom: int, most_pixels: int) -> None:
        self.finer = min(max(math.isqrt(most_pixels // ((right - left) * (bottom - top))), 1), 3)
        self._corner = left, top
        self._pixels = np.zeros(((bottom - top) * self.finer, (right - left) * self.finer, 4), np.uint8)
        self._picture = Image.fromarray(self._pixels)
        self._picture.readonly = 0  # so the pen draws into the array, and nothing is copied
        self.pen = ImageDraw.Draw(self._picture)

    def spots(self, points: np.ndarray) -> list[Spot]:
        return [(x, y) for x, y in ((points - self._corner + 0.5) * self.finer - 0.5).tolist()]

    def chain(self, points: np.ndarray, colour: tuple[int, ...], width: int) -> None:
        """It has a gap at each missing point."""
        for known, spots in groupby(self.spots(points), lambda spot: math.isfinite(sum(spot))):
            if known:
                self.pen.line(list(spots), colour, width)

    def finished(self) -> Overlay:
        return Overlay(np.asarray(self._picture.reduce(self.finer)) if self.finer > 1 else self._pixels, *self._corner)


def _overlay(
    found: Prediction[np.ndarray],
    row: int,
    scheme: Scheme,
    boxed: bool,
    trail: Sequence[np.ndarray],
    size: tuple[int, int],
    most_pixels: int,
) -> Iterator[Overlay]:
    """Of one instance, unless it lies outside the picture."""
    points, box, score = found.points[row], found.boxes[row].reshape(2, 2), float(found.scores[row])
    everything = np.vstack([points, *[box] * boxed, *trail])
    everything = everything[np.isfinite(everything).all(1)]
    if not (len(everything) and np.isfinite(box).all()):
        return
    side = math.sqrt(max(np.prod(box[1] - box[0]), 1))
    line, letters = max(side / 170, 0.6), max(side / 11, 10)
    reach = np.hstack([everything.min(0), everything.max(0)]) + np.array([-1.2, -1.2, 1.2, 1.2]) * letters
    reach[2] = max(reach[2], max(box[0, 0], 0) + 6 * letters)  # the label's end
    left, top, right, bottom = reach.clip(0, size * 2).astype(int).tolist()
    if left >= right or top >= bottom:
        return
    layer, id_ = _Layer(left, top, right, bottom, most_pixels), int(found.ids[row]) if isinstance(found, Tracked) else 0
    colour, width = _COLOURS[id_ % len(_COLOURS)], max(round(line * layer.finer), 1)
    if len(trail) > 1:
        layer.chain(np.array(trail), (*colour, 130), 2 * width)
    if boxed:
        corners, ink = layer.spots(box), colour if isinstance(found, Tracked) else _BOX
        layer.pen.rectangle(corners, outline=(*ink, 150), width=width)
        words = [f"#{id_}"] * isinstance(found, Tracked) + [f"{score:.2f}"] * math.isfinite(score)
        above = layer.spots(np.fmin.reduce(np.vstack([points, box]))[None])[0][1]  # a forehead lies outside its box
        place = max(corners[0][0], 0), max(above - 2 * width, letters * layer.finer)
        font = _font(round(letters * layer.finer))
        layer.pen.text(place, " ".join(words), ink, font, "ls", stroke_width=width, stroke_fill=(0, 0, 0))
    for outline in scheme.lines:
        layer.chain(points[list(outline)], (*colour, 170), width)
    _mark_points(layer, found, row, colour, side, line)
    yield layer.finished()


def _mark_points(
    layer: _Layer, found: Prediction[np.ndarray], row: int, colour: tuple[int, ...], side: float, line: float
) -> None:
    placed = np.isfinite(found.points[row]).all(1)
    errors, width = found.expected_errors[row, placed], max(round(line * layer.finer), 1)
    doubts = np.interp(np.nan_to_num(errors) / side, _UNCERTAINTY_RANGE, (0, 1))
    inks = map(tuple, (colour + np.outer(doubts, np.subtract(_UNSURE, colour))).round().astype(int).tolist())
    hidden, is_dense = found.visibility[row, placed] < _VISIBLE, len(placed) >= _DENSE
    line, width = (line / 2, max(width // 2, 1)) if is_dense else (line, width)
    spots = layer.spots(found.points[row, placed])
    for spot, ink, error, doubt, hollow in zip(spots, inks, errors.tolist(), doubts.tolist(), hidden, strict=True):
        if doubt > 0 and not is_dense:
            layer.pen.circle(spot, error * layer.finer, outline=(*ink, round(60 + 150 * doubt)), width=width)
        if hollow:
            layer.pen.circle(spot, 3 * line * layer.finer, (0, 0, 0, 0), ink, width)
        else:
            layer.pen.circle(spot, 1.9 * line * layer.finer, ink)


@lru_cache(maxsize=64)
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)
