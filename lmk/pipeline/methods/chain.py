"""Two methods in a row. ``model=hybrid`` joins the two papers so."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from lmk.errors import require
from lmk.features.framing import Crop
from lmk.geometry import fit_similarity, transform
from lmk.parts.part import Entry
from lmk.pipeline.method import ImageBatch, Method, Step
from lmk.pipeline.methods.cascade_structure import require_landmarks
from lmk.shapes import Poses, ScoredShapes


class Chain(Method):
    """The second method starts from where the first finds some of its landmarks, and not from the box.

    Args:
        anchors: ``(A,)``, which of the second's landmarks the first's are.
    """

    exportable, memory_factor = False, 4

    def __init__(self, first: Method, second: Method, anchors: Tensor) -> None:
        super().__init__()
        require_landmarks(anchors.cpu(), len(second.mean))
        require(len(anchors) == len(first.mean), "its first method does not match its anchors")
        self.first, self.second, self.never_waits = first, second, first.never_waits and second.never_waits
        self.anchors: Tensor = nn.Buffer(anchors)

    @property
    def mean(self) -> Tensor:  # type: ignore[override]
        return self.second.mean

    @property
    def view(self) -> Crop:
        return self.second.view

    def entries(self) -> Iterator[Entry]:
        ((description, tensors),) = self.first.entries()
        yield description | {"anchors": self.anchors.cpu().tolist()}, tensors
        yield from self.second.entries()

    def takes(self, poses: Poses) -> bool:
        return self.second.takes(poses)

    def predict(self, images: ImageBatch, poses: Poses, scored: bool = True) -> ScoredShapes:
        placed = self._placed(self.first.predict(images, Poses(poses.boxes)).shapes)
        return self.second.predict(images, self._second_poses(placed, poses), scored)

    def trace(self, images: ImageBatch, poses: Poses) -> Iterator[Step]:
        for found, candidates in self.first.trace(images, Poses(poses.boxes)):
            padded = candidates.new_full([len(found), len(self.mean), *candidates.shape[2:]], torch.nan)
            yield (placed := self._placed(found)), padded.index_copy_(1, self.anchors, candidates)
        yield from self.second.trace(images, self._second_poses(placed, poses))

    def candidates_by_stage(self) -> dict[str, int]:
        return self.first.candidates_by_stage() | self.second.candidates_by_stage()

    def screening(self) -> Method:
        return self.second.screening()

    def aligns(self) -> bool:
        return self.second.aligns()

    def _second_poses(self, placed: Tensor, given: Poses) -> Poses:
        """The first method is asked for upright instances alone, so the second takes the others as they were given."""
        poses = self.poses(placed, Poses(given.boxes))
        if given.rolls is not None:
            upright = given.rolls == 0
            rolls = given.rolls if poses.rolls is None else poses.rolls.where(upright, given.rolls)
            poses = Poses(poses.boxes.where(upright[:, None], given.boxes), rolls)
        return poses if self.takes(poses) else Poses(poses.boxes)

    def _placed(self, found: Tensor) -> Tensor:
        """``(N, K, 2)``: the mean shape, laid over ``(N, A, 2)`` anchors."""
        return transform(fit_similarity(self.mean.index_select(0, self.anchors), found), self.mean[None])
