"""What every trainer is given, and the validation results that it returns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.annotations.formats.records import MAX_LANDMARKS
from lmk.annotations.grouping import Grouping
from lmk.errors import require
from lmk.features.constants import WHITE
from lmk.features.crops import cut_each
from lmk.features.framing import Crop
from lmk.geometry import box_to_image, invert, mirrored, span, transform
from lmk.io.images import ImageLike, to_tensors
from lmk.metrics import slid
from lmk.scheme import Curve

SLIDING = 0.5  # with more, points bunch, and cover their curve less well


@dataclass(frozen=True)
class Examples:
    """N labelled instances, on the CPU."""

    images: Sequence[ImageLike]
    boxes: Tensor  # (N, 4)
    points: Tensor  # (N, K, 2), with a guess for each missing one
    photos: Tensor  # (N,) from 0 up; instances of one photo stay in one fold
    mirror_order: Tensor | None  # (K,), each landmark's twin, if instances are to be mirrored
    units: Tensor  # (N,): the length in pixels that tolerances are shares of; on faces, between the eyes
    known: Tensor | None = None  # (N, K): which points are labels and no guesses, unless all are
    boxed: bool = True  # or else the boxes are the whole images
    crowded: bool = False  # whether some image holds several instances
    model_labelled: Tensor | None = None  # (N,): which instances a teacher labelled, if only some
    object_size: float | None = None  # in box units, where it is known and the shapes may cover only a part
    grouping: Grouping | None = None  # what a split keeps together, unless that is just each photo's instances
    weights: Tensor | None = None  # (N,): how often each instance is drawn, unless all are alike
    lined_up: bool = False  # whether a pose search will take over where a fit of the whole image fails
    individuals: Sequence[str | None] = ()  # each instance's name, such as "female", unless none has one
    validation_fold: int = 0  # which fold of the usual draw is held out
    curves: Sequence[Curve] = ()

    def __post_init__(self) -> None:
        count = self.points.shape[1]
        require(count <= MAX_LANDMARKS, f"{count} landmarks are more than the limit of {MAX_LANDMARKS}; use fewer")

    @cached_property
    def shapes(self) -> Tensor:
        """``(N, K, 2)``: the points in box units."""
        return transform(invert(box_to_image(self.boxes)), self.points)

    @cached_property
    def mean(self) -> Tensor:
        """``(K, 2)``, of the shapes and their mirror images."""
        mean = self.shapes.mean(0)
        return mean if self.mirror_order is None else (mean + mirrored(mean, self.mirror_order)) / 2

    @cached_property
    def aligns(self) -> bool:
        """Whether the shapes tell a pose. That takes three points, apart from each other."""
        return len(self.mean) >= 3 and span(self.mean) > 0.01

    @cached_property
    def size(self) -> float:
        """The object's, in box units. Unless it is known, that is the mean shape's, or the box's if that has none."""
        return self.object_size or (span(self.mean) if self.aligns else 1.0)

    @cached_property
    def reach(self) -> float:
        """Nearly every shape stays this near to its box's centre, along both axes."""
        return float(self.shapes.abs().amax((1, 2)).quantile(0.99))

    @property
    def grouped(self) -> Grouping:
        return self.grouping or Grouping.of_photos(self.photos)

    def __getitem__(self, rows: Tensor) -> "Examples":
        names = "boxes", "points", "photos", "units", "known", "model_labelled", "grouping", "weights"
        parts = {name: each[rows] for name in names if (each := getattr(self, name)) is not None}
        parts["individuals"] = [self.individuals[row] for row in rows.tolist() if self.individuals]
        return replace(self, images=[self.images[row] for row in rows.tolist()], **parts)

    def mirroring(self, wanted: bool) -> "Examples":
        return self if wanted else replace(self, mirror_order=None)

    def decoded(self, rows: Tensor) -> Iterator[Tensor]:
        return to_tensors(self.images[row] for row in rows.tolist())

    def crops(self, extent: float, size: int) -> Tensor:
        """``(N, size, size)`` grey values from 0 to 1: a square around each box, ``extent`` box sides wide."""
        windows = Crop(extent, size).windows(self.boxes)[:, None]
        pairs = zip(to_tensors(self.images), windows, strict=True)
        return torch.cat([cut_each([image], window, size) for image, window in pairs]) / WHITE

    def labelled(self, shapes: Tensor) -> Tensor:
        """``(N, K, 2)``, with NaN again where a point was missing."""
        return shapes if self.known is None else shapes.masked_fill(~self.known[..., None], torch.nan)

    def errors(self, found: Tensor, truth: Tensor) -> Tensor:
        """``(n, K)`` distances. A semilandmark's is from its curve."""
        return (found - slid(truth, found, self.curves)).norm(dim=2)

    def targets(self, current: Tensor, truth: Tensor) -> Tensor:
        """``(n, K, 2)`` moves to learn. A semilandmark's way to its curve counts fully, and that along it in part."""
        return (truth.lerp(slid(truth, current, self.curves), SLIDING) if self.curves else truth) - current

    def validated(self, stage: str, rows: Tensor, shapes: Tensor, kept: Tensor | None = None) -> "Validation":
        """From a stage's shapes and candidates for these instances, in box units."""
        to_image = box_to_image(self.boxes[rows])
        candidates = None if kept is None else transform(to_image, kept.cpu().flatten(1, 2)).reshape(kept.shape)
        return Validation(stage, rows, transform(to_image, shapes.cpu()), candidates)


class NegativeFrames(NamedTuple):
    """Hard negatives: places around training instances that hold no instance."""

    rows: Tensor  # (n,): the instances
    frames: Tensor  # (n, 2, 3), to their box units


@dataclass(frozen=True)
class Validation:
    """What the stages up to this one predict for the validation instances, from their given boxes."""

    stage: str
    rows: Tensor  # (n,)
    points: Tensor  # (n, K, 2), in pixels
    candidates: Tensor | None  # (n, K, C, 2), NaN-padded, of a stage that keeps several
    out_of_fold_errors: Tensor | None = None  # (N, K) in pixels, of all instances, where these n are too few to trust
