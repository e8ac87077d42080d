"""WIDER FACE's training photos, which are for research only. Every face in them has a box."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from scipy.io import loadmat
from torch import Tensor

from lmk.errors import require
from recipes.faces.work import is_held_out

_MEASURED = Path(__file__).with_name("wider_test.txt")  # the photos of benchmarks/wild_faces.py
_HELD_OUT = 5  # one in so many of the others


class Crowd(NamedTuple):
    photo: Path
    boxes: Tensor  # (n, 4). They take in the forehead
    is_valid: Tensor  # (n,)


def crowds(root: Path, held_out: bool = False) -> list[Crowd]:
    folder, measured = root / "wider/data", set(_MEASURED.read_text(encoding="utf-8").split())
    table, found = loadmat(folder / "wider_face_split/wider_face_train.mat", simplify_cells=True), []
    columns = (table[f"{key}_list"] for key in ("event", "file", "face_bbx", "invalid_label"))
    for event, *of_event in zip(*columns, strict=True):
        for name, boxes, invalid in zip(*of_event, strict=True):
            photo = folder / "WIDER_train/images" / event / f"{name}.jpg"
            if name not in measured and is_held_out(name, _HELD_OUT) == held_out and photo.is_file():
                corners, sizes = (torch.tensor(np.reshape(boxes, (-1, 4)).astype(np.float32))).split(2, 1)
                is_valid = torch.tensor(np.reshape(invalid, -1) == 0)
                found.append(Crowd(photo, torch.cat([corners, corners + sizes], 1) - 0.5, is_valid))
    require(found, f"{folder}: none of WIDER FACE's training photos are here")
    return found
