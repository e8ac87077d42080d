"""The landmarks' U-Net: a heat map for each, whose hottest cells say where exactly it lies."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from lmk.errors import require
from lmk.features.framing import MAX_CROP
from lmk.features.unet import SIDE_STEP, STRIDE, UNet, cell_centres

CANDIDATES = 16  # cells; a peak has about five
_REACH = 1.2 * STRIDE  # pixels: votes that are much further apart belong to different peaks


class Maps(NamedTuple):
    logits: Tensor  # (N, K, cells): log odds of a landmark's being in a cell, against its being hidden
    features: Tensor  # (N, cells, C)
    identities: Tensor  # (N, I) logits


class Ballot(NamedTuple):
    """Lengths are in pixels, from the picture's centre."""

    places: Tensor  # (N, K, C, 2)
    shares: Tensor  # (N, K, C): each cell's probability, if the landmark can be seen
    errors: Tensor  # (N, K, C): what each expects of its own vote
    kinship: Tensor  # (N, K, C, C), from 0 to 1: whether two votes belong to one peak
    support: Tensor  # (N, K, C): the probability of each candidate's whole peak
    visibility: Tensor  # (N, K)
    identities: Tensor  # (N, I) probabilities

    def settled(self, choice: Tensor) -> tuple[Tensor, Tensor]:
        """``(N, K, 2)``: the mean vote of the peaks of ``(N, K)`` chosen candidates; and their expected errors."""
        kin = self.kinship.gather(2, choice[..., None, None].expand(-1, -1, 1, self.shares.shape[2]))[:, :, 0]
        weights = kin * (self.shares + 1e-12) / self.errors
        weights = weights / weights.sum(2, keepdim=True)
        places = (weights[:, :, None] @ self.places)[:, :, 0]
        rivals = (self.places - places[:, :, None]).square().sum(3).sqrt() * self.shares
        errors = (weights * self.errors).sum(2) + rivals.sum(2) / (self.shares.sum(2) + 1e-12)
        return places, errors


class HeatmapUNet(nn.Module):
    """Args:
    size: its pictures' height and width.
    scale: their pixels to a box unit.
    individuals: how many it tells apart.
    """

    def __init__(
        self,
        widths: Sequence[int],
        size: Sequence[int],
        scale: float,
        landmarks: int,
        individuals: int,
        learning: bool = False,
    ) -> None:
        super().__init__()
        sound = len(size) == 2 and all(side in range(SIDE_STEP, MAX_CROP + 1, SIDE_STEP) for side in size)
        require(sound and 0 < scale < math.inf, "its U-Net's sizes are out of range")
        self.size, self.scale = list(size), scale
        self.body, self.heat = UNet(widths, learning, size), nn.Conv2d(widths[0], landmarks, 1)
        self.vote_weight = nn.Parameter(torch.zeros(landmarks, widths[0], 3))
        self.vote_bias = nn.Parameter(torch.zeros(landmarks, 1, 3))
        self.identity = nn.Parameter(torch.zeros(widths[-1], individuals))
        assert self.heat.bias is not None
        nn.init.constant_(self.heat.bias, 2 - math.log(size[0] * size[1] / STRIDE**2))

    def describe(self) -> dict[str, Any]:
        return {"widths": self.body.widths, "size": self.size, "scale": self.scale}

    def forward(self, pictures: Tensor) -> Maps:
        """Of ``(N, H, W)`` pictures from 0 to 1."""
        fine, coarse = self.body(pictures)
        top, left = (side // 3 for side in coarse.shape[2:])  # a neighbour shows at the edges
        middle = coarse[:, :, top : coarse.shape[2] - top, left : coarse.shape[3] - left].mean((2, 3))
        return Maps(self.heat(fine).flatten(2), fine.flatten(2).mT, middle @ self.identity)

    def votes(self, maps: Maps, cells: Tensor) -> tuple[Tensor, Tensor]:
        """Where ``(N, K, C)`` cells put their landmarks, and their log errors. Other cells are never computed."""
        index = cells.flatten(1)[..., None].expand(-1, -1, maps.features.shape[2])
        outputs = maps.features.gather(1, index).float().unflatten(1, cells.shape[1:]) @ self.vote_weight
        outputs, (height, width) = outputs + self.vote_bias, self.size
        centres = cell_centres(cells, width // STRIDE)
        middle = torch.stack([centres.new_full([], (side - 1) / 2) for side in (width, height)])
        return centres - middle + outputs[..., :2] * STRIDE, outputs[..., 2].clamp(-4, 4)

    def candidates(self, pictures: Tensor) -> Ballot:
        maps = self(pictures)
        logits, cells = maps.logits.topk(CANDIDATES)
        total = maps.logits.log_softmax(2).amax(2, keepdim=True).neg() + logits[..., :1]  # ONNX's quickest logsumexp
        places, log_errors = self.votes(maps, cells)
        squares = places.square().sum(3, keepdim=True)
        kinship = ((2 * places @ places.mT - squares - squares.mT) / (2 * _REACH**2)).clamp(-30, 0).exp()
        shares, visibility = (logits - total).clamp(min=-30).exp(), total[..., 0].sigmoid()
        support = (kinship @ shares[..., None])[..., 0]
        return Ballot(places, shares, log_errors.exp(), kinship, support, visibility, maps.identities.softmax(1))
