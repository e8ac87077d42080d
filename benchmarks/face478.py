"""face478 beside its teacher, MediaPipe's network with irises: time, errors, depths, and steadiness on video.

python benchmarks/face478.py --data FOLDER --mediapipe runs/mediapipe/bin/python [--parts speed video] [--model FILE]

On photos both get the same boxes, and the teacher frames each face by a first pass of its own, as it does in a video.
"""

import argparse
import csv
import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import cv2
import numpy as np
import torch
from mediapipe_peer import MediaPipe
from peers import arguments, decoded, time_in_turns
from PIL import Image
from scipy.stats import spearmanr

import lmk_runtime
from lmk.datasets.face_sets import ThreeHundredW
from lmk.io.video import read_frames
from lmk.teachers.face_mesh_points import OUTER_EYE_CORNERS, to_face68
from lmk.teachers.mediapipe_files import read_networks
from lmk_runtime.faces import face68_of_478
from lmk_runtime.paths import find_model
from lmk_runtime.results import Prediction
from recipes.faces.attention_mesh import AttentionMesh
from recipes.faces.mesh_teacher import MeshTeacher

Rows = Iterator[tuple[object, ...]]
COMMON, TIMED, TURNED = 554, 100, 45  # 300-W's first test faces; how many are timed; degrees of yaw
IRISES, JAW = [468, 473], 17
SMOOTHING, STILL, NOISE = (1, 2), 30, 3  # strengths; a still clip's frames, and its noise in grey levels
CUT = 0.25  # a step in eye distances
TEXTURED = [33, 133, 362, 263, 105, 334, 4, 98, 327, 61, 291]  # where optical flow holds


