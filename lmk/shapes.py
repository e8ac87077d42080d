"""What passes between a model's parts: a locator gives poses, and a method makes scored shapes of them."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.geometry import affine, box_centre, box_side, boxes_at, roll_of, scale_of, transform, turned, with_mirror

_SUREST = 1e-6  # from 0 or 1, so that a logit stays finite


@dataclass(frozen=True)
class Poses:
    """Where N instances lie. A NaN box holds none.

    Attributes:
        boxes: ``(N, 4)``, which give each one's centre and size.
        rolls: ``(N,)`` radians, clockwise on a screen. None if all are upright.
        mirrored: ``(N,)``: whether it is flipped from top to bottom before it is rolled. None if none can be.
        scores: ``(N,)`` from 0 to 1: how sure the locator is. None if it does not say.
    """

    boxes: Tensor
    rolls: Tensor | None = None
    mirrored: Tensor | None = None
    scores: Tensor | None = None

    @classmethod
    def of(cls, maps: Tensor, aspect: float = 1.0, mirrored: Tensor | None = None) -> "Poses":
        """From ``(N, 2, 3)`` similarities, which take box units to pixels."""
        return cls(boxes_at(maps, aspect), roll_of(maps), mirrored)

    def maps(self) -> Tensor:
        """``(N, 2, 3)``, from box units to pixels."""
        sides, centres, rolls = box_side(self.boxes), box_centre(self.boxes), self.rolls
        maps = affine(sides, centres) if rolls is None else turned(rolls, sides, centres)
        return maps if self.mirrored is None else with_mirror(maps, self.mirrored)

    def each(self, change: Callable[[Tensor], Tensor]) -> "Poses":
        return Poses(**{name: change(field) for name, field in vars(self).items() if field is not None})

    def __getitem__(self, rows: Tensor | slice | int) -> "Poses":
        return self.each(lambda field: field[rows])


class ScoredShapes(NamedTuple):
    """What a method makes of N instances. An estimate that it lacks is NaN.

    Attributes:
        shapes: ``(N, K, 2)``. A point that it does not place is NaN.
        scores: ``(N,)`` from 0 to 1: is the object there?
        errors: ``(N, K)``: how far each point is likely to be off, in the unit of the shapes.
        visibility: ``(N, K)`` from 0 to 1: can the point be seen?
        identities: ``(N, I)``: the probability of being each of the individuals that the method tells apart.
    """

    shapes: Tensor
    scores: Tensor
    errors: Tensor
    visibility: Tensor
    identities: Tensor

    @classmethod
    def of(
        cls,
        shapes: Tensor,
        scores: Tensor | None = None,
        errors: Tensor | None = None,
        visibility: Tensor | None = None,
        individuals: int = 0,
    ) -> "ScoredShapes":
        """With NaN for the estimates that are left out."""
        given = (scores, 1), (errors, 2), (visibility, 2)
        estimates = [shapes.new_full(shapes.shape[:n], torch.nan) if x is None else x for x, n in given]
        return cls(shapes, *estimates, shapes.new_full([shapes.shape[0], individuals], torch.nan))  # type: ignore[call-arg]

    @classmethod
    def joined(cls, parts: Iterable["ScoredShapes"]) -> "ScoredShapes":
        return cls(*(fields[0] if len(fields) == 1 else torch.cat(fields) for fields in zip(*parts, strict=True)))

    def each(self, change: Callable[[Tensor], Tensor]) -> "ScoredShapes":
        return ScoredShapes(*map(change, self))

    def mapped(self, maps: Tensor) -> "ScoredShapes":
        """By ``(N, 2, 3)`` similarities."""
        return self._replace(shapes=transform(maps, self.shapes), errors=self.errors * scale_of(maps)[:, None])

    def where(self, chosen: Tensor, others: "ScoredShapes") -> "ScoredShapes":
        """Its own rows where ``(N,)`` is true, and else the others'."""
        pairs = zip(self, others, strict=True)
        return ScoredShapes(*(own.where(chosen.view(-1, *[1] * (own.ndim - 1)), other) for own, other in pairs))

    def merits(self) -> Tensor:
        """``(N,)``, to choose among fits of one instance: the score or, failing that, a small expected error."""
        return torch.where(self.scores.isnan(), -self.errors.nanmean(1), self.scores).nan_to_num(-1e30)


def pooled(scores: Tensor, others: Tensor) -> Tensor:
    """Two opinions as one, by the mean of their logits. NaN is no opinion.

    >>> pooled(torch.tensor([0.9, 0.9]), torch.tensor([0.1, torch.nan]))
    tensor([0.5000, 0.9000])
    """
    return torch.stack([scores, others]).logit(_SUREST).nanmean(0).sigmoid()
