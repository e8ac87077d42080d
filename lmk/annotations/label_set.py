"""Labelled instances in NumPy and at full precision. Reading, checking and writing work on these, and need no torch."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath
from typing import Any, Protocol

import numpy as np

from lmk.annotations.formats.instances import extents
from lmk.annotations.formats.orientation import Orientation
from lmk.annotations.formats.records import Details
from lmk.annotations.photos import rows_by_image
from lmk.scheme import Scheme
from lmk_runtime.images import is_path

_MARGIN = np.array([-4, -4, 4, 4])  # pixels, which give a lone point an area


@dataclass(frozen=True, eq=False)
class LabelSet:
    """Only what was labelled. ``Annotations`` adds what training needs, such as a box for each instance."""

    images: list[Any]
    points: np.ndarray  # (N, K, 2)
    boxes: np.ndarray  # (N, 4), NaN for an instance that has none
    scales: np.ndarray  # (N,), NaN where unknown
    unit: str  # of the scales
    scheme: Scheme
    details: list[Details]
    orientations: dict[Path, Orientation] = field(default_factory=dict)  # of the images that have been opened

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: list[int]) -> "LabelSet":
        images, details = [self.images[row] for row in rows], [self.details[row] for row in rows]
        points, boxes, scales = self.points[rows], self.boxes[rows], self.scales[rows]
        return replace(self, images=images, points=points, boxes=boxes, scales=scales, details=details)

    def under(self, scheme: Scheme) -> "LabelSet":
        """The same names may come in another order. Other names are matched by position."""
        if set(scheme.names) != set(self.scheme.names):
            return replace(self, scheme=scheme)
        order = [self.scheme.names.index(name) for name in scheme.names]
        details = [replace(each, occluded=tuple(map(order.index, each.occluded))) for each in self.details]
        return replace(self, scheme=scheme, points=self.points[:, order], details=details)

    def box_source(self) -> str | None:
        """``given``, or ``labels`` if some must be made from the points, or None if a model can take whole images."""
        given = np.isfinite(self.boxes).all(1)
        return "given" if given.all() else "labels" if given.any() or self._is_crowded() else None

    def _is_crowded(self) -> bool:
        """Whether some image holds instances in different places. One that was labelled twice does not."""
        boxes = extents(self.points) + _MARGIN
        for first, *others in (boxes[rows] for rows in rows_by_image(self.images) if len(rows) > 1):
            for box in others:
                shared = (np.minimum(first[2:], box[2:]) - np.maximum(first[:2], box[:2])).clip(0).prod()
                if 2 * shared < sum((each[2:] - each[:2]).prod() for each in (first, box)) - shared:  # an IoU under 0.5
                    return True
        return False


class _WithImages(Protocol):
    @property
    def images(self) -> Sequence[Any]: ...


def instance_name(data: _WithImages, row: int) -> str:
    """For messages and reports."""
    image = data.images[row]
    return str(image) if is_path(image) else f"instance {row}"


def short_names(data: _WithImages) -> list[str]:
    """Each instance's file name, with its folder or its number where others have that name too."""
    paths = [PurePath(instance_name(data, row)) for row in range(len(data.images))]
    namesakes, instances = Counter(path.name for path in set(paths)), Counter(paths)
    return [
        "/".join(path.parts[-1 - (namesakes[path.name] > 1) :]) + f" (instance {row + 1})" * (instances[path] > 1)
        for row, path in enumerate(paths)
    ]
