"""``model=unet``, as the pipeline sees it."""

from collections.abc import Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from lmk.errors import require
from lmk.features.framing import Crop
from lmk.heatmap.unet.network import HeatmapUNet
from lmk.pipeline.method import ImageBatch, Method
from lmk.pipeline.methods.unet_reader import UNetReader
from lmk.pipeline.migrations import with_edge_slopes
from lmk.pruning.tree import Tree
from lmk.shapes import Poses, ScoredShapes
from lmk.training.run import Tensors


class UNetMethod(Method):
    part_type, memory_factor, colour, never_waits = "unet", 8, False, True
    guesses_hidden = True

    def __init__(self, reader: UNetReader, mean: Tensor, individuals: Sequence[str]) -> None:
        super().__init__()
        self.reader, self.individuals = reader, tuple(map(str, individuals))
        self.mean: Tensor = nn.Buffer(mean)

    @property
    def view(self) -> Crop:
        return self.reader.crop

    def describe(self) -> dict[str, Any]:
        own = {"edges": self.reader.tree.edges, "oriented": self.reader.oriented, "shown": self.reader.shown}
        return self.reader.network.describe() | own | {"individuals": self.individuals}

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        tree, names = Tree(tuple(map(tuple, description["edges"]))), description["individuals"]
        count, shown = len(tree.edges) + 1, description["shown"]
        require(shown in range(1, count + 1), "its count of visible points is out of range")
        with torch.device("meta"):
            network = HeatmapUNet(description["widths"], description["size"], description["scale"], count, len(names))
            method = cls(UNetReader(network, tree, description["oriented"], shown), torch.empty(count, 2), names)
        method.load_state_dict(with_edge_slopes(tensors), assign=True)
        return method.requires_grad_(False)

    def takes(self, poses: Poses) -> bool:
        return poses.mirrored is None and (self.reader.oriented or poses.rolls is None)

    def predict(self, images: ImageBatch, poses: Poses, scored: bool = True) -> ScoredShapes:
        return self.reader(images.crops(self.view, poses.boxes), poses.maps())

    def candidates_by_stage(self) -> dict[str, int]:
        return {"tree": 1}
