"""Labelled instances."""

import copy
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmk.annotations.boxes import as_numbers, boxes_from_labels
from lmk.annotations.face_schemes import recognise
from lmk.annotations.formats.instances import decimals
from lmk.annotations.formats.records import Details
from lmk.annotations.grouping import held_out
from lmk.annotations.label_set import LabelSet
from lmk.errors import require
from lmk.io.images import ImageLike
from lmk.scheme import Scheme
from lmk_runtime.boxes import check_boxes
from lmk_runtime.images import is_one_image


class Annotations:
    """N instances, each an image with K points. An image with several instances is listed once for each.

    Args:
        images: N paths, PIL images, NumPy ``(H, W[, C])`` arrays or ``(C, H, W)`` tensors.
        points: ``(N, K, 2)`` in pixels, with NaN for a missing one.
        boxes: ``(N, 4)`` as x0, y0, x1, y1. Without them, a model trains on whole images.
        scheme: without one, faces in iBUG's 68 points are recognised, and other landmarks are numbered.
        pixel_size: millimetres to a pixel, one number or N.

    >>> data = Annotations(["a.png", "b.png"], [[[1, 2]], [[3, 4]]])
    >>> len(data), data[[1]].images, data[[1]].points
    (2, ['b.png'], tensor([[[3., 4.]]]))
    """

    def __init__(
        self,
        images: Iterable[ImageLike],
        points: Any,
        boxes: Any = None,
        *,
        scheme: Scheme | None = None,
        pixel_size: Any = None,
    ) -> None:
        require(not is_one_image(images), "images is a list, with one for each instance")
        self.images: list[ImageLike] = list(images)
        count = len(self.images)

        self.points: Tensor = as_numbers(points, "points")
        shape = tuple(self.points.shape)
        require(
            len(shape) == 3 and shape[0] == count and shape[1] and shape[2] == 2,
            f"points for {count} images are ({count}, K, 2), not {shape}",
        )
        require(not self.points.isinf().any(), "a point is infinite; mark a missing one with NaN")
        self.points[self.points.isnan().any(2)] = torch.nan

        self.boxes: Tensor | None = None if boxes is None else as_numbers(boxes, "boxes")
        if self.boxes is not None:
            shape = tuple(self.boxes.shape)
            require(shape == (count, 4), f"boxes for {count} images are ({count}, 4), not {shape}")
            check_boxes(self.boxes.numpy())
        self.box_source = "given"  # for reports

        require(scheme is None or isinstance(scheme, Scheme), "scheme is an lmk.Scheme, such as lmk.Scheme(names)")
        landmarks = self.points.shape[1]
        self.scheme: Scheme = scheme or recognise(self.points.numpy()) or Scheme.numbered(landmarks)
        require(len(self.scheme) == landmarks, f"the scheme names {len(self.scheme)} points, but there are {landmarks}")

        self.details = [Details()] * count  # what a file said besides, to be written again
        self._origin: LabelSet | None = None
        self.unit = "mm"  # of pixel_size; a TPS file does not name its own
        self.pixel_size: Tensor | None = None
        if pixel_size is not None:
            sizes = as_numbers(pixel_size, "pixel_size")
            require(sizes.shape in ((), (count,)), f"pixel_size is one number or {count}, not {tuple(sizes.shape)}")
            require(not ((sizes <= 0) | sizes.isinf()).any(), "pixel_size is above 0, or NaN where it is unknown")
            self.pixel_size = sizes.expand(count).clone()

    @classmethod
    def of(cls, labels: LabelSet) -> "Annotations":
        """If a model needs boxes, an instance that has none gets a square around its points."""
        source, points = labels.box_source(), as_numbers(labels.points, "points")
        boxes = as_numbers(labels.boxes, "boxes")
        if source == "labels":
            boxes = torch.where(boxes.isnan().any(1, keepdim=True), boxes_from_labels(points), boxes)
        sizes = None if np.isnan(labels.scales).all() else labels.scales
        data = cls(labels.images, points, boxes if source else None, scheme=labels.scheme, pixel_size=sizes)
        data.details, data.unit, data.box_source = list(labels.details), labels.unit, source or "given"
        data._origin = labels
        return data

    def label_set(self) -> LabelSet:
        """Without the boxes that were made for training. A number that is still as it was read has all its digits."""
        count, origin = len(self), self._origin
        boxes = np.full((count, 4), np.nan) if self.boxes is None else _precise(self.boxes, origin and origin.boxes)
        boxes[[self.box_source == "labels" and not each.has_box for each in self.details]] = np.nan
        sizes = torch.full([count], torch.nan) if self.pixel_size is None else self.pixel_size
        points, scales = _precise(self.points, origin and origin.points), _precise(sizes, origin and origin.scales)
        opened = origin.orientations if origin else {}
        return LabelSet(self.images, points, boxes, scales, self.unit, self.scheme, self.details, opened)

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, indices: Any) -> "Annotations":
        """The instances that a number, a slice, a list of numbers or a mask picks."""
        if isinstance(indices, Tensor):
            indices = indices.numpy(force=True)
        rows = np.atleast_1d(np.arange(len(self))[indices]).tolist()
        part = copy.copy(self)
        part.images, part.points = [self.images[row] for row in rows], self.points[rows]
        part.details = [self.details[row] for row in rows]
        part.boxes = None if self.boxes is None else self.boxes[rows]
        part.pixel_size = None if self.pixel_size is None else self.pixel_size[rows]
        part._origin = self._origin and self._origin[rows]
        return part

    def with_points(self, points: Tensor, scheme: Scheme) -> "Annotations":
        """The same instances, boxes and scales under another scheme, without what their file said besides."""
        data = Annotations(self.images, points, self.boxes, scheme=scheme, pixel_size=self.pixel_size)
        data.unit, data.box_source = self.unit, self.box_source
        return data

    def split(self, test_share: float, *, seed: int = 0) -> tuple["Annotations", "Annotations"]:
        """A training set, and a test set with this share of the photos. A photo's instances and copies stay together.

        Of a video's frames, the last ones are tested. Otherwise the draw goes by the files' names, so it survives
        moving, reordering or leaving out some of them.
        """
        require(0 < test_share < 1, f"test_share={test_share}: give a share between 0 and 1, such as 0.2")
        tested = held_out(self.images, self.points, test_share, seed)
        return self[~tested], self[tested]

    def __repr__(self) -> str:
        boxes = "no boxes" if self.boxes is None else "with boxes"
        return f"<Annotations: {len(self)} instances of {len(self.scheme)} points, {boxes}>"


def _precise(values: Tensor, read: object) -> np.ndarray:
    rough = values.float().numpy(force=True)
    if not isinstance(read, np.ndarray) or read.shape != rough.shape:
        return decimals(rough)
    precise, changed = read.copy(), read.astype(np.float32) != rough
    precise[changed] = decimals(rough[changed])
    return precise


def require_annotations(data: object, what: str) -> None:
    require(isinstance(data, Annotations), f"{what} must be lmk.Annotations; lmk.read_annotations(path) gives some")
    require(data, f"{what} holds no instances")
