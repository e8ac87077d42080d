"""The protocol of Zhao et al.: nine points, tested on LFW and BioID."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.annotations.face_schemes import FACE9, FACE9_CORNERS, face9_from_68
from lmk.annotations.formats.text import coordinate, read_lines
from lmk.annotations.reading import read_annotations
from lmk.datasets.face_sets import ThreeHundredW
from lmk.errors import require

_LFW_LABELS = "lfw_ffd_ann.txt"
_LFW_CORNERS = [2, 3, 0, 1, 6, 7]  # of its ten points, in FACE9's order
_LFW_FIELDS = 27
# LFW's boxes come from another detector. On average, 300-W's box of the same face is this large, and this far off.
_LFW_BOX_SCALE, _LFW_BOX_SHIFT = 0.714, (-0.012, 0.039)
_BIOID_POINTS = [0, 1, 14, 2, 3, 9, 10, 11, 12]


@dataclass(frozen=True)
class Face9(ThreeHundredW):
    def training_split(self) -> Annotations:
        full = super().training_split()
        return full.with_points(face9_from_68(full.points), FACE9)

    def test_splits(self) -> dict[str, Annotations]:
        return {"lfw": read_lfw(self.folder("lfw")), "bioid": read_bioid(self.folder("bioid"))}


def read_lfw(folder: Path) -> Annotations:
    """The six corners that Dantone et al. labelled and ``FACE9`` has too, with boxes framed as 300-W's are."""
    file, images, rows = folder / _LFW_LABELS, [], []
    for number, line in enumerate(read_lines(file), 1):
        fields, place = line.split(), f"{file}, line {number}"
        if not fields or fields[0].startswith(("#", "left_eye")):  # the header's wrapped line has no #
            continue
        require(len(fields) == _LFW_FIELDS, f"{place}: {len(fields)} values, not {_LFW_FIELDS}; restore the row")
        name = Path(fields[0].replace("\\", "/")).name
        images.append(folder / name.rpartition("_")[0] / name)
        require(images[-1].is_file(), f"{place}: {images[-1]} is missing; unpack LFW's photos beside this file")
        rows.append([coordinate(field, place) for field in fields[1:]])
    require(rows, f"{file}: no labelled photos in it; download it again")
    values = torch.tensor(rows, dtype=torch.float32)
    corner, size, points = values[:, :2], values[:, 2:4], values[:, 6:].unflatten(1, (-1, 2))
    data = Annotations(
        images, corner[:, None] + points[:, _LFW_CORNERS], _reframed(corner, size), scheme=FACE9.select(FACE9_CORNERS)
    )
    data.box_source = "given_reframed"
    return data


def _reframed(corner: Tensor, size: Tensor) -> Tensor:
    centre, half = corner + size * (0.5 + torch.tensor(_LFW_BOX_SHIFT)), size * _LFW_BOX_SCALE / 2
    return torch.cat([centre - half, centre + half], 1)


def read_bioid(folder: Path) -> Annotations:
    """FGnet's labels. There are no boxes."""
    data = read_annotations(folder)
    require(len(data.scheme) == 20, f"{folder}: its files have {len(data.scheme)} points, not BioID's 20")
    # Unlike iBUG's .pts, these count from 0: only so do the labelled pupils fall on the darkest column of the eye.
    return Annotations(data.images, data.points[:, _BIOID_POINTS] + 1, scheme=FACE9)
