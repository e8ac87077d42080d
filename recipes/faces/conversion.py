"""From one teacher's points to those that 300-W's labels would have, by ridge regression."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lmk.geometry import fit_similarity, invert, transform


@dataclass(frozen=True)
class Conversion:
    """It works in the frame where a teacher's ``(N, V, 2|3)`` points fit their mean. A third coordinate is a depth."""

    mean: Tensor  # (V, 2)
    weights: Tensor  # (inputs + 1, 136)

    @classmethod
    def fitted(cls, theirs: Tensor, ours: Tensor, ridge: float) -> "Conversion":
        mean = theirs[..., :2] - theirs[..., :2].mean(1, keepdim=True)
        mean = (mean / mean.std((1, 2), keepdim=True)).mean(0)
        inputs, poses = cls(mean, torch.empty(0))._inputs(theirs)
        inputs, targets = inputs.double(), transform(invert(poses), ours).flatten(1).double()
        penalty, trust = (
            torch.diag(ridge * (torch.arange(inputs.shape[1]) > 0).double()),
            targets.new_ones(len(ours), 1),
        )
        for _ in range(3):  # a teacher's failures count ever less
            weights = torch.linalg.solve(inputs.T @ (trust * inputs) + penalty, inputs.T @ (trust * targets))
            errors = (inputs @ weights - targets).norm(dim=1, keepdim=True)
            trust = (1.3 * errors.median() / errors).clamp(max=1).square()
        return cls(mean, weights.float())

    def __call__(self, theirs: Tensor) -> Tensor:
        inputs, poses = self._inputs(theirs)
        return transform(poses, (inputs @ self.weights).unflatten(1, (68, 2)))

    def _inputs(self, theirs: Tensor) -> tuple[Tensor, Tensor]:
        poses = fit_similarity(self.mean, theirs[..., :2])
        offsets = transform(invert(poses), theirs[..., :2]) - self.mean
        depths = theirs[..., 2:] / poses[:, None, :, 0].norm(dim=2, keepdim=True)
        return torch.cat([torch.ones(len(theirs), 1), offsets.flatten(1), depths.flatten(1)], 1), poses
