"""A descriptor, a head and a data set, added to lmk from outside it."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

import lmk


@lmk.register("descriptor", "pixels")
def pixels(patches: Tensor) -> Tensor:
    """From ``(N, K, 32, 32)`` greys to ``(N, K, 64)``: a blurred copy, less its mean."""
    small = functional.avg_pool2d(patches, 4).flatten(2)
    return functional.normalize(small - small.mean(2, keepdim=True), dim=2, eps=0.1)


@lmk.register("head", "ridge")
class Ridge(nn.Module):
    """It is rebuilt from its ``state_dict``, whose entries it takes by name."""

    weight: Tensor

    def __init__(self, weight: Tensor) -> None:
        super().__init__()
        self.register_buffer("weight", weight)

    @classmethod
    def fit(cls, features: Tensor, offsets: Tensor, moves: Tensor) -> "Ridge":
        inputs = features.flatten(1)
        gram = inputs.T @ inputs + 5 * torch.eye(inputs.shape[1], device=inputs.device)
        return cls(torch.linalg.solve(gram, inputs.T @ moves.flatten(1)))

    def forward(self, features: Tensor, offsets: Tensor) -> Tensor:
        return (features.flatten(1) @ self.weight).unflatten(1, (-1, 2))


@lmk.register("data", "spots")
@dataclass(frozen=True)
class Spots(lmk.DataSet):
    """Three bright spots that wander. ``conf/data/spots.yaml`` gives the fields their values."""

    count: int

    def training_split(self) -> lmk.Annotations:
        return self._drawn(seed=0)

    def test_splits(self) -> dict[str, lmk.Annotations]:
        return {"test": self._drawn(seed=1)}

    def _drawn(self, seed: int) -> lmk.Annotations:
        points = np.random.default_rng(seed).normal([[25, 30], [70, 30], [48, 70]], 3, (self.count, 3, 2))
        places = np.moveaxis(np.indices((96, 96))[::-1], 0, 2)[:, :, None]
        images = [np.exp(-np.square(places - shape).sum(3) / 50).sum(2) for shape in points]
        return lmk.Annotations(images, points, scheme=lmk.Scheme(["left", "right", "bottom"]))
