"""A cascade as plain data beside its tensors, and back. What is read is checked, since the kernels trust it."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from lmk.errors import LmkError, require
from lmk.features.constants import FEATURES
from lmk.features.framing import Crop
from lmk.regression.cascade import MAX_RESTARTS, Cascade, Descriptor, Stage
from lmk.regression.heads import CustomHead, Head, InterpolatedHead, LinearHead, ProjectedHead
from lmk.regression.neural.mlp import MLPHead
from lmk.regression.uncertainty.calibration import CALIBRATION_INPUTS, UncertaintyCalibration
from lmk.regression.uncertainty.descriptor_distance import DescriptorDistance
from lmk.training.run import Tensors, under

_HEADS: dict[str, type[Head]] = {
    "linear": LinearHead,
    "projected": ProjectedHead,
    "interpolated": InterpolatedHead,
    "neural": MLPHead,
}
_DISTANCE, _LAST_HEADS = "likeness", ("confidence_head", "visibility_head")


def describe_cascade(cascade: Cascade) -> dict[str, Any]:
    names = {kind: name for name, kind in _HEADS.items()}
    stages = [
        {
            "descriptor": stage.descriptor.kind,
            "patch": stage.descriptor.patch,
            "level": stage.descriptor.level,
            "head": stage.head.name if isinstance(stage.head, CustomHead) else names[type(stage.head)],
        }
        for stage in cascade
    ]
    heads = {name: head for name in _LAST_HEADS if (head := getattr(cascade, name))}
    return {
        "crop": asdict(cascade.crop),
        "aligns": cascade.aligns,
        "restarts": cascade.restarts,
        "stages": stages,
        **{name: _DISTANCE if isinstance(head, DescriptorDistance) else "neural" for name, head in heads.items()},
    }


def build_cascade(structure: dict[str, Any], tensors: Tensors) -> Cascade:
    mean, stages = tensors["mean"], []
    for number, entry in enumerate(structure["stages"]):
        head = _build_head(entry["head"], under(f"stages.{number}.head.", tensors), mean)
        stages.append(Stage(Descriptor(entry["patch"], entry["level"], entry["descriptor"]), head))
    require(stages, "it has no stages")
    read = stages[-1].head.sampling_points
    confidence, visibility = (
        _build_last_head(structure[name], under(f"{name}.", tensors), mean, read) if name in structure else None
        for name in _LAST_HEADS
    )
    if isinstance(visibility, DescriptorDistance):
        raise LmkError("its visibility head is of an unknown kind")
    restarts = structure.get("restarts", 0)
    require(isinstance(restarts, int) and 0 <= restarts <= MAX_RESTARTS, "its restarts are out of range")
    crop, uncertainty = Crop(**structure["crop"]), _build_calibration(under("uncertainty.", tensors))
    return Cascade(mean, crop, bool(structure["aligns"]), stages, confidence, restarts, uncertainty, visibility)


def _build_calibration(tensors: Tensors) -> UncertaintyCalibration | None:
    shaped = all(values.shape == (1 if name == "bias" else CALIBRATION_INPUTS,) for name, values in tensors.items())
    require(shaped, "its calibration is of the wrong size")
    return UncertaintyCalibration(**tensors) if tensors else None


def _build_last_head(
    kind: str, tensors: Tensors, mean: Tensor, sampling_points: Tensor | None
) -> MLPHead | DescriptorDistance:
    head = DescriptorDistance(**tensors) if kind == _DISTANCE else _build_head(kind, tensors, mean)
    everyone = torch.arange(len(mean))
    sampling_points = everyone if sampling_points is None else sampling_points
    if isinstance(head, DescriptorDistance):
        nearest = everyone if head.nearest is None else head.nearest
        shaped = (
            head.usual.shape == (len(sampling_points), FEATURES) and head.bias.shape == nearest.shape == everyone.shape
        )
        shaped &= head.template is None or (head.template.shape, head.offset.shape) == (head.usual.shape, (1,))
        shaped &= head.slopes is None or head.slopes.shape == head.usual.shape
        if shaped and nearest.min() >= 0 and nearest.max() < len(sampling_points):
            return head
    elif isinstance(head, MLPHead) and head.sampling_points.equal(sampling_points):
        return head
    raise LmkError("a head does not match its last stage")


def _build_head(kind: str, tensors: Tensors, mean: Tensor) -> Head:
    head: Head
    if kind not in _HEADS:
        head = CustomHead.of(kind, tensors)
    elif issubclass(built := _HEADS[kind], MLPHead | InterpolatedHead):
        head = built.of(tensors)
        require_landmarks(head.sampling_points, len(mean))
    else:
        head = built(**tensors)  # type: ignore[arg-type]
    if isinstance(head, MLPHead):
        _check_layers(head, len(mean))
    features = mean.new_zeros(1, len(mean if head.sampling_points is None else head.sampling_points), FEATURES)
    require(head(features, mean[None]).shape == (1, *mean.shape), "a stage's weights do not match its scheme")
    return head


def _check_layers(head: MLPHead, landmarks: int) -> None:
    sampling_points, local, width = len(head.sampling_points), head.local.weight.shape[-1], head.wide.weight.shape[-1]
    shapes = (
        (sampling_points, FEATURES, local),
        (sampling_points * local + 2 * landmarks, width),
        (width, width),
        (width, 2 * landmarks),
    )
    for name, shape in zip(MLPHead.LAYERS, (*shapes, (sampling_points, local, 2)), strict=True):
        layer, row = getattr(head, name), (*shape[:-2], 1, shape[-1])
        matches = (layer.codes.shape, layer.scale.shape, layer.bias.shape) == (shape, row, row) and all(shape)
        require(matches, "a stage's weights do not match its scheme")


def require_landmarks(indices: Tensor, landmarks: int) -> None:
    rising = indices.dtype == torch.long and indices.ndim == 1 and (indices.diff() > 0).all()
    require(rising and indices[0] >= 0 and indices[-1] < landmarks, "it names landmarks that its scheme lacks")
