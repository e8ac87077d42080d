"""Heads: from ``(N, K, 128)`` descriptors and ``(N, K, 2)`` offsets from the mean shape, to ``(N, K, 2)`` moves."""

import torch
from torch import Tensor, nn


class LinearHead(nn.Module):
    """One matrix over all the descriptors. Standardisation, PCA and mixing weights are folded into it.

    Args:
        weight: ``(K * 128, 2 * K)``.
        bias: ``(2 * K,)``.
    """

    weight: Tensor
    bias: Tensor

    def __init__(self, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight.contiguous())
        self.register_buffer("bias", bias.contiguous())

    def forward(self, features: Tensor, offsets: Tensor) -> Tensor:
        return torch.addmm(self.bias, features.flatten(1), self.weight).unflatten(1, (-1, 2))


class ProjectedHead(nn.Module):
    """Each descriptor projected to D numbers, then one matrix over those and the current shape.

    Args:
        projection: ``(K, 128, D)``.
        weight: ``(K * D + 2 * K, 2 * K)``.
        bias: ``(2 * K,)``.
    """

    projection: Tensor
    weight: Tensor
    bias: Tensor

    def __init__(self, projection: Tensor, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.register_buffer("projection", projection.contiguous())
        self.register_buffer("weight", weight.contiguous())
        self.register_buffer("bias", bias.contiguous())

    def forward(self, features: Tensor, offsets: Tensor) -> Tensor:
        inputs = project(features, offsets, self.projection)
        return torch.addmm(self.bias, inputs, self.weight).unflatten(1, (-1, 2))


def project(features: Tensor, offsets: Tensor, projection: Tensor) -> Tensor:
    """``(N, K * D + 2 * K)``: the projected descriptors, then the shape."""
    count, (landmarks, _, dimensions) = len(features), projection.shape
    inputs = features.new_empty(count, landmarks * (dimensions + 2))
    described, shape = inputs.split([landmarks * dimensions, landmarks * 2], 1)
    described.unflatten(1, (landmarks, dimensions)).copy_(
        torch.bmm(features.transpose(0, 1), projection).transpose(0, 1)
    )
    shape.unflatten(1, (landmarks, 2)).copy_(offsets)
    return inputs
