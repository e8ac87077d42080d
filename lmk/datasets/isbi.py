"""The lateral skull radiographs of the ISBI 2015 challenge (Wang et al. 2016)."""

from dataclasses import dataclass
from pathlib import Path

import torch

from lmk.annotations.annotations import Annotations
from lmk.annotations.cephalogram import CEPHALOGRAM
from lmk.annotations.formats.text import coordinate, number_fields, read_lines
from lmk.annotations.reading import read_annotations
from lmk.datasets.sets import DataSet
from lmk.errors import require
from lmk.io.images import image_size

_FILM_HEIGHT = 240.0  # mm: 2,400 pixels of 0.1 as published, so a shrunken copy tells its own pixel size
_PUBLISHED = {"train": "TrainingData", "test1": "Test1Data", "test2": "Test2Data"}
_DOCTORS = "400_junior", "400_senior"


@dataclass(frozen=True)
class Isbi(DataSet):
    def training_split(self) -> Annotations:
        return self._read("train")

    def test_splits(self) -> dict[str, Annotations]:
        return {name: self._read(name) for name in ("test1", "test2") if name == "test1" or self._place(name).is_dir()}

    def _place(self, split: str) -> Path:
        top = self.folder("", within="ceph")
        return top / "RawImage" / _PUBLISHED[split] if (top / "RawImage").is_dir() else top / split

    def _read(self, split: str) -> Annotations:
        place = self._place(split)
        require(place.is_dir(), f"{place}: no such folder; set data.root to the one that holds ceph")
        data = _published(place) if place.parent.name == "RawImage" else read_annotations(place)
        require(len(data.scheme) == len(CEPHALOGRAM), f"{place}: {len(data.scheme)} points, not the challenge's 19")
        sizes = [_FILM_HEIGHT / image_size(image)[0] for image in data.images]
        return Annotations(data.images, data.points, scheme=CEPHALOGRAM, pixel_size=sizes)


def _published(folder: Path) -> Annotations:
    """The mean of the two doctors' points. Their files go on with other measures after the 19."""
    images, top = sorted(folder.glob("[!.]*.bmp")), folder.parents[1]
    require(images, f"{folder}: no .bmp images here; unpack the challenge's RawImage there")
    top = top / "AnnotationsByMD" if (top / "AnnotationsByMD").is_dir() else top

    def points(file: Path) -> list[list[float]]:
        rows = [number_fields(line) for line in read_lines(file)[: len(CEPHALOGRAM)]]
        require([len(row) for row in rows] == [2] * len(CEPHALOGRAM), f"{file}: its first 19 lines are not all x,y")
        return [[coordinate(field, str(file)) for field in row] for row in rows]

    both = [[points(top / doctor / f"{image.stem}.txt") for doctor in _DOCTORS] for image in images]
    return Annotations(images, torch.tensor(both).mean(1))
