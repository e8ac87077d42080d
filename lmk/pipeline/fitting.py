"""Running any method on a batch of instances, from boxes or from shapes. All is in pixels, on the method's device."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from lmk.backend import batch_size, kernels_for
from lmk.features.crops import cut as cut_from_batch
from lmk.features.crops import cut_each
from lmk.features.framing import Crop
from lmk.geometry import (
    affine,
    box_side,
    box_to_image,
    boxes_around,
    compose,
    fit_similarity,
    invert,
    scale_of,
    transform,
)
from lmk.pipeline.hybrid import Hybrid
from lmk.pruning.pruner import Pruner
from lmk.regression.cascade import Cascade, Estimate, Verdict

if TYPE_CHECKING:
    from lmk.regression.kernels.cascade_cpu import Fused

Method = Cascade | Pruner | Hybrid

_fused: WeakKeyDictionary[Cascade, "Fused | None"] = WeakKeyDictionary()


@dataclass(frozen=True)
class Cutter:
    """A batch's images: one for each instance, or a ``(B, C, H, W)`` tensor and each instance's place in it."""

    images: Sequence[Tensor] | Tensor
    index: Tensor | None = None

    def __call__(self, crop: Crop, boxes: Tensor) -> Tensor:
        if isinstance(self.images, Tensor) and self.index is not None:
            return cut_from_batch(self.images, self.index, crop.windows(boxes), crop.size)
        return cut_each(list(self.images), crop.windows(boxes), crop.size)

    def fused_fit(self, kernel: "Fused", boxes: Tensor, starts: Tensor | None = None) -> Verdict:
        from lmk.features.kernels.crops_cpu import Source

        images = list(self.images) if self.index is None else [self.images[row] for row in self.index.tolist()]
        arrays = kernel(Source.each(images), boxes.numpy(), None if starts is None else starts.numpy())
        return Verdict(*map(torch.from_numpy, arrays))


def fused(method: Method) -> "Fused | None":
    """The whole method as one CPU kernel, if it has such a twin. Its weights are packed at first use."""
    if not isinstance(method, Cascade) or kernels_for(method.mean.device) != "numba":
        return None
    if method not in _fused:
        from lmk.regression.kernels.cascade_cpu import Fused

        _fused[method] = Fused.of(method)
    return _fused[method]


def at_once(method: Method) -> int:
    return batch_size(method.mean.device) // (1 if isinstance(method, Cascade) else 4)  # pruning's scans are large


def cascade_of(method: Method) -> Cascade | None:
    return None if isinstance(method, Pruner) else method if isinstance(method, Cascade) else method.cascade


def aligns(method: Method) -> bool:
    """Whether its points tell an instance's size and roll."""
    cascade = cascade_of(method)
    return cascade.aligns if cascade else len(method.mean) >= 3


def fit(method: Method, cut: Cutter, boxes: Tensor, judged: bool = True) -> Verdict:
    if isinstance(method, Hybrid):
        start = method.placed(fit(method.pruner, cut, boxes).shapes)
        return refit(method.cascade, cut, start, boxes, judged=judged)
    if kernel := fused(method):
        return cut.fused_fit(kernel, boxes)
    crops = cut(method.crop, boxes)
    if judged and isinstance(method, Cascade):
        return _in_pixels(method.verdict(crops), boxes)
    return _in_pixels(Verdict.unjudged(method(crops)), boxes)


def refit(cascade: Cascade, cut: Cutter, points: Tensor, near: Tensor, judged: bool = True) -> Verdict:
    """From the pose of these points. ``near`` is as in ``poses``.

    Their details are left behind: the stages never met such starts, and would enlarge them from frame to frame.
    """
    if kernel := fused(cascade):
        return cut.fused_fit(kernel, near, points)
    boxes, start = _start(cascade, points, near)
    crops = cut(cascade.crop, boxes)
    return _in_pixels(cascade.verdict(crops, start) if judged else Verdict.unjudged(cascade(crops, start)), boxes)


def poses(method: Method, points: Tensor, near: Tensor) -> Tensor:
    """The maps from box units that lay the mean shape over these points.

    Too few landmarks tell only where it lies; its size is then that of the ``(N, 4)`` boxes ``near`` them.
    """
    if aligns(method):
        return fit_similarity(method.mean, points)
    sides = box_side(near)
    return affine(sides, points.mean(1) - sides[:, None] * method.mean.mean(0))


def reframed(method: Method, points: Tensor, near: Tensor, aspect: float = 1.0) -> Tensor:
    """``(N, 4)``: boxes that frame these points as the training boxes did theirs."""
    pose = poses(method, points, near)
    return boxes_around(pose[..., 2], scale_of(pose), aspect)


def stages(method: Method) -> dict[str, int]:
    """Each stage's name, and how many candidates it keeps for a landmark."""
    if isinstance(method, Hybrid):
        return stages(method.pruner) | stages(method.cascade)
    return dict.fromkeys(method.stage_names, method.kept)


def trace(method: Method, cut: Cutter, boxes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For each stage, the ``(N, K, 2)`` points of a model that ended there, and the ``(N, K, C, 2)`` that it kept."""
    if isinstance(method, Hybrid):
        for found, kept in trace(method.pruner, cut, boxes):
            yield (placed := method.placed(found)), method.among_all(kept)
        boxes, start = _start(method.cascade, placed, boxes)
        steps = method.cascade.trace(cut(method.cascade.crop, boxes), start)
    else:
        steps = method.trace(cut(method.crop, boxes))
    to_image = box_to_image(boxes)
    for shapes, kept in steps:
        yield transform(to_image, shapes), transform(to_image, kept.flatten(1, 2)).reshape(kept.shape)


def joined(verdicts: Sequence[Verdict]) -> Verdict:
    return Verdict(*map(torch.cat, zip(*verdicts, strict=True)))


def _start(cascade: Cascade, points: Tensor, near: Tensor) -> tuple[Tensor, Estimate]:
    pose = poses(cascade, points, near)
    boxes = boxes_around(pose[..., 2], scale_of(pose))
    frames = compose(invert(box_to_image(boxes)), pose)
    return boxes, cascade.start(frames)


def _in_pixels(verdict: Verdict, boxes: Tensor) -> Verdict:
    errors = verdict.errors * box_side(boxes)[:, None]
    return Verdict(transform(box_to_image(boxes), verdict.shapes), verdict.scores, errors)
