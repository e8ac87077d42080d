"""What is known of a set of landmarks."""

import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lmk_runtime.errors import LmkError, require
from lmk_runtime.measurements import Definition, checked, renumbered


class Curve(NamedTuple):
    """Semilandmarks: points that stand for a line, and may slide along it.

    Args:
        points: its own, in order.
        start: the landmark from which it runs. Without one, its first point is its end, and does not slide.
        end: likewise.
    """

    name: str
    points: Sequence[int]
    start: int | None = None
    end: int | None = None

    @property
    def chain(self) -> list[int]:
        """From one fixed end to the other. Those between slide."""
        return [index for index in (self.start, *self.points, self.end) if index is not None]

    def renumbered(self, numbers: Mapping[int, int] | Sequence[int]) -> "Curve":
        start, end = (None if index is None else numbers[index] for index in (self.start, self.end))
        return Curve(self.name, [numbers[index] for index in self.points], start, end)


@dataclass(frozen=True)
class Scheme:
    """Landmarks' names and, optionally, how they relate. Indices start at 0.

    Args:
        names: one for each landmark, all different.
        mirror_pairs: those that swap in a mirror; the rest lie on the midline. Training mirrors only if there are some.
        outlines: chains to draw as lines.
        distances: normalisers of the error, by name: the distance between the centres of two groups of landmarks. The
            first is the default.
        curves: which of the points are semilandmarks, and between which landmarks they run.
        measurements: distances, angles, ratios and areas by name, as ``{"length": {"distance": [0, 2]}}``.

    >>> Scheme(["left", "tip", "right"], mirror_pairs=[(0, 2)]).mirror_order()
    [2, 1, 0]
    """

    names: Sequence[str]
    mirror_pairs: Sequence[Sequence[int]] = field(default=(), kw_only=True)
    outlines: Sequence[Sequence[int]] = field(default=(), kw_only=True)
    distances: Mapping[str, Sequence[Sequence[int]]] = field(default_factory=dict, kw_only=True, hash=False)
    curves: Sequence[Curve] = field(default=(), kw_only=True)
    measurements: Mapping[str, Definition] = field(default_factory=dict, kw_only=True, hash=False)

    def __post_init__(self) -> None:
        try:
            require(not isinstance(self.names, str), "scheme: names is a list, with one for each landmark")
            object.__setattr__(self, "names", tuple(map(str, self.names)))
            object.__setattr__(self, "mirror_pairs", self._groups(self.mirror_pairs))
            object.__setattr__(self, "outlines", self._groups(self.outlines))
            object.__setattr__(self, "distances", {name: self._groups(ends) for name, ends in self.distances.items()})
            object.__setattr__(self, "curves", tuple(self._curve(*each) for each in self.curves))
            object.__setattr__(self, "measurements", checked(self.measurements, self.names))
        except (TypeError, AttributeError) as error:
            raise LmkError(f"scheme: give a list of names, and lists of lists of indices ({error})") from error
        require(self.names, "scheme: name at least one landmark")
        name, uses = Counter(self.names).most_common(1)[0]
        require(uses == 1, f"scheme: {uses} landmarks are named {name!r}; give each its own name")
        paired = [index for pair in self.mirror_pairs for index in pair]
        require(
            all(len(pair) == 2 for pair in self.mirror_pairs) and len(set(paired)) == len(paired),
            "scheme: each mirror pair is two different landmarks, and a landmark is in one pair at most",
        )
        for name, ends in self.distances.items():
            require(len(ends) == 2 and all(ends), f"scheme: the distance {name!r} needs two groups of landmarks")
        own = Counter(index for curve in self.curves for index in curve.points)
        require(len({curve.name for curve in self.curves}) == len(self.curves), "scheme: give each curve its own name")
        for curve in self.curves:
            require(
                curve.points and all(own[index] == 1 for index in curve.points) and not own.keys() & set(curve[2:]),
                f"scheme: the curve {curve.name!r} needs points of its own, and ends that are on no curve",
            )

    def _curve(self, name: str, points: Sequence[int], start: int | None = None, end: int | None = None) -> Curve:
        ends = [None if index is None else self._groups([[index]])[0][0] for index in (start, end)]
        return Curve(str(name), self._groups([points])[0], *ends)

    def _groups(self, groups: Sequence[Sequence[int]]) -> tuple[tuple[int, ...], ...]:
        checked = tuple(tuple(map(operator.index, group)) for group in groups)
        for group in checked:
            require(all(0 <= index < len(self) for index in group), f"scheme: {group} is not in 0 to {len(self) - 1}")
        return checked

    def __len__(self) -> int:
        return len(self.names)

    @classmethod
    def numbered(cls, count: int) -> "Scheme":
        """Of landmarks of which only the count is known."""
        return cls([str(index) for index in range(count)])

    @property
    def is_numbered(self) -> bool:
        """Whether the names only count, from 0 or from 1."""
        return any(self.names == tuple(map(str, range(first, first + len(self)))) for first in (0, 1))

    @property
    def fixed(self) -> list[int]:
        """The landmarks that are no curve's own points."""
        return sorted(set(range(len(self))).difference(*(curve.points for curve in self.curves)))

    @property
    def sliders(self) -> list[tuple[int, int, int]]:
        """Each point that slides, between its two neighbours."""
        chains = [curve.chain for curve in self.curves]
        return [three for chain in chains for three in zip(chain, chain[1:], chain[2:], strict=False)]

    @property
    def lines(self) -> list[Sequence[int]]:
        """What pictures join up: the outlines and the curves."""
        return [*self.outlines, *(curve.chain for curve in self.curves)]

    def mirror_order(self) -> list[int] | None:
        """Each landmark's twin, or None if no pairs are known.

        A curve whose points are in no pair mirrors as its end landmarks do. If those cannot tell, nothing mirrors.
        """
        order = list(range(len(self)))
        for one, other in self.mirror_pairs:
            order[one], order[other] = other, one
        for curve in (each for each in self.curves if all(order[index] == index for index in each.points)):
            if curve.start is None or curve.end is None:
                return None
            chains = [way for each in self.curves for way in (each.chain, each.chain[::-1])]
            ends = order[curve.start], order[curve.end], len(curve.chain)
            if len(twins := [way for way in chains if (way[0], way[-1], len(way)) == ends]) != 1:
                return None
            for one, other in zip(curve.chain, twins[0], strict=True):
                order[one], order[other] = other, one
        return order if self.mirror_pairs else None

    def select(self, indices: Sequence[int]) -> "Scheme":
        """Of these landmarks alone. If one loses its twin, the result cannot be mirrored."""
        place = {old: new for new, old in enumerate(indices)}

        def kept(group: Sequence[int]) -> list[int]:
            return [place[index] for index in group if index in place]

        pairs = [pair for pair in map(kept, self.mirror_pairs) if pair]
        return Scheme(
            [self.names[index] for index in indices],
            mirror_pairs=pairs if all(len(pair) == 2 for pair in pairs) else (),
            outlines=[line for line in map(kept, self.outlines) if len(line) > 1],
            curves=[curve.renumbered(place) for curve in self.curves if place.keys() >= set(curve.chain)],
            measurements={name: new for name, old in self.measurements.items() if (new := renumbered(old, place))},
            distances={
                name: list(map(kept, ends))
                for name, ends in self.distances.items()
                if all(len(kept(end)) == len(end) for end in ends)
            },
        )
