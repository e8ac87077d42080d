"""dlib's imglab XML. Its pixels are those of the file as stored, whatever its EXIF rotation says.

dlib writes every name as it is, and unescapes no attribute when it reads. So its files are not always valid XML.
"""

import html
import math
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TextIO
from xml.etree.ElementTree import Element

from lmk.annotations.formats.instances import Header, Instances, rounded
from lmk.annotations.formats.orientation import Orientation
from lmk.annotations.formats.records import EDGE, Details, LabelFile, Record
from lmk.annotations.formats.text import coordinate, stated_size
from lmk.errors import require, warn

_BOX_KEYS = {"left", "top", "width", "height", "placed_by"}
_NUMBERED_NAME = re.compile(r"([0-9]{1,4})_(.+)", re.DOTALL)
_ESCAPES = str.maketrans(
    {"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"} | dict.fromkeys(map(chr, range(32)), " ")
)


_ENTITY = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d+|#x[0-9a-fA-F]+);")
_RAW_TEXTS = (  # an attribute ends at the quote that the next one or the tag's end follows
    re.compile(r"""(<(?:image file|part name)=(['"]))(.{0,4096}?)(\2(?=\s+[\w:-]+\s*=|\s*/?>))"""),
    re.compile(r"(<(name|comment|label)>)((?:(?!<\2>|<!\[CDATA).){0,65536}?)(</\2>)", re.DOTALL),
)


def escaped(text: str) -> str:
    """As valid XML, if it is dlib's. Where another program has escaped a name, ``read`` undoes that."""
    for pattern in _RAW_TEXTS if "<dataset" in text else ():
        text = pattern.sub(lambda match: match[1] + html.escape(match[3]) + match[4], text)
    return text


def _unescaped(text: str) -> str:
    return _ENTITY.sub(lambda match: html.unescape(match[0]), text)


def read(path: Path, root: Element) -> LabelFile:
    labels, parts = LabelFile(path, box_origin=EDGE, ignores_exif=True), list[dict[str, tuple[float, float]]]()
    for image in root.iter("image"):
        name, size = image.attrib["file"], stated_size(image.get("height"), image.get("width"))
        name = name if "&" not in name or os.path.isfile(path.parent / name) else _unescaped(name)
        for number, box in enumerate(image.iter("box"), 1):
            place, points = f"{path}, {name}, box {number}", dict[str, tuple[float, float]]()
            for part in box.iter("part"):
                label = _unescaped(part.attrib["name"])
                require(label not in points, f"{place}: two parts are named {label[:40]!r}; rename one")
                points[label] = coordinate(part.attrib["x"], place), coordinate(part.attrib["y"], place)
            if box.get("ignore") == "1" or not points:
                labels.unread.add("boxes that are ignored or have no parts")
                continue
            x, y, width, height = (coordinate(box.attrib[key], place) for key in ("left", "top", "width", "height"))
            category = _unescaped(box.findtext("label", "")).strip() or None
            details = Details(size=size, category=category, model_placed=box.get("placed_by") == "model")
            labels.unread |= {f"the boxes' {key}" for key in box.attrib.keys() - _BOX_KEYS}
            labels.records.append(Record(place, name, points, [x, y, x + width, y + height], details=details))
            parts.append(points)

    matches = [_NUMBERED_NAME.fullmatch(label) for label in {label for points in parts for label in points}]
    ordered = sorted((int(match[1]), match[0], match[2]) for match in matches if match)
    if ordered and len(matches) == len({each[0] for each in ordered}) == len({each[2] for each in ordered}):
        labels.names = [name for _, _, name in ordered]  # as we write them, to keep their order in dlib
        for record, points in zip(labels.records, parts, strict=True):
            record.points = {name: points[label] for _, label, name in ordered if label in points}
    return labels


def write(images: Iterable[Instances], header: Header, file: TextIO) -> None:
    """dlib opens only whole numbers, and sorts parts as text, so each name starts with its zero-padded number."""
    names, digits = header.scheme.names, max(len(str(len(header.scheme))), 2)
    numbered = header.scheme.is_numbered
    parts = [name.zfill(digits) if numbered else f"{k:0{digits}}_{name}" for k, name in enumerate(names)]
    file.write("<?xml version='1.0' encoding='UTF-8'?>\n<dataset>\n<name>lmk</name>\n<images>\n")
    for instances in images:
        points, boxes = instances.points, instances.some_boxes()
        orientation = instances.orientation
        if not orientation and instances.image and instances.size and instances.image.is_file():
            orientation = Orientation.of(instances.image)
        if orientation and orientation.turns:
            points, boxes = orientation.stored(points), orientation.boxes(boxes, orientation.stored)
        file.write(f"  <image file={_quoted(header.name(instances.image))}>\n")
        for shape, box, details in zip(rounded(points), rounded(boxes + EDGE), instances.details, strict=False):
            x0, y0, x1, y1 = (math.floor(value + 0.5) for value in box)
            sides = f'width="{max(x1 - x0, 1)}" height="{max(y1 - y0, 1)}"'
            mark = ' placed_by="model"' * header.placed_by_model(details)  # dlib passes over unknown attributes
            file.write(f'    <box top="{y0}" left="{x0}" {sides}{mark}>\n')
            if details.category:
                file.write(f"      <label>{html.escape(details.category, quote=False)}</label>\n")
            for name, (x, y) in zip(parts, shape, strict=True):
                if not math.isnan(x):
                    file.write(f'      <part name="{name.translate(_ESCAPES)}" x="{round(x)}" y="{round(y)}"/>\n')
            file.write("    </box>\n")
        file.write("  </image>\n")
    file.write("</images>\n</dataset>\n")


def _quoted(name: str) -> str:
    quote = "'" if '"' in name else '"'
    if re.search(rf"[<>\x00-\x1f{quote}]", name):
        warn(f"{name}: dlib cannot read a file's name with <, > or both kinds of quote; rename the image")
        return f'"{name.translate(_ESCAPES)}"'
    return quote + name + quote
