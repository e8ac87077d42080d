"""A teacher's MLP, rewired for a student's landmarks, and refitted where the student sees less than it did."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from lmk.regression.closed_form.least_squares import solve_ridge
from lmk.regression.finetuning.correspondence import Correspondence
from lmk.regression.neural.mlp import OFFSET_GAIN, MLPHead, QuantizedLinear

_MOST_NEIGHBOURS = 4
_RIDGES = {"local": 0.5, "wide": 1, "out": 20, "direct": 2}  # in mean variances of each layer's inputs


@dataclass
class RefittedLayer:
    """One layer's weights, which ``refit`` changes in place."""

    weight: Tensor  # (…, inputs, outputs)
    bias: Tensor  # (…, 1, outputs)

    def __call__(self, inputs: Tensor) -> Tensor:
        return inputs @ self.weight + self.bias

    def refit(self, inputs: Tensor, targets: Tensor, ridge: float) -> Tensor:
        """Ridge regression that shrinks towards the present weights, and not towards 0. Returns the new outputs."""
        residuals, mean = targets - self(inputs), inputs.mean(-2, keepdim=True)
        centred = inputs - mean
        unit = centred.square().sum() / (centred.numel() / centred.shape[-2]) + 1e-12
        change = solve_ridge(centred.mT @ centred / unit, centred.mT @ residuals / unit, ridge)
        self.weight = self.weight + change
        self.bias = self.bias + residuals.mean(-2, keepdim=True) - mean @ change
        return self(inputs)


class DistillationSamples(NamedTuple):
    """V samples, as the student sees them and as the teacher does."""

    features: Tensor  # (V, S, 128)
    offsets: Tensor  # (V, K, 2)
    moves: Tensor  # (V, K, 2), to the truth
    local: Tensor  # (V, S, L): what the teacher's local layers give before the ReLU, in the student's order
    wide: Tensor  # (V, W): what its wide layer gives before the GELU


class StudentMLP:
    """An MLP on its way from a teacher's landmarks to a student's.

    Each sampling point takes over the local layers of the teacher's nearest ones. If the student has all of the
    teacher's landmarks, it computes what the teacher does from the start.
    """

    def __init__(self, teacher: MLPHead, correspondence: Correspondence) -> None:
        self._teacher, read, device = teacher, teacher.sampling_points, teacher.sampling_points.device
        weights, back = correspondence.weights.to(device), correspondence.to_teacher().to(device)
        gaps = (correspondence.mean[:, None] - correspondence.teacher_mean).norm(dim=2).to(device)[:, read]
        gaps -= (correspondence.partners.to(device)[:, None] == read).float()  # partners first, where points coincide
        heirs = gaps.argmin(0)
        self.sampling_points = points = heirs.unique()
        neighbours = min(len(read) // len(points), _MOST_NEIGHBOURS)  # so that it is never the slower of the two
        self._sources = sources = gaps[points].argsort(dim=1, stable=True)[:, :neighbours]

        local = teacher.local.weight, teacher.local.bias
        self.local = RefittedLayer(*(self._gathered(each.transpose(0, 1)).transpose(0, 1) for each in local))
        width, count = teacher.local.weight.shape[2], len(read)
        seen, shape = teacher.wide.weight.split([count * width, 2 * len(correspondence.teacher_mean)])
        seen = seen.unflatten(0, (count, width))[sources] * (heirs[sources] == points[:, None])[..., None, None]
        shape = back.T @ shape.unflatten(0, (-1, 2)).flatten(1)
        self.wide = RefittedLayer(torch.cat([seen.flatten(0, 2), shape.view(-1, seen.shape[-1])]), teacher.wide.bias)
        self.deep = RefittedLayer(teacher.deep.weight, teacher.deep.bias)
        self.out = RefittedLayer(
            *((weights @ each.unflatten(1, (-1, 2))).flatten(1) for each in (teacher.out.weight, teacher.out.bias))
        )
        shares = weights[points].gather(1, read[sources])[..., None, None]
        self.direct = RefittedLayer(
            (teacher.direct.weight[sources] * shares).flatten(1, 2), (teacher.direct.bias[sources] * shares).sum(1)
        )

    def samples(
        self, features: Tensor, offsets: Tensor, moves: Tensor, seen: Tensor, shape: Tensor
    ) -> DistillationSamples:
        """With the descriptors and the offsets that the teacher has ``seen`` on the same samples."""
        local = self._teacher.local(seen.transpose(0, 1)).transpose(0, 1)
        wide = self._teacher.wide(_joined(local.relu(), shape))
        return DistillationSamples(features, offsets, moves, self._gathered(local), wide)

    def refit(self, samples: DistillationSamples) -> None:
        """Layer by layer. The hidden ones learn the teacher's values, and the last ones the true moves."""
        features, offsets, moves, teachers_local, teachers_wide = samples
        local = self.local.refit(features.transpose(0, 1), teachers_local.transpose(0, 1), _RIDGES["local"]).relu()
        wide = self.wide.refit(_joined(local.transpose(0, 1), offsets), teachers_wide, _RIDGES["wide"])
        hidden = functional.gelu(wide) + functional.gelu(self.deep(functional.gelu(wide)))
        rest = moves.index_add(1, self.sampling_points, self.direct(local).transpose(0, 1), alpha=-1)
        shared = self.out.refit(hidden, rest.flatten(1), _RIDGES["out"]).unflatten(1, (-1, 2))
        self.direct.refit(local, (moves - shared)[:, self.sampling_points].transpose(0, 1), _RIDGES["direct"])

    def head(self) -> MLPHead:
        layers = (getattr(self, name) for name in MLPHead.LAYERS)
        return MLPHead(self.sampling_points, *(QuantizedLinear.of(each.weight, each.bias) for each in layers))

    def _gathered(self, values: Tensor) -> Tensor:
        """``(n, S, neighbours * L)``, from the teacher's ``(n, S', L)``."""
        return values[:, self._sources].flatten(2)


def transferred_confidence_head(teacher: MLPHead, correspondence: Correspondence) -> MLPHead:
    """For a student that has all of the teacher's landmarks. Each point has the expected error of the nearest."""
    student, count = StudentMLP(teacher, correspondence), len(correspondence.mean)
    nearest = torch.cdist(correspondence.mean, correspondence.teacher_mean).argmin(1).to(teacher.out.bias.device)

    def columns(values: Tensor) -> Tensor:
        log_errors, votes = values.unflatten(1, (-1, 2)).unbind(2)
        return torch.stack([log_errors[:, nearest], votes.mean(1, keepdim=True).expand(-1, count)], 2).flatten(1)

    student.out = RefittedLayer(columns(teacher.out.weight), columns(teacher.out.bias))
    for values in student.direct.weight, student.direct.bias:  # the score comes from the mean of all votes
        values[..., 1] *= count / len(correspondence.teacher_mean)
    return student.head()


def _joined(local: Tensor, offsets: Tensor) -> Tensor:
    return torch.cat([local.flatten(1), offsets.flatten(1) * OFFSET_GAIN], 1)
