"""Measure a face model on 300-W's test set: given boxes, poor boxes, its locator, its confidence and its tracker.

python benchmarks/faces.py face68 --data FOLDER [--parts boxes locator …] [--retrained dlib.dat]
"""

import math
from argparse import Namespace
from pathlib import Path

import dlib
import numpy as np
import torch
from hard_cases import faceless
from matching import match_boxes
from peers import arguments, decoded, dlib_points, error, points_of, rectangles
from PIL import Image
from scipy import ndimage, stats

import lmk
from lmk.annotations.photos import rows_by_image
from lmk.datasets.face_sets import ThreeHundredW
from lmk.geometry import affine, box_centre, box_iou, box_side, boxes_around, transform

STILL_FACES, FRAMES, NOISE = 20, 30, 4  # the noise's σ is in grey levels
LIDS = [37, 38, 43, 44], [41, 40, 47, 46]
SHUT = 0.1  # eye widths between the labelled lids
LOST = 20  # a face's error, in % of the distance between its outer eye corners


def boxes(model: lmk.Landmarker, data: lmk.Annotations, _: Namespace) -> None:
    assert data.boxes is not None
    centres, sides, generator = box_centre(data.boxes), box_side(data.boxes), torch.Generator().manual_seed(0)
    given = error(points_of(model.predict(data.images, data.boxes)), data.points)
    print(
        f"given boxes: common {given[:554].mean():.2f}, challenging {given[554:].mean():.2f}, full {given.mean():.2f}"
    )
    turned = lmk.head_pose(data.points)[:, 0].abs().argsort()[-50:]
    print(f"  the 50 most turned: {given[turned].mean():.2f}")

    def report(name: str, images: list, around: torch.Tensor, truth: torch.Tensor) -> None:
        now = error(points_of(model.predict(images, around)), truth).mean()
        print(f"  {name}: {now:.2f}, {now / given.mean() - 1:+.1%}")

    def signs(*shape: int) -> torch.Tensor:
        return torch.randint(2, shape, generator=generator) * 2 - 1

    for scale, shift in (0.8, 0), (1.45, 0), (1, 0.12), (0.8, 0.12), (1.45, 0.12), (1, 0.3):
        moved = boxes_around(centres + shift * sides[:, None] * signs(len(data), 2), scale * sides)
        report(f"scaled by {scale}, moved by {shift:.0%} along each axis", data.images, moved, data.points)
    angles, uniform = signs(len(data)) * math.radians(30), torch.rand(len(data), 3, generator=generator)
    anywhere = boxes_around(
        centres + 0.12 * sides[:, None] * (2 * uniform[:, :2] - 1), (0.8 + 0.65 * uniform[:, 2]) * sides
    )
    report("scaled by 0.8 to 1.45 and moved by up to 12%, at random", data.images, anywhere, data.points)
    turns = affine(angles.cos(), centres, angles.sin())
    rolled = [
        Image.fromarray(image).rotate(-math.degrees(angle), Image.Resampling.BICUBIC, center=tuple(centre + 0.5))
        for image, angle, centre in zip(data.images, angles.tolist(), centres.numpy(), strict=True)
    ]
    report("rolled by 30°", rolled, data.boxes, transform(turns, data.points - centres[:, None]))


def lost(model: lmk.Landmarker, data: lmk.Annotations, _: Namespace) -> None:
    assert data.boxes is not None
    loose = boxes_around(box_centre(data.boxes), 1.45 * box_side(data.boxes))
    for name, around in ("given boxes", data.boxes), ("boxes scaled by 1.45", loose):
        found = model.predict(data.images, around)
        errors, scores = error(points_of(found), data.points), torch.cat([each.scores for each in found])
        gone = errors > LOST
        print(f"{name}: {int(gone.sum())} faces are lost, and {int((scores[gone] < 0.5).sum())} score under 0.5")
        print(f"  the others: challenging {errors[554:][~gone[554:]].mean():.2f}, full {errors[~gone].mean():.2f}")


