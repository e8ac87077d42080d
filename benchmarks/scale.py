"""Measure training's CPU time and peak memory on 300-W, each run in a process of its own.

python benchmarks/scale.py --data FOLDER [OVERRIDE …]            on 300-W, and on ten copies of it
python benchmarks/scale.py --data FOLDER --limit [OVERRIDE …]    under the least `memory` that lmk accepts

With --limit, the exit status is 1 if the peak was above the limit.
"""

import argparse
import os
import re
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import lmk
from lmk.datasets.face_sets import ThreeHundredW


def train(
    options: argparse.Namespace, copies: int, overrides: list[str], output: str | None
) -> tuple[int, float, float]:
    """Each copy's images are decoded anew."""
    data = ThreeHundredW("300w", options.data, None).training_split()
    if options.landmarks:
        data = lmk.Annotations(data.images, data.points[:, -options.landmarks :], data.boxes)
    data, start = data[list(range(len(data))) * copies], time.process_time()
    model = dict(each.partition("=")[::2] for each in overrides).get("model", "linear")
    lmk.train(data, model, device="cpu", output=output, overrides=[each for each in overrides if each[:6] != "model="])
    return len(data), time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measured(
    options: argparse.Namespace, copies: int, overrides: list[str], output: str | None = None
) -> tuple[int, float, float]:
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(train, options, copies, overrides, output).result()


def scale(options: argparse.Namespace, overrides: list[str]) -> None:
    first = None
    for copies in 1, 10:
        count, took, peak = measured(options, copies, overrides)
        first = first or took
        print(
            f"{count} images: {took:.0f} CPU seconds, {took / first:.1f} times the first; at most {peak:.2f} GB",
            flush=True,
        )


def keeps_limit(options: argparse.Namespace, overrides: list[str], memory: float = 2) -> bool:
    """With a run's folder, since its pictures count too."""
    try:
        with tempfile.TemporaryDirectory() as folder:
            _, took, peak = measured(options, 1, [*overrides, f"memory={memory}"], folder)
    except lmk.LmkError as refusal:
        if not (least := re.search(r"give memory=([\d.]+) or more", str(refusal))):
            raise
        print(refusal, flush=True)
        return keeps_limit(options, overrides, float(least[1]))
    print(f"memory={memory:g}: at most {peak:.2f} GB, in {took:.0f} CPU seconds")
    return peak <= memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", default=os.environ.get("LMK_DATA"), help="as data.root")
    parser.add_argument("--limit", action="store_true", help="check that the least limit on memory is kept")
    parser.add_argument("--landmarks", type=int, help="train on only the last N of the 68")
    parser.add_argument("overrides", nargs="*", help="as for train.py")
    options = parser.parse_args()
    if options.limit:
        sys.exit(0 if keeps_limit(options, options.overrides) else 1)
    scale(options, options.overrides)


if __name__ == "__main__":
    main()
