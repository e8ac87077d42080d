"""Predictions drawn on their images."""

import math
from pathlib import Path

import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from lmk.data.annotations import Annotations, instance_name
from lmk.data.images import to_tensor
from lmk.geometry import bounding_boxes, box_centre
from lmk.metrics import Evaluation
from lmk.report.tables import in_units
from lmk.scheme import Scheme

_COLUMNS = 4
_CASES = 8
_PANEL_PIXELS = 400
_LABELLED, _PREDICTED = "#ff3b7b", "#26ff6e"


def extreme_cases(data: Annotations, points: Tensor, result: Evaluation, worst: bool) -> Figure:
    """The instances with the smallest errors, or the largest."""
    errors = result.image_errors
    rows = [row for row in errors.argsort(descending=worst).tolist() if not errors[row].isnan()][:_CASES]
    columns, lines = min(len(rows), _COLUMNS), math.ceil(len(rows) / _COLUMNS)
    figure = Figure((max(2.8 * columns, 5), 3 * lines + 0.3), layout="constrained")
    figure.suptitle(f"{'Worst' if worst else 'Best'} cases: predictions in green, labels in pink", fontsize=11)
    for place, row in enumerate(rows):
        axes = figure.add_subplot(lines, columns, place + 1)
        _draw_instance(axes, to_tensor(data.images[row]), points[row], data.points[row], data.scheme)
        title = f"{Path(instance_name(data, row)).name[:24]}: {in_units(float(errors[row]), result.normaliser)}"
        axes.set_title(title, fontsize=9, parse_math=False)
    return figure


def _draw_instance(axes: Axes, image: Tensor, predicted: Tensor, labelled: Tensor, scheme: Scheme) -> None:
    show_around(axes, image, torch.cat([predicted, labelled]))
    for outline in scheme.outlines:
        axes.plot(*predicted[list(outline)].T.numpy(), color=_PREDICTED, linewidth=0.7)
    axes.plot(*labelled.T.numpy(), "o", color=_LABELLED, markersize=3, markeredgewidth=0)
    axes.plot(*predicted.T.numpy(), "o", color=_PREDICTED, markersize=2.5, markeredgewidth=0)


def show_around(axes: Axes, image: Tensor, points: Tensor) -> None:
    """Show the part of an image that holds these ``(P, 2)`` points, in its own coordinates."""
    box = bounding_boxes(points[None])
    half = max(0.65 * float((box[0, 2:] - box[0, :2]).max()), 24)
    x, y = box_centre(box)[0].tolist()
    # Only what shows, and thinned, since matplotlib would resample the whole of a large photo in floats.
    step = max(int(2 * half / _PANEL_PIXELS), 1)
    left, top = max(int(x - half), 0), max(int(y - half), 0)
    shown = image[:, top : max(int(y + half) + 2, 0) : step, left : max(int(x + half) + 2, 0) : step].cpu()
    if shown.numel():
        left_edge, top_edge = left - step / 2, top - step / 2
        edges = (left_edge, left_edge + step * shown.shape[2], top_edge + step * shown.shape[1], top_edge)
        axes.imshow(shown.expand(3, -1, -1).permute(1, 2, 0).numpy(), extent=edges)
    axes.set(xlim=(x - half, x + half), ylim=(y + half, y - half), aspect="equal")
    axes.set_axis_off()
