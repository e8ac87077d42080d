"""Predictions drawn on their images."""

import torch
from matplotlib.axes import Axes
from PIL import Image
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.geometry import bounding_boxes, box_centre
from lmk.metrics import slid
from lmk.report.accuracy import Accuracy
from lmk.report.tables import with_pixels
from lmk.report.tiles import GREEN, MOST_LABELLED, PINK, Tile, TileSheet, tile_size
from lmk_runtime.images import to_array

_CASES, _WORST_POINTS = 6, 8
_MOST_SHOWN = 400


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


def _surroundings(points: Tensor) -> tuple[float, float, float]:
    """The centre, and half the side, of a square around ``(P, 2)`` points."""
    box = bounding_boxes(points[None])
    x, y = box_centre(box)[0].tolist()
    return x, y, max(0.65 * float((box[0, 2:] - box[0, :2]).max()), 24)


def show_around(axes: Axes, image: Tensor, points: Tensor) -> None:
    """Show the part of an image that holds these ``(P, 2)`` points, in its own coordinates."""
    x, y, half = _surroundings(points)
    # Only what shows, and thinned, since matplotlib would resample the whole of a large photo in floats.
    step = max(int(2 * half / _MOST_SHOWN), 1)
    left, top = max(int(x - half), 0), max(int(y - half), 0)
    shown = image[:, top : max(int(y + half) + 2, 0) : step, left : max(int(x + half) + 2, 0) : step].cpu()
    if shown.numel():
        left_edge, top_edge = left - step / 2, top - step / 2
        edges = (left_edge, left_edge + step * shown.shape[2], top_edge + step * shown.shape[1], top_edge)
        axes.imshow(shown.expand(3, -1, -1).permute(1, 2, 0).numpy(), extent=edges)
    axes.set(xlim=(x - half, x + half), ylim=(y + half, y - half), aspect="equal")
    axes.set_axis_off()
