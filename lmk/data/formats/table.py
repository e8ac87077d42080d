"""CSV, with a row for each instance."""

import csv
import math
from collections.abc import Iterable
from typing import TextIO

import torch

from lmk.data.formats.sheet import Sheet, rounded
from lmk.scheme import Scheme

_FORMULA = ("=", "+", "-", "@", "\t", "\r")  # a spreadsheet would run a cell that starts with one


def write(sheets: Iterable[Sheet], scheme: Scheme, file: TextIO, video: bool) -> None:
    names, rows = (
        ["'" * name.startswith(_FORMULA) + name for name in scheme.names],
        csv.writer(file, lineterminator="\n"),
    )
    header = ["image", *["frame", "time", "id"] * video, "score", "box_x0", "box_y0", "box_x1", "box_y1"]
    rows.writerow(header + [f"{name}_{axis}" for name in names for axis in "xy"] + [f"{name}_error" for name in names])
    for sheet in sheets:
        image = "./" * sheet.image.startswith(_FORMULA) + sheet.image
        numbers = torch.cat([sheet.scores[:, None], sheet.boxes, sheet.points.flatten(1), sheet.expected_errors], 1)
        for row, values in enumerate(rounded(numbers)):
            moment = [""] * 3 if sheet.ids is None else [sheet.frame, round(sheet.time or 0, 6), int(sheet.ids[row])]
            rows.writerow([image, *moment * video, *("" if math.isnan(value) else value for value in values)])
