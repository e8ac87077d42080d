"""Another tool's points, laid beside the labels that they are to be scored against."""

import os
from collections import defaultdict
from pathlib import Path

import torch
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.annotations.assembly import assemble
from lmk.annotations.formats import pts
from lmk.annotations.formats.text import match_key
from lmk.annotations.image_finder import shared_folders
from lmk.annotations.photos import rows_by_image
from lmk.annotations.reading import read_annotations, require_even
from lmk.errors import require
from lmk.metrics import match_instances
from lmk_runtime.images import is_path


def read_predictions(path: Path, curves: bool = False) -> Annotations:
    """In any format. A folder of ``.pts`` needs no images."""
    files = sorted(path.glob("[!.]*")) if path.is_dir() else []
    if not files or any(file.suffix.lower() != ".pts" for file in files):
        return read_annotations(path, curves=curves)
    require_even(found := assemble(pts.read_without_images(files), False, False), skip=False)
    return Annotations.of(found.labels)


def matched(
    predicted: Annotations, data: Annotations, columns: list[int]
) -> tuple[Tensor, list[tuple[list[int], list[int]]]]:
    """``(N,)``: the predicted row for each of the data's instances, or -1. Also each image's rows in both.

    Args:
        columns: which of the predicted points the data's are.
    """
    require(all(map(is_path, data.images)), "predictions are matched by their images' names, and this data has none")
    by_name, chosen, images = defaultdict[str, list[list[int]]](list), torch.full([len(data)], -1), []
    for rows in rows_by_image(predicted.images):
        by_name[match_key(_path(predicted, rows).stem)].append(rows)
    for rows in rows_by_image(data.images):
        namesakes = by_name[match_key(_path(data, rows).stem)]
        shared = [shared_folders(_path(data, rows), _path(predicted, each)) for each in namesakes]
        images.append((rows, own := namesakes[shared.index(max(shared))] if shared else []))
        if not shared:
            continue
        tied = f"{data.images[rows[0]]}: several predicted images have this name; give their folders too"
        require(shared.count(max(shared)) == 1, tied)
        found = predicted.points[own][:, columns]
        boxes = None if data.boxes is None else data.boxes[rows]
        partners = match_instances(data.points[rows], found, boxes, boxes is None and len(rows) == 1)
        chosen[rows] = torch.tensor([*own, -1])[partners]
    return chosen, images


def _path(data: Annotations, rows: list[int]) -> Path:
    return Path(os.path.abspath(str(data.images[rows[0]])))
