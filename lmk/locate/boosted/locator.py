"""The model: one boosted cascade, run over a photo at every scale."""

from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional

from lmk.boosting.detectors import Detectors, is_accepted
from lmk.errors import require
from lmk.features.constants import WHITE
from lmk.geometry import affine
from lmk.locate.boosted.pyramid import MOST_WINDOWS, SAME_PLACE, levels, promising
from lmk.locate.locator import Room
from lmk.locate.scanning import Proposals, Scanner
from lmk.training.run import Tensors, under


class BoostedLocator(Scanner):
    """One cascade of ``detectors``, in whose window a box has this ``side``."""

    part_type, fixed_framing = "boosted", True

    def __init__(self, detectors: Detectors, side: float, aspect: float) -> None:
        super().__init__(side, aspect)
        sound = detectors.window % 2 == 1 and detectors.window >= 9 and side <= detectors.window
        require(sound, "the locator's sizes are out of range")
        self.detectors = detectors

    def describe(self) -> dict[str, Any]:
        sizes = {"window": self.detectors.window, "levels": self.detectors.levels}
        return {**sizes, "side": self.side, "aspect": self.aspect}

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        detectors = Detectors(description["window"], description["levels"], **under("detectors.", tensors))
        detectors.check()
        require(len(detectors.features) == 1, "its locator is not one cascade")
        return cls(detectors, description["side"], description["aspect"])

    def scan(self, pictures: Tensor, room: Room | None) -> Proposals:
        """A window in an odd row counts only next to a promising one. That nearly halves a kernel's work."""
        parts = [Proposals.none(len(pictures), pictures.device)]
        for level in levels(pictures.float() * (255 / WHITE), self.detectors.window):
            scores = level.scan(self.detectors)
            hopes, accepted = functional.pad(scores >= promising(self.detectors), [0, 0, 1, 1]), is_accepted(scores)
            accepted[:, 1::2] &= (hopes[:, :-2] | hopes[:, 2:])[:, 1::2]
            ranked = scores.masked_fill(~accepted, -torch.inf).flatten(1).sort(dim=1, descending=True, stable=True)
            best, places = (each[:, :MOST_WINDOWS] for each in ranked)
            centres = level.centres(places // level.columns, places % level.columns).flatten(0, 1)
            poses = affine(torch.full_like(centres[:, 0], self.side * level.scale), centres)
            parts.append(Proposals(poses.unflatten(0, best.shape), best))
        return Proposals.joined(parts).distinct(SAME_PLACE, room)
