"""The ``Method`` protocol: all that the rest of lmk asks of a kind of model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from lmk.features.constants import WHITE
from lmk.features.crops import cut, cut_each
from lmk.features.framing import Crop
from lmk.geometry import box_to_image, boxes_at, fit_frames, fit_similarity, transform
from lmk.parts.part import Part
from lmk.regression.cascade import Cascade
from lmk.shapes import Poses, ScoredShapes
from lmk.training.examples import Examples
from lmk.training.run import Run

Step = tuple[Tensor, Tensor]  # the (N, K, 2) points of a model that ended at a stage, and its (N, K, C, 2) candidates


@dataclass(frozen=True)
class ImageBatch:
    """One image for each instance, or a ``(B, C, H, W)`` tensor and each instance's index in it."""

    images: Sequence[Tensor] | Tensor
    index: Tensor | None = None

    def crops(self, crop: Crop, boxes: Tensor) -> Tensor:
        if isinstance(self.images, Tensor) and self.index is not None:
            return cut(self.images, self.index, crop.windows(boxes), crop.size)
        return cut_each(list(self.images), crop.windows(boxes), crop.size)

    def __iter__(self) -> Iterator[Tensor]:
        """Each instance's image."""
        for number in range(len(self.images)) if self.index is None else self.index.cpu().tolist():
            yield self.images[number]

    def __getitem__(self, rows: Tensor | slice) -> "ImageBatch":
        if self.index is not None:
            return replace(self, index=self.index[rows])
        return ImageBatch(
            self.images[rows] if isinstance(rows, slice) else [self.images[n] for n in rows.cpu().tolist()]
        )


class Method(Part):
    """A kind of model. To add one, derive from this class and decorate it with ``lmk.register("model", NAME)``.

    A subclass defines ``fit`` and ``forward``, and registers a buffer named ``mean``. Its constructor takes the entries
    of its ``state_dict`` and of ``describe()`` as keyword arguments, unless it overrides ``build``.

    Shapes are in box units, in which a box has its centre at the origin and a side of 1.

    Attributes:
        mean: ``(K, 2)``, the mean shape.
        extent: the side of the crops that ``forward`` is given, in box units.
        size: their side in pixels, a multiple of 32.
    """

    mean: Tensor
    extent: ClassVar[float] = 1.5
    size: ClassVar[int] = 64
    part_type = "method"
    individuals: tuple[str, ...] = ()  # the names of those that it tells apart
    prunes: ClassVar[bool] = False  # whether reports should describe its stages' candidates
    guesses_hidden: ClassVar[bool] = False  # whether its points of low visibility are too poor to serve as labels
    exportable: ClassVar[bool] = True
    never_waits: bool = False  # for the device, on poses that it takes, even with NaN boxes
    memory_factor: ClassVar[int] = 1  # what an instance needs, beside a cascade. Batches are smaller by as much

    @dataclass(frozen=True)
    class Settings:
        """The keys under ``model.``, with their defaults. A subclass adds its own by deriving from this class."""

        folds: int = 6  # one in this many training photos is held out for validation

    @classmethod
    def fit(cls, examples: Examples, settings: Any, run: Run) -> Self:
        """Train a model.

        Args:
            examples: the N training instances, on the CPU. It has ``shapes`` ``(N, K, 2)``, their ``mean``, and
                ``crops(extent, size)``, which gives what ``forward`` will be given.
            settings: an instance of the class's ``Settings``.
            run: has the ``device`` to train on and the ``seed``.
        """
        raise NotImplementedError

    def forward(self, crops: Tensor) -> Tensor | ScoredShapes:
        """``(N, K, 2)`` shapes, from ``(N, size, size)`` grey crops of upright instances, with values from 0 to 1.

        To give scores, expected errors or visibility too, return ``lmk.ScoredShapes.of(shapes, scores=…)``.
        """
        raise NotImplementedError

    # The rest works in pixels, and is internal. Only the built-in methods override it.

    @property
    def view(self) -> Crop:
        """What it sees of an instance."""
        return Crop(self.extent, self.size)

    def takes(self, poses: Poses) -> bool:
        """Whether it can start from such poses. Otherwise, ``fitting`` redraws each instance upright for it."""
        return poses.rolls is None and poses.mirrored is None

    def predict(self, images: ImageBatch, poses: Poses, scored: bool = True) -> ScoredShapes:
        """From poses that it takes. Unless ``scored``, it may leave out all but the points."""
        result = self(images.crops(self.view, poses.boxes) / WHITE)
        return (ScoredShapes.of(result) if isinstance(result, Tensor) else result).mapped(box_to_image(poses.boxes))

    def trace(self, images: ImageBatch, poses: Poses) -> Iterator[Step]:
        """Each stage's, from poses that it takes."""
        points = self.predict(images, poses, scored=False).shapes
        yield points, points[:, :, None]

    def candidates_by_stage(self) -> dict[str, int]:
        """Each stage's name, and the C of ``trace``."""
        return {"final": 1}

    def screening(self) -> "Method":
        """The part of it that is enough to try a proposal, or to go on from points that are nearly right."""
        return self

    def tunable(self) -> Cascade | None:
        """What fine-tuning can go on from."""
        return None

    def aligns(self) -> bool:
        """Whether its points tell an instance's size and roll."""
        return len(self.mean) >= 3

    def refine(self, images: ImageBatch, points: Tensor, boxes: Tensor) -> ScoredShapes:
        """From ``(N, K, 2)`` points that are nearly right, such as the last video frame's, and their boxes.

        Only their pose is used. A method never met their details at its start, and would enlarge them.
        """
        method, poses = self.screening(), self.poses(points, Poses(boxes))
        return method.predict(images, poses if method.takes(poses) else Poses(poses.boxes))

    def poses(self, points: Tensor, near: Poses, aspect: float = 1.0) -> Poses:
        """Those that lay the mean shape over these points. If they tell only a place, ``near`` gives the rest."""
        points = self.completed(points, near)
        if not self.aligns():
            maps = near.maps()
            maps[..., 2] += (points - transform(maps, self.mean[None])).mean(1)
            return replace(near, boxes=boxes_at(maps, aspect))
        mirrored = near.mirrored
        maps = fit_similarity(self.mean, points) if mirrored is None else fit_frames(self.mean, points, mirrored)
        return replace(Poses.of(maps, aspect, mirrored), scores=near.scores)

    def nothing(self, count: int) -> ScoredShapes:
        """Of so many instances, with NaN in every field."""
        points = self.mean.new_full([count, *self.mean.shape], torch.nan)
        return ScoredShapes.of(points, individuals=len(self.individuals))

    def completed(self, points: Tensor, near: Poses) -> Tensor:
        """With each hidden point at its usual place among the others."""
        usual = transform(near.maps(), self.mean[None])
        return points.where(points.isfinite(), usual + (points - usual).nanmean(1, keepdim=True))
