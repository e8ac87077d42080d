"""A regression cascade as a ``Method``."""

from collections.abc import Iterator
from typing import Any, Self

from torch import Tensor

from lmk.backend import kernels_for
from lmk.geometry import affine, box_to_image, boxes_around, compose, invert, scale_of, transform
from lmk.pipeline.compiled import CompiledModel
from lmk.pipeline.derived import Derived
from lmk.pipeline.fused import fit_fused
from lmk.pipeline.method import ImageBatch, Method
from lmk.pipeline.methods.cascade_structure import build_cascade, describe_cascade
from lmk.regression.cascade import Cascade, ScoredShapes
from lmk.training.run import Tensors, under


class CascadeMethod(Method):
    def __init__(self, cascade: Cascade) -> None:
        super().__init__()
        self.cascade = cascade

    @property
    def mean(self) -> Tensor:  # type: ignore[override]
        return self.cascade.mean

    def describe(self) -> dict[str, Any]:
        return {"cascade": describe_cascade(self.cascade)}

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        return cls(build_cascade(description["cascade"], under("cascade.", tensors)))

    def predict(self, images: ImageBatch, boxes: Tensor, scored: bool = True) -> ScoredShapes:
        if compiled := self._in_core():
            return compiled.fit(images, boxes)
        return self._run(images, boxes, None, scored)

    def refine(self, images: ImageBatch, points: Tensor, boxes: Tensor, scored: bool = True) -> ScoredShapes:
        """Only the points' pose is used. The stages never met such details at the start, and would enlarge them."""
        if compiled := self._in_core():
            return compiled.fit(images, boxes, points)
        return self._run(images, *self._start(points, boxes), scored)

    def predict_rolled(self, images: ImageBatch, boxes: Tensor, rolls: Tensor) -> ScoredShapes:
        """From boxes whose instances are rolled by these ``(N,)`` radians. No image has to be turned for it."""
        return self._run(images, boxes, affine(rolls.cos(), boxes.new_zeros(len(boxes), 2), rolls.sin()), True)

    def trace(self, images: ImageBatch, boxes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        return self._trace(images, boxes, None)

    def candidates_by_stage(self) -> dict[str, int]:
        return dict.fromkeys(self.cascade.stage_names, 1)

    def aligns(self) -> bool:
        return self.cascade.aligns

    def _in_core(self) -> CompiledModel | None:
        return _compiled(self.cascade) if kernels_for(self.mean.device) == "core" else None

    def _start(self, points: Tensor, boxes: Tensor) -> tuple[Tensor, Tensor]:
        """The boxes to cut, and the frames to start from."""
        pose = self.poses(points, boxes)
        boxes = boxes_around(pose[..., 2], scale_of(pose))
        return boxes, compose(invert(box_to_image(boxes)), pose)

    def _run(self, images: ImageBatch, boxes: Tensor, frames: Tensor | None, scored: bool) -> ScoredShapes:
        fused = fit_fused(self.cascade, images, boxes, frames, scored)
        return fused or self.cascade.fit(images.crops(self.cascade.crop, boxes), boxes, frames, scored)

    def _trace(self, images: ImageBatch, boxes: Tensor, frames: Tensor | None) -> Iterator[tuple[Tensor, Tensor]]:
        start = None if frames is None else self.cascade.start(frames)
        for shapes in self.cascade.trace(images.crops(self.cascade.crop, boxes), start):
            points = transform(box_to_image(boxes), shapes)
            yield points, points[:, :, None]


@Derived
def _compiled(cascade: Cascade) -> CompiledModel | None:
    method = CascadeMethod(cascade)
    return CompiledModel.of(method.describe(), method.state_dict())
