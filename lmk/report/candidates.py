"""How the shape space shrinks: the table and the figures of Zhao et al."""

from collections.abc import Mapping, Sequence

import torch
from matplotlib.figure import Figure
from PIL import Image
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.metrics import CandidateStatistics, Evaluation
from lmk.report import charts
from lmk.report.tables import aligned
from lmk.report.tiles import Tile, TileSheet, tile_size
from lmk_runtime.images import to_array

_SAMPLES = 4


def table(names: Sequence[str], stages: Mapping[str, CandidateStatistics]) -> str:
    """Table 1: a row for each landmark, then their mean."""
    measures = {"candidates": "{:.1f}", "largest_deviation": "{:.3f}", "detection_rate": "{:.1%}"}
    columns = [["landmark", *names, "mean"]]
    for (measure, form), title in zip(measures.items(), ("count", "deviation", "found"), strict=True):
        for stage, statistics in stages.items():
            values = getattr(statistics, measure)
            columns.append([f"{title} {stage}", *map(form.format, [*values.tolist(), float(values.nanmean())])])
    return aligned(list(zip(*columns, strict=True)))


def rms_curves(results: Mapping[str, Evaluation], title: str) -> Figure:
    """Figures 5 and 6, whose measure is each instance's root-mean-square error."""
    figure = Figure((6, 4.5), layout="constrained")
    axes = figure.subplots(subplot_kw={"title": title})
    charts.draw_curves(axes, {name: result.root_mean_square() for name, result in results.items()})
    axes.set_xlabel(f"RMS error ({axes.get_xlabel().partition('(')[2]}", parse_math=False)
    return figure


def shrinking(data: Annotations, stages: Mapping[str, Tensor]) -> Image.Image:
    """Each stage's ``(N, K, C, 2)`` candidates on a few instances."""
    rows = torch.linspace(0, len(data) - 1, min(len(data), _SAMPLES)).long().tolist()
    widest = torch.cat([next(iter(stages.values()))[rows].flatten(1, 2), data.points[rows]], 1)
    sheet, size = TileSheet(len(stages)), tile_size(widest)
    for row, shown in zip(rows, widest, strict=True):
        image = to_array(data.images[row])
        for stage, candidates in stages.items():
            tile = Tile(image, shown, size)
            for landmark, points in enumerate(candidates[row]):
                tile.specks(points, f"hsv({landmark * 137 % 360},100%,100%)")
            tile.dots(data.points[row], "white")
            count = float(candidates[row, ..., 0].isfinite().sum(1).float().mean())
            sheet.add(tile, f"{stage}: {count:.0f} candidates a landmark", "")
    return sheet.picture("Each landmark's candidates in a colour, and the labels in white")


def score_against_deviation(shapes: Tensor, stage: str) -> Figure:
    """Figure 3. The first of the ``(n, 2)`` shapes is the nearest to the truth."""
    figure = Figure((6, 4.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(*shapes.T.numpy(), ".", markersize=2, label="random shapes from the candidates")
    axes.plot(*shapes[0].tolist(), "o", color="red", fillstyle="none", markersize=9, label="the nearest to the truth")
    axes.set(xlabel="largest deviation from the truth", ylabel="score", title=f"{stage}, on one validation instance")
    axes.legend()
    return figure
