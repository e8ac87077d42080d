"""Opening an annotation file: its labels are copied into the store, and the file is only ever read."""

import math
import os
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path

from lmk.annotations.assembly import LoadedAnnotations, assemble
from lmk.annotations.formats.files import read_labels
from lmk.annotations.formats.records import Details, LabelFile, Record
from lmk.annotations.image_finder import find_images
from lmk.annotations.model_labels import is_model_labelled
from lmk.annotations.store.cells import Cells
from lmk.annotations.store.database import StoreTransaction
from lmk.annotations.store.details import details_as_json
from lmk.errors import LmkError, counted, first_of, require
from lmk.labelling.coco_extras import coco_extras
from lmk.labelling.project import LabelProject
from lmk.labelling.source import make_room, note_source
from lmk_runtime.images import image_size

_OF_PREDICTIONS = "score", "expected_errors"  # COCO fields that no longer hold once a person has checked the points


def import_labels(project: LabelProject, source: Path, y_up: bool = False, predicted: bool = False) -> list[str]:
    """Into a project that holds none of the user's work yet. Returns what the user should know.

    Args:
        y_up: whether a table's y counts from the bottom.
        predicted: whether a model placed the points. Files that lmk wrote say so themselves.
    """
    labels = read_labels(source, project.folder if source.is_dir() else None)
    names, left_out = _image_names(project, labels, y_up)
    usable = [
        replace(each, image=str(project.folder / names[each.place])) for each in labels.records if each.place in names
    ]
    has_points = any(math.isfinite(x) for each in usable for x, _ in _points(each))
    found = assemble(replace(labels, records=usable), y_up, curves=False) if has_points else None
    labelled = _labelled_instances(found, predicted) if found else {}
    by_image = defaultdict[str, dict[int, Record]](dict)
    for row, record in enumerate(usable):
        by_image[names[record.place]][row] = record

    notes = [*left_out, *_notes(labels, found)]
    with project.store.transaction(writes=True) as tables:
        make_room(project, tables)
        if any(math.isfinite(record.scale) for record in usable):
            tables.put(unit=labels.unit)
        if found:
            scheme = found.data.scheme
            relations = {"outlines": scheme.outlines, "mirror_pairs": scheme.mirror_pairs, "count": len(scheme)}
            tables.put(landmarks=list(enumerate(scheme.names)), relations=relations)
        elif isinstance(usable[0].points, dict) and usable[0].points:  # a table that has only its header and images
            tables.put(landmarks=list(enumerate(usable[0].points)))
        for name, records in by_image.items():
            _store_image(tables, tables.add_image(name), records, labelled)
        if usable[0].details.coco:
            tables.put(coco=coco_extras(labels.source, project.folder, tables))
        note_source(project, tables, (labels.source, source), {"y_up": y_up, "predicted": predicted}, notes)
    return notes


def _store_image(
    tables: StoreTransaction, image: int, records: dict[int, Record], labelled: dict[str, tuple[Cells, Details]]
) -> None:
    """``records`` are by their row in the file. A scale that they all share becomes the image's."""
    first, *others = (record.scale for record in records.values())
    cells: Cells = {"scale": first} if math.isfinite(first) and all(each == first for each in others) else {}
    imported, size = {}, None
    for number, (row, record) in enumerate(records.items(), 1):
        # A specimen with no points, as tpsUtil lists it, hands its ID and scale to the points that it gets here.
        parts, details = labelled.get(record.place, ({}, Details(record.details.specimen, record.details.comment)))
        own_scale = {"scale": record.scale} if math.isfinite(record.scale) and "scale" not in cells else {}
        cells |= {f"{number}/{part}": value for part, value in parts.items()}
        imported[number], size = details_as_json(details) | own_scale | {"row": row}, details.size or size
    tables.update(image, imported=imported, size=size)
    tables.set_cells(image, cells)


def _points(record: Record) -> list[tuple[float, float]]:
    return list(record.points.values() if isinstance(record.points, dict) else record.points)


def _image_names(project: LabelProject, labels: LabelFile, y_up: bool) -> tuple[dict[str, str], list[str]]:
    """By each record's place, for those whose image is in the folder; and a note on the others."""
    require(labels.records, f"{labels.source}: no labelled points in it; start without it")
    uses, names = Counter(record.place for record in labels.records), dict[str, str]()
    for at, record in enumerate(labels.records, 1):  # places are the keys here, and two records may share one
        record.place += f" (instance {at})" * (uses[record.place] > 1)
    for given in None, project.folder:
        for record, image in zip(labels.records, find_images(labels.source, labels.records, given), strict=True):
            path = Path(os.path.realpath(image.parent), image.name)
            if os.path.isfile(path) and all(each.is_relative_to(project.folder) for each in (path, path.resolve())):
                names[record.place] = path.relative_to(project.folder).as_posix()
        if names:  # looking further, by name alone, could take another split's namesakes for the rest
            break
    faults = [f"{each.image or each.place} is not in the folder" for each in labels.records if each.place not in names]
    if y_up or labels.y_up:  # one image of unknown height would leave every y upside down
        for place, name in list(names.items()):
            try:
                image_size(project.folder / name)
            except LmkError as error:
                faults.append(str(error))
                del names[place]
    cure = f"give the folder of the images, as in: lmk label FOLDER --labels {labels.source}"
    require(names, f"{labels.source}: {first_of(faults)}; {cure}")
    return names, [f"left out {counted(len(faults), 'instance')}: {first_of(faults)}"] * bool(faults)


def _labelled_instances(found: LoadedAnnotations, predicted: bool) -> dict[str, tuple[Cells, Details]]:
    """By their place in the file. A missing point is one that is not visible."""
    data, instances = found.data, {}
    for row, (details, by_model) in enumerate(zip(data.details, is_model_labelled(data).tolist(), strict=True)):
        annotation = details.coco.annotation if details.coco else {}
        mark = {"model": True} if predicted or by_model else {}
        for field in _OF_PREDICTIONS if mark else ():
            annotation.pop(field, None)
        points = enumerate(data.points[row].tolist())
        parts: Cells = {str(k): {"xy": None if math.isnan(x) else [x, y]} | mark for k, (x, y) in points}
        if details.has_box and data.boxes is not None:
            parts["box"] = data.boxes[row].tolist()
        instances[found.places[row]] = parts, details
    return instances


def _notes(labels: LabelFile, found: LoadedAnnotations | None) -> list[str]:
    is_coco = bool(labels.records[0].details.coco)  # whose other entries are kept
    notes = [f"left out {what}" for what in sorted(labels.unread) if not is_coco]
    if found:
        blank = tuple(f"{record.place}: " for record in labels.records if not record.points)
        uneven = [each for each in found.uneven if not each.startswith(blank)]
        notes += [f"left out the points of {first_of(uneven)}"] * bool(uneven)
        notes += [first_of(each) for each in (found.faulty, found.repeated) if each] + found.notes
    return notes
