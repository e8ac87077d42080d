"""Time lmk beside its peers: one run, the same decoded images, one thread each, and each one's error beside its time.

python benchmarks/speed.py --data FOLDER [MODEL …] [--parts faces photos …] [--mediapipe PYTHON] [--picture FILE]

A MODEL is a bundled name, a file or a run's folder. mediapipe_peer.py says how to install that peer.
The part ``training`` takes half an hour, nearly all of it dlib's. It leaves dlib's model in ``--retrained``.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
from argparse import Namespace
from functools import partial
from pathlib import Path

import dlib
import numpy as np
import torch
from matching import match_boxes
from matplotlib.figure import Figure
from mediapipe_peer import MediaPipe
from peers import Seconds, arguments, decoded, dlib_points, error, points_of, rectangles, time_in_turns
from PIL import Image, ImageOps

import lmk
import lmk_runtime
from lmk.annotations.photos import rows_by_image
from lmk.datasets.face_sets import ThreeHundredW
from lmk.geometry import bounding_boxes, box_centre
from lmk.report.tables import aligned

PHOTO = 640, 480
MESH = "MediaPipe Face Mesh"
RUNTIME = "one a call in lmk-runtime"
HERE = Path(__file__).parent


def report(times: dict[str, Seconds], count: int, notes: dict[str, str]) -> None:
    """The first is the peer."""
    peer, rows = next(iter(times.values())), [["", "wall ms", "CPU ms", "times as fast", "by CPU time", ""]]
    for name, (wall, cpu) in times.items():
        figures = f"{1e3 * wall / count:.3f}", f"{1e3 * cpu / count:.3f}", f"{peer.wall / wall:.2f}"
        rows.append([name, *figures, f"{peer.cpu / cpu:.2f}", notes.get(name, "")])
    print(aligned(rows), end="\n\n", flush=True)


def faces(models: dict[str, lmk.Landmarker], data: lmk.Annotations, options: Namespace) -> None:
    images, boxes, detector = decoded(data), data.boxes.numpy(), dlib.get_frontal_face_detector()
    corners = rectangles(data.boxes)

    def theirs(peer: dlib.shape_predictor) -> list:  # its points stay in its own objects, which favours it
        return [peer(image, box) for image, box in zip(images, corners, strict=True)]

    def singly(model: lmk.Landmarker | lmk_runtime.Model) -> list[lmk.Prediction]:
        return [model.predict(image, box)[0] for image, box in zip(images, boxes, strict=True)]

    peers = {"dlib, stock": options.dlib_model} | {"dlib, retrained": options.retrained}
    peers = {name: dlib.shape_predictor(file) for name, file in peers.items() if os.path.isfile(file)}
    contenders = {name: partial(theirs, peer) for name, peer in peers.items()}
    if options.mediapipe:
        mesh, taught = options.mediapipe.mesh, ThreeHundredW("300w", options.data, None).training_split()
        taught = taught[:: options.every]
        mesh.learn(decoded(taught), taught.boxes.numpy(), taught.points)
        contenders[MESH] = partial(mesh, images, mesh.frames(images, boxes))
    readers = dict.fromkeys(peers, dlib_points) | {MESH: torch.from_numpy}
    for name, model in models.items():
        contenders[f"{name}, in a batch"] = partial(model.predict, images, boxes)
        contenders[f"{name}, one a call"] = partial(singly, model)
        if model.in_core():
            contenders[f"{name}, {RUNTIME}"] = partial(singly, lmk_runtime.load(options.sources[name]))
    errors = {
        name: float(error(readers.get(name, points_of)(work()), data.points).mean())
        for name, work in contenders.items()
    }
    times = time_in_turns(contenders, options.rounds)
    print(f"{len(data)} faces with {data.box_source} boxes, which are not those that the stock model knows")
    report(times, len(data), {name: f"error {each:.2f}" for name, each in errors.items()})

    own = [[box for box in detector(image, 0) if box.contains(dlib.point(*centre))][:1] for image, centre in
           zip(images, box_centre(data.boxes).long().tolist(), strict=True)]  # fmt: skip
    rows = [row for row, found in enumerate(own) if found]
    stock = error(dlib_points([peers["dlib, stock"](images[row], own[row][0]) for row in rows]), data.points[rows])
    ours = {name: error(points_of(model.predict(images, boxes)), data.points)[rows] for name, model in models.items()}
    print(f"On the {len(rows)} that dlib's detector finds, its stock model has {stock.mean():.2f} from those boxes;")
    print(", ".join(f"{name} has {each.mean():.2f}" for name, each in ours.items()), end="\n\n")
    if options.picture:
        places = {name: (1e3 * times[name].cpu / len(data), each) for name, each in errors.items()}
        plot({name: place for name, place in places.items() if not name.endswith(RUNTIME)}, options.picture)


def plot(places: dict[str, tuple[float, float]], picture: Path) -> None:
    figure = Figure((6.4, 4), dpi=110, layout="constrained")
    axes = figure.subplots()
    for name, place in places.items():
        colour, single = "C0" if name.endswith(("in a batch", "one a call")) else "C1", name.endswith("one a call")
        axes.plot(*place, "o", color=colour, markerfacecolor="white" if single else colour)
        if not single:
            label = name.removesuffix(", in a batch")
            is_above = label == name or place[0] == min(time for time, _ in places.values())
            offset, side = ((0, 7), "center") if is_above else ((26, -3), "left")  # past the hollow mark
            axes.annotate(label, place, offset, textcoords="offset points", ha=side)
    axes.set(xlabel="milliseconds a face (hollow: one face a call)", ylabel="mean error (% of outer corners)")
    axes.margins(0.15)
    axes.set_xlim(left=0)
    axes.grid(alpha=0.3)
    figure.savefig(picture)


def framed(data: lmk.Annotations) -> tuple[list[np.ndarray], list[torch.Tensor]]:
    """Each image scaled to fill the photo, and its boxes that are still in it."""
    pictures, boxes, size = [], [], torch.tensor(PHOTO)
    for rows in rows_by_image(data.images):
        picture = Image.open(data.images[rows[0]]).convert("RGB")
        scale = float((size / torch.tensor(picture.size)).max())
        moved = data.boxes[rows] * scale + ((size - scale * torch.tensor(picture.size)) / 2).repeat(2)
        pictures.append(np.asarray(ImageOps.fit(picture, PHOTO)))
        boxes.append(moved[((box_centre(moved) > 0) & (box_centre(moved) < size)).all(1)])
    return pictures, boxes


def photos(models: dict[str, lmk.Landmarker], data: lmk.Annotations, options: Namespace) -> None:
    detector, peer = dlib.get_frontal_face_detector(), dlib.shape_predictor(options.dlib_model)
    groups = lmk.read_annotations(sorted(Path(options.data, "formats/dlib").glob("*.xml")))
    for title, (pictures, boxes) in (
        ("portraits", framed(data[:: max(14 // options.every, 1)])),
        ("group photos", framed(groups)),
    ):

        def theirs(pictures: list[np.ndarray] = pictures) -> list[list[list[int]]]:
            found = [[peer(picture, box).rect for box in detector(picture, 0)] for picture in pictures]
            return [[[box.left(), box.top(), box.right(), box.bottom()] for box in each] for each in found]

        def ours(model: lmk.Landmarker, least: int | None, pictures: list[np.ndarray] = pictures) -> list:
            return [model.predict(picture, min_size=least)[0].boxes.tolist() for picture in pictures]

        contenders, notes = {"dlib, from 80 pixels": theirs}, {}
        for name, model in models.items():
            if model.has_locator:
                contenders[f"{name}, from 32"] = partial(ours, model, None)
                contenders[f"{name}, from 80"] = partial(ours, model, 80)
        found = {name: [torch.tensor(each).view(-1, 4) for each in work()] for name, work in contenders.items()}
        if mediapipe := options.mediapipe:
            most = max(map(len, boxes))
            contenders[MESH] = partial(mediapipe.seconds, pictures, most)
            found[MESH] = [bounding_boxes(torch.from_numpy(each)) for each in mediapipe.vertices(pictures, most)]
        for name, each in found.items():
            hits = sum(int((match_boxes(*pair, 0.5) >= 0).sum()) for pair in zip(boxes, each, strict=True))
            notes[name] = f"finds {hits} of {sum(map(len, boxes))}"
        print(f"{len(pictures)} {title} at {PHOTO[0]}×{PHOTO[1]}, from photo to points")
        times = time_in_turns(contenders, options.rounds)
        for name in times if mediapipe else ():
            notes[name] += f"; {times[MESH].cpu / times[name].cpu:.2f} times MediaPipe, by CPU time"
        report(times, len(pictures), notes)


def threads(models: dict[str, lmk.Landmarker], data: lmk.Annotations, options: Namespace) -> None:
    images, boxes = decoded(data), data.boxes.numpy()

    def using(count: int, model: lmk.Landmarker) -> None:
        torch.set_num_threads(count)
        model.predict(images, boxes)
        torch.set_num_threads(1)

    for name, model in models.items():
        contenders = {f"{name}, threads: {count}": partial(using, count, model) for count in (1, 2)}
        report(time_in_turns(contenders, 3 * options.rounds), len(data), {})


def run(*command: object) -> float:
    """Returns its CPU seconds."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    subprocess.run(list(map(str, command)), check=True, capture_output=True, env=environment)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def training(_: object, __: object, options: Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        quick = "experiment=quick", f"data.root={options.data}", "device=cpu", f"output={folder}"
        ours = run(sys.executable, HERE.parent / "train.py", *quick)
        reached = 100 * json.loads(Path(folder, "metrics.json").read_bytes())["full"]["mean_error"]
    theirs = run(sys.executable, HERE / "dlib_training.py", options.retrained, "--data", options.data)
    print(f"experiment=quick reaches {reached:.2f} in {ours:.0f} CPU seconds, tests and start-up included")
    print(f"dlib's trainer takes {theirs:.0f}: {theirs / ours:.1f} times as long\n")


def main() -> None:
    parts = {part.__name__: part for part in (training, faces, photos, threads)}
    parser = arguments(__doc__)
    parser.add_argument("models", nargs="*", default=["face68-fast", "face68"], help="names, files or runs")
    parser.add_argument("--parts", nargs="+", choices=parts, default=["faces", "photos", "threads"])
    parser.add_argument("--picture", type=Path, help="draw error against time into this file")
    parser.add_argument("--every", type=int, default=1, help="take only every so many faces, for a quick look")
    options = parser.parse_args()
    options.mediapipe = options.mediapipe and MediaPipe(options.mediapipe)
    torch.set_num_threads(1)
    options.sources = {Path(source).name.removesuffix(".safetensors"): source for source in options.models}
    models = {name: lmk.load(source, "cpu") for name, source in options.sources.items()}
    data = ThreeHundredW("300w", options.data, None).test_splits()["full"][:: options.every]
    for name in options.parts:
        parts[name](models, data, options)


if __name__ == "__main__":
    main()
