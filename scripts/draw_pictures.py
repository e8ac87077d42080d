"""Draw the portrait, the mesh, a cascade's stages and the numbered diagram again, from the bundled models.

python scripts/draw_pictures.py
"""

from pathlib import Path

import numpy as np
import torch
from matplotlib import cbook
from matplotlib.figure import Figure

import lmk
from lmk.pipeline.landmarker import as_arrays
from lmk.report.drawing import draw
from lmk_runtime.images import to_array

PICTURES = Path(__file__).parents[1] / "docs/pictures"


def diagram(model: lmk.Landmarker) -> Figure:
    mean, figure = model.method.mean.clone(), Figure((6.5, 6.7), dpi=100, layout="constrained")
    mean[[55, 56, 57, 58, 59, 65, 66, 67], 1] += 0.035  # the mouth is opened, to make room for its numbers
    axes = figure.subplots()
    for outline in model.scheme.outlines:
        axes.plot(*mean[list(outline)].T.numpy(), color="0.7", zorder=1)
    axes.scatter(*mean.T.numpy(), 190, "white", edgecolors="C0", zorder=2)
    for number, place in enumerate(mean.tolist()):
        axes.text(*place, str(number), ha="center", va="center_baseline", fontsize=8)
    for side, point in ("left", 19), ("right", 24):
        axes.text(*(mean[point] - torch.tensor([0, 0.05])).tolist(), f"{side}, as the image shows it", ha="center")
    axes.set_aspect("equal")
    axes.margins(0.04, 0.08)
    axes.invert_yaxis()
    axes.set_axis_off()
    return figure


def stages(photo: np.ndarray) -> Figure:
    model, figure = lmk.load("face68-fast", "cpu"), Figure((9, 2.6), dpi=100, layout="constrained")
    (trace,) = model.trace(photo, [130, 125, 350, 345])
    titles = {
        "start": "the mean shape, in a poor box",
        "r1": "after stage 1",
        "r2": "after stage 2",
        "r4": "after stage 4",
    }
    for axes, (stage, title) in zip(figure.subplots(1, len(titles)), titles.items(), strict=True):
        axes.imshow(photo)
        for outline in model.scheme.outlines:
            axes.plot(*trace[stage][0, list(outline), 0].T.numpy(), ".-", color="lime", linewidth=0.8, markersize=2)
        axes.set(xlim=(115, 385), ylim=(365, 95))
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    return figure


def mesh(photo: np.ndarray) -> Figure:
    model, figure = lmk.load("face478", "cpu"), Figure((8, 4.2), dpi=100, layout="constrained")
    found, (front, side) = as_arrays(model.predict(photo)[0]), figure.subplots(1, 2, sharey=True)
    front.imshow(draw(photo, found, model.scheme, boxes=False))
    front.set(xlim=(140, 390), ylim=(345, 85))
    points = np.column_stack([found.depths[0], found.points[0, :, 1]])
    for outline in model.scheme.outlines:
        side.plot(*points[list(outline)].T, color="0.7", linewidth=0.8, zorder=1)
    side.scatter(*points.T, 4, zorder=2)
    side.set(aspect="equal", xlabel="depth in pixels", yticks=[])
    front.set_axis_off()
    return figure


def main() -> None:
    model, photo = lmk.load("face68", "cpu"), to_array(cbook.get_sample_data("grace_hopper.jpg", False))
    drawn = draw(photo, as_arrays(model.predict(photo)[0]), model.scheme, boxes=True)
    drawn.crop((90, 50, 440, 400)).save(PICTURES / "portrait.jpg", quality=90, subsampling=0)
    diagram(model).savefig(PICTURES / "face68.png")
    mesh(photo).savefig(PICTURES / "face478.jpg", pil_kwargs={"quality": 88})
    stages(photo).savefig(PICTURES / "stages.jpg", pil_kwargs={"quality": 88})


if __name__ == "__main__":
    main()
