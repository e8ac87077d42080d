"""Heads: from ``(N, K, 128)`` descriptors and ``(N, K, 2)`` offsets from the mean shape, to ``(N, K, 2)`` moves."""

import torch
from torch import Tensor, nn

from lmk.errors import require
from lmk.registry import registered
from lmk.regression.neural.mlp import MLPHead
from lmk.training.run import Tensors, under


class LinearHead(nn.Module):
    """One matrix over all the descriptors. Standardisation, PCA and mixing weights are folded into it.

    Args:
        weight: ``(K * 128, 2 * K)``.
        bias: ``(2 * K,)``.
    """

    sampling_points = None  # it reads every landmark

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.weight: Tensor = nn.Buffer(weight.contiguous())
        self.bias: Tensor = nn.Buffer(bias.contiguous())

    def forward(self, features: Tensor, offsets: Tensor) -> Tensor:
        return torch.addmm(self.bias, features.flatten(1), self.weight).unflatten(1, (-1, 2))


class ProjectedHead(nn.Module):
    """Each descriptor projected to D numbers, then one matrix over those and the current shape.

    Args:
        projection: ``(K, 128, D)``.
        weight: ``(K * D + 2 * K, 2 * K)``.
        bias: ``(2 * K,)``.
    """

    sampling_points = None

    def __init__(self, projection: Tensor, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.projection: Tensor = nn.Buffer(projection.contiguous())
        self.weight: Tensor = nn.Buffer(weight.contiguous())
        self.bias: Tensor = nn.Buffer(bias.contiguous())

    def forward(self, features: Tensor, offsets: Tensor) -> Tensor:
        inputs = project(features, offsets, self.projection)
        return torch.addmm(self.bias, inputs, self.weight).unflatten(1, (-1, 2))


class InterpolatedHead(nn.Module):
    """An ``inner`` head moves the sampling points alone, and the other landmarks follow them.

    Args:
        sampling_points: ``(S,)``.
        weights: ``(K, S)``: each landmark's offset from the mean, as a weighted sum of the sampling points' offsets.
    """

    def __init__(self, sampling_points: Tensor, weights: Tensor, inner: nn.Module) -> None:
        super().__init__()
        self.sampling_points: Tensor = nn.Buffer(sampling_points)
        self.weights: Tensor = nn.Buffer(weights.contiguous())
        self.inner = inner

    @classmethod
    def of(cls, tensors: Tensors) -> "InterpolatedHead":
        """From its ``state_dict``."""
        return cls(tensors["sampling_points"], tensors["weights"], ProjectedHead(**under("inner.", tensors)))

    def forward(self, features: Tensor, offsets: Tensor) -> Tensor:
        return self.followed(self.inner(features, offsets.index_select(1, self.sampling_points)), offsets)

    def followed(self, moves: Tensor, offsets: Tensor) -> Tensor:
        """All the landmarks' moves, from the sampling points' ``(N, S, 2)``."""
        moved = (
            offsets.index_select(1, self.sampling_points) + moves
        ).mT.contiguous()  # so that it is one product, not N
        return (moved @ self.weights.T).mT - offsets


class CustomHead(nn.Module):
    """A head of the class that a user has registered under this name."""

    sampling_points = None

    def __init__(self, name: str, own: nn.Module) -> None:
        super().__init__()
        self.name, self.own = name, own

    @classmethod
    def of(cls, name: str, tensors: Tensors) -> "CustomHead":
        """From its ``state_dict``."""
        return cls(name, registered("head", name)(**under("own.", tensors)).eval())

    def forward(self, features: Tensor, offsets: Tensor) -> Tensor:
        moves = self.own(features, offsets)
        require(moves.shape[1:] == offsets.shape[1:], f"the head {self.name!r} must return (N, K, 2) moves")
        return moves


Head = LinearHead | ProjectedHead | InterpolatedHead | MLPHead | CustomHead


def project(features: Tensor, offsets: Tensor, projection: Tensor) -> Tensor:
    """``(N, K * D + 2 * K)``: the projected descriptors, then the shape."""
    count, (landmarks, _, dimensions) = features.shape[0], projection.shape
    inputs = features.new_empty(count, landmarks * (dimensions + 2))
    described, shape = inputs.split([landmarks * dimensions, landmarks * 2], 1)
    described.unflatten(1, (landmarks, dimensions)).copy_(
        torch.bmm(features.transpose(0, 1), projection).transpose(0, 1)
    )
    shape.unflatten(1, (landmarks, 2)).copy_(offsets)
    return inputs
