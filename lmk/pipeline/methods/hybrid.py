"""The two papers joined."""

from collections.abc import Iterator
from typing import Any, Self

import torch
from torch import Tensor

from lmk.errors import require
from lmk.geometry import fit_similarity, transform
from lmk.pipeline.method import ImageBatch
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.pipeline.methods.cascade_structure import require_landmarks
from lmk.pipeline.methods.pruning import PruningMethod
from lmk.pruning.pruner import Pruner
from lmk.regression.cascade import Cascade, ScoredShapes
from lmk.training.run import Tensors


class HybridMethod(CascadeMethod):
    """A cascade that starts from where pruning finds a few of its landmarks, and not from the box.

    Args:
        anchors: ``(A,)``, which of the cascade's landmarks the pruner's are.
    """

    anchors: Tensor
    exportable, memory_factor = False, PruningMethod.memory_factor

    def __init__(self, pruner: Pruner, cascade: Cascade, anchors: Tensor) -> None:
        super().__init__(cascade)
        self.pruner = pruner
        self.register_buffer("anchors", anchors)

    def describe(self) -> dict[str, Any]:
        return PruningMethod(self.pruner).describe() | super().describe() | {"anchors": self.anchors.cpu().tolist()}

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        cascade, pruner = CascadeMethod.build(description, tensors), PruningMethod.build(description, tensors)
        require_landmarks(anchors := torch.tensor(description["anchors"]), len(cascade.mean))
        require(len(anchors) == len(pruner.mean), "its pruner does not match its anchors")
        return cls(pruner.pruner, cascade.cascade, anchors)

    def predict(self, images: ImageBatch, boxes: Tensor, scored: bool = True) -> ScoredShapes:
        found = PruningMethod(self.pruner).predict(images, boxes).shapes
        return self.refine(images, self._placed(found), boxes, scored)

    def predict_rolled(self, images: ImageBatch, boxes: Tensor, rolls: Tensor) -> ScoredShapes:
        """Pruning knows upright instances alone, so the cascade takes the others from their boxes."""
        return self.predict(images, boxes).where(rolls == 0, super().predict_rolled(images, boxes, rolls))

    def trace(self, images: ImageBatch, boxes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        for found, candidates in PruningMethod(self.pruner).trace(images, boxes):
            padded = candidates.new_full([len(boxes), len(self.mean), *candidates.shape[2:]], torch.nan)
            yield (placed := self._placed(found)), padded.index_copy_(1, self.anchors, candidates)
        yield from self._trace(images, *self._start(placed, boxes))

    def candidates_by_stage(self) -> dict[str, int]:
        return PruningMethod(self.pruner).candidates_by_stage() | super().candidates_by_stage()

    def screening(self) -> CascadeMethod:
        return CascadeMethod(self.cascade)

    def _placed(self, found: Tensor) -> Tensor:
        """``(N, K, 2)``: the mean shape, laid over ``(N, A, 2)`` anchors."""
        pose = fit_similarity(self.mean.index_select(0, self.anchors), found)
        return transform(pose, self.mean.expand(len(found), -1, -1))
