"""Measure how well ``visibility`` tells hidden points, as the area under the ROC curve.

python benchmarks/visibility.py face68 face68-fast face68-open --data FOLDER

On profiles, the far side's jaw, brow, eye and mouth corner are hidden, and their twins and the midline are in sight.
The coverings are drawn on every third test face of 300-W, by other code than those of training.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import torch
from hard_cases import CASES, Photo
from scipy.stats import mannwhitneyu
from wild_faces import labelled_points, opened, table

import lmk
from lmk.annotations.face_schemes import FACE68
from lmk.datasets.face_sets import ThreeHundredW
from lmk.geometry import bounding_boxes
from lmk_runtime.faces import face68_of_478

LEFT, MIDDLE = [*range(7), 17, 18, 19, *range(36, 42), 48, 60], [8, 27, 28, 29, 30, 33, 51, 57]
RIGHT = [FACE68.mirror_order()[point] for point in LEFT]

Case = tuple[np.ndarray, torch.Tensor, np.ndarray]  # a photo, its face's box, and each point's 1, 0 or NaN


def profiles(root: Path) -> list[Case]:
    cases = []
    for row in table(root / "profiles/landmarks.csv"):
        labels, in_sight = labelled_points(row, 30), np.full(68, np.nan)
        looks_right = bool(labels[21, 0] > labels[0, 0])
        in_sight[MIDDLE], in_sight[LEFT], in_sight[RIGHT] = 1, looks_right, not looks_right
        cases.append((np.asarray(opened(root / "profiles" / row["image"])), bounding_boxes(labels[None]), in_sight))
    return cases


def covered(kind: str, data: lmk.Annotations) -> list[Case]:
    cases = []
    for number, (image, points, box) in enumerate(zip(data.images, data.points, data.boxes, strict=True)):
        plain = Photo(np.asarray(opened(Path(str(image)))), points.numpy(), np.ones(68, bool))
        photo = CASES[kind](plain, np.random.default_rng(number))
        cases.append((photo.pixels, box, photo.visible.astype(float)))
    return cases


def roc_area(model: lmk.Landmarker, cases: list[Case]) -> float:
    told = np.concatenate([model.predict(pixels, box)[0].visibility.numpy() for pixels, box, _ in cases])
    told = face68_of_478(told[..., None]).ravel()
    truth = np.concatenate([in_sight for _, _, in_sight in cases])
    seen, hidden = told[truth == 1], told[truth == 0]
    return mannwhitneyu(seen, hidden).statistic / (len(seen) * len(hidden))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+")
    parser.add_argument("--data", type=Path, default=os.environ.get("LMK_DATA"), help="as data.root")
    options = parser.parse_args()
    test = ThreeHundredW("300w", str(options.data), None).test_splits()["full"][::3]
    sets = {"profiles": profiles(options.data)} | {kind: covered(kind, test) for kind in ("mask", "sunglasses", "hand")}
    models = [lmk.load(name, "cpu") for name in options.models]
    for title, cases in sets.items():
        print(f"| {title} | {' | '.join(f'{roc_area(model, cases):.3f}' for model in models)} |", flush=True)
