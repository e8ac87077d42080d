"""Set a ``data=face9`` pruning model beside dlib: time, accuracy, moved boxes, and the paper's radii.

python benchmarks/pruning.py runs/p --data FOLDER --picture docs/pictures/pruning-and-dlib.png
"""

import copy
import math
from dataclasses import replace
from pathlib import Path

import dlib
import numpy as np
import torch
from matplotlib.figure import Figure
from peers import arguments, decoded, dlib_points, time_in_turns

import lmk
from lmk.annotations.face_schemes import FACE9, FACE9_CORNERS, face9_from_68
from lmk.datasets.face9 import Face9
from lmk.geometry import box_side
from lmk.pipeline.methods.pruning import PruningMethod
from lmk.report.candidates import table
from lmk.report.charts import draw_curves
from lmk.workflows.evaluate.scoring import MetricSettings, score

TIMED_FACES = 300
SHIFT = 0.15
PAPER_RADII = 5.5, 2.65  # pixels; after S2 and S3, they leave about the largest deviations of the paper's Table 1


def compare_time(model: lmk.Landmarker, data: lmk.Annotations, rounds: int) -> None:
    data, detector, first = data[:TIMED_FACES], dlib.get_frontal_face_detector(), copy.deepcopy(model)
    assert isinstance(first.method, PruningMethod) and data.boxes is not None
    del first.method.pruner.classifiers[:], first.method.pruner.fusions[1:]
    images, boxes = decoded(data), data.boxes.numpy()
    times = time_in_turns(
        {
            "dlib's HOG detector": lambda: [detector(image, 0) for image in images],
            "lmk, in a batch": lambda: model.predict(images, boxes),
            "lmk, S1 alone, in a batch": lambda: first.predict(images, boxes),
            "lmk, one a call": lambda: [model.predict(*each) for each in zip(images, boxes, strict=True)],
        },
        rounds,
    )
    peer, whole, s1, _ = (wall for wall, _ in times.values())
    for name, (wall, cpu) in times.items():
        each = 1e3 / len(data)
        print(f"{name:28}{wall * each:6.2f} ms, {cpu * each:5.2f} of CPU, {wall / peer:5.2f} × dlib's")
    print(f"S2 and S3 take {1 - s1 / whole:.0%} of the time")


def compare_moved_boxes(model: lmk.Landmarker, data: lmk.Annotations) -> None:
    assert data.boxes is not None and isinstance(model.method, PruningMethod)
    angles = torch.rand(len(data), generator=torch.Generator().manual_seed(0)) * math.tau
    moved, sides = data[:], box_side(data.boxes)
    moved.boxes = data.boxes + (SHIFT * sides * torch.stack([angles.cos(), angles.sin()])).T.repeat(1, 2)
    before, after = (lmk.evaluate(model, each, remove_offsets=True).mean_error for each in (data, moved))
    print(f"boxes moved by {SHIFT:.0%} of their side: {before:.4f} to {after:.4f}, {after / before - 1:+.1%}")

    scale = model.method.pruner.crop.size / model.method.pruner.crop.extent
    eyes = score(model, data, MetricSettings()).normaliser.lengths
    print(f"the eyes are {(eyes / sides).mean() * scale:.1f} working pixels apart")


def compare_radii(model: lmk.Landmarker, data: lmk.Annotations) -> None:
    """Table 1 with the shape space cut as tightly as the paper's, so that the detection rate is the result."""
    model = copy.deepcopy(model)
    assert isinstance(model.method, PruningMethod)
    for classifier, radius in zip(model.method.pruner, PAPER_RADII, strict=False):
        classifier.radius = radius
    raw = score(model, data, MetricSettings())
    for labels, scored in ("raw labels", raw), ("offsets removed", raw.without_offsets()):
        errors = " / ".join(f"{result.mean_error:.4f}" for result in scored.by_stage.values())
        print(f"radii of {PAPER_RADII} pixels, {labels}: mean error {errors}")
        print(table(data.scheme.names, scored.statistics))


def compare_accuracy(model: lmk.Landmarker, tests: dict[str, lmk.Annotations], dlib_model: str, picture: Path) -> None:
    """dlib needs its own detector's boxes, so both are scored on the faces that it finds."""
    detector, predictor = dlib.get_frontal_face_detector(), dlib.shape_predictor(dlib_model)
    figure = Figure((11, 4.4), dpi=90, layout="constrained")
    for axes, (split, data) in zip(figure.subplots(1, len(tests)), tests.items(), strict=True):
        rows, shapes = [], []
        for row, (image, points) in enumerate(zip(decoded(data), data.points, strict=True)):
            centre = dlib.point(*np.round(points.mean(0).numpy()).astype(int).tolist())
            if box := next((box for box in detector(image, 0) if box.contains(centre)), None):
                rows.append(row)
                shapes.append(predictor(image, box))
        part = data[rows]
        corners = lmk.Annotations(part.images, part.points[:, -6:], part.boxes, scheme=FACE9.select(FACE9_CORNERS))
        ours = replace(score(model, corners, MetricSettings()), candidates={})
        theirs = replace(ours, points={"dlib": face9_from_68(dlib_points(shapes))[:, FACE9_CORNERS]})
        results = {"lmk": ours.result, "dlib": theirs.result}
        results |= {"lmk, offsets removed": ours.without_offsets().result}
        results |= {"dlib, offsets removed": theirs.without_offsets().result}
        print(f"{split}, the {len(rows)} of {len(data)} faces that dlib finds; mean error on the six corners")
        print(*(f"  {name}: {result.mean_error:.4f}" for name, result in results.items()), sep="\n")
        draw_curves(axes, {name: result.root_mean_square() for name, result in results.items()})
        axes.set(title=split, xlabel="root-mean-square error (% of eye_centres)")
    figure.savefig(picture)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("model", help="a model file or a run's folder")
    parser.add_argument("--picture", type=Path, help="compare accuracy too, and draw the curves into this file")
    options = parser.parse_args()
    torch.set_num_threads(1)
    model, tests = lmk.load(options.model, "cpu"), Face9("face9", options.data, None).test_splits()
    compare_time(model, tests["lfw"], options.rounds)
    compare_moved_boxes(model, tests["lfw"])
    compare_radii(model, tests["lfw"])
    if options.picture:
        compare_accuracy(model, tests, options.dlib_model, options.picture)


if __name__ == "__main__":
    main()
