"""The model: S1 proposes candidates for each landmark, then each structure classifier prunes them as whole shapes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lmk.boosting.detectors import Detectors, is_accepted
from lmk.errors import require
from lmk.features.framing import Crop
from lmk.pruning.descriptors import Hog, PyramidLbp, Scene, to_8_bits
from lmk.pruning.tree import Tree, infer, pick

MAX_CANDIDATES = 256
MAX_SPAN = 512
_MOST_CARRIED = 30.0  # or a window that S1 rejected, but kept, could never win
DEFORMATION_UNIT = 4.0  # pixels; it only sets how hard regularisation falls on the deformation beside the texture


class Candidates(NamedTuple):
    pixels: Tensor  # (N, K, C, 2) int64, in the crop
    scores: Tensor  # (N, K, C); -inf where pruned
    winners: Tensor  # (N, K), the best shape's

    def of(self, rows: slice) -> "Candidates":
        return Candidates(*(each[rows] for each in self))

    def distances(self, points: Tensor) -> Tensor:
        """``(N, K, C)`` from ``(N, K, 2)`` points; infinite where pruned."""
        return (self.pixels - points[:, :, None].float()).norm(dim=3).masked_fill(self.scores.isneginf(), torch.inf)

    def from_winners(self) -> Tensor:
        return self.distances(pick(self.pixels, self.winners))

    def within(self, radius: float) -> "Candidates":
        """Those near the best shape, however well the others score (eq. 6)."""
        return self._replace(scores=self.scores.masked_fill(self.from_winners() > radius, -torch.inf))

    def padded(self) -> Tensor:
        """``(N, K, C, 2)``: the candidates that are left, best first, then NaN."""
        scores, order = self.scores.sort(dim=2, descending=True, stable=True)
        pixels = self.pixels.gather(2, order[..., None].expand(-1, -1, -1, 2)).float()
        return pixels.masked_fill(scores.isneginf()[..., None], torch.nan)


@dataclass(frozen=True)
class Fusion:
    """NMS with sub-pixel fusion: the winner becomes the softmax mean of those within ``radius`` of it."""

    radius: float
    temperature: float

    def __post_init__(self) -> None:
        require(self.radius >= 0 and self.temperature > 0, f"{self} is out of range")

    def __call__(self, candidates: Candidates) -> Tensor:
        weights = (candidates.within(self.radius).scores / self.temperature).softmax(2)
        return (weights[..., None] * candidates.pixels).sum(2)


class Proposer(nn.Module):
    """S1: a boosted cascade for each landmark, over a square of pixels.

    Args:
        origins: ``(K, 2)``, the first pixel of each square.
        span: its side, a multiple of 16.
        keep: the most candidates for a landmark.
    """

    def __init__(self, detectors: Detectors, origins: Tensor, span: int, keep: int) -> None:
        super().__init__()
        self.detectors, self.span, self.keep = detectors, span, keep
        self.origins: Tensor = nn.Buffer(origins)

    def scan(self, scene: Scene) -> Tensor:
        """``(N, K, span²)``."""
        corners = self.origins - self.detectors.window // 2
        return self.detectors(scene.integrals, corners, (self.span, self.span)).flatten(2)

    def pixels(self, places: Tensor) -> Tensor:
        """``(…, K, C, 2)``, of ``(…, K, C)`` places in the scan."""
        return torch.stack([places % self.span, places // self.span], -1) + self.origins[:, None]

    def forward(self, scene: Scene) -> Candidates:
        """Where few survive, or none, those that got furthest make up half of ``keep``."""
        scores, places = self.scan(scene).topk(self.keep)
        stays = is_accepted(scores) | (torch.arange(self.keep, device=scores.device) < (self.keep + 1) // 2)
        return Candidates(self.pixels(places), scores.masked_fill(~stays, -torch.inf), torch.zeros_like(places[..., 0]))


class StructureClassifier(nn.Module):
    """S2 or S3: scores whole shapes by their landmarks' texture and their tree's deformation (eq. 4).

    Args:
        rest: ``(K, 2)``, the shape of no deformation, in crop pixels.
        texture: ``(K, descriptor.size)``.
        deformation: ``(K - 1, 4)``.
        carry: the weight of the last stage's scores, added to the texture's. The paper's is 0.
        radius: it keeps the candidates this near to the best shape.
    """

    def __init__(
        self,
        descriptor: PyramidLbp | Hog,
        tree: Tree,
        carry: float,
        radius: float,
        rest: Tensor,
        texture: Tensor,
        deformation: Tensor,
    ) -> None:
        super().__init__()
        self.descriptor, self.tree, self.carry, self.radius = descriptor, tree, carry, radius
        self.rest: Tensor = nn.Buffer(rest.contiguous())
        self.texture: Tensor = nn.Buffer(texture.contiguous())
        self.deformation: Tensor = nn.Buffer(deformation.contiguous())

    def positions(self, candidates: Candidates) -> Tensor:
        return (candidates.pixels - self.rest[:, None]) / DEFORMATION_UNIT

    def unary(self, described: Tensor, candidates: Candidates) -> Tensor:
        before = (candidates.scores - candidates.scores.amax(2, keepdim=True)).clamp(min=-_MOST_CARRIED)
        scores = self.descriptor.scores(described, self.texture) + self.carry * before
        return scores.masked_fill(candidates.scores.isneginf(), -torch.inf)

    def forward(self, scene: Scene, candidates: Candidates) -> Candidates:
        """The same candidates, scored by their max-marginals, and not yet pruned."""
        described = self.descriptor.describe(scene, candidates.pixels)
        unary, positions = self.unary(described, candidates), self.positions(candidates)
        winners, scores = infer(self.tree, unary, positions, self.deformation, marginals=True)
        return Candidates(candidates.pixels, scores, winners)


class Pruner(nn.Module):
    """From crops to shapes, in box units. It needs no initial shape: ``mean`` only tells how boxes frame the object."""

    def __init__(
        self,
        mean: Tensor,
        crop: Crop,
        proposer: Proposer,
        classifiers: Sequence[StructureClassifier],
        fusions: Sequence[Fusion],
    ) -> None:
        super().__init__()
        self.mean: Tensor = nn.Buffer(mean)
        self.crop, self.proposer, self.fusions = crop, proposer, list(fusions)
        self.classifiers = nn.ModuleList(classifiers)

    def __iter__(self) -> Iterator[StructureClassifier]:
        return (each for each in self.classifiers if isinstance(each, StructureClassifier))

    def steps(self, crops: Tensor) -> Iterator[tuple[Candidates, Candidates]]:
        """For each stage, the candidates that it scored, and those that it kept."""
        scene = Scene.of(to_8_bits(crops))
        kept = self.proposer(scene)
        yield kept, kept
        for classifier in self:
            scored = classifier(scene, kept)
            kept = scored.within(classifier.radius)
            yield scored, kept

    def trace(self, crops: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """The ``(N, K, 2)`` shapes of a model that ended at each stage, and the ``(N, K, C, 2)`` that it kept."""
        for fuse, (scored, kept) in zip(self.fusions, self.steps(crops), strict=True):
            yield self.crop.to_box_units(fuse(scored)), self.crop.to_box_units(kept.padded())

    def forward(self, crops: Tensor) -> Tensor:
        """``(N, K, 2)``."""
        *_, (scored, _) = self.steps(crops)
        return self.crop.to_box_units(self.fusions[-1](scored))
