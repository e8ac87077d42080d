"""What readers give: a file's instances as it states them, before images are found and conventions undone."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from lmk.annotations.formats.orientation import Orientation
from lmk.errors import LmkError
from lmk.scheme import Curve

MAX_LANDMARKS = 2000
TEACHER = "model_labelled"  # the key in a COCO file's info that names the model which labelled it for training
EDGE = 0.5  # where the first pixel's centre lies, for tools that count from the image's edge

Point = tuple[float, float]
MISSING: Point = math.nan, math.nan
Polylines = tuple[tuple[Point, ...], ...]


class NotAnnotations(LmkError):
    """A file of some other kind, which a folder may hold beside its labels."""


@dataclass(frozen=True, eq=False)
class CocoEntries:
    """What a COCO file holds besides points and boxes: ids, areas, segmentations and so on."""

    document: dict[str, Any]
    image: dict[str, Any]
    annotation: dict[str, Any]


@dataclass(frozen=True)
class Details:
    """What formats say of an instance and models do not need. It is kept so that it can be written again."""

    specimen: str | None = None  # an ID
    comment: str | None = None
    tps_image: str | None = None  # as the TPS file had it
    size: tuple[int, int] | None = None  # the image's height and width, as the file states them
    occluded: tuple[int, ...] = ()  # landmarks that are labelled, but marked as hidden
    curves: Polylines = ()
    outlines: Polylines = ()  # of a TPS file
    category: str | None = None
    categories: tuple[str, ...] = ()  # all that the file declares, where their order matters
    has_box: bool = False  # of its own, as opposed to one that was made from its points
    coco: CocoEntries | None = None
    model_placed: bool = False  # and no person has accepted its points
    individual: str | None = None  # which animal it is, such as "female"
    video_frame: tuple[Path, int] | None = None  # of which its image is a copy
    uneven: tuple[Point, ...] = ()  # its points, if their count is not the scheme's, so that none can be named

    @property
    def teacher(self) -> dict[str, Any]:
        """What its file says of the model that labelled it for training, if one did."""
        info = self.coco and self.coco.document.get("info")
        return origin if isinstance(info, dict) and isinstance(origin := info.get(TEACHER), dict) else {}

    @property
    def by_model(self) -> bool:
        return self.model_placed or bool(self.teacher)


@dataclass
class Record:
    place: str  # for messages: the file, and where in it
    image: str  # as written
    points: list[Point] | dict[str, Point]
    box: list[float] | None = None
    scale: float = math.nan
    details: Details = Details()
    miscount: str | None = None  # if it says that it has another number of points than it has
    doubt: str | None = None  # why nobody can tell what its labels mean
    traces: dict[str, tuple[Point, ...]] = field(default_factory=dict)  # curves by name, of any number of points


@dataclass
class LabelFile:
    source: Path  # image names count from its folder
    records: list[Record] = field(default_factory=list)
    names: list[str] | None = None  # in their order, if the file states one
    first_number: int = 0  # of points that have no names
    outlines: list[list[int]] = field(default_factory=list)
    mirror_pairs: list[tuple[int, int]] = field(default_factory=list)
    curves: list[Curve] = field(default_factory=list)  # of its points
    hides_ends: bool = False  # it does not say between which landmarks those run
    origin: float = 0  # the coordinate of the first pixel's centre, for points
    box_origin: float = 0  # and for boxes
    to_pixels: Callable[[np.ndarray, Path, Orientation], np.ndarray] | None = None  # for (n, 2) in another unit
    y_up: bool = False
    ignores_exif: bool = False
    is_table: bool = False  # so it does not say its unit, or which way y points
    may_point_up: bool = False  # its tool keeps the y of whatever it imported, which is most often a TPS file
    per_image: bool = False  # the format has a file for each image, so a folder of them is one set
    one_instance: bool = False  # an image usually holds one, so a second may be a slip
    unit: str = "scale_units"  # of the records' scales
    unread: set[str] = field(default_factory=set)  # what else the file holds
    notes: list[str] = field(default_factory=list)  # what its user should know

    def extend(self, other: "LabelFile") -> None:
        self.records += other.records
        self.names = list(dict.fromkeys([*(self.names or ()), *(other.names or ())])) or None
        self.notes += other.notes
        self.unread |= other.unread


def with_points(record: Record, labelled: Iterable[tuple[str, Point]]) -> Record:
    """By their labels. If all have one label, their order is all that tells them apart."""
    pairs = list(labelled)
    uses = Counter(label for label, _ in pairs)
    if len(pairs) > 1 == len(uses):
        return replace(record, points=[point for _, point in pairs])
    if len(pairs) == len(uses):
        return replace(record, points=dict(pairs))
    cure = "rename one, or give each instance a group of its own"
    return replace(record, doubt=f"{uses.most_common(1)[0][0][:40]!r} is there twice, which is ambiguous; {cure}")


def enclosing_box(box: Sequence[float], degrees: float, pivot: Sequence[float]) -> list[float]:
    """The upright box around one that is rotated clockwise on the screen.

    >>> np.round(enclosing_box([10, 10, 14, 12], 90, (10, 10))).tolist()
    [8.0, 10.0, 10.0, 14.0]
    """
    if not degrees:
        return list(box)
    centre, rotation = complex(*pivot), np.exp(1j * math.radians(degrees))
    corners = centre + rotation * (np.array([complex(x, y) for x in box[::2] for y in box[1::2]]) - centre)
    return [corners.real.min(), corners.imag.min(), corners.real.max(), corners.imag.max()]


def refuse_3d(place: str) -> LmkError:
    return LmkError(f"{place}: these are 3-D landmarks, and lmk works in 2-D; give x and y in an image's pixels")
