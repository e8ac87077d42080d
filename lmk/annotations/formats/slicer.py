"""3D Slicer's markups, as ``.mrk.json``, ``.fcsv`` or its exported table. A file has the name of its image.

Positions are in millimetres. In LPS, x and y run as a photo's columns and rows do, and in RAS they are negated.
"""

import math
import re
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from lmk.annotations.formats.cells import Table
from lmk.annotations.formats.orientation import Orientation
from lmk.annotations.formats.records import MISSING, LabelFile, Record, with_points
from lmk.annotations.formats.text import coordinate
from lmk.errors import require
from lmk_runtime.images import is_dicom

_SIGNS = {"LPS": 1, "1": 1, "RAS": -1, "0": -1}
_FCSV_COLUMNS = "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID"
# The tags from which ITK takes a DICOM file's spacing, by the end of its SOP class. Without them, it takes 1 mm.
_STORAGE = "1.2.840.10008.5.1.4.1.1."
_SPACING_TAGS: tuple[tuple[str, list[str]], ...] = (
    (r"1(\.[123](\.1)?)?|12\.[123]", ["ImagerPixelSpacing"]),  # radiographs, mammograms and fluoroscopy
    (r"7", ["PixelSpacing", "NominalScannedPixelSpacing"]),  # secondary captures
    (r"481\.1", ["ImagePlanePixelSpacing"]),  # radiotherapy
    (r"7\.[1-4]|12\.1\.1|77\.1\.(1|[24]\.1|5\.[12])", []),  # multi-frame captures, endoscopy and fundus photos
)
_FLAT = 0.01  # mm

_ControlPoint = tuple[str, list[float] | None]  # its label, and its position if it was placed


def read_json(path: Path, document: dict[str, Any]) -> LabelFile:
    labels = _label_file(path)
    for markup in document["markups"]:
        if markup.get("type", "Fiducial") != "Fiducial":
            labels.unread.add(f"{markup['type']} markups")
            continue
        points: list[_ControlPoint] = []
        for each in markup.get("controlPoints", []):
            placed = each.get("positionStatus", "defined") == "defined"
            position = [coordinate(value, str(path)) for value in each["position"]] if placed else None
            points.append((str(each.get("label", "")), position))
        labels.records.append(_record(path, markup.get("coordinateSystem", "LPS"), points))
    return labels


def read_fcsv(path: Path, lines: list[str]) -> LabelFile:
    comments = [line.lstrip("# ").partition("=") for line in lines if line.startswith("#")]
    settings = {key.strip().lower(): value.strip() for key, _, value in comments}
    keys, points = [*settings.get("columns", _FCSV_COLUMNS).split(","), "status"], list[_ControlPoint]()
    for place, cells in Table(path, ["" if line.startswith("#") else line for line in lines], 0, ",").rows():
        row = dict(zip(keys, cells, strict=False))
        placed = row.get("status") not in ("0", "1", "3")  # Slicer 5 adds this column, and leaves it unnamed
        points.append((row.get("label", ""), [coordinate(row[axis], place) for axis in "xyz"] if placed else None))
    return _label_file(path, _record(path, settings.get("coordinatesystem", "RAS"), points))


def is_header(cells: list[str]) -> bool | None:
    return "".join(cells[:4]).lower() in ("labellps", "labelras") or None


def read_table(table: Table) -> LabelFile:
    keys, points = [cell.lower() for cell in next(table.rows())[1]], list[_ControlPoint]()
    for place, cells in table.body():
        placed = "defined" not in keys or cells[keys.index("defined")] != "0"
        points.append((cells[0], [table.number(cell, place) for cell in cells[1:4]] if placed else None))
    return _label_file(table.path, _record(table.path, "".join(keys[1:4]), points))


def _label_file(path: Path, *records: Record) -> LabelFile:
    return LabelFile(path, list(records), to_pixels=_to_pixels, ignores_exif=True, per_image=True, one_instance=True)


def _record(path: Path, system: str, points: list[_ControlPoint]) -> Record:
    require(system.upper() in _SIGNS, f"{path}: its coordinate system is {system[:20]!r}; save it in LPS or RAS")
    depths = [position[2] for _, position in points if position and not math.isnan(position[2])]
    flat = not depths or max(depths) - min(depths) <= _FLAT
    require(flat, f"{path}: these are 3-D landmarks, and lmk works in 2-D; place them on one image, in the red view")
    sign = _SIGNS[system.upper()]
    pairs = [(label, (sign * each[0], sign * each[1]) if each else MISSING) for label, each in points]
    automatic = len({re.sub(r"-\d+$", "", label) for label, _ in points}) == 1  # as F-1, F-2: the list's name
    name = re.sub(r"(?i)(\.mrk)?\.[a-z]+$", "", path.name)
    record = Record(str(path), name, [point for _, point in pairs])
    return record if automatic else with_points(record, pairs)


def _to_pixels(points: np.ndarray, image: Path, orientation: Orientation) -> np.ndarray:
    origin, steps = _dicom_geometry(image) if is_dicom(image) else (np.zeros(2), _print_spacing(image))
    pixels = (points - origin) / steps
    ends = np.array(orientation.size if orientation.swaps else orientation.size[::-1])
    cure = "label it in Slicer with the spacing and origin that it loads with"
    outside = ((pixels < -0.1 * ends) | (pixels > 1.1 * ends)).any()
    require(not outside, f"{image}: at {abs(steps[0]):g} mm a pixel, its markups lie outside it; {cure}")
    return pixels


def _dicom_geometry(image: Path) -> tuple[np.ndarray, np.ndarray]:
    import pydicom

    tags = pydicom.dcmread(image, stop_before_pixels=True, force=True)
    kind = str(tags.get("SOPClassUID") or tags.file_meta.get("MediaStorageSOPClassUID")).removeprefix(_STORAGE)
    keys = next((keys for kinds, keys in _SPACING_TAGS if re.fullmatch(kinds, kind)), ["PixelSpacing"])
    down, across = next(filter(None, map(tags.get, keys)), (1, 1))
    axes = np.array(tags.get("ImageOrientationPatient") or (1, 0, 0, 0, 1, 0), float)
    axial = np.allclose(abs(axes), (1, 0, 0, 0, 1, 0), atol=1e-3)
    require(axial, f"{image}: not an axial slice, so its markups cannot be laid on it; label a PNG of it")
    return np.array(tags.get("ImagePositionPatient") or (0, 0), float)[:2], axes[[0, 4]] * (across, down)


def _print_spacing(image: Path) -> np.ndarray:
    """Slicer loads images with ITK, which takes a TIFF's or a JPEG's resolution for its spacing, and else 1 mm."""
    if image.suffix.lower() not in (".jpg", ".jpeg", ".tif", ".tiff"):
        return np.ones(2)
    with Image.open(image) as picture:
        tagged = picture.format == "TIFF" and ExifTags.Base.XResolution in picture.getexif()
        dpi = picture.info.get("dpi") if tagged or picture.info.get("jfif_unit") else None
    return 25.4 / np.array(dpi, float) if dpi and min(dpi) > 0 else np.ones(2)
