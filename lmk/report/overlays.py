"""Predictions drawn on their images."""

import torch
from PIL import Image
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.metrics import slid
from lmk.report.accuracy import Accuracy
from lmk.report.tables import with_pixels
from lmk.report.tiles import GREEN, MOST_LABELLED, PINK, Tile, TileSheet, tile_size
from lmk_runtime.images import to_array

_CASES, _WORST_POINTS = 6, 8


def extreme_cases(data: Annotations, points: Tensor, accuracy: Accuracy, worst: bool) -> Image.Image:
    """The instances with the smallest errors, or the largest."""
    errors, pixels = accuracy.result.image_errors, accuracy.in_pixels.image_errors
    rows = [row for row in errors.argsort(descending=worst).tolist() if not errors[row].isnan()][:_CASES]
    both = torch.cat([data.points[rows], points[rows]], 1)
    sheet, size, fixed = TileSheet(), tile_size(both), set(data.scheme.fixed)
    for row, shown in zip(rows, both, strict=True):
        labelled, predicted, tile = data.points[row], points[row], Tile(to_array(data.images[row]), shown, size)
        nearest = slid(labelled[None], predicted[None], data.scheme.curves)[0]
        for curve in data.scheme.curves:
            tile.line(labelled[curve.chain], PINK)
        for line in data.scheme.lines:
            tile.line(predicted[list(line)], GREEN)
        for ends in torch.stack([nearest, predicted], 1):
            tile.line(ends, "yellow", edged=True)
        tile.dots(labelled, PINK)
        tile.dots(predicted, GREEN, 0.7)
        ranked = (predicted - nearest).norm(dim=1).nan_to_num().argsort(descending=True).tolist()
        ranked = [k for k in ranked if k in fixed] or ranked
        for k in ranked if len(ranked) <= MOST_LABELLED else ranked[:_WORST_POINTS]:
            tile.label(labelled[k], data.scheme.names[k], "white")
        error = with_pixels(float(errors[row]), accuracy.result.normaliser, float(pixels[row]))
        sheet.add(tile, accuracy.names[row], error if errors[row].isfinite() else "not found")
    return sheet.picture(f"{'Worst' if worst else 'Best'} cases: labels in pink, joined to the predictions in green")
