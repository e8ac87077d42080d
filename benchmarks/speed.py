"""Time a model beside dlib's stock 68-point model: one run, the same decoded faces, one thread each.

python benchmarks/speed.py runs/a --data FOLDER
"""

from collections.abc import Callable

import dlib
import torch
from peers import arguments, decoded, dlib_points, time_in_turns

import lmk
from lmk.data.face_sets import ThreeHundredW
from lmk.metrics import find_normaliser


def main() -> None:
    options = arguments(__doc__).parse_args()
    torch.set_num_threads(1)
    model, peer = lmk.load(options.model, "cpu"), dlib.shape_predictor(options.dlib_model)
    data = ThreeHundredW("300w", options.data, None).test_splits()["full"]
    assert data.boxes is not None
    images = decoded(data)
    boxes = data.boxes.numpy()
    rectangles = [dlib.rectangle(*box) for box in boxes.round().astype(int).tolist()]

    def stock() -> list[dlib.full_object_detection]:  # its points stay in its own objects, which favours it
        return [peer(image, rectangle) for image, rectangle in zip(images, rectangles, strict=True)]

    def batch() -> list[lmk.Prediction]:
        return model.predict(images, boxes)

    def singly() -> list[lmk.Prediction]:
        return [model.predict(image, box)[0] for image, box in zip(images, boxes, strict=True)]

    contenders: dict[str, Callable[[], object]] = {"dlib": stock, "lmk, in a batch": batch, "lmk, one a call": singly}
    points = [dlib_points(stock())]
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
