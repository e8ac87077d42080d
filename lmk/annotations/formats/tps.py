"""Rohlf's TPS, as tpsDig writes it. Its y points up, and a missing point is -1 -1."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

import numpy as np

from lmk.annotations.formats.instances import Header, Instances, rounded
from lmk.annotations.formats.records import MISSING, Details, LabelFile, NotAnnotations, Point, Record, refuse_3d
from lmk.annotations.formats.text import coordinate, number_fields
from lmk.annotations.image_finder import ImageFinder
from lmk.errors import first_of, require
from lmk.scheme import Scheme

_KEYWORD = re.compile(r"\s*([A-Za-z][A-Za-z0-9]*)\s*=(.*)")
_PLAIN_PAIR = re.compile(r"([0-9]{1,9}(?:\.[0-9]{,50})?) ([0-9]{1,9}(?:\.[0-9]{,50})?)\s*")
_POLYLINES = "CURVES", "OUTLINES"
_TEXTS = "IMAGE", "ID", "SCALE", "COMMENT"
_MODEL_PLACED = "[placed by a model]"  # in the comment, which tpsDig keeps and geomorph passes over


@dataclass
class _Specimen:
    line: int
    groups: list[tuple[str, int, list[Point]]]  # keyword, count and points: of the landmarks, then of each polyline
    texts: dict[str, tuple[str, int]] = field(default_factory=dict)


def is_tps(lines: Sequence[str]) -> bool:
    return any(re.match(r"\s*lm3?\s*=", line, re.IGNORECASE) for line in lines)


def read(path: Path, lines: Sequence[str], finder: ImageFinder) -> LabelFile:
    specimens, unread, skipping = list[_Specimen](), set[str](), True
    kind = "CURVES"  # what the next POINTS are
    if not is_tps(lines):
        raise NotAnnotations(f"{path}: no LM= line, with which each specimen of a TPS file begins")
    name = str(path)
    for number, line in enumerate(lines, 1):
        if not skipping and (pair := _PLAIN_PAIR.fullmatch(line)):  # nearly every line, in a fraction of the time
            specimens[-1].groups[-1][2].append((float(pair[1]), float(pair[2])))
            continue
        place, keyword = f"{name}, line {number}", _KEYWORD.match(line)
        if keyword:
            key, value = keyword[1].upper(), keyword[2].strip()
            if key == "LM3":
                raise refuse_3d(place)
            if key == "LM":
                kind = "CURVES"
                count, *rest = value.split(None, 1) or [""]
                specimens.append(_Specimen(number, [(key, _count(count, place), [])]))
                specimens[-1].texts |= {"COMMENT": (rest[0], number)} if rest else {}
            elif specimens and key == "POINTS":
                specimens[-1].groups.append((kind, _count(value, place), []))
            elif specimens and key in _TEXTS:
                again = key in specimens[-1].texts and key != "COMMENT"
                require(not again, f"{place}: a second {key} for one specimen; an LM= line may be missing above it")
                specimens[-1].texts[key] = f"{specimens[-1].texts.get(key, [''])[0]} {value}".strip(), number
            elif key in _POLYLINES:
                kind = key
            else:
                unread.add(key)
            skipping = not specimens or key not in ("LM", "POINTS", *_POLYLINES, *_TEXTS)
        elif (fields := number_fields(line)) and not skipping:
            values = [math.nan if each.upper() == "NA" else coordinate(each, place) for each in fields]
            if len(values) == 3:
                raise refuse_3d(place)
            require(len(values) % 2 == 0, f"{place}: {len(values)} values, where a point has two; write it as 'x y'")
            pairs = zip(values[::2], values[1::2], strict=True)
            specimens[-1].groups[-1][2].extend(MISSING if each == (-1, -1) else each for each in pairs)
    records = [_record(path, specimen) for specimen in specimens]
    labels = LabelFile(path, records, first_number=1, y_up=True, one_instance=True, unread=unread)
    if len(records) == 1 and not records[0].image and finder.has(path.stem):
        records[0].image = path.stem
    labels.per_image = len(records) == 1 or {record.image for record in records} == {records[0].image or None}
    both = zip(records, specimens, strict=True)
    if empty := [record.place for record, each in both if "SCALE" in each.texts and math.isnan(record.scale)]:
        labels.notes.append(f"{first_of(empty)}: SCALE has no value, or is 0, so the specimen has no scale")
    return labels


def _count(text: str, place: str) -> int:
    require(re.fullmatch(r"[0-9]{1,9}", text), f"{place}: {text[:30]!r} is not a count of points")
    return int(text)


def _record(path: Path, specimen: _Specimen) -> Record:
    image, name, scale, comment = (specimen.texts.get(key, ("", 0))[0] for key in _TEXTS)
    known_as = re.split(r"[\\/]", image)[-1] or (name and f"ID={name}")
    place = f"{path}, line {specimen.line}" + f" ({known_as})" * bool(known_as)
    wrong = (
        f"{'LM' if key == 'LM' else 'POINTS'}={count}, but {len(points)} points follow"
        for key, count, points in specimen.groups
        if len(points) != count
    )
    factor = coordinate(scale, f"{path}, line {specimen.texts['SCALE'][1]}") if scale else math.nan
    require(not factor < 0, f"{place}: its SCALE is negative; correct it")
    curves, outlines = (tuple(tuple(each) for key, _, each in specimen.groups if key == kind) for kind in _POLYLINES)
    placed, comment = _MODEL_PLACED in comment, comment.replace(_MODEL_PLACED, "").strip()
    details = Details(
        name or None, comment or None, image or None, curves=curves, outlines=outlines, model_placed=placed
    )
    return Record(place, image, specimen.groups[0][2], None, factor or math.nan, details, next(wrong, None))


def holds_curves(scheme: Scheme) -> bool:
    """Only if they come last, since no point may change its number."""
    return [*scheme.fixed, *(index for curve in scheme.curves for index in curve.points)] == list(range(len(scheme)))


def write(images: Iterable[Instances], header: Header, file: TextIO) -> None:
    """With Windows' line ends, as tpsDig has them. A specimen in which nothing was found has every point missing."""
    of_curves = [list(curve.points) for curve in header.scheme.curves] if holds_curves(header.scheme) else []
    for instances in images:
        for row, (details, scale) in enumerate(zip(instances.details, instances.scales, strict=True)):
            points = instances.points[row] if len(instances.points) else np.full((len(header.scheme), 2), np.nan)
            curves = [] if details.uneven else [points[each] for each in of_curves]
            points = np.array(details.uneven) if details.uneven else points[: len(points) - sum(map(len, curves))]
            lines = [f"LM={len(points)}", *_lines(points, instances, header)]
            for key, polylines in zip(_POLYLINES, ([*curves, *details.curves], details.outlines), strict=True):
                lines += [f"{key}={len(polylines)}"] * bool(polylines)
                for each in polylines:
                    lines += [f"POINTS={len(each)}", *_lines(np.reshape(each, (-1, 2)), instances, header)]
            texts = {
                "IMAGE": details.tps_image or header.name(instances.image),
                "ID": details.specimen or instances.stem(row),
                "SCALE": "" if math.isnan(scale) else np.format_float_positional(scale, trim="-"),
                "COMMENT": " ".join(filter(None, [details.comment, _MODEL_PLACED * header.placed_by_model(details)])),
            }
            lines += [f"{key}={' '.join(text.splitlines())}" for key, text in texts.items() if text]
            file.write("\r\n".join(lines) + "\r\n")


def _lines(points: np.ndarray, instances: Instances, header: Header) -> list[str]:
    pairs = rounded(points)
    if not header.y_up and not all(math.isnan(x) for x, _ in pairs):
        top = instances.height() - 1
        pairs = [(x, top - y) for x, y in pairs]
    return ["-1.00000 -1.00000" if math.isnan(x) else f"{_number(x)} {_number(y)}" for x, y in pairs]


def _number(value: float) -> str:
    """With tpsDig's five decimals, and more if it has them."""
    text = f"{value:.9f}"
    return text[:-4] + text[-4:].rstrip("0")