def locator(model: lmk.Landmarker, data: lmk.Annotations, options: Namespace) -> None:
    assert data.boxes is not None
    groups = lmk.read_annotations(sorted(Path(options.data, "formats/dlib").glob("*.xml")))
    given, empty = error(points_of(model.predict(data.images, data.boxes)), data.points), faceless(options.data)
    for name in options.locators:
        choice = None if name == "own" else name
        found = model.predict(data.images, locator=choice)
        matches = [int(match_boxes(box[None], each.boxes, 0.5)) for box, each in zip(data.boxes, found, strict=True)]
        hit = torch.tensor(matches) >= 0
        points = torch.stack([each.points[match] for each, match in zip(found, matches, strict=True) if match >= 0])
        after = error(points, data.points[hit]).mean()
        in_groups = sum(
            int(
                (
                    match_boxes(groups[rows].boxes, model.predict(groups.images[rows[0]], locator=choice)[0].boxes, 0.5)
                    >= 0
                ).sum()
            )
            for rows in rows_by_image(groups.images)
        )
        false = sum(len(each.boxes) for each in model.predict(empty, locator=choice))
        print(f"{name} locator: finds {hit.float().mean():.1%}, with an error of {after:.2f}", end=" ")
        print(f"({after / given[hit].mean() - 1:+.1%} on given boxes)")
        print(f"  {in_groups} of {len(groups)} in the group photos; {false} in {len(empty)} pictures with no face")
    tight = [Image.fromarray(image).resize((48, 48), box=None) for image in cropped(data)]
    print(f"faces that fill 48 pixels: finds {np.mean([len(each.boxes) > 0 for each in model.predict(tight)]):.1%}")


def cropped(data: lmk.Annotations) -> list[np.ndarray]:
    assert data.boxes is not None
    squares = boxes_around(box_centre(data.boxes), box_side(data.boxes)).round().tolist()
    return [np.asarray(Image.fromarray(image).crop(box)) for image, box in zip(data.images, squares, strict=True)]


def confidence(model: lmk.Landmarker, data: lmk.Annotations, _: Namespace) -> None:
    assert data.boxes is not None
    found, generator = model.predict(data.images, data.boxes), torch.Generator().manual_seed(0)
    sizes, sides = torch.tensor([image.shape[1::-1] for image in data.images]), box_side(data.boxes)
    uniform = torch.rand(len(data), 3, generator=generator)
    elsewhere = boxes_around(uniform[:, :2] * sizes, sides * (0.4 + 0.6 * uniform[:, 2]))
    scores = torch.cat([each.scores for each in found])
    others = torch.cat([each.scores for each in model.predict(data.images, elsewhere)])[
        box_iou(elsewhere, data.boxes).diagonal() < 0.1
    ]
    area = stats.mannwhitneyu(scores, others).statistic / (len(scores) * len(others))
    print(f"scores, against {len(others)} boxes beside the labelled face: area under the ROC curve {area:.4f}")

    expected, true = torch.cat([each.expected_errors for each in found]), (points_of(found) - data.points).norm(dim=2)
    corners = (data.points[:, 36] - data.points[:, 45]).norm(dim=1)
    for name, unit in ("pixels", 1), ("outer corners", corners):
        told, real = expected.mean(1) / unit, true.mean(1) / unit
        ranks = stats.spearmanr(told, real).statistic
        print(f"expected errors in {name}: rank correlation {ranks:.2f}, means' ratio {told.mean() / real.mean():.2f}")
    covered = [np.array(image) for image in data.images]
    for image, mouth in zip(covered, data.points[:, 48:], strict=True):
        (x0, y0), (x1, y1) = (mouth.amin(0) - 6).clamp(min=0).long(), (mouth.amax(0) + 6).long()
        image[y0:y1, x0:x1] = 150
    hidden = torch.cat([each.expected_errors for each in model.predict(covered, data.boxes)])
    print(f"  on a covered mouth they are {hidden[:, 48:].mean() / expected[:, 48:].mean():.1f} times as large")


