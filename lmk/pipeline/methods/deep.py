"""``model=deep``: heat maps find the landmarks, the tree chooses among their peaks, and a cascade refines them."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from lmk.errors import require
from lmk.features.framing import Crop
from lmk.geometry import box_side, box_to_image, transform
from lmk.heatmap.network import CANDIDATES, HeatmapNetwork
from lmk.pipeline.method import ImageBatch, Method
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.pruning.tree import Tree, infer, pick
from lmk.regression.cascade import ScoredShapes
from lmk.training.run import Tensors, under

_LEAST_LOG_HEAT = -7.0  # what a landmark costs that shows nowhere
_AGREEMENT = 1.5  # radii, beyond which the cascade's point counts for ever less
_LEAST_HEAT = 0.01
BUFFERS = "mean", "spread", "edge_weights", "cascade_shares", "error_scales", "thresholds"


class DeepStages(NamedTuple):
    """In pixels."""

    peaks: Tensor  # (N, K, C, 2), the hottest first
    chosen: Tensor  # (N, K, 2): the tree's choice, after voting
    cascade: Tensor  # (N, K, 2)
    heat: Tensor  # (N, K)
    errors: Tensor  # (N, K), of the votes


class DeepMethod(Method):
    """Its buffers are in box units.

    Attributes:
        spread: ``(K,)``, the deviation of a Gaussian prior around each landmark's mean.
        edge_weights: ``(K - 1, 4)``, on the deformations of the tree's edges.
        cascade_shares: ``(K,)``: how much the cascade counts beside the votes.
        error_scales: ``(K,)``, which calibrate the expected errors.
        thresholds: ``(K,)``: with less heat, a landmark is hidden. It is 0 for one that never was in training.
    """

    spread: Tensor
    edge_weights: Tensor
    cascade_shares: Tensor
    error_scales: Tensor
    thresholds: Tensor
    exportable, memory_factor = False, 16

    def __init__(self, network: HeatmapNetwork, refiner: CascadeMethod, tree: Tree, tensors: Tensors) -> None:
        super().__init__()
        self.network, self.refiner, self.tree = network, refiner, tree
        for name in BUFFERS:
            self.register_buffer(name, tensors[name])

    @property
    def crop(self) -> Crop:
        return self.network.crop

    def describe(self) -> dict[str, Any]:
        return {"network": self.network.describe(), "refiner": self.refiner.describe(), "edges": self.tree.edges}

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        network = HeatmapNetwork.build(description["network"], under("network.", tensors))
        refiner = CascadeMethod.build(description["refiner"], under("refiner.", tensors))
        tree, count = Tree(tuple(map(tuple, description["edges"]))), len(refiner.mean)
        shapes = [(count, 2), (count,), (count - 1, 4), (count,), (count,), (count,)]
        matching = [tensors[name].shape for name in BUFFERS] == shapes and len(tree.edges) == count - 1
        require(matching, "its tree does not match its landmarks")
        method = cls(network, refiner, tree, tensors)
        method.predict(ImageBatch([torch.zeros(1, 8, 8)]), torch.tensor([[0.0, 0, 8, 8]]))  # or its layers don't fit
        return method

    def stages(self, images: ImageBatch, boxes: Tensor) -> DeepStages:
        found = [self._search(pixels) for pixels in images.crops(self.crop, boxes)]
        peaks, chosen, heat, errors = map(torch.stack, zip(*found, strict=True))
        to_image = box_to_image(boxes)
        peaks, chosen = transform(to_image, peaks.flatten(1, 2)).reshape(peaks.shape), transform(to_image, chosen)
        refined = self.refiner.refine(images, chosen, boxes, scored=False).shapes
        return DeepStages(peaks, chosen, refined, heat, errors * box_side(boxes)[:, None])

    def merged(self, stages: DeepStages, boxes: Tensor) -> ScoredShapes:
        """The votes and the cascade err differently, so a mean of the two beats either. Hidden points have guesses."""
        gaps = (stages.cascade - stages.chosen).nan_to_num()
        apart, radius = gaps.norm(dim=2), self.network.radius * box_side(boxes)[:, None]
        shares = self.cascade_shares / (1 + (apart / (_AGREEMENT * radius)) ** 4)
        errors = (stages.errors + self.cascade_shares * apart / 2) / stages.heat.clamp(min=_LEAST_HEAT).sqrt()
        shown = stages.heat >= self.thresholds
        scores = (stages.heat * shown).sum(1) / shown.sum(1).clamp(min=1)
        return ScoredShapes(stages.chosen + shares[..., None] * gaps, scores, errors * self.error_scales)

    def predict(self, images: ImageBatch, boxes: Tensor, scored: bool = True) -> ScoredShapes:
        stages = self.stages(images, boxes)
        (shapes, scores, errors), hidden = self.merged(stages, boxes), stages.heat < self.thresholds
        return ScoredShapes(shapes.where(~hidden[..., None], torch.nan), scores, errors.where(~hidden, torch.nan))

    def trace(self, images: ImageBatch, boxes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        stages = self.stages(images, boxes)
        yield stages.peaks[:, :, 0], stages.peaks
        for points in stages.chosen, self.merged(stages, boxes).shapes:
            yield points, points[:, :, None]

    def candidates_by_stage(self) -> dict[str, int]:
        return {"peaks": CANDIDATES, "tree": 1, "refined": 1}

    def aligns(self) -> bool:
        return self.refiner.aligns()

    def poses(self, points: Tensor, boxes: Tensor, rolls: Tensor | None = None) -> Tensor:
        """A hidden landmark counts as lying at its usual place among the others."""
        usual, shown = self.mean * box_side(boxes)[:, None, None], points.isfinite()
        guessed = usual + (points - usual).nanmean(1, keepdim=True)
        return super().poses(points.where(shown, guessed), boxes, rolls)

    def _search(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """The mean shape is a candidate too, so that a hidden landmark need not drag its neighbours to a false peak."""
        seen = self.network.see(pixels)
        peaks, log_heat = self.network.peaks(seen)
        places = torch.cat([peaks, self.mean[:, None]], 1)
        unary = torch.nn.functional.pad(log_heat, [0, 1], value=-torch.inf).clamp(min=_LEAST_LOG_HEAT)
        unary = unary - ((places - self.mean[:, None]).norm(dim=2) / self.spread[:, None]).square() / 2
        choice = infer(self.tree, unary[None], places[None], self.edge_weights, False).choice
        return peaks, *self.network.vote(seen, pick(places[None], choice)[0])
