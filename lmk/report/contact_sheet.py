"""Labelled instances side by side, for ``lmk check``."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from lmk.annotations.label_set import LabelSet, short_names
from lmk.errors import LmkError, require
from lmk.io.files import write_picture
from lmk.report.tiles import GREEN, MOST_LABELLED, PINK, Tile, TileSheet, tile_size
from lmk_runtime.images import to_array


def write_contact_sheet(path: Path, data: LabelSet, marks: Mapping[int, tuple[Sequence[int], str]], y_up: bool) -> None:
    """``marks`` gives each row to show its doubtful points and a remark. Without its image, a shape stands alone."""
    require(path.suffix.lower() == ".png", f"{path}: the contact sheet is a PNG; give it that suffix")
    sheet, size, names = TileSheet(), tile_size(data.points[list(marks)]), short_names(data)
    fixed, decoded = data.scheme.fixed, lru_cache(1)(to_array)  # one large photo may hold them all
    for row, (doubtful, remark) in marks.items():
        try:
            image = decoded(data.images[row])
        except LmkError:
            image, remark = None, "no image" + f"; {remark}" * bool(remark)
        points = data.points[row].copy()
        if y_up:
            points[:, 1] = (0 if image is None else len(image) - 1) - points[:, 1]
        tile, wrong = Tile(image, points, size), np.isin(np.arange(len(points)), doubtful)
        for curve in data.scheme.curves:
            tile.line(points[curve.chain], GREEN)
        tile.dots(points[~wrong], GREEN)
        tile.dots(points[wrong], PINK)
        for k in dict.fromkeys([*doubtful[:MOST_LABELLED], *(fixed if len(fixed) <= MOST_LABELLED else ())]):
            tile.label(points[k], data.scheme.names[k], PINK if wrong[k] else GREEN)
        sheet.add(tile, names[row], remark)
    write_picture(path, sheet.picture("Labels in green, and doubtful ones in pink"), compress_level=1)