class Comparison:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options, self.root, self.model = options, Path(options.data), lmk_runtime.load(options.model)
        self.teacher = MeshTeacher(irises=True)

    @cached_property
    def package(self) -> MediaPipe:
        if not self.options.mediapipe:
            raise SystemExit(f"This part needs --mediapipe.\n\n{__doc__}")
        return MediaPipe(self.options.mediapipe)

    def meshes(self, photos: list[np.ndarray], boxes: np.ndarray) -> np.ndarray:
        """``(2, N, 478, 3)``: ours, and the teacher's."""
        ours = [np.dstack([each.points, each.depths])[0] for each in self.model.predict(photos, boxes)]
        theirs = [
            self.teacher.views(Image.fromarray(photo), box)[0][0]
            for photo, box in zip(photos, boxes.tolist(), strict=True)
        ]
        return np.array([ours, theirs])

    def speed(self) -> Rows:
        """The network alone is timed with neither its crop nor the cuts between its halves, which favours it."""
        data = ThreeHundredW("300w", self.root, None).test_splits()["full"][:TIMED]
        faces, face68 = list(zip(decoded(data), data.boxes.numpy(), strict=True)), lmk_runtime.load("face68")
        network, crop, cut = (
            AttentionMesh(read_networks(None)[2]),
            np.ones((192, 192, 3), "f"),
            np.ones((16, 16, 32), "f"),
        )
        contenders = {
            "face478": lambda: [self.model.predict(*face) for face in faces],
            "face68": lambda: [face68.predict(*face) for face in faces],
            "network": lambda: [(network._coarse(crop), network._fine(cut, cut, cut)) for _ in faces],
            "package": lambda: self.package.tracked([faces[0][0]] * (TIMED + 1))[1],
        }
        times = {name: 1e3 * each.cpu / TIMED for name, each in time_in_turns(contenders, self.options.rounds).items()}
        yield "CPU ms for a face from its box; MediaPipe's network alone", times["face478"], times["network"]
        yield "the same; MediaPipe's package as it tracks", times["face478"], times["package"]
        yield "that time over face68's", times["face478"] / times["face68"], times["network"] / times["face68"]
        yield "the file, in MB", find_model(self.options.model).stat().st_size / 1e6, len(read_networks(None)[2]) / 1e6

    def points(self) -> Rows:
        data = ThreeHundredW("300w", self.root, None).test_splits()["full"]
        meshes, truth = self.meshes(decoded(data), data.boxes.numpy()), data.points.numpy() @ [1, 1j]
        found = np.array([[to_face68(x + 1j * y, z) for x, y, z in each.mT] for each in meshes])
        errors = 100 * abs(found - truth).mean(2) / abs(truth[:, 45] - truth[:, 36])
        yield "300-W, the error of the 68 points", *errors.mean(1)
        yield "300-W, its median", *np.median(errors, 1)
        yield "300-W, common", *errors[:, :COMMON].mean(1)
        yield "300-W, challenging", *errors[:, COMMON:].mean(1)
        gaps = np.linalg.norm(meshes[0] - meshes[1], axis=2).mean(1) / abs(truth[:, 45] - truth[:, 36])
        yield "300-W, the median gap between the two meshes, in 3-D", 100 * np.median(gaps), 0

    def errors(self) -> Rows:
        """MediaPipe has no such estimate."""
        data = ThreeHundredW("300w", self.root, None).test_splits()["full"]
        found, truth = (
            Prediction.joined(self.model.predict(decoded(data), data.boxes), np.concatenate),
            data.points.numpy(),
        )
        values = face68_of_478(np.dstack([found.points, found.expected_errors]))[:, JAW:]
        units = np.linalg.norm(truth[:, 45] - truth[:, 36], axis=1)
        true, expected = np.linalg.norm(values[..., :2] - truth[:, JAW:], axis=2).mean(1), values[..., 2].mean(1)
        yield (
            "300-W, the rank correlation of expected and true errors",
            spearmanr(expected / units, true / units)[0],
            np.nan,
        )
        yield "300-W, expected over true errors", expected.mean() / true.mean(), np.nan

    def irises(self) -> Rows:
        """BioID has no boxes, so they are those around its labels."""
        files = sorted((self.root / "bioid").glob("*.jpg"))
        labels = [file.with_name(f"{file.stem.lower()}.pts").read_text().partition("{")[2] for file in files]
        truth = np.array([each.partition("}")[0].split() for each in labels], "f").reshape(len(files), -1, 2)
        meshes = self.meshes(list(map(opened, files)), np.hstack([truth.min(1), truth.max(1)]))
        units = np.linalg.norm(truth[:, 0] - truth[:, 1], axis=1)[:, None]
        errors = 100 * np.linalg.norm(meshes[:, :, IRISES, :2] - truth[:, :2], axis=3) / units
        yield "BioID, the error of the irises' centres", *errors.mean((1, 2))
        yield "BioID, its median", *np.median(errors, (1, 2))
        yield "BioID, the % with both within 5", *100 * (errors.max(2) <= 5).mean(1)

    def depths(self) -> Rows:
        with (self.root / "aflw2000/landmarks.csv").open() as file:
            rows = list(csv.reader(file))[1:]
        values = np.array([row[1:] for row in rows], "f")
        is_turned, truth = abs(values[:, 0]) > TURNED, values[:, 1:].reshape(-1, 68, 3) * [1, 1, -1]
        low, high = truth[..., :2].min(1), truth[..., :2].max(1)
        meshes = self.meshes([opened(self.root / "aflw2000" / row[0]) for row in rows], np.hstack([low, high]))
        gaps = 100 * (face68_of_478(meshes) - truth) / np.sqrt((high - low).prod(1))[:, None, None]
        depth = abs(gaps[..., 2] - gaps[..., 2].mean(2, keepdims=True)).mean(2)
        for name, errors in ("depth", depth), ("place", np.linalg.norm(gaps[..., :2], axis=3).mean(2)):
            for title, some in (f"up to {TURNED}°", ~is_turned), (f"beyond {TURNED}°", is_turned):
                yield f"AFLW2000, the error in {name}, {some.sum()} faces {title}", *errors[:, some].mean(1)

    def video(self) -> Rows:
        """MediaPipe's package does not smooth. A still clip is a clip's first frame under a camera's noise."""
        for file in sorted((self.root / "video").iterdir()):
            frames, times = zip(*((each.pixels.copy(), each.time) for each in read_frames(file)), strict=True)
            noise = np.random.default_rng(0).normal(0, NOISE, (STILL, *frames[0].shape))
            still = list((frames[0] + noise).clip(0, 255).round().astype(np.uint8))
            yield f"{file.stem}, held still: jitter", *map(jitter, self.tracks(still, times[:STILL], [1]))
            *ours, theirs = tracks = self.tracks(list(frames), times, SMOOTHING)
            flow = optical_flow(frames, tracks.mean(0)[:, TEXTURED])
            for strength, points in zip(SMOOTHING, ours, strict=True):
                yield f"{file.stem}, smoothing={strength}: jitter", jitter(points), jitter(theirs)
                yield f"{file.stem}, smoothing={strength}: lag in frames", lag(points, flow), lag(theirs, flow)

    def tracks(self, frames: list[np.ndarray], times: Sequence[float], strengths: Sequence[float]) -> np.ndarray:
        """``(len(strengths) + 1, T, 478, 2)``: ours, and then MediaPipe's. All are of the one face that it follows."""
        theirs = self.package.tracked(frames)[0]
        tracks = np.full((len(strengths), *theirs.shape), np.nan)
        for strength, track in zip(strengths, tracks, strict=True):
            tracker = lmk_runtime.Tracker(self.model, smoothing=strength)
            for number, (frame, time) in enumerate(zip(frames, times, strict=True)):
                if len(points := tracker.update(frame, time=time).points):
                    track[number] = points[np.linalg.norm(points - theirs[number], axis=2).mean(1).argmin()]
        if np.isnan(tracks := np.array([*tracks, theirs])).any():
            raise SystemExit("A tracker lost the face, so the two cannot be compared on this clip.")
        return tracks


