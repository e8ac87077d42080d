"""From what a file states to annotations in our own conventions."""

import math
import os
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.annotations.boxes import boxes_from_labels
from lmk.annotations.coordinates import drop_missing_codes, flip_y, to_shown_pixels, unit_notes
from lmk.annotations.face_schemes import FACE9, FACE68, FACE98, recognise
from lmk.annotations.formats.orientation import Orientation
from lmk.annotations.formats.records import MAX_LANDMARKS, MISSING, Details, LabelFile, Record
from lmk.annotations.image_finder import find_images
from lmk.annotations.photos import rows_by_image
from lmk.errors import LmkError, first_of, require
from lmk.geometry import bounding_boxes, box_iou, whole_image_box
from lmk.io.images import pixel_spacing
from lmk.scheme import Scheme

_WHOLE_IMAGE = 2.5  # pixels: a box this near to the image's edges frames nothing
_POINT_BOX = 2  # pixels: tools that derive boxes from points give one this small to a lone point
_SAME_PLACE = 0.1  # of a shape's extent
_MOST_POINTS = 100_000_000  # in a set


@dataclass(frozen=True)
class LoadedAnnotations:
    """With what is wrong, for the caller to refuse or to report."""

    data: Annotations
    uneven: list[str]  # the records that were left out for their count of points
    unlabelled: list[str]  # and for having none
    absent: list[Path]
    faulty: list[str]  # images that cannot be read, or are not of the stated size
    y_up: bool  # still, since images are absent
    unread: set[str]
    notes: list[str]  # how something was read that could be meant otherwise
    repeated: list[str]  # images that seem to be labelled twice
    places: list[str]  # of each instance, in its file


def assemble(labels: LabelFile, y_up: bool, curves: bool, folder: Path | None = None) -> LoadedAnnotations:
    """``folder`` holds the images, if the user named one."""
    labels, y_up = _one_spelling(labels), labels.y_up or (y_up and labels.is_table)
    records, names, uneven = _even(_with_curves(labels) if curves else labels)
    records = [_in_order(record, names) for record in records]
    points = np.array([record.points for record in records], float).reshape(len(records), len(names), 2)
    kept = np.isfinite(points).all(2).any(1)
    unlabelled = [record.place for record in compress(records, ~kept)]
    records, points = list(compress(records, kept)), points[kept]
    nothing = f"{labels.source}: no labelled points in it; label some, or give another file"
    require(records, nothing)

    images = find_images(labels.source, records, folder)
    absent = [image for image in dict.fromkeys(images) if not os.path.isfile(image)]
    faulty, orientations = list[str](), dict[Path, Orientation]()
    for image in filter(os.path.isfile, dict.fromkeys(images)):
        try:
            orientations[image] = Orientation.of(image)
        except LmkError as error:
            faulty.append(str(error))
    flips = y_up and not absent and not faulty
    sizes = np.array([orientations[image].size if image in orientations else MISSING for image in images], float)
    notes = labels.notes + drop_missing_codes(labels, records, points, sizes)
    kept = np.isfinite(points).all(2).any(1)
    unlabelled += [record.place for record in compress(records, ~kept)]
    if labels.to_pixels:
        faulty += [
            f"{image}: no such image, and these labels become pixels only with it; put it there" for image in absent
        ]
        kept &= np.isfinite(sizes).all(1)
    require(kept.any(), first_of(faulty) or nothing)
    records, images, points, sizes = (
        list(compress(records, kept)),
        list(compress(images, kept)),
        points[kept],
        sizes[kept],
    )

    boxes, details = np.array([record.box or MISSING * 2 for record in records], float), list[Details]()
    for record, image, shape, box in zip(records, images, points, boxes, strict=True):
        sound = not record.box or (box[0] < box[2] and box[1] < box[3])
        require(sound, f"{record.place}: the box is empty or reversed; correct it")
        orientation, stated = orientations.get(image), record.details.size
        size, swaps = (orientation.size, orientation.swaps) if orientation else (stated, False)
        stored = labels.ignores_exif or bool(swaps and size and stated == size[::-1] != size)
        to_shown_pixels(labels, shape, box, image, orientation, stored)
        if size and stated and (stated := stated[::-1] if swaps and stored else stated) != size:
            cure = "use the image that was labelled"
            faulty.append(f"{record.place}: labelled at {stated[1]}×{stated[0]}, but it is {size[1]}×{size[0]}; {cure}")
        if np.isfinite(shape).all(1).sum() == 1 and (box[2:] - box[:2]).max() <= _POINT_BOX:
            box[:] = np.nan
        each = replace(record.details, size=size, has_box=bool(np.isfinite(box).all()))
        details.append(flip_y(shape, box, each, size[0]) if flips and size else each)
    notes += unit_notes(labels, points, sizes, y_up) + _category_notes(labels, details)

    scales, unit = [record.scale for record in records], labels.unit
    if all(map(math.isnan, scales)):
        scales, unit = [pixel_spacing(image) if image in orientations else math.nan for image in images], "mm"
    known, shapes = None if all(map(math.isnan, scales)) else scales, torch.from_numpy(points).float()
    frames, source = _boxes(shapes, torch.from_numpy(boxes).float(), images, details)
    data = Annotations(
        images, shapes, frames if source else None, scheme=_scheme(labels, names, shapes), pixel_size=known
    )
    data.details, data.unit, data.box_source = details, unit, source or "given"
    repeated = _repeated(records, images, points, labels.one_instance)
    faulty, still_up = list(dict.fromkeys(faulty)), y_up and not flips
    places = [record.place for record in records]
    return LoadedAnnotations(data, uneven, unlabelled, absent, faulty, still_up, labels.unread, notes, repeated, places)


