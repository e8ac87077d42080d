"""From annotations or predictions to a file, whose suffix picks the format."""

import os
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lmk.annotations.formats import coco, tps
from lmk.annotations.formats.instances import DEFAULT_CATEGORY, Header, Instances, boxes_around, distinct_names
from lmk.annotations.formats.orientation import Orientation
from lmk.annotations.formats.records import EDGE, MISSING, Details
from lmk.annotations.formats.writers import output_format, write_instances
from lmk.annotations.label_set import LabelSet
from lmk.annotations.mirror_names import pairs_by_name
from lmk.annotations.photos import rows_by_image
from lmk.errors import require
from lmk.io.files import PathLike, as_path
from lmk_runtime.images import is_path

if TYPE_CHECKING:
    from lmk.annotations.annotations import Annotations

_NEEDS_BOXES = ".json", ".yaml", ".xml", ".pts"


def write_annotations(data: "Annotations", path: PathLike) -> list[str]:
    """Write COCO (``.json``), ``.csv``, ``.tps``, dlib's ``.xml``, YOLO pose (``.yaml``), SLEAP's ``.slp``,
    DeepLabCut's ``.h5``, or a folder of ``.pts``.

    A file that was there, and that lmk did not write, is kept as a numbered backup.

    Returns:
        What the format could not hold, in words.
    """
    from lmk.annotations.annotations import require_annotations  # the rest of this module needs no torch

    require_annotations(data, "data")
    require(
        all(map(is_path, data.images)), "a file can only name images that are files; save them, and list their paths"
    )
    return write_labels(data.label_set(), as_path(path))


def write_labels(data: LabelSet, path: Path, y_up: bool = False) -> list[str]:
    """``y_up`` says that y still counts from the bottom."""
    suffix, details, given = output_format(path), data.details, np.isfinite(data.boxes).all(1)
    require(
        not y_up or suffix in (".csv", ".tps"), f"{path}: without the images, y cannot be turned downward; write CSV"
    )
    boxed, stated = bool(given.any()), {name for each in details for name, value in vars(each).items() if value}
    if "coco" in stated and (suffix != ".json" or not coco.ids_can_stay(details)):  # a teacher's mark is in there
        data = replace(data, details=[replace(each, coco=None, model_placed=each.by_model) for each in details])
    data = _located(data)
    if suffix == ".tps":
        data = replace(data, details=_with_specimen_names(data))
    if makes_boxes := suffix in _NEEDS_BOXES and not given.all() and (suffix != ".pts" or boxed):
        made = boxes_around(data.points, np.array([each.size or MISSING for each in data.details], float))
        data = replace(data, boxes=np.where(given[:, None], data.boxes, made))
    if suffix in (".yaml", ".xml"):  # an image has one entry
        data = data[[row for rows in rows_by_image(data.images) for row in rows]]

    declared = [name for names in dict.fromkeys(each.categories for each in details) for name in names]
    categories = tuple(dict.fromkeys([*declared, *(each.category or DEFAULT_CATEGORY for each in details)]))
    unit, scheme = data.unit if np.isfinite(data.scales).any() else None, data.scheme
    header = Header(scheme, path.parent, boxed, "specimen" in stated, unit, y_up=y_up, categories=categories)
    header = replace(header, model_placed=any(each.by_model for each in details), individuals="individual" in stated)
    write_instances(_by_image(data), header, path)

    unnamed_pairs = set(map(frozenset, scheme.mirror_pairs)) - set(map(frozenset, pairs_by_name(scheme.names)))
    ids_went = "coco" in stated and not any(each.coco for each in data.details)
    held = [  # what a format may drop, whether these labels have it, and the formats that keep it
        ("boxes", boxed, ".json .yaml .csv .xml" + " .pts" * path.is_dir()),
        ("the landmarks' names", not scheme.is_numbered, ".json .yaml .csv .xml .slp .nwb .h5"),
        ("outlines", scheme.outlines, ".json .slp .nwb"),
        ("mirror pairs", unnamed_pairs, ".yaml .slp"),
        ("the video: it names copies of the frames, in lmk's cache folder", "video_frame" in stated, ".slp .nwb"),
        ("each specimen's ID", "specimen" in stated, ".csv .tps"),
        ("each specimen's SCALE", unit, ".json .csv .tps"),
        ("which points are hidden (occluded)", "occluded" in stated, ".json .yaml"),
        ("comments", "comment" in stated, ".tps"),
        ("curves", "curves" in stated, ".tps"),
        ("which points make which curve", scheme.curves, ".json .yaml" + " .tps" * tps.holds_curves(scheme)),
        ("each specimen's OUTLINES", "outlines" in stated, ".tps"),
        ("the points of specimens that have another count of them", "uneven" in stated, ".tps"),
        ("categories", "category" in stated, ".json .yaml .xml"),
        ("COCO's ids, areas and other fields, such as segmentations and scores", ids_went, ""),
        ("the individuals' names", "individual" in stated, ".json .csv .slp .nwb .h5"),
    ]
    losses = [f"dropped {what}" for what, present, formats in held if present and suffix not in formats.split()]
    losses += ["made a box around the points of each instance that had none"] * makes_boxes
    fractional = suffix == ".xml" and any((each % 1 > 0).any() for each in (data.points, data.boxes + EDGE))
    return losses + ["rounded the coordinates to whole pixels"] * fractional


def _located(data: LabelSet) -> LabelSet:
    """With the size of each image at hand. A name that a TPS file gave it may lead nowhere from the new file."""
    opened, details = dict(data.orientations), list(data.details)
    images = [image if image in opened else as_path(image) for image in data.images]
    for row, (image, each) in enumerate(zip(images, details, strict=True)):
        if image not in opened and os.path.isfile(image):
            opened[image] = Orientation.of(image)
        if (found := opened.get(image)) and (each.size != found.size or each.tps_image):
            details[row] = replace(each, size=found.size, tps_image=None)
    return replace(data, images=images, details=details, orientations=opened)


def _with_specimen_names(data: LabelSet) -> list[Details]:
    """One that has no ID gets as much of its image's path as tells it apart, and a number if that is not enough."""
    details, taken = list(data.details), {each.specimen for each in data.details}
    if None not in taken:
        return details
    groups = rows_by_image(data.images)
    for name, rows in zip(distinct_names([data.images[rows[0]] for rows in groups]), groups, strict=True):
        number = int(len(rows) > 1)
        for row in (row for row in rows if not details[row].specimen):
            while (specimen := f"{name}_{number}" if number else name) in taken:
                number += 1
            taken.add(specimen)
            details[row] = replace(details[row], specimen=specimen)
    return details


def _by_image(data: LabelSet) -> Iterator[Instances]:
    scales, end = data.scales.tolist(), 0
    for image, group in groupby(data.images):
        rows = slice(end, end := end + len(list(group)))
        details, lies = data.details[rows], data.orientations.get(image)
        yield Instances(
            image, details[0].size, data.points[rows], data.boxes[rows], details, scales[rows], orientation=lies
        )
