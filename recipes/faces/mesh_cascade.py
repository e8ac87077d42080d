"""face68-open's cascade with two more points, the irises, as the start of face478's."""

from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from lmk.regression.cascade import Cascade, Stage
from lmk.regression.neural.mlp import MLPHead, QuantizedLinear
from recipes.faces.mesh_labels import LIDS

_LIKE = torch.tensor([*range(68), 37, 44])  # the point whose descriptor's layer each one starts with
_EVERY, _EYES_AND_LIPS = torch.arange(70), torch.arange(36, 70)
_FINE_PATCH = 0.09  # box sides


def with_irises(cascade: Cascade) -> Cascade:
    """Each iris follows its lids. A stage for the eyes and lips, which moves nothing yet, comes before the last.

    The last stage keeps its descriptors, so the confidence and visibility heads keep what they have learned.
    """
    stages = [Stage(stage.descriptor, _widened(stage.head)) for stage in cascade]
    *_, before, last = cascade
    fine = _at_rest(*(_widened(stage.head, _EYES_AND_LIPS) for stage in (last, before)))
    stages.insert(-1, Stage(replace(last.descriptor, patch=_FINE_PATCH), fine))
    mean = torch.cat([cascade.mean, cascade.mean[LIDS, :].mean(1)])
    widened = Cascade(mean, cascade.crop, cascade.aligns, stages, cascade.restarts)
    widened.confidence_head, widened.uncertainty = _widened(cascade.confidence_head), cascade.uncertainty
    widened.visibility_head = _widened(cascade.visibility_head)
    return widened


def _widened(head: object, points: Tensor | None = None) -> MLPHead:
    """It reads these points. By default, one that read all 68 reads the irises too, at first with no effect."""
    assert isinstance(head, MLPHead)
    read = head.sampling_points
    points = (_EVERY if len(read) == 68 else read) if points is None else points
    rows, is_old = torch.searchsorted(read, _LIKE[points]), (points < 68)[:, None, None]
    described, offsets = head.wide.weight.split([len(head.wide.weight) - 2 * 68, 2 * 68])
    described = (described.unflatten(0, (len(read), -1))[rows] * is_old).flatten(0, 1)

    def followed(values: Tensor) -> Tensor:
        values = values.unflatten(1, (68, 2))
        return torch.cat([values, values[:, LIDS].mean(2)], 1).flatten(1)

    layers = [
        (head.local.weight[rows], head.local.bias[rows]),
        (torch.cat([described, functional.pad(offsets, [0, 0, 0, 4])]), head.wide.bias),
        (head.deep.weight, head.deep.bias),
        (followed(head.out.weight), followed(head.out.bias)),
        (head.direct.weight[rows] * is_old, head.direct.bias[rows] * is_old),
    ]
    return MLPHead(points.clone(), *(QuantizedLinear.of(*layer) for layer in layers))


def _at_rest(head: MLPHead, other: MLPHead) -> MLPHead:
    """One that moves nothing. Each descriptor has the units of both heads, of which the other's feed nothing yet."""
    count, _, width = other.local.weight.shape
    described, offsets = head.wide.weight.split([len(head.wide.weight) - 2 * 70, 2 * 70])
    described = functional.pad(described.unflatten(0, (count, -1)), [0, 0, 0, width]).flatten(0, 1)
    layers = [
        (torch.cat([head.local.weight, other.local.weight], 2), torch.cat([head.local.bias, other.local.bias], 2)),
        (torch.cat([described, offsets]), head.wide.bias),
        (head.deep.weight, head.deep.bias),
        (0 * head.out.weight, 0 * head.out.bias),
        (0 * torch.cat([head.direct.weight, other.direct.weight], 1), 0 * head.direct.bias),
    ]
    return MLPHead(head.sampling_points, *(QuantizedLinear.of(*layer) for layer in layers))
