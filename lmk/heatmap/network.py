"""The heat map network: at any place, each landmark's heat, and a vote for where it lies."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmk.errors import require
from lmk.features.framing import MAX_CROP, Crop
from lmk.heatmap.backbone import Backbone
from lmk.heatmap.hypercolumns import Hypercolumns
from lmk.training.run import Tensors, under

OUTPUTS = 4  # for each landmark: the heat's logit, the offset to it in radii, and that offset's log error
CANDIDATES = 8
_GRID_STEP, _MOST_CELLS = 0.8, 128  # radii; along a side
_VOTERS, _VOTING_REACH, _VOTING_ROUNDS = 7, 0.7, 2  # along a side; radii
_PLACES_AT_ONCE = 4096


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
        tensors: each source's ``mean_N`` and ``projection_N``, and those of the ``head`` once it is trained.
    """

    def __init__(self, backbone: Backbone, crop: Crop, side: int, radius: float, tensors: Tensors) -> None:
        super().__init__()
        require(side in range(16, MAX_CROP + 1, 16) and 0 < radius < math.inf, "its heat maps' sizes are out of range")
        self.backbone, self.crop, self.side, self.radius = backbone, crop, side, radius
        self.head = head_of(under("head.", tensors)) if tensors else nn.Sequential()
        for name in filter(str.isidentifier, tensors):
            self.register_buffer(name, tensors[name])

    def describe(self) -> dict[str, Any]:
        return {"extent": self.crop.extent, "size": self.crop.size, "side": self.side, "radius": self.radius}

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> "HeatmapNetwork":
        crop, backbone = Crop(description["extent"], description["size"]), Backbone(under("backbone.", tensors))
        return cls(backbone, crop, description["side"], description["radius"], tensors)

    def see(self, pixels: Tensor) -> Hypercolumns:
        return Hypercolumns.of(pixels, self.crop, self.radius, self.backbone, self.side)

    def inputs(self, seen: Hypercolumns, places: Tensor) -> Tensor:
        """``(P, D)``: the hypercolumns, projected."""
        sources, part = enumerate(seen.at(places)), self.get_buffer
        return torch.cat([(each - part(f"mean_{n}")) @ part(f"projection_{n}") for n, each in sources], 1)

    def forward(self, seen: Hypercolumns, places: Tensor) -> Tensor:
        """``(P, K, 4)``, at ``(P, 2)`` places."""
        return torch.cat([self.head(self.inputs(seen, some)) for some in places.split(_PLACES_AT_ONCE)])

    def peaks(self, seen: Hypercolumns) -> Peaks:
        """The local maxima of each landmark's heat map, each moved to where it votes."""
        cells = min(max(round(self.crop.extent / (_GRID_STEP * self.radius)), CANDIDATES), _MOST_CELLS)
        grid = _lattice(self.crop.extent / 2, cells, seen.maps[0].device)
        outputs = self(seen, grid).transpose(0, 1)
        maps = outputs[..., 0].unflatten(1, (cells, cells))
        highest = maps.masked_fill(maps < functional.max_pool2d(maps, 3, 1, 1), -torch.inf)
        logits, chosen = highest.flatten(1).topk(CANDIDATES)
        offsets = outputs[..., 1:3].gather(1, chosen[..., None].expand(-1, -1, 2))
        return Peaks(grid[chosen] + offsets * self.radius, functional.logsigmoid(logits))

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
