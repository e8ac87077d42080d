"""LabelMe's JSON, one file for each image. A ``group_id`` joins an instance's points and its rectangle."""

import base64
import io
import os
from collections import defaultdict
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from lmk.annotations.formats.records import EDGE, Details, LabelFile, Point, Record, with_points
from lmk.annotations.formats.text import coordinate, stated_size
from lmk.annotations.image_finder import ImageFinder
from lmk.errors import LmkError
from lmk_runtime.images import to_array

_SIDE = 96  # of the thumbnails that are compared
_ALIKE = 0.1  # their mean difference, in standard deviations. LabelMe embeds a compressed copy, and not the file itself


def read(path: Path, document: dict[str, Any], finder: ImageFinder) -> LabelFile:
    labels, place = LabelFile(path, origin=EDGE, box_origin=EDGE, per_image=True), str(path)
    groups, boxes = defaultdict[Any, list[tuple[str, Point]]](list), defaultdict[Any, list[list[float]]](list)
    for shape in document["shapes"]:
        kind, group = shape.get("shape_type") or "polygon", shape.get("group_id")
        points = [(coordinate(x, place), coordinate(y, place)) for x, y in shape["points"]]
        if kind in ("point", "points"):
            groups[group] += [(str(shape["label"]), point) for point in points]
        elif kind == "rectangle":
            xs, ys = zip(*points, strict=True)
            boxes[group].append([min(xs), min(ys), max(xs), max(ys)])
        else:
            labels.unread.add(f"{kind} shapes")
    details = Details(size=stated_size(document.get("imageHeight"), document.get("imageWidth")))
    image, doubt = _image(path, document, finder) if groups else ("", None)
    for group, labelled in groups.items():
        box = boxes[group][0] if len(boxes[group]) == 1 else None
        labels.records.append(with_points(Record(place, image, [], box, details=details, doubt=doubt), labelled))
    return labels


def _image(path: Path, document: dict[str, Any], finder: ImageFinder) -> tuple[str, str | None]:
    """And the doubt, if there is one. ``imagePath`` goes stale when files are renamed, and ``imageData`` does not."""
    written = str(document["imagePath"])
    named = finder.files(written)
    near = list(dict.fromkeys([*named, *finder.files(path.stem)]))
    if not document.get("imageData"):
        if not named or Path(written.replace("\\", "/")).stem == path.stem or len(near) == 1:
            return written if named or not near else path.stem, None
        return path.name, f"it has the name of {near[-1].name}, but its imagePath is {written}; correct the wrong one"
    embedded = base64.b64decode(document["imageData"])
    best = next((file for file in near if file.stat().st_size == len(embedded) and file.read_bytes() == embedded), None)
    if best is None:
        try:
            wanted = _thumbnail(Image.open(io.BytesIO(embedded)))
        except (OSError, LmkError, Image.DecompressionBombError):
            return path.name, "its imageData is no image; save it again in LabelMe"
        best = _most_alike(wanted, near) or _most_alike(wanted, finder.all_images())
    if best is None:
        return (
            (path.name, f"it embeds another image than {near[0].name}; put that one here") if near else (written, None)
        )
    return written if named == [best] else os.path.relpath(best, finder.given or path.parent), None


def _most_alike(wanted: np.ndarray, files: list[Path]) -> Path | None:
    gaps = {file: abs(_file_thumbnail(file, file.stat().st_mtime_ns) - wanted).mean() for file in files}
    return min((file for file in files if gaps[file] < _ALIKE), key=gaps.__getitem__, default=None)


@lru_cache(maxsize=4096)  # each stale file of a folder looks at all its images
def _file_thumbnail(file: Path, _modified: int) -> np.ndarray:
    try:
        return _thumbnail(file)
    except LmkError:
        return np.array(np.inf)


def _thumbnail(image: Path | Image.Image) -> np.ndarray:
    """Grey, and standardised, since a 16-bit image is embedded with 8."""
    pixels = to_array(image)
    grey = Image.fromarray(pixels[..., pixels.shape[2] // 2].astype(np.float32))
    small = np.asarray(grey.resize((_SIDE, _SIDE), Image.Resampling.BOX))
    return (small - small.mean()) / max(small.std(), 1e-3)
