"""How the landmarks of one scheme lie among those of another."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lmk.geometry import span

_MATCHED_WITHIN = 0.15  # shape sizes
_SAME_WITHIN = 0.05  # on average, for two schemes to count as one
_REACH = 0.3  # over which neighbours move alike
_AFFINE_SHARE, _NOISE_SHARE = 100, 1e-4  # of the smooth part's variance


@dataclass(frozen=True)
class Correspondence:
    """Between a teacher's M landmarks and a student's K.

    The teacher's weights know only its own landmarks. So until the last stages, each of the student's stands on the
    nearest of those that is free, or, if none is near, on a weighted sum of them.
    """

    teacher_mean: Tensor  # (M, 2)
    partners: Tensor  # (K,): the teacher's landmark that each stands on, or -1
    weights: Tensor  # (K, M): the student's points as sums of the teacher's

    @classmethod
    def of(cls, teacher_mean: Tensor, mean: Tensor, namesakes: bool = False) -> "Correspondence":
        """From both mean shapes, in one frame. ``namesakes`` says that the schemes are known to be the same."""
        size = span(teacher_mean)
        alike = len(mean) == len(teacher_mean) and (mean - teacher_mean).norm(dim=1).mean() < _SAME_WITHIN * size
        if namesakes or alike:
            return cls(teacher_mean, torch.arange(len(mean)), torch.eye(len(mean)))
        gaps, partners = torch.cdist(mean, teacher_mean), torch.full([len(mean)], -1)
        while gaps.min() < _MATCHED_WITHIN * size:
            row, column = divmod(int(gaps.argmin()), len(teacher_mean))
            partners[row], gaps[row], gaps[:, column] = column, torch.inf, torch.inf
        weights = interpolation_weights(teacher_mean, mean, size)
        weights[partners >= 0] = torch.eye(len(teacher_mean))[partners[partners >= 0]]
        return cls(teacher_mean, partners, weights)

    @property
    def mean(self) -> Tensor:
        """``(K, 2)``: where the student's landmarks stand on the teacher's mean shape."""
        return self.weights @ self.teacher_mean

    @property
    def is_complete(self) -> bool:
        """Whether the student has all of the teacher's landmarks, so that it can run the teacher's weights."""
        return int((self.partners >= 0).sum()) == len(self.teacher_mean)

    @property
    def is_identity(self) -> bool:
        return self.partners.equal(torch.arange(len(self.teacher_mean)))

    def to_teacher(self) -> Tensor:
        """``(M, K)``: the teacher's points as sums of the student's."""
        if self.is_complete:
            return (self.partners == torch.arange(len(self.teacher_mean))[:, None]).float()
        return interpolation_weights(self.mean, self.teacher_mean, span(self.teacher_mean))

    def to_labels(self, mean: Tensor) -> Tensor:
        """``(K, K)``: the labelled points, whose mean this is, as sums of the places where the student's stand."""
        trusted = self.partners >= 0 if self.is_complete else torch.ones(len(mean), dtype=torch.bool)
        weights = torch.eye(len(mean))
        if not self.is_identity:
            weights.zero_()[:, trusted] = interpolation_weights(self.mean[trusted], mean, span(self.teacher_mean))
        return weights


def interpolation_weights(known: Tensor, wanted: Tensor, size: float) -> Tensor:
    """``(n, m)``: how ``(n, 2)`` places follow ``(m, 2)`` others, under a Gaussian process that is nearly affine.

    >>> corners = torch.tensor([[0.0, 0], [1, 0], [0, 1], [1, 1]])
    >>> interpolation_weights(corners, torch.tensor([[0.5, 0.5]]), 1.0).round(decimals=2)
    tensor([[0.2500, 0.2500, 0.2500, 0.2500]])
    """
    centre = known.mean(0)
    known, wanted = ((each - centre).double() / size for each in (known, wanted))

    def covariance(places: Tensor) -> Tensor:
        gaps = torch.cdist(places, known) / _REACH
        return (1 + gaps) * (-gaps).exp() + _AFFINE_SHARE * (1 + places @ known.T)

    system = covariance(known) + _NOISE_SHARE * torch.eye(len(known))
    return torch.linalg.solve(system, covariance(wanted), left=False).float()
