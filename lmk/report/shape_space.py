"""The specimens after Procrustes alignment, and their first two principal components."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from lmk.annotations.outliers import FEWEST_INSTANCES, FEWEST_POINTS
from lmk.morphometry import as_complex, as_real, consensus, known_mean, superimposed
from lmk.report.tiles import GREEN, MOST_LABELLED, PINK, Tile, TileSheet
from lmk.scheme import Scheme

_PANEL = 760, 700  # pixels
_UNIT = 1e4  # a tile shows no less than 48 of its units, and shapes have a centroid size of 1
_MOST_FITTED, _MOST_DOTS, _MOST_NAMED = 1000, 8000, 12
_GREY = "#909090"


class ShapeSpace(NamedTuple):
    rows: np.ndarray  # (n,): the specimens that have enough points to be aligned
    aligned: np.ndarray  # (n, K, 2)
    scores: np.ndarray  # (n, 2)
    shares: np.ndarray  # (2,), of the variance

    @classmethod
    def of(cls, points: ArrayLike) -> "ShapeSpace | None":
        """Of ``(N, K, 2)``, unless too few vary. A missing point counts as lying at its mean."""
        shapes = as_complex(points)
        spread = known_mean(abs(shapes - known_mean(shapes)[:, None]))
        rows = np.flatnonzero((np.isfinite(shapes).sum(1) >= FEWEST_POINTS) & (spread > 0))
        if len(rows) < FEWEST_INSTANCES:
            return None
        aligned = superimposed(shapes[rows], consensus(_thinned(shapes[rows], _MOST_FITTED)))
        offsets = np.nan_to_num(as_real(aligned - known_mean(aligned, 0))).reshape(len(rows), -1)
        _, sizes, axes = np.linalg.svd(_thinned(offsets, _MOST_FITTED), full_matrices=False)
        if sizes[0] < 1e-5:
            return None
        return cls(rows, as_real(aligned), offsets @ axes[:2].T, sizes[:2] ** 2 / (sizes**2).sum())

    def picture(self, scheme: Scheme, names: Sequence[str], outliers: Sequence[int]) -> Image.Image:
        """``names`` are those of all N specimens, and ``outliers`` are some of their rows, worst first."""
        places = {row: at for at, row in enumerate(self.rows.tolist())}
        named = {places[row]: names[row] for row in outliers[:_MOST_NAMED] if row in places}
        sheet, (first, second) = TileSheet(), self.shares
        sheet.add(self._specimens(scheme, named), f"{len(self.rows)} specimens, aligned", "Their mean is green.")
        axes = f"PC1 runs across ({first:.0%} of the variance), and PC2 up ({second:.0%})."
        sheet.add(self._components(named), "The first two principal components", axes)
        more = f", the worst {len(named)} of {len(outliers)}" * (len(outliers) > len(named))
        return sheet.picture("Shapes after Procrustes alignment" + f", with outliers in pink{more}" * bool(named))

    def _specimens(self, scheme: Scheme, named: dict[int, str]) -> Tile:
        shapes = self.aligned * _UNIT
        mean, some = known_mean(shapes, 0), _thinned(shapes, _MOST_DOTS // len(scheme)).reshape(-1, 2)
        tile = Tile(None, np.vstack([some, *shapes[list(named)]]), _PANEL)
        tile.specks(some, _GREY)
        for line in scheme.lines:
            tile.line(mean[list(line)], GREEN)
        tile.dots(mean, GREEN, 1.3)
        for at, name in named.items():
            gaps = np.nan_to_num(np.linalg.norm(shapes[at] - mean, axis=1))
            for k in np.argsort(-gaps)[:2]:
                tile.line([mean[k], shapes[at, k]], PINK)
            tile.specks(shapes[at], PINK)
            tile.dots(shapes[at, [gaps.argmax()]], PINK, 1.5)
            tile.label(shapes[at, gaps.argmax()], name, PINK)
        for k in scheme.fixed if len(scheme.fixed) <= MOST_LABELLED else ():
            tile.label(mean[k], scheme.names[k], GREEN)
        return tile

    def _components(self, named: dict[int, str]) -> Tile:
        spots = self.scores * [_UNIT, -_UNIT]
        tile, low, high = Tile(None, spots, _PANEL), spots.min(0), spots.max(0)
        for axis, end in enumerate([high[0], low[1]]):
            along = np.eye(2)[axis]
            tile.line([low * along, high * along], _GREY)
            tile.label(end * along, f"PC{axis + 1} = {abs(end) / _UNIT:.2g}", "white")
        tile.dots(_thinned(spots, _MOST_DOTS), GREEN, 1.5)
        tile.dots(spots[list(named)], PINK, 2)
        for at, name in named.items():
            tile.label(spots[at], name, PINK)
        return tile


def _thinned(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[:: -(-len(rows) // most)]
