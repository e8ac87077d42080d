"""From what a file states to labels in our own conventions."""

import math
import os
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from lmk.annotations.coordinates import drop_missing_codes, flipped_lines, to_shown_pixels, unit_notes
from lmk.annotations.curves import with_curves, with_end_landmarks
from lmk.annotations.formats.instances import boxes_around
from lmk.annotations.formats.orientation import Orientation
from lmk.annotations.formats.records import EDGE, MISSING, Details, LabelFile, Record
from lmk.annotations.image_finder import find_images
from lmk.annotations.label_set import LabelSet
from lmk.annotations.landmark_names import count_fault, evened, one_spelling, scheme_of
from lmk.annotations.photos import rows_by_image
from lmk.errors import LmkError, first_of, require
from lmk_runtime.images import ImageFile

_WHOLE_IMAGE = 2.5  # pixels: a box this near to the image's edges frames nothing
_POINT_BOX = 2  # pixels: tools that derive boxes from points give one this small to a lone point
_SAME_PLACE = 0.1  # of a shape's extent


@dataclass(frozen=True)
class LoadedAnnotations:
    """With what is wrong, for the caller to refuse or to report."""

    labels: LabelSet
    uneven: list[str]  # the records that were left out for their count of points
    unlabelled: list[str]  # and for having none
    absent: list[Path]
    faulty: list[str]  # images that cannot be read, or are not of the stated size
    y_up: bool  # still, since images are absent
    unread: set[str]
    notes: list[str]  # what was left out, or how something was read that could be meant otherwise
    repeated: list[str]  # images that seem to be labelled twice
    places: list[str]  # of each instance, in its file
    is_table: bool  # which does not say which way y points


def assemble(
    labels: LabelFile, y_up: bool, curves: bool, folder: Path | None = None, keep_all: bool = False
) -> LoadedAnnotations:
    """Each image is opened once.

    Args:
        folder: holds the images, if the user named one.
        keep_all: a record with no labelled point, or with another count of them, stays as a row of missing points.
            The latter's own are in ``Details.uneven``, which TPS can hold.
    """
    labels, y_up = with_curves(one_spelling(_without_doubts(labels)), curves), labels.y_up or (y_up and labels.is_table)
    records, names, uneven = evened(labels, keep_all)
    points = np.array([record.points for record in records], float).reshape(len(records), len(names), 2)
    points[np.isnan(points).any(2)] = np.nan
    kept = np.isfinite(points).any((1, 2)) | keep_all
    unlabelled = [record.place for record in compress(records, ~kept)]
    records, points = list(compress(records, kept)), points[kept]
    nothing = f"{labels.source}: no labelled points in it; label some, or give another file"
    require(points.size, nothing)

    images = find_images(labels.source, records, folder)
    orientations, spacings, absent, faulty = _opened(images)
    flips = y_up and not absent and not faulty
    sizes = np.array([orientations[image].size if image in orientations else MISSING for image in images], float)
    notes = labels.notes + drop_missing_codes(labels, records, points, sizes)
    kept = np.isfinite(points).any((1, 2)) | keep_all
    unlabelled += [record.place for record in compress(records, ~kept)]
    if labels.to_pixels:
        faulty += [
            f"{image}: no such image, and these labels become pixels only with it; put it there" for image in absent
        ]
        kept &= np.isfinite(sizes).all(1)
    require(kept.any(), first_of(faulty) or nothing)
    records, images = list(compress(records, kept)), list(compress(images, kept))
    points, sizes = points[kept], sizes[kept]

    boxes = np.array([record.box or MISSING * 2 for record in records], float)
    shown = to_shown_pixels(labels, records, images, orientations, points, boxes, faulty)
    if flips:
        points[..., 1], boxes[:, 1::2] = sizes[:, :1] - 1 - points[..., 1], sizes[:, :1] - 1 - boxes[:, :0:-2]
    _drop_empty_frames(points, boxes, np.array([size or MISSING for size in shown], float))
    details = []
    for record, size, boxed in zip(records, shown, np.isfinite(boxes).all(1).tolist(), strict=True):
        lines = flipped_lines(record.details, size[0]) if flips and size else {}
        details.append(replace(record.details, size=size, has_box=boxed, **lines))
    notes += unit_notes(labels, points, sizes, y_up) + _category_notes(labels, details)
    notes += [
        f"{each.place}: {count_fault(len(each.details.uneven), len(names))}; a TPS file keeps them as they are"
        for each in records
        if each.details.uneven
    ]

    stated, spaced = np.array([record.scale for record in records]), [spacings.get(each, math.nan) for each in images]
    scales, unit = np.where(np.isnan(stated), spaced, stated), "mm" if np.isnan(stated).all() else labels.unit
    if unit != "mm" and np.isfinite(scales[np.isnan(stated)]).any():
        cure = "make sure that they are in millimetres too"
        notes.append(f"{labels.source}: its scales name no unit, and others come from DICOM files; {cure}")
    scheme = scheme_of(labels, names, points)
    scheme = with_end_landmarks(scheme, points) if labels.hides_ends else scheme
    found = LabelSet(images, points, boxes, scales, unit, scheme, details, orientations)
    repeated = _repeated(records, images, points, labels.one_instance)
    faulty, still_up, places = list(dict.fromkeys(faulty)), y_up and not flips, [record.place for record in records]
    return LoadedAnnotations(
        found, uneven, unlabelled, absent, faulty, still_up, labels.unread, notes, repeated, places, labels.is_table
    )


def _without_doubts(labels: LabelFile) -> LabelFile:
    """The whole image goes, since an instance that is left out would pass for background."""
    doubts = {record.image: f"{record.place}: {record.doubt}" for record in labels.records if record.doubt}
    records = [record for record in labels.records if record.image not in doubts]
    require(records or not doubts, first_of(list(doubts.values())))
    return replace(labels, records=records, notes=labels.notes + [f"left out {doubt}" for doubt in doubts.values()])


def _opened(images: list[Path]) -> tuple[dict[Path, Orientation], dict[Path, float], list[Path], list[str]]:
    """How each image lies and the millimetres to its pixel; those that are absent; and why others cannot be read."""
    orientations, spacings, absent, faulty = {}, {}, [], []
    for image in dict.fromkeys(images):
        try:
            with ImageFile(image) as file:
                orientations[image], spacings[image] = Orientation.of_file(file), file.spacing()
        except LmkError as error:
            if os.path.isfile(image):
                faulty.append(str(error))
            else:
                absent.append(image)
    return orientations, spacings, absent, faulty


def _drop_empty_frames(points: np.ndarray, boxes: np.ndarray, sizes: np.ndarray) -> None:
    """In place. Some formats cannot do without boxes, so tools write ones that nobody drew, and so do we."""
    lone = np.isfinite(points[..., 0]).sum(1) == 1
    boxes[lone & ((boxes[:, 2:] - boxes[:, :2]).max(1) <= _POINT_BOX)] = np.nan
    whole = np.abs(boxes + EDGE - np.hstack([np.zeros_like(sizes), sizes[:, ::-1]])).max(1) <= _WHOLE_IMAGE
    ours = np.abs(boxes - boxes_around(points, sizes)).max(1) < 0.01
    if (np.isnan(boxes).any(1) | whole | ours).all():
        boxes[:] = np.nan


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