def _in_order(record: Record, names: list[str]) -> Record:
    """With its points as a list."""
    if isinstance(record.points, list):
        return record
    hidden = {name for k, name in enumerate(record.points) if k in record.details.occluded}
    occluded = tuple(k for k, name in enumerate(names) if name in hidden)
    points = [record.points.get(name, MISSING) for name in names]
    return replace(record, points=points, details=replace(record.details, occluded=occluded))


def _category_notes(labels: LabelFile, details: list[Details]) -> list[str]:
    kinds = [kind for kind in dict.fromkeys(each.category for each in details) if kind]
    listed = ", ".join(kinds[:5]) + ", …" * (len(kinds) > 5)
    return [f"{labels.source}: it has several categories ({listed}), and a model learns them as one"] * (len(kinds) > 1)


def _repeated(records: list[Record], images: list[Path], points: np.ndarray, one_instance: bool) -> list[str]:
    """Where an image may hold several instances, only those count that lie on top of each other."""
    found = []
    for rows in (rows for rows in rows_by_image(images) if len(rows) > 1):
        for at, row in enumerate(rows[1:], 1):
            gaps = np.fmax.reduce(np.abs(points[rows[:at]] - points[row]), (1, 2))
            extent = np.fmax.reduce(np.fmax.reduce(points[row]) - np.fmin.reduce(points[row]))
            if len(near := np.flatnonzero(one_instance | (gaps <= _SAME_PLACE * extent))):
                where = f"{records[rows[near[0]]].place} and {records[row].place}"
                found.append(f"{images[row].name} is labelled twice, in {where}")
                break
    return found


def _one_spelling(labels: LabelFile) -> LabelFile:
    """Typed names drift: ``Nose``, ``nose.`` and ``nose`` are one point, unless some instance has two of them."""
    named = [record.points for record in labels.records if isinstance(record.points, dict)]
    spellings = dict.fromkeys([*(labels.names or ()), *(name for points in named for name in points)])
    keys = {name: unicodedata.normalize("NFKC", name).casefold().strip(" .") for name in spellings}
    if len(set(keys.values())) == len(keys):
        return labels
    distinct = {key for points in named for key, count in Counter(map(keys.get, points)).items() if count > 1}
    first = {key: name for name, key in reversed(keys.items())}
    usual = {name: name if key in distinct else first[key] for name, key in keys.items()}
    records = [
        replace(each, points={usual[name]: point for name, point in each.points.items()})
        if isinstance(each.points, dict)
        else each
        for each in labels.records
    ]
    return replace(labels, records=records)


