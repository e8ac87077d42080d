"""Measure from the photo to the points on crowds, on every age and group, on profiles and on turned heads.

python benchmarks/wild_faces.py face68 face68-fast face68-open [yunet mediapipe dlib] --data FOLDER [--sets wider …]

docs/method/results.md says what each set is, and when a face counts as detected.
"""

import argparse
import csv
import os
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor

import lmk
from lmk.geometry import bounding_boxes, box_iou, box_side
from lmk_runtime.faces import face68_of_478

Finder = Callable[[Image.Image], Tensor]  # (n, 68, 2), or a detector's (n, 2, 2) corners
Rows = Iterator[tuple[str, str]]

SMALLEST, FOUND, FALSE = 32, 0.3, 0.2  # pixels across a face that counts; overlaps
RIGHT = 0.1  # a profile's most error, in sides of its labels' box
YAWS = (0, 30), (30, 60), (60, 180)


def finder(name: str, mediapipe: Path | None) -> Finder:
    if name == "yunet":
        from kornia.contrib import FaceDetector

        detector = FaceDetector(confidence_threshold=0.7).eval()

        def with_yunet(picture: Image.Image) -> Tensor:
            """It misses a face that fills its picture, so a small picture is halved and padded."""
            if is_small := max(picture.size) <= 256:
                picture = ImageOps.expand(picture.reduce(2), 64)
            with torch.no_grad():
                corners = detector(torch.tensor(np.asarray(picture)).permute(2, 0, 1)[None].float())[0][:, :4]
            return ((corners - 64) * 2 if is_small else corners).reshape(-1, 2, 2)

        return with_yunet
    if name == "dlib":
        import dlib
        from peers import DLIB_MODEL, dlib_points

        detect, place = dlib.get_frontal_face_detector(), dlib.shape_predictor(DLIB_MODEL)
        return lambda picture: dlib_points([place(p, box) for p in [np.array(picture)] for box in detect(p, 1)]).view(
            -1, 68, 2
        )
    if name == "mediapipe":
        from mediapipe_peer import MediaPipe

        from lmk.teachers.face_mesh_points import to_face68

        peer = MediaPipe(mediapipe)

        def with_mediapipe(picture: Image.Image) -> Tensor:
            meshes = peer.vertices([np.asarray(picture)], 50)[0]
            points = np.reshape(
                [to_face68(x + 1j * y, np.zeros(len(x))) for x, y in meshes.transpose(0, 2, 1)], (-1, 68)
            )
            return torch.view_as_real(torch.tensor(points, dtype=torch.cfloat))

        return with_mediapipe
    model = lmk.load(name, "cpu")
    if model.has_depths:
        return lambda picture: torch.from_numpy(face68_of_478(model.predict(picture)[0].points.numpy()))
    return lambda picture: model.predict(picture)[0].points


@cache
def table(file: Path) -> list[dict[str, str]]:
    with file.open(encoding="utf-8") as lines:
        return list(csv.DictReader(lines))


def opened(file: Path) -> Image.Image:
    return Image.open(file).convert("RGB")


def labelled_points(row: dict[str, str], count: int) -> Tensor:
    return torch.tensor([[float(row[f"{axis}{number + 1}"]) for axis in "xy"] for number in range(count)])


def answer(found: Tensor, labels: Tensor) -> Tensor | None:
    """The face that overlaps the labelled one most."""
    overlaps = box_iou(bounding_boxes(found), bounding_boxes(labels[None]))[:, 0]
    return found[overlaps.argmax()] if len(found) and overlaps.max() >= FOUND else None


def wider(find: Finder, root: Path) -> Rows:
    photos: dict[str, list[dict[str, str]]] = {}
    for row in table(root / "wider/boxes.csv"):
        photos.setdefault(row["image"], []).append(row)
    hits, false = [], 0
    for name, rows in photos.items():
        boxes = torch.tensor([[float(row[key]) for key in ("x0", "y0", "x1", "y1")] for row in rows])
        counts = (boxes[:, 2] - boxes[:, 0] >= SMALLEST) & torch.tensor([row["invalid"] == "0" for row in rows])
        overlaps = box_iou(bounding_boxes(find(opened(root / "wider" / name))), boxes)
        hits += (overlaps >= FOUND).any(0)[counts].tolist()
        false += int((~(overlaps >= FALSE).any(1)).sum())
    yield f"crowds: detected, of {len(hits)} faces", f"{np.mean(hits):.1%}"
    yield "crowds: false finds a photo", f"{false / len(photos):.2f}"


