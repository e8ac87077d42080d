"""What writers take: the instances of one image at a time, so that a file of any length can be streamed.

The readers and writers use NumPy alone, so that predicting need not import torch.
"""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lmk.annotations.formats.records import Details
from lmk.annotations.formats.text import match_key
from lmk.errors import LmkError, require, warn
from lmk.io.files import write_atomically
from lmk.scheme import Scheme

DEFAULT_CATEGORY = "object"


@dataclass(frozen=True)
class Instances:
    image: Path | None  # None for a specimen that names none
    size: tuple[int, int] | None  # height and width, where they are known
    points: np.ndarray  # (n, K, 2)
    boxes: np.ndarray | None  # (n, 4)
    details: Sequence[Details]
    scales: Sequence[float]  # NaN where unknown
    scores: np.ndarray | None = None  # (n,), of predictions
    expected_errors: np.ndarray | None = None  # (n, K)
    ids: np.ndarray | None = None  # (n,), in a video
    frame: int | None = None
    time: float | None = None
    measures: np.ndarray | None = None  # (n, M), which the header names
    visibility: np.ndarray | None = None  # (n, K), from 0 to 1

    def some_boxes(self) -> np.ndarray:
        """For formats that cannot do without. Readers take a box around the whole image for none."""
        if self.boxes is not None:
            return self.boxes
        if self.size is not None:
            return np.tile([0, 0, *self.size[::-1]], (len(self.points), 1)) - 0.5
        return np.nan_to_num(np.hstack([np.fmin.reduce(self.points, 1), np.fmax.reduce(self.points, 1)])) + np.array(
            [-1, -1, 1, 1]
        )

    def stem(self, row: int) -> str:
        """A name for one instance."""
        return Path(self.image or "").stem + f"_{row + 1}" * (len(self.points) > 1)

    def moment(self) -> dict[str, Any]:
        """A video's frames have a time, and the pages of a stack have none."""
        known = {"frame": self.frame, "time": self.time and round(self.time, 6)}
        return {key: value for key, value in known.items() if value is not None}

    def height(self) -> int:
        if self.size is None:
            raise LmkError(f"{self.image}: no such image, and turning y upward takes its height; put it there")
        return self.size[0]


@dataclass(frozen=True)
class Header:
    """What a writer must know before the first image."""

    scheme: Scheme
    folder: Path  # image names count from here
    boxes: bool
    specimens: bool = False
    unit: str | None = None  # of the scales, if there are any
    predicted: bool = False
    video: bool = False
    y_up: bool = False  # the points come from a TPS file whose images are absent, so they are as it has them
    categories: tuple[str, ...] = (DEFAULT_CATEGORY,)
    measures: tuple[str, ...] = ()  # further numbers of each instance, for CSV and COCO
    model_placed: bool = False  # some instances are
    individuals: bool = False  # some instances name theirs

    def placed_by_model(self, details: Details) -> bool:
        """Every format marks such an instance, so that no copy of the file passes for a person's work."""
        return self.predicted or details.model_placed

    def category_of(self, details: Details) -> int:
        return self.categories.index(details.category or DEFAULT_CATEGORY)

    def name(self, image: Path | None) -> str:
        """On another drive, a path can only be absolute."""
        if image is None:
            return ""
        path, folder = image.parent.resolve() / image.name, self.folder.resolve()
        return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()


class ImageCopier:
    """For formats in which labels are matched to their image by its place and name."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._taken = folder, set[str]()

    def copy(self, image: Path | None, stem: str | None = None) -> Path:
        """Under a stem that no other copy has."""
        if image is None or not image.is_file():
            raise LmkError(f"{image}: no such image, and this format keeps a copy of it; put it beside the labels")
        stem = wanted = stem or image.stem
        while match_key(stem) in self._taken:
            stem = f"{wanted}_{len(self._taken)}" if stem == wanted else f"{stem}_"
        self._taken.add(match_key(stem))
        copy, content = self._folder / f"{stem}{image.suffix}", image.read_bytes()
        if copy.exists():
            require(copy.read_bytes() == content, f"{copy}: another image has this name; choose an empty folder")
        else:
            write_atomically(copy, content)
        return copy


def warn_of_scales(scales: Iterable[Any] | None) -> None:
    known = [math.isfinite(scale) for scale in (() if scales is None else scales)]
    if any(known) and not all(known):
        warn(f"only {sum(known)} of {len(known)} specimens have a scale; the others are in pixels")


def rounded(values: np.ndarray) -> Any:
    """As nested lists, with the fewest digits that give the same float32."""
    return values.astype(np.float32).astype(str).astype(float).tolist()
