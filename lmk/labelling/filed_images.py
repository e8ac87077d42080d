"""What an annotation file gives for each of the folder's pictures."""

import json
import math
import os
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from lmk.annotations.assembly import LoadedAnnotations, assemble
from lmk.annotations.formats.records import Details, LabelFile, Record
from lmk.annotations.formats.text import match_key
from lmk.annotations.image_finder import find_images, image_names
from lmk.annotations.store.cells import Cells
from lmk.annotations.store.details import details_as_json
from lmk.errors import LmkError, counted, first_of, require
from lmk.labelling.project import LabelProject, relative_name
from lmk.scheme import Scheme
from lmk_runtime.images import image_size

_OF_PREDICTIONS = "score", "expected_errors", "visibility"  # COCO fields that a person's checking outdates


@dataclass
class FiledImage:
    """One image's part of the file."""

    written: str  # its name there
    records: dict[int, Record] = field(default_factory=dict)  # by their row in the file
    name: str = ""  # in the folder

    def traits(self) -> list[Any]:
        """What tells it from the file's other images, whichever way y points."""
        points = (point for each in self.records.values() for point in _points(each))
        specimens = [each.details.specimen for each in self.records.values() if each.details.specimen]
        return [round(x, 1) for x, _ in points if math.isfinite(x)] or specimens


@dataclass
class FiledImages:
    images: dict[int, FiledImage]  # by id
    waiting: set[int]  # the ids of absent pictures that the file still has
    found: LoadedAnnotations | None  # None if it has no points yet
    notes: list[str]
    is_whole: bool  # all of its images are in the folder

    @classmethod
    def of(cls, project: LabelProject, labels: LabelFile, y_up: bool, curves: bool) -> "FiledImages":
        require(labels.records, f"{labels.source}: no labelled points in it; start without it")
        uses = Counter(record.place for record in labels.records)
        for at, record in enumerate(labels.records, 1):  # places are the keys here, and two records may share one
            record.place += f" (instance {at})" * (uses[record.place] > 1)
        images, waiting, faults = _by_picture(project, labels)
        paths = {image: project.store.path_of(filed.name, project.folder) for image, filed in images.items()}
        for image in list(images) if y_up or labels.y_up else ():
            try:
                image_size(paths[image])
            except LmkError as error:  # one image of unknown height would leave every y upside down
                faults += [str(error)] * len(images.pop(image).records)
                waiting.add(image)
        cure = f"give the folder of the images, as in: lmk label FOLDER --labels {labels.source}"
        require(images, f"{labels.source}: {first_of(faults)}; {cure}")
        rows = {row: paths[image] for image, filed in images.items() for row in filed.records}
        usable = [replace(labels.records[row], image=str(path)) for row, path in sorted(rows.items())]
        has_points = any(math.isfinite(x) for each in usable for x, _ in _points(each))
        found = assemble(replace(labels, records=usable), y_up, curves, keep_all=True) if has_points else None
        notes = [f"left out {counted(len(faults), 'instance')}: {first_of(faults)}"] * bool(faults)
        return cls(images, waiting, found, notes + _notes(labels, found), not faults)

    @property
    def scheme(self) -> Scheme | None:
        """A table that has only its header and images names the landmarks too."""
        if self.found:
            return self.found.labels.scheme
        points = next(record.points for filed in self.images.values() for record in filed.records.values())
        return Scheme(list(points)) if isinstance(points, dict) and points else None

    def columns(self, landmarks: list[int], predicted: bool) -> dict[int, dict[str, Any]]:
        """The ``cells``, ``imported`` and ``filed`` of each image. ``landmarks`` are the ids of the file's."""
        labelled = _labelled_instances(self.found, landmarks, predicted) if self.found else {}
        return {image: _columns(filed, labelled, landmarks) for image, filed in self.images.items()}

    def other_sizes(self) -> dict[int, tuple[int, int]]:
        """The sizes at which the file says that images were labelled, where they have another."""
        if not self.found:
            return {}
        labels, others = self.found.labels, {}
        lying = dict(zip(self.found.places, map(labels.orientations.get, labels.images), strict=True))
        for image, filed in self.images.items():
            for record in filed.records.values():
                stated, now = record.details.size, lying.get(record.place)
                if stated and now and now.size not in (stated, stated[::-1] if now.swaps else stated):
                    others[image] = stated
        return others


