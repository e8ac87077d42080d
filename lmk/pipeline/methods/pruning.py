"""Shape space pruning as a ``Method``."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any, Self

from torch import Tensor

from lmk.boosting.detectors import Detectors
from lmk.errors import require
from lmk.features.framing import Crop
from lmk.geometry import transform
from lmk.parts.part import Entry
from lmk.pipeline.method import ImageBatch, Method, Step
from lmk.pruning.descriptors import Hog, PyramidLbp
from lmk.pruning.pruner import MAX_CANDIDATES, MAX_SPAN, Fusion, Proposer, Pruner, StructureClassifier
from lmk.pruning.tree import Tree
from lmk.shapes import Poses, ScoredShapes
from lmk.training.run import Tensors, under


class PruningMethod(Method):
    part_type, prunes, exportable, memory_factor = "pruner", True, False, 4
    never_waits = True

    def __init__(self, pruner: Pruner) -> None:
        super().__init__()
        self.pruner = pruner

    @property
    def mean(self) -> Tensor:  # type: ignore[override]
        return self.pruner.mean

    @property
    def view(self) -> Crop:
        return self.pruner.crop

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        return cls(_build_pruner(description, tensors, Crop(**description["crop"])))

    def entries(self) -> Iterator[Entry]:
        yield {"type": self.part_type, **_describe_pruner(self.pruner)}, self.pruner.state_dict()

    def predict(self, images: ImageBatch, poses: Poses, scored: bool = True) -> ScoredShapes:
        return ScoredShapes.of(transform(poses.maps(), self.pruner(images.crops(self.view, poses.boxes))))

    def trace(self, images: ImageBatch, poses: Poses) -> Iterator[Step]:
        to_image = poses.maps()
        for shapes, candidates in self.pruner.trace(images.crops(self.view, poses.boxes)):
            yield transform(to_image, shapes), transform(to_image, candidates.flatten(1, 2)).reshape(candidates.shape)

    def candidates_by_stage(self) -> dict[str, int]:
        return {f"s{number + 1}": self.pruner.proposer.keep for number in range(len(self.pruner.fusions))}


def _describe_pruner(pruner: Pruner) -> dict[str, Any]:
    proposer = pruner.proposer
    classifiers = [
        {
            "descriptor": "hog" if isinstance(each.descriptor, Hog) else "lbp",
            **asdict(each.descriptor),
            "edges": each.tree.edges,
            "carry": each.carry,
            "radius": each.radius,
        }
        for each in pruner
    ]
    return {
        "crop": asdict(pruner.crop),
        "window": proposer.detectors.window,
        "levels": proposer.detectors.levels,
        "span": proposer.span,
        "keep": proposer.keep,
        "classifiers": classifiers,
        "fusions": list(map(asdict, pruner.fusions)),
    }


def _build_pruner(structure: dict[str, Any], tensors: Tensors, crop: Crop) -> Pruner:
    detectors = Detectors(structure["window"], structure["levels"], **under("proposer.detectors.", tensors))
    detectors.check()
    mean, origins, span, keep = tensors["mean"], tensors["proposer.origins"], structure["span"], structure["keep"]
    whole = isinstance(span, int) and isinstance(keep, int)
    require(
        whole and span in range(16, MAX_SPAN + 1, 16) and 1 <= keep <= MAX_CANDIDATES, "S1's sizes are out of range"
    )
    require(origins.shape == mean.shape and len(detectors.features) == len(mean), "S1 does not match its scheme")
    first = detectors.window // 2
    last = crop.size + 1 - span - detectors.window + first
    require(((origins >= first) & (origins <= last)).all(), "S1's windows leave the crop")

    classifiers = []
    for number, entry in enumerate(structure["classifiers"]):
        require(entry["descriptor"] in ("hog", "lbp") and entry["radius"] >= 0, "a stage is of an unknown kind")
        descriptor = Hog(tuple(entry["patches"])) if entry["descriptor"] == "hog" else PyramidLbp()
        tree = Tree(tuple((child, parent) for child, parent in entry["edges"]))
        each = StructureClassifier(
            descriptor, tree, float(entry["carry"]), entry["radius"], **under(f"classifiers.{number}.", tensors)
        )
        shapes = [mean.shape, (len(mean), descriptor.size), (len(mean) - 1, 4)]
        matches = [tensor.shape for tensor in each.buffers()] == shapes and len(tree.edges) == len(mean) - 1
        require(matches, "a stage's weights do not match its scheme")
        classifiers.append(each)
    fusions = [Fusion(**entry) for entry in structure["fusions"]]
    require(len(fusions) == len(classifiers) + 1, "a stage has no fusion")
    return Pruner(mean, crop, Proposer(detectors, origins, span, keep), classifiers, fusions)
