"""A regression cascade as a ``Method``."""

from collections.abc import Iterator
from typing import Any, Self

from torch import Tensor

from lmk.backend import kernels_for
from lmk.features.framing import Crop
from lmk.geometry import box_to_image, transform, turned
from lmk.parts.derived import Derived
from lmk.parts.part import Entry
from lmk.pipeline.compiled import CompiledModel
from lmk.pipeline.fused import fit_fused
from lmk.pipeline.method import ImageBatch, Method, Step
from lmk.pipeline.methods.cascade_structure import build_cascade, describe_cascade
from lmk.regression.cascade import Cascade
from lmk.regression.heads import CustomHead
from lmk.shapes import Poses, ScoredShapes
from lmk.training.run import Tensors


class CascadeMethod(Method):
    part_type, never_waits = "cascade", True

    def __init__(self, cascade: Cascade) -> None:
        super().__init__()
        self.cascade = cascade

    @property
    def mean(self) -> Tensor:  # type: ignore[override]
        return self.cascade.mean

    @property
    def view(self) -> Crop:
        return self.cascade.crop

    def describe(self) -> dict[str, Any]:
        return describe_cascade(self.cascade)

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        return cls(build_cascade(description, tensors))

    def entries(self) -> Iterator[Entry]:
        yield {"type": self.part_type, **self.describe()}, self.cascade.state_dict()

    def takes(self, poses: Poses) -> bool:
        """It turns its frame to a roll, so no image has to be turned."""
        return poses.mirrored is None

    def predict(self, images: ImageBatch, poses: Poses, scored: bool = True) -> ScoredShapes:
        boxes, tells_pose = poses.boxes, poses.rolls is None or self.aligns()
        if tells_pose and kernels_for(boxes.device) == "core" and (compiled := _compiled(self)):
            return compiled.fit(
                images, boxes, None if poses.rolls is None else transform(poses.maps(), self.mean[None])
            )
        frames = None if poses.rolls is None else turned(poses.rolls)
        fused = fit_fused(self.cascade, images, boxes, frames, scored)
        return fused or self.cascade.fit(images.crops(self.view, boxes), boxes, frames, scored)

    def trace(self, images: ImageBatch, poses: Poses) -> Iterator[Step]:
        start = None if poses.rolls is None else self.cascade.start(turned(poses.rolls))
        for shapes in self.cascade.trace(images.crops(self.view, poses.boxes), start):
            points = transform(box_to_image(poses.boxes), shapes)
            yield points, points[:, :, None]

    def candidates_by_stage(self) -> dict[str, int]:
        return dict.fromkeys(self.cascade.stage_names, 1)

    def tunable(self) -> Cascade | None:
        return None if any(isinstance(each.head, CustomHead) for each in self.cascade) else self.cascade

    def aligns(self) -> bool:
        return self.cascade.aligns

    def completed(self, points: Tensor, near: Poses) -> Tensor:
        return points


_compiled = Derived(CompiledModel.of)
