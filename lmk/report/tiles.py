"""Instances side by side, each with its points and a title. Pillow draws them ten times as fast as matplotlib."""

import math
import textwrap
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw, ImageFont

from lmk.annotations.formats.instances import extents
from lmk.morphometry import known_median

PINK, GREEN = "#ff7fb0", "#26ff6e"
MOST_LABELLED = 30  # the names of more points would hide the image

_WIDTH, _GAP = 560, 8  # pixels, as are the sizes below
_LETTERS, _LINE, _REMARK_LINES = 15, 20, 2
_DOT, _DIGITS, _LONGEST_LABEL = 3.2, 13, 190
_FINER = 2  # a tile is drawn this much larger, to smooth its edges
_MARGIN, _LEAST_VIEW = 1.25, 48  # the view's size, in that of the points and in the image's pixels
_ASPECTS = 0.5, 1.2  # a tile's height, in widths
_BACKGROUND = "#404040"


def tile_size(points: ArrayLike) -> tuple[int, int]:
    """The width and height that suit ``(N, P, 2)`` points."""
    boxes = extents(np.asarray(points))
    width, height = (boxes[:, 2:] - boxes[:, :2] + 1).T
    return _WIDTH, round(_WIDTH * float(np.nan_to_num(known_median(1.1 * height / width), nan=1).clip(*_ASPECTS)))


class Tile:
    """The part of an image that holds some ``(P, 2)`` points. It is drawn on in the image's coordinates."""

    def __init__(self, image: np.ndarray | None, points: ArrayLike, size: tuple[int, int]) -> None:
        points, canvas = np.asarray(points), np.array(size) * _FINER
        start, end = extents(points[None]).astype(float).reshape(2, 2)
        self._scale = float((canvas / (_MARGIN * (end - start)).clip(_LEAST_VIEW)).min())
        self._corner = (start + end - canvas / self._scale) / 2
        self._picture = Image.new("RGB", tuple(canvas.tolist()), _BACKGROUND)
        self._pen, self._taken = ImageDraw.Draw(self._picture), list[tuple[complex, float]]()
        self._dot = _DOT * _FINER * (1 if len(points) <= 2 * MOST_LABELLED else 0.7)
        if image is None:
            return
        edges = np.nan_to_num(np.stack([self._corner, self._corner + canvas / self._scale]) + 0.5)
        edges = edges.clip(0, image.shape[1::-1]).round()
        (left, top), (right, bottom) = edges.astype(int).tolist()
        (x0, y0), (x1, y1) = np.nan_to_num((edges - 0.5 - self._corner) * self._scale).round().astype(int).tolist()
        if x0 < x1 and y0 < y1:
            pixels = image[top:bottom, left:right]
            pixels = pixels if pixels.dtype == np.uint8 else (pixels * 255).round().astype(np.uint8)
            part = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
            self._picture.paste(part.resize((x1 - x0, y1 - y0), Image.Resampling.BILINEAR, reducing_gap=2), (x0, y0))

    def _placed(self, points: ArrayLike) -> list[tuple[float, float]]:
        """Without the missing ones."""
        spots = (np.asarray(points) - self._corner) * self._scale - 0.5
        return [(x, y) for x, y in spots.tolist() if math.isfinite(x + y)]

    def line(self, points: ArrayLike, colour: str, edged: bool = False) -> None:
        """An edged one shows on any background."""
        if len(spots := self._placed(points)) == len(np.asarray(points)):
            for fill, width in [("black", 7), (colour, 3)] if edged else [(colour, 2)]:
                self._pen.line(spots, fill, width)

    def dots(self, points: ArrayLike, colour: str, size: float = 1) -> None:
        for spot in self._placed(points):
            self._pen.circle(spot, self._dot * size, colour, "black")
            self._taken.append((complex(*spot), self._dot * size))

    def specks(self, points: ArrayLike, colour: str) -> None:
        """Small dots, which a label may cover."""
        for spot in self._placed(points):
            self._pen.circle(spot, _FINER * 1.2, colour)

    def label(self, point: ArrayLike, text: str, colour: str) -> None:
        """Beside the point, on the side with the most room. A text takes its room as a row of circles."""
        text, font = _shortened(text, _LONGEST_LABEL), _font(_DIGITS * _FINER, bold=True)
        radius = font.size * 0.45
        reach = max(font.getlength(text) / 2 - radius, 0)
        row = np.linspace(-reach, reach, 1 + math.ceil(reach / radius))
        turns = np.exp(1j * np.pi / 4 * np.arange(-1, 7))
        around = turns * (radius + self._dot + 2 * _FINER) + reach * turns.real.round(9).clip(-0.5, 0.5) * 2
        for spot in (complex(*each) for each in self._placed(np.asarray(point)[None])):
            circles, (width, height) = spot + around[:, None] + row, self._picture.size
            others, sizes = np.array([*self._taken, (np.inf, 0)]).T
            gaps = (abs(circles[..., None] - others) - sizes.real).min(2)
            inside = np.min([circles.real, circles.imag, width - circles.real, height - circles.imag], 0)
            best = np.minimum(gaps, 2 * inside - 2 * radius).min(1).argmax()
            place = spot + around[best]
            self._pen.text((place.real, place.imag), text, colour, font, "mm", stroke_width=3, stroke_fill="black")
            self._taken += [(each, radius) for each in circles[best]]

    def picture(self) -> Image.Image:
        return self._picture.reduce(_FINER)


