"""The same cascade, for boxes that frame their instances differently."""

import copy
import math
from dataclasses import replace

from torch import Tensor, nn

from lmk.features.framing import CROP_STEP, MAX_CROP, Crop
from lmk.regression.cascade import Cascade
from lmk.regression.heads import InterpolatedHead, LinearHead, ProjectedHead
from lmk.regression.neural.mlp import MLPHead


def reframed(cascade: Cascade, scale: float, shift: Tensor, margin: float = 1.0) -> Cascade:
    """A copy, in whose box units a point lies at ``scale * point + shift``. Its expected errors need calibrating.

    Its crop is about as sharp as before, and shows ``margin`` times as much.
    """
    cascade = copy.deepcopy(cascade)
    cascade.mean, cascade.uncertainty = cascade.mean * scale + shift.to(cascade.mean.device), None
    size = min(CROP_STEP * round(cascade.crop.size * margin / CROP_STEP), MAX_CROP)
    cascade.crop = Crop(cascade.crop.extent * scale * size / cascade.crop.size, size)
    for stage in cascade:
        stage.descriptor = replace(stage.descriptor, patch=stage.descriptor.patch * scale)
        _rescale(stage.head, scale, scale)
    if isinstance(head := cascade.confidence_head, MLPHead):
        _rescale(head, scale, 1.0)
        head.out.bias[:, ::2] += math.log(scale)
    if cascade.visibility_head:
        _rescale(cascade.visibility_head, scale, 1.0)
    return cascade


def _rescale(head: nn.Module, offsets: float, outputs: float) -> None:
    """Given offsets that are so many times as large, the head will give outputs that are so many times as large."""
    if isinstance(head, InterpolatedHead):
        _rescale(head.inner, offsets, outputs)
    elif isinstance(head, MLPHead):  # a factor passes through the ReLU, so no weight has to be rounded again
        factors = offsets, 1 / offsets, 1, outputs, outputs / offsets
        for name, factor, on_bias in zip(MLPHead.LAYERS, factors, (offsets, 1, 1, outputs, outputs), strict=True):
            getattr(head, name).scale *= factor
            getattr(head, name).bias *= on_bias
    else:
        assert isinstance(head, LinearHead | ProjectedHead)
        head.weight *= outputs
        head.bias *= outputs
        if isinstance(head, ProjectedHead):
            head.weight[-len(head.bias) :] /= offsets
