"""Time a model beside dlib's stock 68-point model: one run, the same decoded faces, one thread each.

python benchmarks/speed.py runs/a --data FOLDER
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable

import dlib
import numpy as np
import torch

import lmk
from lmk.data.face_sets import ThreeHundredW
from lmk.data.images import to_tensor
from lmk.metrics import find_normaliser

DLIB_MODEL = "/usr/share/dlib/shape_predictor_68_face_landmarks.dat"  # Debian's libdlib-data


def time_in_turns(contenders: dict[str, Callable[[], object]], rounds: int) -> dict[str, tuple[float, float]]:
    """Median wall and CPU seconds. They take turns, so that a busy moment hurts all alike; round 0 warms up."""
    times: dict[str, list[tuple[float, float]]] = {name: [] for name in contenders}
    for _ in range(rounds + 1):
        for name, work in contenders.items():
            wall, cpu = time.perf_counter(), time.process_time()
            work()
            times[name].append((time.perf_counter() - wall, time.process_time() - cpu))
    return {
        name: (statistics.median(wall for wall, _ in each[1:]), statistics.median(cpu for _, cpu in each[1:]))
        for name, each in times.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", help="a model file or a run's folder, with 68 points")
    parser.add_argument("--data", default=os.environ.get("LMK_DATA"), help="the folder that holds 300w")
    parser.add_argument("--dlib-model", default=DLIB_MODEL)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()

    torch.set_num_threads(1)
    model, peer = lmk.load(options.model, "cpu"), dlib.shape_predictor(options.dlib_model)
    data = ThreeHundredW("300w", options.data, None).test_splits()["full"]
    assert data.boxes is not None
    images = [np.array(to_tensor(image).expand(3, -1, -1).permute(1, 2, 0).numpy(), order="C") for image in data.images]
    boxes = data.boxes.numpy()
    rectangles = [dlib.rectangle(*box) for box in boxes.round().astype(int).tolist()]

    def stock() -> list[dlib.full_object_detection]:  # its points stay in its own objects, which favours it
        return [peer(image, rectangle) for image, rectangle in zip(images, rectangles, strict=True)]

    def batch() -> list[lmk.Prediction]:
        return model.predict(images, boxes)

    def singly() -> list[lmk.Prediction]:
        return [model.predict(image, box)[0] for image, box in zip(images, boxes, strict=True)]

    contenders: dict[str, Callable[[], object]] = {"dlib": stock, "lmk, in a batch": batch, "lmk, one a call": singly}
    points = [torch.tensor([[(point.x, point.y) for point in shape.parts()] for shape in stock()])]
    points += [torch.cat([found.points for found in run()]) for run in (batch, singly)]
    times, measure = time_in_turns(contenders, options.rounds), find_normaliser(data.points, data.scheme, None, None)

    print(f"{len(data)} faces; errors in % of {measure.name}, with {data.box_source} boxes, which are not dlib's own")
    print(f"{'':16}{'wall µs':>9}{'CPU µs':>9}{'faces/s':>9}{'× dlib':>8}{'error':>7}")
    for (name, (wall, cpu)), found in zip(times.items(), points, strict=True):
        error = 100 * measure.score(found, data.points, data.box_source).mean_error
        each, ratio = 1e6 / len(data), times["dlib"][0] / wall
        print(f"{name:16}{wall * each:9.0f}{cpu * each:9.0f}{len(data) / wall:9.0f}{ratio:8.2f}{error:7.2f}")


if __name__ == "__main__":
    main()
