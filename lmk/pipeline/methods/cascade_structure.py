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
    restarts = structure.get("restarts", 0)
    require(isinstance(restarts, int) and 0 <= restarts <= MAX_RESTARTS, "its restarts are out of range")
    cascade = Cascade(mean, Crop(**structure["crop"]), bool(structure["aligns"]), stages, restarts=restarts)
    for name in filter(structure.__contains__, _LAST_HEADS):
        setattr(cascade, name, _build_last_head(structure[name], under(f"{name}.", tensors), mean, cascade.last_points))
    require(not isinstance(cascade.visibility_head, DescriptorDistance), "its visibility head is of an unknown kind")
    cascade.uncertainty = _build_calibration(under("uncertainty.", tensors))
    return cascade


def _build_calibration(tensors: Tensors) -> UncertaintyCalibration | None:
    shaped = all(values.shape == (1 if name == "bias" else CALIBRATION_INPUTS,) for name, values in tensors.items())
    require(shaped, "its calibration is of the wrong size")
    return UncertaintyCalibration(**tensors) if tensors else None


def _build_last_head(kind: str, tensors: Tensors, mean: Tensor, read: Tensor) -> MLPHead | DescriptorDistance:
    head = DescriptorDistance(**tensors) if kind == _DISTANCE else _build_head(kind, tensors, mean)
    if isinstance(head, DescriptorDistance):
        nearest = torch.arange(len(mean)) if head.nearest is None else head.nearest
        shaped = head.usual.shape == (len(read), FEATURES) and head.bias.shape == nearest.shape == (len(mean),)
        shaped &= head.template is None or (head.template.shape, head.offset.shape) == (head.usual.shape, (1,))
        shaped &= head.slopes is None or head.slopes.shape == head.usual.shape
        if shaped and nearest.min() >= 0 and nearest.max() < len(read):
            return head
    elif isinstance(head, MLPHead) and head.sampling_points.equal(read):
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
    read, local, width = len(head.sampling_points), head.local.bias.shape[-1], head.wide.bias.shape[-1]
    hidden = [(read, FEATURES, local), (read * local + 2 * landmarks, width), (width, width)]
    shapes = [getattr(head, name).codes.shape for name in MLPHead.LAYERS]  # each layer has checked its own scales
    matches = shapes == [*hidden, (width, 2 * landmarks), (read, local, 2)] and local and width
    require(matches, "a stage's weights do not match its scheme")


def require_landmarks(indices: Tensor, landmarks: int) -> None:
    rising = indices.dtype == torch.long and indices.ndim == 1 and (indices.diff() > 0).all()
    require(rising and indices[0] >= 0 and indices[-1] < landmarks, "it names landmarks that its scheme lacks")