def opened(file: Path) -> np.ndarray:
    return np.asarray(Image.open(file).convert("RGB"))


def eye_distance(points: np.ndarray) -> float:
    return np.median(np.linalg.norm(np.diff(points[:, OUTER_EYE_CORNERS], axis=1), axis=2))


def jitter(points: np.ndarray) -> float:
    """How much a point's step changes from frame to frame, in % of the outer eye corners' distance: the median frame's
    mean. The face's own movements count too."""
    return 100 * np.median(np.linalg.norm(np.diff(points, 2, axis=0), axis=2).mean(1)) / eye_distance(points)


def optical_flow(frames: tuple[np.ndarray, ...], points: np.ndarray) -> np.ndarray:
    """``(T - 1, K, 2)``: how the picture moves at these points, by Lucas and Kanade's method."""
    greys, starts = [cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in frames], points.astype("f", "C")
    ends = [
        cv2.calcOpticalFlowPyrLK(*each, None, winSize=(11, 11))[0]
        for each in zip(greys, greys[1:], starts, strict=False)
    ]
    return np.array(ends) - points[:-1]


def lag(points: np.ndarray, flow: np.ndarray) -> float:
    """The delay of the flow that best explains the points' steps, to first order. Frames near a cut are left out."""
    steps = np.diff(points[:, TEXTURED], axis=0)
    is_cut = np.linalg.norm(steps, axis=2).mean(1) > CUT * eye_distance(points)
    kept = ~(is_cut[:-2] | is_cut[1:-1] | is_cut[2:])
    terms = np.stack([flow[1:-1], (flow[:-2] - flow[2:]) / 2], 3)[kept]
    gain, delayed = np.linalg.lstsq(terms.reshape(-1, 2), steps[1:-1][kept].ravel())[0]
    return delayed / gain


PARTS = "speed", "points", "errors", "irises", "depths", "video"

if __name__ == "__main__":
    parser = arguments(__doc__)
    parser.add_argument("--model", default="face478")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    torch.set_num_threads(1)
    comparison = Comparison(parser.parse_args())
    print("| | face478 | MediaPipe |\n|---|---|---|")
    for part in comparison.options.parts:
        for title, *figures in getattr(comparison, part)():
            print(f"| {title} | {' | '.join(f'{each:.3g}' for each in figures)} |", flush=True)
