"""What writers take: the instances of one image at a time, so that a file of any length can be streamed."""

import math
import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from lmk.annotations.formats.orientation import Orientation
from lmk.annotations.formats.records import EDGE, MISSING, Details
from lmk.errors import LmkError, warn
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
    measurements: np.ndarray | None = None  # likewise
    unit: str | None = None  # of the measurements' lengths
    visibility: np.ndarray | None = None  # (n, K), from 0 to 1
    depths: np.ndarray | None = None  # (n, K) in pixels, away from the camera
    orientation: Orientation | None = None  # of the image, if it has been opened

    def some_boxes(self) -> np.ndarray:
        """For formats that cannot do without."""
        return boxes_around(self.points, np.array([self.size or MISSING])) if self.boxes is None else self.boxes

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
    measurements: tuple[str, ...] = ()  # likewise, of the scheme's own
    model_placed: bool = False  # some instances are
    individuals: bool = False  # some instances name theirs
    visibility: bool = False  # the model tells it, for each point
    depths: bool = False  # likewise
    _ways: dict[str, str] = field(default_factory=dict, init=False, compare=False)  # from the folder to each image's

    def placed_by_model(self, details: Details) -> bool:
        """Every format marks such an instance, so that no copy of the file passes for a person's work."""
        return self.predicted or details.model_placed

    def curves(self) -> dict[str, list[dict[str, Any]]]:
        """An entry for JSON or YAML, if the scheme has any. Its indices count from 0."""
        fields = (curve._replace(points=list(curve.points))._asdict().items() for curve in self.scheme.curves)
        entries = [{key: value for key, value in each if value is not None} for each in fields]
        return {"curves": entries} if entries else {}

    def category_of(self, details: Details) -> int:
        return self.categories.index(details.category or DEFAULT_CATEGORY)

    def name(self, image: Path | None) -> str:
        """On another drive, a path can only be absolute."""
        if image is None:
            return ""
        parent, name = os.path.split(image)
        if parent not in self._ways:
            path, folder = Path(parent).resolve(), self.folder.resolve()
            way = Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()
            self._ways[parent] = "" if way == "." else way.removesuffix("/") + "/"
        return self._ways[parent] + name


def distinct_names(files: Sequence[Path]) -> list[str]:
    """Each file's stem or, where files share one, as much of its path as tells it apart.

    >>> distinct_names([*map(Path, ["x/males/01.jpg", "x/females/01.jpg", "x/02.jpg", "x/02.png", "x/3.jpg"])])
    ['males/01', 'females/01', '02.jpg', '02.png', '3']
    """
    paths, names = [os.path.abspath(file).split(os.sep) for file in files], [file.stem for file in files]
    open_rows = list(range(len(files)))
    for depth, suffix in ((depth, suffix) for depth in range(max(map(len, paths), default=0)) for suffix in (0, 1)):
        for row in open_rows:
            names[row] = "/".join([*paths[row][-1 - depth : -1], files[row].name if suffix else files[row].stem])
        uses = Counter(names)
        open_rows = [row for row in open_rows if uses[names[row]] > 1]
        if not open_rows:
            break
    return names


def extents(points: np.ndarray) -> np.ndarray:
    """``(N, 4)`` tightly around the points of ``(N, K, 2)`` that are not missing."""
    return np.hstack([np.fmin.reduce(points, 1), np.fmax.reduce(points, 1)])


def boxes_around(points: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """``(N, 4)`` of whole pixels, with a small margin as far as the ``(N, 2)`` images reach. Readers know them again.

    >>> boxes_around(np.array([[[1, 10.2], [101, 20]]]), np.array([[40, 200]]))
    array([[ -0.5,   7.5, 107.5,  22.5]])
    """
    first, last = np.hsplit(np.nan_to_num(extents(points)).round().astype(float), 2)
    margins = 2 + (last - first) // 25
    starts = np.minimum(first, (first - margins).clip(0))
    ends = np.maximum(last, np.fmin(last + margins, sizes[:, ::-1] - 1))
    return np.hstack([starts - EDGE, ends + EDGE])


def warn_of_scales(scales: Iterable[Any] | None) -> None:
    known = [math.isfinite(scale) for scale in (() if scales is None else scales)]
    if any(known) and not all(known):
        warn(f"only {sum(known)} of {len(known)} specimens have a scale; the others are in pixels")


def rounded(values: np.ndarray) -> Any:
    """As nested lists, without the digits that binary arithmetic adds."""
    return (decimals(values) if values.dtype == np.float32 else values.round(9)).tolist()


def decimals(values: np.ndarray) -> np.ndarray:
    """The float64 with the fewest digits that give the same float32."""
    return values.astype(np.float32).astype(str).astype(float)