class TileSheet:
    def __init__(self, columns: int = 3) -> None:
        self._columns, self._tiles = columns, list[tuple[Image.Image, str, list[str]]]()

    def add(self, tile: Tile, name: str, remark: str) -> None:
        picture = tile.picture()
        self._tiles.append((picture, name, _wrapped(remark, picture.width, _REMARK_LINES)))

    def picture(self, heading: str) -> Image.Image:
        each, columns = self._tiles[0][0].width, self._columns
        width = max(min(len(self._tiles), columns), 2) * (each + _GAP) + _GAP
        titles = _LINE * (1 + max(len(remark) for _, _, remark in self._tiles)) + _GAP
        step = titles + self._tiles[0][0].height + _GAP
        foot = 2 * _LINE + math.ceil(len(self._tiles) / columns) * step
        sheet = Image.new("RGB", (width, foot + _GAP), "white")
        pen = ImageDraw.Draw(sheet)

        def write(lines: list[str], centre: float, top: int) -> None:
            for number, line in enumerate(lines):
                pen.text((centre, top + number * _LINE), line, "black", _font(_LETTERS), "ma")

        write([heading], width / 2, _GAP)
        for place, (tile, name, remark) in enumerate(self._tiles):
            left, top = _GAP + place % columns * (each + _GAP), 2 * _LINE + place // columns * step
            write([_shortened(name, each - 2 * _GAP), *remark], left + each / 2, top + _GAP // 2)
            sheet.paste(tile, (left, top + titles))
        return sheet


@cache
def _font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """The one that comes with matplotlib, which is slow to import."""
    package = find_spec("matplotlib")
    folder = Path(str(package and package.origin)).parent / "mpl-data/fonts/ttf"
    return ImageFont.truetype(folder / f"DejaVuSans{'-Bold' * bold}.ttf", size)


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else "?" for each in text)


def _shortened(text: str, width: float) -> str:
    """In the middle, since specimens' names often differ only at the end."""
    text, kept = _printable(text), min(len(text) // 2, 100)
    whole = text
    while _font(_LETTERS).getlength(text) > width and (kept := kept - 1) > 0:
        text = f"{whole[:kept]}…{whole[-kept:]}"
    return text


def _wrapped(text: str, width: int, most: int) -> list[str]:
    lines = textwrap.wrap(_printable(text), int(width / (0.56 * _LETTERS)), max_lines=most, placeholder=" …")
    return [_shortened(line, width) for line in lines]