def _with_curves(labels: LabelFile) -> LabelFile:
    """Their points follow the landmarks."""
    records = [
        replace(
            each,
            points=[*each.points, *(point for curve in each.details.curves for point in curve)],
            details=replace(each.details, curves=()),
        )
        if isinstance(each.points, list)
        else each
        for each in labels.records
    ]
    count = max((len(record.points) for record in records), default=0)
    return replace(labels, records=records, names=[str(k + 1) for k in range(count)] if labels.y_up else labels.names)


def _even(labels: LabelFile) -> tuple[list[Record], list[str], list[str]]:
    """The records that fit the usual scheme, its names, and a message for each other record."""
    sound = [record for record in labels.records if not record.miscount]
    require(
        sound or not labels.records,
        "".join(f"{each.place}: {each.miscount}; correct it" for each in labels.records[:1]),
    )
    named = [record for record in sound if isinstance(record.points, dict)]
    if 2 * len(named) > len(sound):
        names = labels.names or list(dict.fromkeys(str(name) for record in named for name in record.points))
        if all(name.isdecimal() and len(name) < 10 for name in names):
            names = sorted(names, key=int)
        kept = named
    else:
        counts = Counter(len(record.points) for record in sound if record.points)
        usual = max(counts, key=lambda count: counts[count], default=0)
        kept = [each for each in sound if isinstance(each.points, list) and len(each.points) == usual]
        names = [str(number) for number in range(usual)] if labels.names is None else labels.names
        names = names[:usual] if labels.y_up else names
        require(len(names) == usual or not kept, f"{labels.source}: it names {len(names)} points, but has {usual}")
    many = f"{labels.source}: {len(names)} points in a shape, more than the limit of {MAX_LANDMARKS}; use fewer"
    require(len(names) <= MAX_LANDMARKS, many)
    require(len(names) * len(kept) <= _MOST_POINTS, f"{labels.source}: over {_MOST_POINTS:,} points in all; split it")
    fitting = set(map(id, kept))
    uneven = [
        f"{record.place}: " + (record.miscount or f"{len(record.points)} points, where the others have {len(names)}")
        for record in labels.records
        if id(record) not in fitting
    ]
    return kept, names, uneven


def _boxes(points: Tensor, boxes: Tensor, images: list[Path], details: list[Details]) -> tuple[Tensor, str | None]:
    """And where they come from: None, if each image holds one instance and no box frames it."""
    wholes = torch.stack([whole_image_box(*each.size) if each.size else torch.full([4], math.nan) for each in details])
    lacking = boxes.isnan().any(1)
    if (lacking | ((boxes - wholes).abs().amax(1) <= _WHOLE_IMAGE)).all():
        if not _crowded(points, images):
            return boxes, None
        lacking = torch.ones_like(lacking)
    return torch.where(lacking[:, None], boxes_from_labels(points), boxes), "labels" if lacking.any() else "given"


def _crowded(points: Tensor, images: list[Path]) -> bool:
    """Whether some image holds instances in different places. One that was labelled twice does not."""
    extents = bounding_boxes(points) + torch.tensor([-4, -4, 4, 4])
    return any(
        (box_iou(extents[rows], extents[rows[:1]]) < 0.5).any() for rows in rows_by_image(images) if len(rows) > 1
    )


def _scheme(labels: LabelFile, names: list[str], points: Tensor) -> Scheme:
    if all(name.isdecimal() and len(name) < 10 for name in names) and len(set(map(int, names))) == len(names):
        names = [str(int(name)) for name in names]
    outlines = [line for line in labels.outlines if 0 <= min(line) <= max(line) < len(names)]
    try:
        scheme = Scheme(names, outlines=outlines, mirror_pairs=labels.mirror_pairs)
    except LmkError as error:
        raise LmkError(f"{labels.source}: {error}") from error
    known = next((each for each in (FACE68, FACE98, FACE9) if each.names == scheme.names), None)
    return known or (scheme.is_numbered and recognise(points)) or scheme
