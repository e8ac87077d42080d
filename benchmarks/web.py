"""Time the WebAssembly module in Node beside the native library, and weigh what a page has to download.

make web && python benchmarks/web.py [--photos FOLDER]

Both sides get the same RGBA pixels, one image a call, on one thread. The times include the JavaScript or the Python
around the core, and on the JavaScript side the copy of each image into WebAssembly's memory.
"""

import argparse
import gzip
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

import lmk_runtime

HERE = Path(__file__).parent
PHOTO = 640, 480
CROWD = 10
MODELS = "face68-fast", "face68"
MOST_TIMES_SLOWER = 3
MOST_MEGABYTES = 1.5


def native_tasks(name: str, photos: np.ndarray, frames: np.ndarray, boxes: list) -> dict[str, Callable[[], list]]:
    """web.mjs has the same."""
    model = lmk_runtime.load(name)

    def track() -> list:
        tracker = lmk_runtime.Tracker(model)
        return [tracker.update(frame) for frame in frames]

    def align() -> list:
        found = [model.predict(photo, box)[0] for photo, box in zip(photos, boxes, strict=True)]
        for photo, each in zip(photos, found, strict=True):
            lmk_runtime.align(photo[..., :3], each.points), lmk_runtime.head_pose(each.points)
        return found

    crowds = [np.concatenate(photos[row : row + CROWD]) for row in range(0, len(photos), CROWD)]
    return {
        "a face in a box": lambda: [model.predict(photo, box)[0] for photo, box in zip(photos, boxes, strict=True)],
        "photo to points": lambda: [model.predict(photo)[0] for photo in photos],
        "ten photos as one": lambda: [model.predict(crowd, min_size=32)[0] for crowd in crowds],
        "a tracked frame": track,
        "aligned, with pose": align,
    }


def compare(name: str, photos: np.ndarray, frames: np.ndarray, boxes: list, dist: Path, rounds: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        photos.tofile(Path(folder, "photos"))
        frames.tofile(Path(folder, "frames"))
        Path(folder, "setup.json").write_text(json.dumps({"size": PHOTO, "crowd": CROWD, "boxes": boxes}))
        command = ["node", HERE.resolve() / "web.mjs", dist.resolve(), name]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=folder, text=True) as node:
            assert node.stdin and node.stdout
            for task, work in native_tasks(name, photos, frames, boxes).items():
                times = []
                for _ in range(rounds + 1):  # in turns, so that a busy moment hurts both alike; round 0 warms up
                    wall, cpu = time.perf_counter(), time.process_time()
                    found = work()
                    native = time.perf_counter() - wall, time.process_time() - cpu
                    print(task, file=node.stdin, flush=True)
                    answer = json.loads(node.stdout.readline())
                    times.append([*native, answer["wall"], answer["cpu"]])
                milliseconds = 1e3 * np.median(times[1:], 0) / len(photos)
                ratios = milliseconds[2:] / milliseconds[:2]
                apart = np.linalg.norm(np.concatenate([each.points for each in found]) - answer["points"], axis=2).max()
                cells = [f"{wall:.3f} ({cpu:.3f})" for wall, cpu in milliseconds.reshape(2, 2)]
                print_row(f"{name}, {task}", *cells, f"{ratios[0]:.2f} ({ratios[1]:.2f})", f"{apart:.4f}")


def print_row(title: str, *cells: str) -> None:
    print(f"{title:34}" + "".join(f"{cell:>18}" for cell in cells), flush=True)


def weigh(dist: Path) -> None:
    def kilobytes(pattern: str) -> float:
        return sum(len(gzip.compress(file.read_bytes())) for file in dist.glob(pattern)) / 1e3

    sizes = {pattern: kilobytes(pattern) for pattern in ("*.js", "lmk.wasm", "face68-fast.safetensors")}
    print("With gzip: " + ", ".join(f"{pattern} {size:.0f} kB" for pattern, size in sizes.items()))
    print(f"The module and the fast model are {sum(sizes.values()) / 1e3:.2f} MB; the target is {MOST_MEGABYTES}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    helen = Path(os.environ.get("LMK_DATA", "data"), "300w/helen/testset")
    parser.add_argument("--photos", type=Path, default=helen, help="a folder of JPEG portraits (default: %(default)s)")
    parser.add_argument("--count", type=int, default=40, help="of photos")
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--dist", type=Path, default=HERE.parent / "runtime/web/dist")
    options = parser.parse_args()
    if not (options.dist / "lmk.wasm").is_file():
        parser.error(f"{options.dist} has no lmk.wasm; run make web")

    model, files = lmk_runtime.load(MODELS[0]), sorted(options.photos.glob("*.jpg"))[: options.count]
    pictures = [np.asarray(ImageOps.fit(Image.open(file), PHOTO).convert("RGBA")) for file in files]
    found = [(picture, box) for picture in pictures for box in model.predict(picture, max_count=1)[0].boxes.tolist()]
    if not found:
        parser.error(f"{options.photos} has no JPEG of a face; give --photos")
    photos, boxes = np.stack([picture for picture, _ in found]), [box for _, box in found]
    frames = np.stack([np.roll(photos[0], step, 1) for step in range(len(photos))])

    node = subprocess.check_output(["node", "--version"], text=True).strip()
    print(f"{len(photos)} photos at {PHOTO[0]}×{PHOTO[1]}, Node {node}, {model!r}")
    print(f"Wall time, with CPU time in brackets. The target is at most {MOST_TIMES_SLOWER} times as slow.")
    print_row("", "native ms", "WebAssembly ms", "times as slow", "most px apart")
    for name in MODELS:
        compare(name, photos, frames, boxes, options.dist, options.rounds)
    weigh(options.dist)


if __name__ == "__main__":
    main()
