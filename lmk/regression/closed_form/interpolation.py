"""For schemes too dense to describe whole: which landmarks are read, and how the others follow them."""

import torch
from torch import Tensor

from lmk.geometry import farthest_points, fit_similarity, invert, transform
from lmk.training.examples import Examples

MOST_READ = 256  # landmarks; with more, only the sampling points are read
SAMPLED_DIMENSIONS = 24  # kept of a descriptor. Neighbours see much the same, and the solves grow with the cube
SAMPLING_POINTS = 128
_REACH = 0.15  # shape sizes, over which neighbours are expected to move alike
_SMOOTH_SHARE, _AFFINE_SHARE, _NOISE_SHARE = 0.1, 100, 1e-3  # of the points' variance


def interpolation(examples: Examples) -> tuple[Tensor, Tensor]:
    """The ``(S,)`` sampling points, and ``(K, S)`` weights that give every point's offset from the mean, given theirs.

    It is a Gaussian process. Its covariance is the shapes' own, and a smooth one for what few shapes do not show.
    """
    shapes, mean = examples.shapes.double(), examples.mean.double()
    if examples.aligns:
        shapes = transform(invert(fit_similarity(mean, shapes)), shapes)
    sampling_points, places = farthest_points(mean, SAMPLING_POINTS), (mean - mean.mean(0)) / examples.size
    offsets = (shapes - mean).transpose(0, 1).flatten(1)
    variance, gaps = offsets.square().mean() + 1e-10, torch.cdist(places, places[sampling_points]) / _REACH
    prior = _SMOOTH_SHARE * (1 + gaps) * (-gaps).exp() + _AFFINE_SHARE * (1 + places @ places[sampling_points].T)
    covariance = offsets @ offsets[sampling_points].T / (offsets.shape[1] * variance) + prior
    own = torch.eye(len(sampling_points), dtype=mean.dtype)
    weights = torch.linalg.solve(covariance[sampling_points] + _NOISE_SHARE * own, covariance, left=False)
    weights[sampling_points] = own
    return sampling_points, weights.float()
