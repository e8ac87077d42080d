"""Small random cascades with each kind of head, on which the kernels are checked against the tensor ops."""

import torch
from torch import Tensor

from lmk.features.constants import FEATURES
from lmk.features.framing import Crop
from lmk.features.kernels.examples import smooth_crops
from lmk.geometry import affine
from lmk.regression.cascade import Cascade, Descriptor, Stage
from lmk.regression.heads import InterpolatedHead, LinearHead, ProjectedHead
from lmk.regression.neural.mlp import MLPHead, QuantizedLinear
from lmk.regression.uncertainty.calibration import UncertaintyCalibration
from lmk.regression.uncertainty.descriptor_distance import DescriptorDistance

_LANDMARKS = 3


def cascade_examples(generator: torch.Generator) -> list[tuple]:
    """Arguments for ``Cascade.fit``. The boxes are about 20 pixels wide, and each stage moves a point by one or so."""

    def normal(*shape: int, spread: float = 1.0) -> Tensor:
        return spread * torch.randn(shape, generator=generator, dtype=torch.float32)

    def layer(*shape: int, gain: float = 1.0) -> QuantizedLinear:
        bias = normal(*shape[:-2], 1, shape[-1], spread=gain / 4)
        return QuantizedLinear.of(normal(*shape, spread=gain / shape[-2] ** 0.5), bias)

    def neural(gain: float, local: int, width: int) -> MLPHead:
        first, wide = layer(2, FEATURES, local, gain=4), layer(2 * local + 2 * _LANDMARKS, width)
        last, direct = layer(width, 2 * _LANDMARKS, gain=gain), layer(2, local, 2, gain=gain)
        return MLPHead(torch.tensor([2, 0]), first, wide, layer(width, width), last, direct)

    def projected(count: int) -> ProjectedHead:
        weight = normal(count * 7, 2 * count, spread=0.02)
        return ProjectedHead(normal(count, FEATURES, 5), weight, normal(2 * count, spread=0.02))

    mean, crop = torch.tensor([[-0.3, -0.2], [0.35, -0.25], [0.05, 0.4]], dtype=torch.float32), Crop(1.5, 32)
    coarse, fine, ones = Descriptor(0.9, 1), Descriptor(0.5, 0), mean.new_ones(3)
    confidence = neural(1, 4, 16)
    confidence.out.bias[:, ::2] -= 3
    calibration = UncertaintyCalibration(normal(3, spread=0.2), -9 * ones, -2 * ones, normal(1, spread=0.1))
    stages = [Stage(coarse, neural(0.03, 6, 20)), Stage(fine, neural(0.03, 20, 136))]
    networks = Cascade(mean, crop, True, stages, restarts=1)
    networks.confidence_head, networks.uncertainty, networks.visibility_head = confidence, calibration, neural(1, 6, 16)

    linear = LinearHead(normal(_LANDMARKS * FEATURES, 2 * _LANDMARKS, spread=0.02), normal(2 * _LANDMARKS, spread=0.02))
    interpolated = InterpolatedHead(torch.tensor([0, 2]), normal(_LANDMARKS, 2, spread=0.6), projected(2))
    usual, template = normal(2, FEATURES, spread=0.1).abs(), normal(2, FEATURES, spread=0.5)
    distance = DescriptorDistance(usual, normal(3) - 3, torch.tensor([0, 1, 1]), template, normal(1), template.flip(1))
    closed_form = Cascade(mean, crop, False, [Stage(fine, linear), Stage(fine, interpolated)])
    closed_form.confidence_head = distance

    boxes = torch.tensor([[3.0, 5, 24, 23], [-7, 2, 11, 25]], dtype=torch.float32)
    frames = affine(1 + normal(2, spread=0.1), normal(2, 2, spread=0.05), normal(2, spread=0.3))
    crops = smooth_crops(2, crop.size, generator)
    return [(networks, crops, boxes, frames, True), (closed_form, crops, boxes, None, True)]
