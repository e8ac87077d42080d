"""From a file's coordinates to ours: pixels as a viewer shows them, y downward, and an integer at a pixel's centre."""

from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from lmk.annotations.formats.orientation import Orientation
from lmk.annotations.formats.records import Details, LabelFile, Point, Record
from lmk.errors import LmkError, first_of

MISSING_CODES = -1, -9, -99, -999, -9999, -99999, 999, 9999, 99999
_USUAL_SIDE = 9000  # of an image that is not at hand: 999 may be a place in it, and 9999 is not
_DECIMALS = 4  # of pixels that are computed from another unit
_CORNER = 0.03  # of an image's sides


def drop_missing_codes(labels: LabelFile, records: list[Record], points: np.ndarray, sizes: np.ndarray) -> list[str]:
    """In place, where x and y are one code that is no place in the ``(N, 2)`` images. Returns what to tell the user."""
    x, y = points.transpose(2, 0, 1)
    inside = (x >= 0) & (x < np.nan_to_num(sizes, nan=_USUAL_SIDE).min(1, keepdims=True))
    coded = (x == y) & np.isin(x, MISSING_CODES) & ~inside & (labels.to_pixels is None)
    notes = [
        f"{first_of([records[row].place for row in np.nonzero(coded & (x == code))[0]])}: "
        f"the point {code:g},{code:g} is taken as missing, since that is a usual code for it"
        for code in Counter(x[coded].tolist())
    ]
    points[coded] = np.nan
    if labels.is_table and len(rows := np.nonzero((points == 0).all(2))[0]):
        places = first_of([records[row].place for row in rows])
        notes.append(f"{places}: the point 0,0 is taken as real; if it is missing, leave its cells empty")
    return notes


def to_shown_pixels(
    labels: LabelFile,
    records: list[Record],
    images: list[Path],
    orientations: dict[Path, Orientation],
    points: np.ndarray,
    boxes: np.ndarray,
    faults: list[str],
) -> list[tuple[int, int] | None]:
    """In place. Returns each image's size, and adds a fault for each that was labelled at another."""
    for record in records:
        if record.box and not (record.box[0] < record.box[2] and record.box[1] < record.box[3]):
            raise LmkError(f"{record.place}: the box is empty or reversed; correct it")
    if labels.to_pixels:
        for row, image in enumerate(images):
            both = np.vstack([points[row], boxes[row].reshape(2, 2)])
            both = labels.to_pixels(both, image, orientations[image]).round(_DECIMALS)
            points[row], boxes[row] = both[:-2], both[-2:].ravel()
    points -= labels.origin
    boxes -= labels.box_origin
    sizes = []
    for row, (record, image) in enumerate(zip(records, images, strict=True)):
        orientation, stated = orientations.get(image), record.details.size
        sizes.append(size := orientation.size if orientation else stated)
        if orientation and orientation.turns:
            sideways = orientation.swaps and stated == orientation.size[::-1] != size
            if labels.ignores_exif or sideways:  # the tool showed the pixels as they are stored
                points[row] = orientation.shown(points[row])
                boxes[row] = orientation.boxes(boxes[row], orientation.shown)
                stated = stated[::-1] if stated and orientation.swaps else stated
        if size and stated and stated != size:
            cure = "use the image that was labelled"
            faults.append(f"{record.place}: labelled at {stated[1]}×{stated[0]}, but it is {size[1]}×{size[0]}; {cure}")
    return sizes


def flipped_lines(details: Details, height: float) -> dict[str, Any]:
    """Those of its fields that hold points, with y the other way up."""

    def flipped(line: tuple[Point, ...]) -> tuple[Point, ...]:
        return tuple((x, height - 1 - y) for x, y in line)

    curves, outlines = tuple(map(flipped, details.curves)), tuple(map(flipped, details.outlines))
    return {"curves": curves, "outlines": outlines, "uneven": flipped(details.uneven)}


def unit_notes(labels: LabelFile, points: np.ndarray, sizes: np.ndarray, y_up: bool) -> list[str]:
    """A table does not say whether its numbers are pixels, or which way its y points."""
    known, notes = np.isfinite(sizes).all(1), []
    if labels.is_table and known.any() and not (points[known] > _CORNER * sizes[known, None, ::-1]).any():
        cure = "if they are in millimetres or another unit, export them in pixels"
        notes.append(f"{labels.source}: all its points lie in one corner of their images; {cure}")
    if labels.may_point_up and not y_up:
        cure = "if they came from a TPS file, it points up: add --y-up or data.y_up=true"
        notes.append(f"{labels.source}: y is taken to point down in these MorphoJ coordinates; {cure}")
    return notes