def video(model: lmk.Landmarker, data: lmk.Annotations, options: Namespace) -> None:
    detector, peer, rng = (
        dlib.get_frontal_face_detector(),
        dlib.shape_predictor(options.dlib_model),
        np.random.default_rng(0),
    )
    figures = []
    for row in range(0, 554, 554 // STILL_FACES):
        image, truth = np.asarray(data.images[row]), data.points[row]
        box = next(
            (box for box in detector(image, 0) if box.contains(dlib.point(*truth.mean(0).long().tolist()))), None
        )
        if box is None:
            continue

        def track(frames: list[np.ndarray], smoothing: float = 1.0, truth: torch.Tensor = truth) -> torch.Tensor:
            tracker, points = lmk.Tracker(model, smoothing=smoothing), [truth]
            for frame in frames:
                found = tracker.update(frame).points
                points.append(found[(found - points[-1]).norm(dim=2).mean(1).argmin()])
            return torch.stack(points[1:])

        def noisy(frame: np.ndarray) -> np.ndarray:
            return (frame + rng.normal(0, NOISE, frame.shape)).clip(0, 255).round().astype(np.uint8)

        still = [noisy(image) for _ in range(FRAMES)]
        held, theirs = track(still), dlib_points([peer(frame, box) for frame in still])
        moving = track(
            [noisy(np.pad(image, ((0, 0), (3 * n, 3 * (FRAMES - n)), (0, 0)), "edge")) for n in range(FRAMES)]
        )
        moving[..., 0] -= 3 * torch.arange(FRAMES)[:, None]
        closed = shut(image, truth)
        blink = lid_gap(track([*still[:8], *(noisy(closed) for _ in range(3))]))
        single = points_of(model.predict([still[-1], noisy(closed)], data[[row, row]].boxes))
        alone = lid_gap(single)
        jitters = (each.diff(dim=0).norm(dim=2).mean() for each in (held, theirs))
        figures.append(
            [
                *jitters,
                *(error(each, truth[None]).mean() for each in (single[:1], held, moving)),
                blink[7] - blink[8],
                alone[0] - alone[1],
            ]
        )
    ours, peers, untracked, at_rest, on_the_move, kept, whole = torch.tensor(figures).mean(0).tolist()
    print(f"{len(figures)} still faces under noise: Tracker moves {ours:.3f} px a frame, and dlib {peers:.3f}")
    print(f"  its error is {at_rest:.2f}, and predict's {untracked:.2f}; moving 3 px a frame, {on_the_move:.2f}")
    print(f"  it keeps {kept / whole:.0%} of a blink in its first frame, which closes the lids by {100 * whole:.1f}")


def shut(image: np.ndarray, points: torch.Tensor) -> np.ndarray:
    """The skin above each eye is drawn down over it."""
    ys, xs = np.indices(image.shape[:2], np.float32)
    for eye in points[36:48].view(2, 6, 2).numpy():
        top, bottom = (np.interp(xs[0], *eye[order].T) for order in ([0, 1, 2, 3], [0, 5, 4, 3]))
        gap = np.maximum(bottom - top, 0)
        reach = 2.5 * gap + 1e-3
        ys = ys - 0.85 * gap * np.clip(1 - np.where(ys < bottom - 1, (bottom - ys) / reach, ys - bottom + 1), 0, 1)
    return np.stack([ndimage.map_coordinates(plane, [ys, xs], order=1) for plane in image.transpose(2, 0, 1)], 2)


def lid_gap(points: torch.Tensor) -> torch.Tensor:
    return (points[:, LIDS[0]] - points[:, LIDS[1]]).norm(dim=2).mean(1) / (points[:, 36] - points[:, 45]).norm(dim=1)


def eye_gaps(points: torch.Tensor) -> torch.Tensor:
    """``(n, 2)``: the distance between each eye's lids, as a share of its width."""
    gaps = (points[:, LIDS[0]] - points[:, LIDS[1]]).norm(dim=2).view(-1, 2, 2).mean(2)
    return gaps / (points[:, [36, 42]] - points[:, [39, 45]]).norm(dim=2)


def eyes(model: lmk.Landmarker, data: lmk.Annotations, options: Namespace) -> None:
    assert data.boxes is not None
    contenders, labels = {"lmk": points_of(model.predict(data.images, data.boxes))}, lid_gap(data.points)
    shut = eye_gaps(data.points) < SHUT
    print(f"{int(shut.sum())} eyes are shut, with a gap of {eye_gaps(data.points)[shut].mean():.3f} of their width")
    if Path(options.retrained).is_file():
        peer = dlib.shape_predictor(options.retrained)
        shapes = [peer(image, box) for image, box in zip(data.images, rectangles(data.boxes), strict=True)]
        contenders["dlib, retrained"] = dlib_points(shapes)
    for name, points in contenders.items():
        gaps, overall = lid_gap(points), error(points, data.points).mean()
        follows, off = stats.pearsonr(gaps, labels).statistic, 100 * (gaps - labels).abs().mean()
        print(f"{name} ({overall:.2f}): the lids' distance correlates by {follows:.2f}, and is off by {off:.2f}")
        print(f"  the gap on shut eyes is {eye_gaps(points)[shut].mean():.3f}")


def main() -> None:
    parser = arguments(__doc__)
    parts = {part.__name__: part for part in (boxes, lost, locator, confidence, video, eyes)}
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--locators", nargs="+", choices=["own", "yunet"], default=["own"])
    parser.add_argument("model", help="a bundled name, a model file or a run's folder")
    options = parser.parse_args()
    model, data = lmk.load(options.model, "cpu"), ThreeHundredW("300w", options.data, None).test_splits()["full"]
    data.images = list(decoded(data))
    for name in options.parts:
        parts[name](model, data, options)


if __name__ == "__main__":
    main()
