"""Count what the bundled models would cost a GPU: launches, bytes and synchronisations. It needs no GPU and no data.

python benchmarks/cuda.py

It takes a few minutes, since it also runs one face through each model in Triton's interpreter. To time a real GPU, run
``lmk benchmark``.
"""

import os
import sys
from pathlib import Path

os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is imported
sys.path.insert(0, str(Path(__file__).parents[1]))

import torch

import lmk
from lmk.backend import using_kernels
from lmk.features.crops import cut
from lmk.pipeline.method import ImageBatch
from lmk.regression.kernels import cascade_triton
from lmk.regression.kernels.packing import pack
from lmk.workflows.benchmark.portrait import face_images, video_frame
from tests.support.flies import fly_model
from tests.support.simulated_device import DEVICE
from tests.support.simulated_kernels import SimulatedKernels
from tests.support.watched_interpreter import watched_interpreter

FACES = 4096


def count(name: str) -> None:
    model, frame = lmk.load(name, "cpu"), video_frame()
    with SimulatedKernels(interprets=False) as gpu:
        model.to(DEVICE)
        images = torch.empty(FACES, 3, 256, 256, dtype=torch.uint8, device=DEVICE)
        boxes, frame = torch.empty(FACES, 4, device=DEVICE), frame.to(DEVICE)
        one = ImageBatch(images[:1], torch.zeros(1, dtype=torch.long, device=DEVICE))
        launches, moved, waits = gpu.counted(lambda: model(images, boxes))
        print(
            f"  {FACES} faces: {launches} launches, {waits} waits; whole tensors: {moved / FACES / 1e3:,.0f} kB a face"
        )
        for label, work in {
            "one face, as a graph": lambda: model(images[:1], boxes[:1]),
            "one face with its score and expected errors": lambda: model.method.predict(one, lmk.Poses(boxes[:1])),
            "detect, 640 × 480, max_count=1": lambda: model.detect(frame, max_count=1),
        }.items():
            launches, _, waits = gpu.counted(work)
            print(f"  {label}: {launches} launches in {gpu.calls} calls, {waits} waits")


def count_flies() -> None:
    with SimulatedKernels(interprets=False) as gpu:
        model, frames = fly_model().to(DEVICE), torch.zeros(4, 1, 1024, 1024, dtype=torch.uint8, device=DEVICE)
        launches, moved, waits = gpu.counted(lambda: model.detect(frames, max_count=2))
    print(f"two flies\n  detect, 1024 × 1024: {launches} launches in {gpu.calls} calls, {waits} waits")
    print(f"  whole tensors: {moved / len(frames) / 1e6:.0f} MB a frame")


def interpret(name: str) -> None:
    """The weights are read once for a whole batch, and all else for each face."""
    model, (image, box) = lmk.load(name, "cpu"), face_images(1)
    packed, state = pack(model.method.cascade), cascade_triton.new_state(1, box.device)
    with using_kernels("triton"), watched_interpreter() as touched:
        cut(image, torch.zeros(1).long(), torch.ones(1, 3), 16)  # the first call checks the kernel
        cascade_triton.pyramid(torch.zeros(1, 32, 32, dtype=torch.int16), 2)
        touched.clear()
        crops = cut(image, torch.zeros(1).long(), cascade_triton.begin(packed, box, None, state), packed.crop.size)
        points = cascade_triton.unpacked(cascade_triton.run_stages(packed, crops, state, False)).shapes
    tensors = (each for head in packed.stages for each in head if isinstance(each, torch.Tensor))
    weights = sum(touched[each.data_ptr()] for each in tensors)
    total, pixels = touched.total() - weights + weights / FACES, touched[image.data_ptr()]
    print(f"  touched: {total / 1e3:,.0f} kB a face, of which the image is {pixels / 1e3:.0f}", end="")
    print(f" and the crop's first level {touched[crops.data_ptr()] / 1e3:.0f}")
    print(f"  the kernels' points lie within {(points - model(image, box)).abs().max():.3f} px of the core's")


def main() -> None:
    for name in "face68-fast", "face68":
        print(name)
        count(name)
        interpret(name)
    count_flies()


if __name__ == "__main__":
    main()
