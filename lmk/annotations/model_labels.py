"""A COCO file whose ``info`` says that a model made its labels, and on which terms."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.annotations.formats.records import TEACHER, CocoEntries, Details
from lmk.annotations.photos import rows_by_image
from lmk.annotations.reading import read_annotations
from lmk.annotations.writing import write_annotations
from lmk.errors import LmkError, counted, require, warn
from lmk.scheme import Scheme


def write_model_labels(data: Annotations, path: Path, origin: dict[str, Any]) -> None:
    """``origin`` has the ``teacher`` and its ``terms``. The scheme is added, since COCO has no mirror pairs."""
    description = f"Model-labelled by {origin['teacher']}"
    document = {"info": {"description": description, TEACHER: origin | {"scheme": asdict(data.scheme)}}}
    marked = data[:]
    for number, rows in enumerate(rows_by_image(data.images), 1):
        for row in rows:
            marked.details[row] = Details(coco=CocoEntries(document, {"id": number}, {}))
    write_annotations(marked, path)


def read_model_labels(path: Path) -> tuple[Annotations, dict[str, Any]]:
    """And their origin."""
    data = read_annotations(path)
    origin = data.details[0].teacher
    try:
        data.scheme = Scheme(**origin["scheme"])
    except (KeyError, TypeError) as error:
        raise LmkError(f"{path}: it no longer says which model labelled it; remove it to label anew") from error
    return data, origin


def is_model_labelled(data: Annotations) -> Tensor:
    """``(N,)``."""
    return torch.tensor([each.by_model for each in data.details])


def without_model_placed(data: Annotations) -> Annotations:
    """Leave out the images on which a model placed points that no person has accepted."""
    placed = [rows for rows in rows_by_image(data.images) if any(data.details[row].model_placed for row in rows)]
    if not placed:
        return data
    kept = sorted(set(range(len(data))).difference(*placed))
    require(kept, "a model placed all of these points; accept some in lmk label --labels FILE, and export them")
    warn(f"left out {counted(len(placed), 'image')} whose points a model placed and no person has accepted")
    return data[kept]


def teachers_terms(data: Annotations) -> list[str]:
    """Those of each model that labelled some of the data."""
    return list(dict.fromkeys(str(terms) for each in data.details if (terms := each.teacher.get("terms"))))
