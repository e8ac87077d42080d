"""The heat map network: at any place, each landmark's heat, and a vote for where it lies."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmk.errors import require
from lmk.features.crops import pyramid
from lmk.features.framing import MAX_CROP, MAX_LEVEL, Crop
from lmk.heatmap.backbone import Backbone
from lmk.heatmap.context import Context, focus
from lmk.heatmap.hypercolumns import Hypercolumns, sampled
from lmk.heatmap.pretrained import normalised
from lmk.heatmap.shape_prior import ShapePrior
from lmk.heatmap.transformer import Transformer
from lmk.training.run import Tensors, under

OUTPUTS = 4  # for each landmark: the heat's logit, the offset to it in radii, and that offset's log error
CANDIDATES = 8
_GRID_STEP, _MOST_CELLS = 0.8, 128  # radii; along a side
_VOTERS, _VOTING_REACH, _VOTING_ROUNDS = 7, 0.7, 2  # along a side; radii
_PLACES_AT_ONCE = 4096
_HOTTEST = 64
_OWN_WEIGHT, _CONTEXT_WEIGHT = 0.8, 1.2  # on the two logarithms of a place's heat


class Peaks(NamedTuple):
    places: Tensor  # (K, C, 2), best first
    log_heat: Tensor  # (K, C)


class Votes(NamedTuple):
    places: Tensor  # (K, 2)
    heat: Tensor  # (K,), from 0 to 1
    errors: Tensor  # (K,)


class HeatmapNetwork(nn.Module):
    """Lengths are in box units.

    Args:
        side: of the backbone's input, in pixels.
        radius: of a landmark's peak.
        tensors: each source's ``mean_N`` and ``projection_N``, and those of each part that it has so far.
    """

    def __init__(self, backbone: Backbone, crop: Crop, side: int, radius: float, tensors: Tensors) -> None:
        super().__init__()
        require(side in range(16, MAX_CROP + 1, 16) and 0 < radius < math.inf, "its heat maps' sizes are out of range")
        self.backbone, self.crop, self.side, self.radius = backbone, crop, side, radius
        self.head = head_of(own) if (own := under("head.", tensors)) else nn.Sequential()
        self.transformer = Transformer(own) if (own := under("transformer.", tensors)) else None
        self.context = Context(own) if (own := under("context.", tensors)) else None
        self.prior = ShapePrior(own) if (own := under("prior.", tensors)) else None
        for name in filter(str.isidentifier, tensors):
            self.register_buffer(name, tensors[name])

    def describe(self) -> dict[str, Any]:
        return {"extent": self.crop.extent, "size": self.crop.size, "side": self.side, "radius": self.radius}

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> "HeatmapNetwork":
        crop, backbone = Crop(description["extent"], description["size"]), Backbone(under("backbone.", tensors))
        return cls(backbone, crop, description["side"], description["radius"], tensors)

    def see(self, pixels: Tensor) -> Hypercolumns:
        """Of a ``(size, size)`` int16 crop."""
        levels, maps = pyramid(pixels[None], MAX_LEVEL + 1), self.backbone(normalised(pixels, self.side))
        tokens = None if self.transformer is None else self._projected(self.transformer(pixels), "tokens").float()
        return Hypercolumns(self.crop, self.radius, levels, [each.float() for each in maps], tokens)

    def inputs(self, seen: Hypercolumns, places: Tensor) -> Tensor:
        """``(P, D)``: the hypercolumns, projected."""
        sources = [self._projected(each, number) for number, each in enumerate(seen.at(places))]
        if seen.tokens is not None:
            sources.append(sampled(seen.tokens.permute(2, 0, 1), places * (2 / self.crop.extent)))
        return torch.cat(sources, 1)

    def _projected(self, values: Tensor, source: int | str) -> Tensor:
        return (values - self.get_buffer(f"mean_{source}")) @ self.get_buffer(f"projection_{source}")

    def forward(self, seen: Hypercolumns, places: Tensor) -> Tensor:
        """``(P, K, 4)``, at ``(P, 2)`` places."""
        return torch.cat([self.head(self.inputs(seen, some)) for some in places.split(_PLACES_AT_ONCE)])

    def candidates(self, seen: Hypercolumns) -> tuple[Peaks, Peaks, Tensor]:
        """Each heat map's local maxima and its hottest places, moved to where they vote, and the context's focus."""
        cells = min(max(round(self.crop.extent / (_GRID_STEP * self.radius)), CANDIDATES), _MOST_CELLS)
        grid = _lattice(self.crop.extent / 2, cells, seen.maps[0].device)
        outputs = self(seen, grid).transpose(0, 1)
        log_heat, sharpness = functional.logsigmoid(outputs[..., 0]), outputs.new_ones(len(outputs))
        if self.context is not None and seen.tokens is not None:
            coarse = self.context(seen.tokens[None])[0]
            logits, sharpness = sampled(coarse, grid * (2 / self.crop.extent), "bicubic").T, focus(coarse)
            log_heat = _OWN_WEIGHT * log_heat + _CONTEXT_WEIGHT * (logits - logits.amax(1, keepdim=True))
        highest = functional.max_pool2d(log_heat.unflatten(1, (cells, cells)), 3, 1, 1).flatten(1)

        def best(log_heat: Tensor, count: int) -> Peaks:
            log_heat, chosen = log_heat.topk(count)
            offsets = outputs[..., 1:3].gather(1, chosen[..., None].expand(-1, -1, 2))
            return Peaks(grid[chosen] + offsets * self.radius, log_heat)

        maxima = log_heat.masked_fill(log_heat < highest, -torch.inf)
        return best(maxima, CANDIDATES), best(log_heat, _HOTTEST), sharpness

    def vote(self, seen: Hypercolumns, places: Tensor) -> Votes:
        """Regression voting: the places around each of ``(K, 2)`` say where it is, the surer ones louder."""
        around = _lattice(_VOTING_REACH * self.radius, _VOTERS, places.device)
        trunk, weight = self.head[:4], self.head.get_parameter("4.weight")
        last, bias = weight.unflatten(0, (-1, OUTPUTS)), self.head.get_parameter("4.bias").view(-1, 1, OUTPUTS)
        for _ in range(_VOTING_ROUNDS):
            voters = places[:, None] + around
            hidden = trunk(self.inputs(seen, voters.flatten(0, 1))).unflatten(0, voters.shape[:2])
            outputs = hidden @ last.mT + bias  # each landmark's own alone
            shares = (functional.logsigmoid(outputs[..., 0]) - 2 * outputs[..., 3]).softmax(1)
            places = ((voters + outputs[..., 1:3] * self.radius) * shares[..., None]).sum(1)
        errors = (outputs[..., 3].exp() * shares).sum(1) * self.radius
        return Votes(places, outputs[..., 0].amax(1).sigmoid(), errors)


def head_of(tensors: Tensors) -> nn.Sequential:
    """From its ``state_dict``: a multi-layer perceptron from ``(P, D)`` to ``(P, K, 4)``."""
    sizes = (tensors[f"{layer}.weight"].shape for layer in (0, 2, 4))
    first, second, last = (nn.Linear(inputs, outputs, device="meta") for outputs, inputs in sizes)
    head = nn.Sequential(first, nn.GELU(), second, nn.GELU(), last, nn.Unflatten(1, (-1, OUTPUTS)))
    head.load_state_dict(tensors, assign=True)
    return head.requires_grad_(False)


def _lattice(reach: float, count: int, device: torch.device) -> Tensor:
    steps = torch.linspace(-reach, reach, count, device=device)
    return torch.stack(torch.meshgrid(steps, steps, indexing="xy"), 2).flatten(0, 1)
