"""Opening an annotation file: its labels are copied into the store, and the file is only ever read."""

import math
import os
from collections import Counter, defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from lmk.annotations.assembly import LoadedAnnotations, assemble
from lmk.annotations.formats.files import read_labels
from lmk.annotations.formats.records import Details, LabelFile, Record
from lmk.annotations.image_finder import find_images
from lmk.annotations.model_labels import is_model_labelled
from lmk.annotations.store.cells import Cells
from lmk.annotations.store.details import details_as_json
from lmk.errors import LmkError, counted, first_of, require
from lmk.io.backups import holds_predictions
from lmk.labelling.coco_extras import coco_extras
from lmk.labelling.project import LabelProject
from lmk.labelling.source import identity, make_room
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
    options = {"y_up": y_up, "predicted": predicted}
    predicted = predicted or holds_predictions(labels.source)
    labelled = _labelled_instances(found, predicted) if found else {}

    cells, imported = defaultdict[str, Cells](dict), defaultdict[str, dict[str, Any]](dict)
    sizes: dict[str, tuple[int, int] | None] = {}
    for row, record in enumerate(usable):
        # A specimen with no points, as tpsUtil lists it, hands its ID and scale to the points that it gets here.
        blank = Details(record.details.specimen, record.details.comment, coco=record.details.coco)
        name, (parts, details) = names[record.place], labelled.get(record.place, ({}, blank))
        number, scale = len(imported[name]) + 1, {} if math.isnan(record.scale) else {"scale": record.scale}
        cells[name] |= {f"{number}/{part}": value for part, value in parts.items()}
        imported[name][str(number)] = details_as_json(details) | scale | {"row": row}
        sizes[name] = details.size or sizes.get(name)

    notes = [*left_out, *_notes(labels, found)]
    with project.store.transaction(writes=True) as tables:
        make_room(project, tables)
        if any("scale" in each for instances in imported.values() for each in instances.values()):
            tables.put(unit=labels.unit)
        if found:
            scheme = found.data.scheme
            relations = {"outlines": scheme.outlines, "mirror_pairs": scheme.mirror_pairs, "count": len(scheme)}
            tables.put(landmarks=list(enumerate(scheme.names)), relations=relations)
        elif labels.names and not labels.y_up:
            tables.put(landmarks=list(enumerate(labels.names)))
        for name, instances in imported.items():
            image, scales = tables.add_image(name), {each.get("scale") for each in instances.values()}
            tables.update(image, imported=instances, size=sizes[name])
            tables.set_cells(image, cells[name] | ({"scale": scales.pop()} if len(scales) == 1 and all(scales) else {}))
        if usable and usable[0].details.coco:
            tables.put(coco=coco_extras(labels.source, project.folder, tables))
        opened: dict[str, Any] = {"notes": notes}
        opened |= {"options": options, "revision": tables.revision(), "landmarks": tables.get("landmarks")}
        tables.put(source=opened | identity(project, labels.source, source))
    return notes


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
            if (
                record.place not in names
                and os.path.isfile(path)
                and all(each.is_relative_to(project.folder) for each in (path, path.resolve()))
            ):
                names[record.place] = path.relative_to(project.folder).as_posix()
        if len(names) == len(labels.records):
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
        mark = {"model": True} if predicted or by_model or "expected_errors" in annotation else {}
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
