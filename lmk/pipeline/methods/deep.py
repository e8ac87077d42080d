"""``model=deep``: heat maps find the landmarks, priors on the shape settle them, and a cascade refines them."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from lmk.errors import require
from lmk.features.framing import Crop
from lmk.geometry import box_side, box_to_image, transform
from lmk.heatmap.network import CANDIDATES, HeatmapNetwork
from lmk.pipeline.method import ImageBatch, Method, Step
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.pruning.tree import Tree, infer, pick
from lmk.shapes import Poses, ScoredShapes, pooled
from lmk.training.run import Tensors, under

_LEAST_LOG_HEAT = -7.0  # what a landmark costs that shows nowhere
_AGREEMENT = 1.5  # radii, beyond which the cascade's point counts for ever less
_LEAST_HEAT = 0.01
_FAINT = 0.1  # the heat at which a specimen, or a landmark that was never hidden, is as likely there as not
_SHARP = 0.3  # radii: the spread of a landmark's posterior at which its median and the votes count alike
_VETO = 12  # how steeply the score falls below the least confidence
BUFFERS = "mean", "spread", "edge_weights", "cascade_shares", "error_scales", "thresholds", "least_confidence"


class DeepStages(NamedTuple):
    """In pixels."""

    peaks: Tensor  # (N, K, C, 2), the hottest first
    chosen: Tensor  # (N, K, 2): the priors' choice, after voting
    cascade: Tensor  # (N, K, 2)
    heat: Tensor  # (N, K)
    errors: Tensor  # (N, K), of the votes
    scores: Tensor  # (N,), the cascade's
    confidence: Tensor  # (N,) from 0 to 1: how clearly the heat maps show a specimen


class DeepMethod(Method):
    """Its buffers are in box units.

    Attributes:
        spread: ``(K,)``, the deviation of a Gaussian prior around each landmark's mean.
        edge_weights: ``(K - 1, 4)``, on the deformations of the tree's edges.
        cascade_shares: ``(K,)``: how much the cascade counts beside the votes.
        error_scales: ``(K,)``, which calibrate the expected errors.
        thresholds: ``(K,)``: with less heat, a landmark is hidden. It is 0 for one that never was in training.
        least_confidence: a number, below which the heat maps overrule the cascade's score.
    """

    spread: Tensor
    edge_weights: Tensor
    cascade_shares: Tensor
    error_scales: Tensor
    thresholds: Tensor
    least_confidence: Tensor
    part_type, exportable, memory_factor = "deep", False, 16

    def __init__(self, network: HeatmapNetwork, refiner: CascadeMethod, tree: Tree, tensors: Tensors) -> None:
        super().__init__()
        self.network, self.refiner, self.tree = network, refiner, tree
        for name in BUFFERS:
            self.register_buffer(name, tensors[name])

    @property
    def view(self) -> Crop:
        return self.network.crop

    def describe(self) -> dict[str, Any]:
        return {"network": self.network.describe(), "refiner": self.refiner.describe(), "edges": self.tree.edges}

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        network = HeatmapNetwork.build(description["network"], under("network.", tensors))
        refiner = CascadeMethod.build(description["refiner"], under("refiner.cascade.", tensors))
        tree, count = Tree(tuple(map(tuple, description["edges"]))), len(refiner.mean)
        shapes = [(count, 2), (count,), (count - 1, 4), (count,), (count,), (count,), ()]
        matching = [tensors[name].shape for name in BUFFERS] == shapes and len(tree.edges) == count - 1
        require(matching, "its tree does not match its landmarks")
        method = cls(network, refiner, tree, tensors)
        method.predict(
            ImageBatch([torch.zeros(1, 8, 8)]), Poses(torch.tensor([[0.0, 0, 8, 8]]))
        )  # or its layers don't fit
        return method

    def stages(self, images: ImageBatch, boxes: Tensor) -> DeepStages:
        found = [self._search(pixels) for pixels in images.crops(self.view, boxes)]
        peaks, chosen, heat, errors, focus = map(torch.stack, zip(*found, strict=True))
        to_image = box_to_image(boxes)
        peaks, chosen = transform(to_image, peaks.flatten(1, 2)).reshape(peaks.shape), transform(to_image, chosen)
        refined = self.refiner.refine(images, chosen, boxes)
        errors, confidence = errors * box_side(boxes)[:, None], self._of_shown(heat, heat) * self._of_shown(focus, heat)
        return DeepStages(peaks, chosen, refined.shapes, heat, errors, refined.scores, confidence)

    def merged(self, stages: DeepStages, boxes: Tensor) -> ScoredShapes:
        """The votes and the cascade err differently, so a mean of the two beats either. Hidden points have guesses."""
        gaps = (stages.cascade - stages.chosen).nan_to_num()
        apart, radius = gaps.norm(dim=2), self.network.radius * box_side(boxes)[:, None]
        shares = self.cascade_shares / (1 + (apart / (_AGREEMENT * radius)) ** 4)
        errors = (stages.errors + self.cascade_shares * apart / 2) / stages.heat.clamp(min=_LEAST_HEAT).sqrt()
        veto = 1 / (1 + (self.least_confidence / stages.confidence.clamp(min=1e-9)) ** _VETO)
        scores = pooled(_half_at(self._of_shown(stages.heat, stages.heat), _FAINT).minimum(veto), stages.scores)
        visibility = _half_at(stages.heat, self.thresholds.where(self.thresholds > 0, _FAINT))
        return ScoredShapes.of(stages.chosen + shares[..., None] * gaps, scores, errors * self.error_scales, visibility)

    def predict(self, images: ImageBatch, poses: Poses, scored: bool = True) -> ScoredShapes:
        stages = self.stages(images, poses.boxes)
        return self.without_hidden(self.merged(stages, poses.boxes), stages)

    def without_hidden(self, fits: ScoredShapes, stages: DeepStages) -> ScoredShapes:
        hidden = stages.heat < self.thresholds
        shapes, errors = (
            fits.shapes.masked_fill(hidden[..., None], torch.nan),
            fits.errors.masked_fill(hidden, torch.nan),
        )
        return fits._replace(shapes=shapes, errors=errors)

    def trace(self, images: ImageBatch, poses: Poses) -> Iterator[Step]:
        stages = self.stages(images, poses.boxes)
        yield stages.peaks[:, :, 0], stages.peaks
        for points in stages.chosen, self.merged(stages, poses.boxes).shapes:
            yield points, points[:, :, None]

    def candidates_by_stage(self) -> dict[str, int]:
        return {"peaks": CANDIDATES, "tree": 1, "refined": 1}

    def aligns(self) -> bool:
        return self.refiner.aligns()

    def _of_shown(self, values: Tensor, heat: Tensor) -> Tensor:
        """``(N,)``: the mean of ``(N, K)`` values, without the hidden landmarks'."""
        shown = heat >= self.thresholds
        return (values * shown).sum(1) / shown.sum(1).clamp(min=1)

    def _search(self, pixels: Tensor) -> tuple[Tensor, ...]:
        """The mean shape is a candidate too, so that a hidden landmark need not drag its neighbours to a false peak."""
        seen = self.network.see(pixels)
        (peaks, log_heat), hottest, focus = self.network.candidates(seen)
        places = torch.cat([peaks, self.mean[:, None]], 1)
        unary = torch.nn.functional.pad(log_heat, [0, 1], value=-torch.inf).clamp(min=_LEAST_LOG_HEAT)
        unary = unary - ((places - self.mean[:, None]).norm(dim=2) / self.spread[:, None]).square() / 2
        choice = infer(self.tree, unary[None], places[None], self.edge_weights, False).choice
        chosen = pick(places[None], choice)[0]
        if self.network.prior is None:  # in the files of formats 1 and 2
            return peaks, *self.network.vote(seen, chosen), focus
        medians, spreads = self.network.prior(*hottest, chosen)
        votes = self.network.vote(seen, medians)  # more precise, but they slide to the nearest peak
        shares = 1 / (1 + (spreads / (_SHARP * self.network.radius)) ** 2)
        return peaks, medians.lerp(votes.places, shares[:, None]), votes.heat, votes.errors.hypot(spreads), focus


def _half_at(heat: Tensor, threshold: Tensor | float) -> Tensor:
    """The heat with its odds scaled, so that the threshold becomes 0.5."""
    return heat * (1 - threshold) / (heat * (1 - threshold) + (1 - heat) * threshold)