def fairface(find: Finder, root: Path) -> Rows:
    rows, middle = table(root / "fairface/val.csv"), torch.tensor([[24.0, 24], [200, 200]])
    found = np.array([answer(find(opened(root / "fairface" / row["file"])), middle) is not None for row in rows])
    yield f"FairFace: detected, of {len(rows)}", f"{found.mean():.1%}"
    ages = {"0-2": "0-9", "3-9": "0-9", "50-59": "50+", "60-69": "50+", "more than 70": "50+"}
    for key in "race", "gender", "age":
        groups = np.array([ages.get(row[key], row[key]) for row in rows])
        shares = {
            f"{key}: {name} ({np.sum(groups == name)})": found[groups == name].mean() for name in sorted(set(groups))
        }
        yield from ((name, f"{share:.1%}") for name, share in shares.items())
        yield f"{key}: widest gap, in points", f"{100 * (max(shares.values()) - min(shares.values())):.1f}"


def profiles(find: Finder, root: Path) -> Rows:
    errors = []
    for row in table(root / "profiles/landmarks.csv"):
        labels = labelled_points(row, 30)
        points = answer(find(opened(root / "profiles" / row["image"])), labels)
        if points is None or len(points) != 68:
            errors.append(np.inf)
            continue
        corner, eye = (48, points[36:42]) if labels[21, 0] > labels[0, 0] else (54, points[42:48])
        ours = torch.stack([points[30], points[8], points[corner], eye.mean(0)])
        theirs = torch.stack([labels[21], labels[8], labels[25], labels[12:18].mean(0)])
        errors.append(float((ours - theirs).norm(dim=1).mean() / box_side(bounding_boxes(labels[None]))))
    right = [error for error in errors if error <= RIGHT]
    yield f"profiles: right, of {len(errors)}", f"{len(right) / len(errors):.1%}" if right else ""
    yield "profiles: their error", f"{100 * np.mean(right):.2f}" if right else ""


def aflw2000(find: Finder, root: Path) -> Rows:
    rows = table(root / "aflw2000/landmarks.csv")
    answers = [answer(find(opened(root / "aflw2000" / row["image"])), labelled_points(row, 68)) for row in rows]
    for low, high in YAWS:
        some = [
            (points, -float(row["yaw"]))
            for points, row in zip(answers, rows, strict=True)
            if low <= abs(float(row["yaw"])) < high
        ]
        found = [(points, yaw) for points, yaw in some if points is not None]
        gaps = [abs(float(lmk.head_pose(points[None])[0, 0]) - yaw) for points, yaw in found if len(points) == 68]
        title = f"yaw {low}° to {high}°".replace("to 180°", "or more")
        yield f"{title}: detected, of {len(some)}", f"{len(found) / len(some):.0%}"
        yield f"{title}: the yaw's error", f"{np.nanmean(gaps):.1f}°" if gaps else ""


SETS = {each.__name__: each for each in (wider, fairface, profiles, aflw2000)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="+", help="lmk's names, files or runs; or yunet, mediapipe or dlib")
    parser.add_argument("--data", type=Path, default=os.environ.get("LMK_DATA"), help="as data.root")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--mediapipe", type=Path, help="the Python of an environment that has mediapipe 0.10.21")
    options = parser.parse_args()
    finders = [finder(name, options.mediapipe) for name in options.models]
    print(f"| | {' | '.join(Path(name).stem for name in options.models)} |\n{'|---' * (len(finders) + 1)}|")
    for name in options.sets:
        for cells in zip(*(SETS[name](find, options.data) for find in finders), strict=True):
            print(f"| {cells[0][0]} | {' | '.join(figure for _, figure in cells)} |", flush=True)
