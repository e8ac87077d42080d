"""StereoMorph's shape files. Each has the name of its image, and holds R's lists and matrices between tags."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from lmk.annotations.formats.records import LabelFile, Point, Record, refuse_3d, with_points
from lmk.annotations.formats.text import coordinate
from lmk.errors import require

_TAG = re.compile(r"<([^<>]+?) type=\w+([^<>]*)>")
_ROW = re.compile(r"(.*?)\s*(?<!\S)(\S+)\s+(\S+)")
_LONGEST_ROW = 1000
_MILLIMETRES = {"nm": 1e-6, "um": 1e-3, "μm": 1e-3, "micron": 1e-3, "micrometer": 1e-3, "mm": 1, "millimeter": 1}
_MILLIMETRES |= {"cm": 10, "centimeter": 10, "m": 1000, "meter": 1000, "in": 25.4, "inch": 25.4, "inche": 25.4}


def is_shapes(lines: Sequence[str]) -> bool:
    return next((line for line in lines if line.strip()), "").lstrip().startswith("<shapes")


def read(path: Path, lines: Sequence[str]) -> LabelFile:
    """The curves are those that follow the pixels, and not their control points."""
    matrices, values, within = dict[tuple[str, ...], list[tuple[str, Point]]](), dict[str, str](), list[str]()
    for number, line in enumerate(map(str.strip, lines), 1):
        place = f"{path}, line {number}"
        if tag := _TAG.match(line[:_LONGEST_ROW]):
            if line.endswith(f"</{tag[1]}>"):
                values[tag[1]] = line[tag.end() :].rpartition("</")[0].strip()
                continue
            if tag[1] == "landmarks" and "ncol=3" in tag[2]:
                raise refuse_3d(place)
            within.append(tag[1])
        elif line.startswith("</"):
            within.pop()
        elif line and within[1:2] in (["landmarks.pixel"], ["curves.pixel"]):
            row = _ROW.fullmatch(line) if len(line) <= _LONGEST_ROW else None
            require(row, f"{place}: a point has an x and a y; save the file again in StereoMorph")
            assert row
            x, y = (math.nan if each == "NA" else coordinate(each, place) for each in (row[2], row[3]))
            matrices.setdefault(tuple(within[1:]), []).append((row[1], (x, y)))
    require(not within, f"{path}: it ends early; save it again in StereoMorph")

    labels = LabelFile(path, per_image=True, one_instance=True, unit="mm")
    record = Record(str(path), path.stem, {})
    record.traces = {key[-1]: tuple(xy for _, xy in rows) for key, rows in matrices.items() if key[0] == "curves.pixel"}
    if values.get("scaling", "") not in ("", "NA"):
        unit = values.get("scaling.units", "")
        factor = _MILLIMETRES.get(unit.casefold().removesuffix("s").replace("metre", "meter"), math.nan)
        record.scale = float(f"{coordinate(values['scaling'], str(path)) * factor:.15g}")
        require(not record.scale <= 0, f"{path}: its scaling is not above 0; set the ruler again")
        unknown = f"{path}: its scale is left out, since lmk does not know the unit {unit[:20]!r}; give it in mm"
        labels.notes += [unknown] * math.isnan(factor)
    labels.records.append(with_points(record, matrices.get(("landmarks.pixel",), [])))
    return labels
