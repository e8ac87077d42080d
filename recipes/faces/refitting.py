"""Refitting a cascade's last stage to plain, unmirrored faces.

300-W's labels are not those of a face's mirror image: its chins, for one, lie a little to the right. A trainer that
mirrors and deforms its samples cannot learn that, nor quite how the labels slide as the head turns.
"""

import copy

import torch
from torch import Tensor
from torch.nn import functional

from lmk.features.constants import WHITE
from lmk.geometry import invert, transform
from lmk.regression.cascade import Cascade
from lmk.regression.neural.mlp import OFFSET_GAIN, MLPHead, QuantizedLinear
from lmk.training.examples import Examples

_GROSS = 0.03  # box sides; a face that is missed by more counts as if it were missed by this
_MODES = 16  # principal components of the shapes. Each gets a new hidden unit for either sign
_RIDGE = 0.5  # in those units' mean variances
_AT_ONCE = 128


def refitted(cascade: Cascade, examples: Examples) -> Cascade:
    """A copy that makes up for what it misses on these examples, by ridge regression.

    Those misses depend on the shape, of which the last hidden layer keeps little. So it gains units for that alone.
    """
    assert examples.weights is not None
    cascade, shares = copy.deepcopy(cascade), examples.weights[:, None] / examples.weights.sum()
    shapes, misses = _misses(cascade, examples)
    _, spreads, modes = torch.linalg.svd((shapes - shares.T @ shapes) * shares.sqrt(), full_matrices=False)
    weight = modes[:_MODES].T / spreads[:_MODES]
    weight = torch.cat([weight, -weight], 1)
    bias = -shares.T @ shapes @ weight

    units, more = functional.gelu(shapes @ weight + bias), 2 * _MODES
    centred = units - shares.T @ units
    covariance = centred.T @ (shares * centred)
    penalty = _RIDGE * covariance.diag().mean() * torch.eye(more)
    moves = torch.linalg.solve(covariance + penalty, centred.T @ (shares * misses))

    head = list(cascade)[-1].head
    assert isinstance(head, MLPHead)
    wide, deep, out = head.wide, head.deep, head.out
    weight = functional.pad(weight, [0, 0, len(wide.weight) - len(weight), 0])  # the shape is the last of its inputs
    head.wide = QuantizedLinear.of(torch.cat([wide.weight, weight], 1), torch.cat([wide.bias, bias], 1))
    head.deep = QuantizedLinear.of(functional.pad(deep.weight, [0, more] * 2), functional.pad(deep.bias, [0, more]))
    head.out = QuantizedLinear.of(torch.cat([out.weight, moves]), out.bias + shares.T @ (misses - units @ moves))
    return cascade


def _misses(cascade: Cascade, examples: Examples) -> tuple[Tensor, Tensor]:
    """A row for each face: the shape as the last stage reads it, and the moves that are left after that stage."""
    shapes, misses = [], []
    for rows in torch.arange(len(examples.boxes)).split(_AT_ONCE):
        crops = examples[rows].crops(cascade.crop.extent, cascade.crop.size).mul(WHITE).round().short()
        *_, before, last = (estimate for estimate, _ in cascade.steps(crops))
        moves = transform(invert(last.frames), examples.shapes[rows]) - last.shapes
        shapes.append((cascade.align(before).shapes - cascade.mean).flatten(1) * OFFSET_GAIN)
        misses.append(moves.flatten(1) * (_GROSS / moves.norm(dim=2).mean(1, keepdim=True)).clamp(max=1))
    return torch.cat(shapes), torch.cat(misses)
