"""A Gaussian prior on the whole shape, by which the landmarks that show clearly place those that do not."""

import torch
from torch import Tensor, nn

from lmk.training.run import Tensors

_MODES, _WIDER = 48, 2.0  # new specimens vary more than the labelled ones
_LEAST_SLACK, _SLACK = 0.02, 0.17  # specimen sizes: what the modes leave unexplained; that, from a single instance
_FREEDOM = 4  # of the Student's distribution, whose long tails let a clear peak overrule the prior
_INDEPENDENT = 16  # landmarks. More than these lie so close that they err together, and share their weight
_STABILITY = 1e-3  # the least ratio of two variances, so that float32 can invert their difference
_ROUNDS, _MEDIAN_ROUNDS = 8, 8


class ShapePrior(nn.Module):
    """A probabilistic PCA: the ``(K, 2)`` ``mean``, its ``(K, 2, M)`` ``modes``, and the ``slack`` around them."""

    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        self.mean, self.modes, self.slack = (nn.Buffer(tensors[name]) for name in ("mean", "modes", "slack"))

    @classmethod
    def learn(cls, shapes: Tensor, instances: int, size: float) -> "ShapePrior":
        """From ``(V, K, 2)`` views of so many instances, with NaN for hidden points."""
        mean = shapes.nanmean(0).nan_to_num()
        deviations = (shapes - mean).nan_to_num() * (_WIDER / shapes.isfinite().sum(0).clamp(min=1)).sqrt()
        deviations = deviations.flatten(1).cpu().double()
        _, values, axes = torch.linalg.svd(deviations, full_matrices=False)
        modes = (axes.T * values)[:, :_MODES].unflatten(0, (-1, 2)).float().contiguous()
        unexplained = float(values[_MODES:].square().sum() + _STABILITY * values.square().sum()) / mean.numel()
        slack = torch.tensor(max(size * _LEAST_SLACK, size * _SLACK / instances**0.5, unexplained**0.5))
        return cls({"mean": mean, "modes": modes, "slack": slack}).to(shapes.device)

    def forward(self, places: Tensor, log_heat: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
        """Each landmark's posterior median, which has the least expected error, and that error: ``(K, 2)``, ``(K,)``.

        In each round, a landmark's candidates are weighed by where the other landmarks expect it, and then summed up as
        a Gaussian for those others, much as in expectation propagation (Minka 2001).

        Args:
            places: ``(K, C, 2)`` candidates, with their ``(K, C)`` ``log_heat``.
            start: ``(K, 2)``, a shape to begin from.
        """
        places, slack = places - self.mean[:, None], self.slack**2 * torch.eye(2, device=places.device)
        centres, shares = (start - self.mean)[:, None], log_heat.softmax(1)[..., None]
        for _ in range(_ROUNDS):
            spreads = (shares * (places - centres)).mT @ (places - centres)
            expected, leeway = self._from_the_others(centres.mT, (spreads + slack) * max(len(places) / _INDEPENDENT, 1))
            gaps = places - expected.mT
            squares = (gaps @ _inverse(leeway + slack) * gaps).sum(2).clamp(min=0)
            shares = (log_heat - (_FREEDOM / 2 + 1) * (squares / _FREEDOM).log1p()).softmax(1)[..., None]
            centres = (shares * places).sum(1, keepdim=True)
        for _ in range(_MEDIAN_ROUNDS):  # Weiszfeld's
            distances = (places - centres).norm(dim=2, keepdim=True)
            weights = shares / distances.hypot(self.slack / 2)
            centres = (weights * places).sum(1, keepdim=True) / weights.sum(1, keepdim=True)
        return centres[:, 0] + self.mean, (shares * distances).sum((1, 2))

    def _from_the_others(self, seen: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """Each landmark's leave-one-out mean and covariance, from ``(K, 2, 1)`` places with ``(K, 2, 2)`` noise."""
        modes, weighted = self.modes, _inverse(noise) @ self.modes
        precision = modes.flatten(0, 1).T @ weighted.flatten(0, 1) + torch.eye(modes.shape[2], device=modes.device)
        spread = modes @ _inverse(precision)
        fitted, covariance = spread @ (weighted.mT @ seen).sum(0), spread @ modes.mT
        gain = covariance @ _inverse((1 + _STABILITY) * noise - covariance)
        return fitted - gain @ (seen - fitted), covariance + gain @ covariance


def _inverse(matrices: Tensor) -> Tensor:
    return torch.linalg.inv_ex(matrices).inverse  # which does not wait for the device