def _by_picture(project: LabelProject, labels: LabelFile) -> tuple[dict[int, FiledImage], set[int], list[str]]:
    """A name in the file stays with the picture that it meant before, for as long as it comes with the same points."""
    with project.store.transaction() as tables:
        present, query = tables.present(), "SELECT id, filed FROM images WHERE filed IS NOT NULL"
        before = {image: json.loads(filed) for image, filed in tables.execute(query)}
    groups, spelt = dict[str, FiledImage](), image_names(labels.records)
    paths = dict(zip(spelt, _names(project, labels, present), strict=True))
    for row, written in enumerate(spelt):
        groups.setdefault(written, FiledImage(written)).records[row] = labels.records[row]
    names, meant = {image: name for name, image in present.items()}, defaultdict[str, list[int]](list)
    for image, filed in before.items():
        meant[filed["image"]].append(image)

    def choice(group: FiledImage) -> tuple[int | None, int]:
        """Its image, and how many of its traits that had before."""
        named, traits = present.get(paths[group.written]), set(group.traits())
        former = meant[group.written] or meant[paths[group.written]]  # a migrated store knows only the folder's names
        shared = {each: len(traits.intersection(before[each]["traits"])) for each in [named, *former] if each in before}
        best = max(shared, key=shared.__getitem__, default=None)
        if best and (not named or 2 * shared[best] >= len(traits) > 0):
            return best, shared[best]
        return named, 0

    images, waiting, faults = dict[int, FiledImage](), set[int](), list[str]()
    choices = [(*choice(group), group) for group in groups.values()]
    for image, _, group in sorted(choices, key=lambda each: not each[1]):  # of two claims, one with evidence holds
        if image in names and not (image in images and paths[images[image].written] != paths[group.written]):
            images.setdefault(image, FiledImage(group.written, name=names[image])).records |= group.records
        else:
            waiting |= {image} if image and image not in names else set()
            faults += [f"{each.image or each.place} is not in the folder" for each in group.records.values()]
    return images, waiting, faults


def _names(project: LabelProject, labels: LabelFile, listed: Collection[str]) -> list[str]:
    """Each record's image as it is listed, or an empty name. On Windows and macOS, the file may spell it otherwise."""
    spellings, real = {match_key(name): name for name in listed}, cache(Path.resolve)
    for given in None, project.folder:
        paths = (real(image.parent) / image.name for image in find_images(labels.source, labels.records, given))
        inside = (relative_name(path, project.folder) if os.path.isfile(path) else "" for path in paths)
        if any(names := [name if name in listed else spellings.get(match_key(name), "") for name in inside]):
            break  # looking further, by name alone, could take another split's namesakes for the rest
    return names


def _points(record: Record) -> list[tuple[float, float]]:
    return list(record.points.values() if isinstance(record.points, dict) else record.points)


def _columns(filed: FiledImage, labelled: dict[str, tuple[Cells, Details]], landmarks: list[int]) -> dict[str, Any]:
    """A scale that all its instances share becomes the image's."""
    first, *others = (record.scale for record in filed.records.values())
    cells: Cells = {"scale": first} if math.isfinite(first) and all(each == first for each in others) else {}
    imported = {}
    for number, (row, record) in enumerate(sorted(filed.records.items()), 1):
        # A specimen with no points, as tpsUtil lists it, hands its ID and scale to the points that it gets here.
        parts, details = labelled.get(record.place, ({}, Details(record.details.specimen, record.details.comment)))
        own_scale = {"scale": record.scale} if math.isfinite(record.scale) and "scale" not in cells else {}
        cells |= {f"{number}/{part}": value for part, value in parts.items()}
        imported[number] = details_as_json(details, landmarks) | own_scale | {"row": row}
    origin = {"image": filed.written, "traits": filed.traits(), "cells": cells}
    return {"cells": cells, "imported": imported, "filed": origin}


def _labelled_instances(
    found: LoadedAnnotations, landmarks: list[int], predicted: bool
) -> dict[str, tuple[Cells, Details]]:
    """By their place in the file. A missing point is one that is not visible."""
    data, instances = found.labels, {}
    for row, details in enumerate(data.details):
        annotation = details.coco.annotation if details.coco else {}
        mark = {"model": True} if predicted or details.by_model else {}
        for key in _OF_PREDICTIONS if mark else ():
            annotation.pop(key, None)
        points = list(zip(landmarks, data.points[row].tolist(), strict=True))
        parts: Cells = {}
        if any(math.isfinite(x) for _, (x, _) in points):  # or else it is still to do
            parts = {str(k): {"xy": None if math.isnan(x) else [x, y]} | mark for k, (x, y) in points}
            parts |= {"box": data.boxes[row].tolist()} if details.has_box else {}
        instances[found.places[row]] = parts, details
    return instances


def _notes(labels: LabelFile, found: LoadedAnnotations | None) -> list[str]:
    is_coco = bool(labels.records[0].details.coco)  # whose other entries are kept
    notes = [f"left out {what}" for what in sorted(labels.unread) if not is_coco]
    if found:
        notes += [f"left out the points of {first_of(found.uneven)}"] * bool(found.uneven)
        notes += [first_of(each) for each in (found.faulty, found.repeated) if each] + found.notes
    return notes
