"""ImageJ's Results table. A row is a point, and its ``Label`` reads ``image[:selection's name][:slice]``."""

import re
from itertools import groupby
from pathlib import Path

from PIL import ExifTags, Image

from lmk.annotations.formats.cells import Table
from lmk.annotations.formats.records import EDGE, LabelFile, Record, with_points
from lmk.annotations.formats.text import is_image_name
from lmk.annotations.image_finder import ImageFinder
from lmk.errors import LmkError, first_of, require
from lmk_runtime.images import pixel_spacing

_MEASUREMENTS = {"", "area", "mean", "stddev", "mode", "min", "max", "xm", "ym", "intden", "rawintden", "ch", "slice"}
_STATISTICS = "Mean", "SD", "Min", "Max"  # the rows that Summarize adds
_AUTOMATIC_NAME = re.compile(r"\d{4,}(-\d+)+")  # the ROI Manager's, from the position


def is_results(header: list[str], first: list[str]) -> bool:
    row = dict(zip((cell.lower() for cell in header), first, strict=False))
    labelled = any(map(is_image_name, row.get("label", "").split(":")))
    bare = set(row) - {"label", "x", "y"}
    measured = {"area", "mean"} <= bare or (bool(bare) and bare <= _MEASUREMENTS and "label" not in row)
    return {"x", "y"} <= set(row) and (labelled or measured) and not any(is_image_name(row[key]) for key in bare)


def read(table: Table, namesake: str | None, finder: ImageFinder) -> LabelFile:
    """With no ``Label`` column, the points are those of ``namesake``: the image that has the file's name."""
    keys, labels = [cell.lower() for cell in next(table.rows())[1]], LabelFile(table.path, ignores_exif=True)
    labels.is_table, labels.one_instance, labels.per_image = True, True, "label" not in keys
    cure = "turn on 'Display label' in Set Measurements, or name the file after its image"
    require(namesake or "label" in keys, f"{table.path}: this ImageJ table names no images; {cure}")
    rows = [(place, dict(zip(keys, cells, strict=True))) for place, cells in table.body()]
    rows = [(place, row) for place, row in rows if row.get("label") not in _STATISTICS]
    for image, group in groupby(rows, lambda each: _parts(each[1].get("label") or namesake or "")[0]):
        points, slices, start = [], set(), ""
        for place, row in group:
            require(image, f"{place}: this row has no Label; add its image's name, or remove it")
            shift = EDGE if table.number(row.get("area", ""), place) > 0 else 0  # an area's centroid
            point = table.number(row["x"], place) - shift, table.number(row["y"], place) - shift
            points.append((_parts(row.get("label", ""))[1], point))
            slices.add((row.get("slice"), row.get("frame")))
            start = start or place
        require(len(slices) == 1, f"{start}: {image} has points on several slices; save each slice as an image")
        record = Record(start, image, [point for _, point in points])
        labels.records.append(with_points(record, points) if all(name for name, _ in points) else record)
    if calibrated := list(filter(_is_calibrated, finder.find_all(each.image for each in labels.records).values())):
        cure = "lmk takes X and Y as pixels, so unless you removed the scale in Set Scale, do that and measure again"
        labels.notes.append(f"{first_of(calibrated)} has a scale, in whose unit ImageJ measures; {cure}")
    return labels


def _is_calibrated(image: Path) -> bool:
    """ImageJ takes a scale from DICOM, and from a TIFF's resolution unless that is the customary 72 to the inch."""
    try:
        if image.suffix.lower() not in (".tif", ".tiff"):
            return pixel_spacing(image) > 0
        with Image.open(image) as picture:
            return float(picture.getexif().get(ExifTags.Base.XResolution, 1)) not in (1, 72)
    except (LmkError, OSError, Image.DecompressionBombError):  # whoever needs the image will say what is wrong with it
        return False


def _parts(label: str) -> tuple[str, str]:
    """The image, and the point's name if someone gave it one. In a stack of files, the slice names the image.

    >>> _parts("a.jpg:nose"), _parts("a.jpg:0012-0345"), _parts("wings:0001-0012-0345:b")
    (('a.jpg', 'nose'), ('a.jpg', ''), ('b', ''))
    """
    parts = label.split(":")
    image = parts.pop(max((k for k, part in enumerate(parts) if is_image_name(part)), default=-1))
    name = parts[0] if label.startswith(f"{image}:") and parts else parts[1] if len(parts) > 1 else ""
    return image, "" if _AUTOMATIC_NAME.fullmatch(name) else name
