"""Random deformations of samples: toward another pose, toward another instance's shape, and elastic."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lmk.geometry import farthest_points, fit_similarity, invert, mirrored, transform
from lmk.regression.settings import Augmentation
from lmk.training.examples import Examples

_POSE_MODES = 2  # a shape's leading principal components; on faces, yaw and pitch
_SHAPE_MODES = 16  # the next ones; on faces, expression and build
_FARTHEST_POSE = 3.5  # standard deviations
_RIDGE = 100  # instances' worth of belief that landmarks move straight as the pose changes
_ANCHORS = 48
_RBF_WIDTH = 0.25  # of the shape's size: how far around it an anchor drags the picture
_RBF_SMOOTHING = 0.1  # the larger, the less closely the picture follows each anchor


@dataclass(frozen=True)
class Deformation:
    """A smooth displacement field for each of n pictures: Gaussian radial basis functions, one at each anchor."""

    anchors: Tensor  # (n, A, 2)
    weights: Tensor  # (n, A, 2)
    size: float

    def basis(self, places: Tensor) -> Tensor:
        places, anchors = (each / (_RBF_WIDTH * self.size) for each in (places, self.anchors))
        exponents = torch.baddbmm(-0.5 * anchors.square().sum(2)[:, None], places, anchors.mT)
        return exponents.sub_(0.5 * places.square().sum(2, keepdim=True)).clamp_(min=-30).exp_()  # denormals are slow

    def __call__(self, places: Tensor) -> Tensor:
        return (self.weights.mT @ self.basis(places).mT).mT


class ShapeModel:
    """How the training shapes vary. A shape is quadratic in its pose, since a thing that turns is foreshortened.

    Args:
        scarce: ``(N,)``, the instances that it describes. The others are plentiful, and keep their shapes.
    """

    def __init__(self, examples: Examples, rows: Tensor, scarce: Tensor | None = None) -> None:
        self._scarce = scarce = torch.ones(len(examples.shapes), dtype=torch.bool) if scarce is None else scarce
        self._examples, self._anchors = examples, farthest_points(examples.mean, _ANCHORS)
        self._rows = rows[scarce[rows]] if scarce[rows].any() else rows
        shapes, order = examples.shapes[scarce], examples.mirror_order
        if order is not None:
            shapes = torch.cat([shapes, mirrored(shapes, order)])
        if examples.aligns:
            shapes = transform(invert(fit_similarity(examples.mean, shapes)), shapes)
        centred = (shapes - shapes.mean(0)).flatten(1)
        poses = torch.linalg.svd(centred, full_matrices=False).U[:, :_POSE_MODES] * len(shapes) ** 0.5
        terms = _quadratic(poses) - _quadratic(poses).mean(0)
        ridge = torch.diag(_RIDGE * (torch.arange(terms.shape[1]) >= poses.shape[1]) + 1e-3)
        self._coefficients = torch.linalg.solve(terms.T @ terms + ridge, terms.T @ centred)
        places, lengths, modes = torch.linalg.svd(centred - terms @ self._coefficients, full_matrices=False)

        def of_each(values: Tensor) -> Tensor:
            return values.new_zeros(len(scarce), values.shape[1]).index_put_((scarce,), values[: int(scarce.sum())])

        self._amounts, self._modes = of_each((places * lengths)[:, :_SHAPE_MODES]), modes[:_SHAPE_MODES]
        self.poses = of_each(poses)  # (N, 2), in standard deviations

    def draw(self, rows: Tensor, settings: Augmentation, generator: torch.Generator) -> Deformation:
        """From each place in a deformed picture to where it was, in the instance's box units."""
        examples, poses, share = self._examples, self.poses[rows], settings.shape_deformation
        turns = (2 * torch.rand(poses.shape, generator=generator) - 1) * settings.pose_deformation
        farthest = poses.abs().clamp(min=_FARTHEST_POSE)
        moves = (_quadratic((poses + turns).clamp(-farthest, farthest)) - _quadratic(poses)) @ self._coefficients
        others = self._rows[torch.randint(len(self._rows), [len(rows)], generator=generator)]
        kept = (1 - share**2) ** 0.5  # so that shapes vary as much as before
        moves += ((kept - 1) * self._amounts[rows] + share * self._amounts[others]) @ self._modes
        shapes = examples.shapes[rows]
        moves = (moves * self._scarce[rows, None]).unflatten(1, (-1, 2))[:, self._anchors]
        if examples.aligns:
            moves = moves @ fit_similarity(examples.mean, shapes)[..., :2].mT
        anchors, size = shapes[:, self._anchors] + moves, examples.size
        basis = Deformation(anchors, moves, size).basis(anchors)
        weights = torch.linalg.solve(basis + _RBF_SMOOTHING * torch.eye(basis.shape[1]), -moves)
        elastic = torch.randn(moves.shape, generator=generator) / basis.norm(dim=2, keepdim=True)
        return Deformation(anchors, weights + elastic * settings.elastic_deformation * size, size)


def _quadratic(poses: Tensor) -> Tensor:
    return torch.cat([poses, (poses[:, None] * poses[..., None]).flatten(1)], 1)
