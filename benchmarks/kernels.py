"""Give each kernel's share of a prediction's time, and how near it runs to the processor's limit.

python benchmarks/kernels.py [MODEL …] [--faces FOLDER]

It needs Linux's ``perf``, which samples a build of the core that has kept its symbols. The limits are those of an Intel
core with AVX-512, at the clock rate and the memory speed that this run measures.
"""

import argparse
import ctypes
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
import timeit
from collections import Counter
from pathlib import Path

import numpy as np
import safetensors
from PIL import Image

import lmk_runtime
from lmk_runtime import core
from lmk_runtime.paths import find_model

sys.path.append(str(Path(__file__).parents[1] / "runtime"))
import build_core

KERNELS = {"crop": "crop", "pyramid": "crop", "hog": "HOG", "layers": "layers"}  # by their files; the rest is "other"
PRODUCTS_A_CYCLE = 64  # two instructions of 32
CYCLES_A_CHUNK = 30  # of 16 samples: 60 loads at two a cycle, beside 90 operations at three
CYCLES_A_POINT = 150  # its pooling takes 450 operations, at three a cycle
BATCH = 4  # instances that share one reading of the weights
STEPS = 10**7
CLOCK = f"""void count(void) {{
    for (long i = 0, x = 1; i < {STEPS}; i++) {{ x *= x; __asm__ volatile("" : "+r"(x)); }}
}}"""
CYCLES_A_STEP = 3  # each multiplication waits for the last


def build(folder: Path) -> dict[str, str]:
    """Links the library in this folder, and returns each symbol's kernel."""
    (folder / "clock.c").write_text(CLOCK)
    objects = build_core.compile_objects(build_core.host_target(), folder)
    linking = ["-O2", "-shared", *objects, folder / "clock.c", "-lm", "-o", folder / "core.so"]
    subprocess.run([*build_core.compiler(), *linking], check=True)
    listed = subprocess.check_output(["nm", "--print-file-name", "--defined-only", *objects], text=True)
    found = re.findall(r"forward-(\w+)\S*:\w+ [Tt] (\S+)", listed)
    return {symbol: KERNELS[file] for file, symbol in found if file in KERNELS}


def read_faces(folder: Path, count: int) -> tuple[list[np.ndarray], np.ndarray]:
    rows = [line.split(",") for line in (folder / "boxes.csv").read_text().splitlines()[1 : count + 1]]
    images = [np.array(Image.open(folder / row[0]).convert("RGB")) for row in rows]
    return images, np.float32([row[1:] for row in rows])


def profile(model: lmk_runtime.Model, calls: list[tuple], kernels: dict[str, str], folder: Path) -> dict[str, float]:
    """Each kernel's CPU seconds for one pass over the calls."""
    record = ["perf", "record", "--quiet", "-e", "cpu-clock", "-F", "5000", "-o", folder / "samples"]
    with subprocess.Popen([*record, "--pid", str(os.getpid())]) as perf:
        start, passes = time.process_time(), 0
        while (seconds := time.process_time() - start) < 1.5:
            for call in calls:
                model.predict(*call)
            passes += 1
        perf.send_signal(signal.SIGINT)
    symbols = subprocess.check_output(["perf", "script", "-i", folder / "samples", "-F", "ip,sym"], text=True)
    counts = Counter(kernels.get(line.split()[-1], "other") for line in symbols.splitlines())
    return {kernel: seconds / passes * count / counts.total() for kernel, count in counts.most_common()}


def work_of(name: str, images: list[np.ndarray], boxes: np.ndarray) -> Counter[str]:
    """What one face takes, with the HOG's samples counted at the mean shape."""
    with safetensors.safe_open(find_model(name), "numpy") as file:
        cascade = json.loads(file.metadata()["lmk"])["parts"][-1]
        tensors = {key: file.get_tensor(key) for key in file.keys() if key.startswith("cascade")}  # noqa: SIM118
    work: Counter[str] = Counter()
    for key, tensor in tensors.items():
        if key.endswith(("codes", "weight", "projection")):
            work["products"] += tensor.size * (1 + cascade.get("restarts", 0) * (".stages.0." in key))
            work["weight bytes"] += tensor.size * min(tensor.itemsize, 2)
    for number in [0] * cascade.get("restarts", 0) + list(range(len(cascade["stages"]))):
        points = tensors["cascade.mean"][tensors.get(f"cascade.stages.{number}.head.sampling_points", ...)]
        firsts = np.floor(points * 8 / cascade["stages"][number]["patch"]).astype(int)
        pairs = {(x // 2 + i, y + j) for x, y in firsts - firsts.min(0) for i in range(6) for j in range(11)}
        work.update(points=len(points), chunks=len(pairs) // 2)
    half = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1, keepdims=True)) * cascade["crop"]["extent"] / 2
    centres, sizes = (boxes[:, :2] + boxes[:, 2:]) / 2, np.array([image.shape[1::-1] for image in images])
    work["image bytes"] = int(3 * (np.minimum(centres + half, sizes) - np.maximum(centres - half, 0)).prod(1).mean())
    return work


def reading_seconds(size: int) -> float:
    """To read so many bytes once more, from whichever cache holds them."""
    return min(timeit.repeat(np.ones(size, np.int8).max, timer=time.process_time, number=1, repeat=20))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", nargs="*", default=["face68-fast", "face68"], help="names, files or runs")
    helen = Path(os.environ.get("LMK_DATA", "data"), "300w/helen/testset")
    parser.add_argument("--faces", type=Path, default=helen, help="a folder with a boxes.csv (default: %(default)s)")
    options = parser.parse_args()
    images, boxes = read_faces(options.faces, 100)
    ways = {"one a call": (1, list(zip(images, boxes, strict=True))), "in a batch": (BATCH, [(images, boxes)])}
    with tempfile.TemporaryDirectory() as scratch:
        kernels = build(folder := Path(scratch))
        core.LIBRARY = folder / "core.so"
        count = ctypes.CDLL(str(core.LIBRARY)).count
        cycle = min(timeit.repeat(count, timer=time.process_time, number=1, repeat=9)) / STEPS / CYCLES_A_STEP
        byte = reading_seconds(all_images := sum(image.nbytes for image in images)) / all_images
        print(f"{len(images)} faces, at {1e-9 / cycle:.2f} GHz, and {1e-9 / byte:.1f} GB/s from the images' memory")
        for name in options.models:
            model, work = lmk_runtime.load(name), work_of(name, images, boxes)
            limits = {
                "crop": work["image bytes"] * byte,
                "HOG": (work["chunks"] * CYCLES_A_CHUNK + work["points"] * CYCLES_A_POINT) * cycle,
                "layers": work["products"] / PRODUCTS_A_CYCLE * cycle,
            }
            print(f"\n{model!r}\n" + ", ".join(f"{number:,} {unit}" for unit, number in work.items()))
            for way, (sharing, calls) in ways.items():
                times = {kernel: each / len(images) for kernel, each in profile(model, calls, kernels, folder).items()}
                total, weights = sum(times.values()), reading_seconds(work["weight bytes"]) / sharing
                print(f"{way}: {1e6 * total:.0f} µs a face; reading the weights alone would take {1e6 * weights:.0f}")
                for kernel, each in times.items():
                    limit = limits.get(kernel)
                    near = f"; its limit is {1e6 * limit:.0f} µs, or {limit / each:.0%} of that" if limit else ""
                    print(f"  {kernel:7}{each / total:4.0%} {1e6 * each:5.0f} µs{near}")


if __name__ == "__main__":
    main()
