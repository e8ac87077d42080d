"""Time ``lmk convert`` and ``lmk check``, in CPU seconds on one thread, beside the least that each job could take.

python benchmarks/labels.py [LABELS] [--counts 1000 10000] [--rounds 3]

LABELS is a set of usual size, such as ml-morph's wings. Larger sets are made here: 12 points on each of so many JPEG
files. The peer is a script that imports NumPy and has Pillow open each image's header. Each run is a new process.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import numpy as np
from PIL import Image

from lmk.annotations.reading import read_leniently

LMK = "import sys, lmk.cli.main; status = lmk.cli.main.main(); sys.exit(status or 'torch' in sys.modules)"
PEER = """
import sys, numpy, PIL.Image
for name in open(sys.argv[1]).read().splitlines():
    with PIL.Image.open(name) as picture:
        picture.getexif()
"""


def cpu_seconds(rounds: int, folder: Path, program: str, *arguments: object) -> float:
    """The least of several runs. In an argument, ``{}`` is a new name each time."""
    environment, times = os.environ | {"OMP_NUM_THREADS": "1", "XDG_STATE_HOME": str(folder / "state")}, []
    for _ in range(rounds):
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        command = [sys.executable, "-c", program, *(str(each).replace("{}", uuid.uuid4().hex) for each in arguments)]
        subprocess.run(command, cwd=folder, env=environment, check=True, stdout=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        times.append(after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)
    return min(times)


def made_up(folder: Path, count: int) -> Path:
    rng = np.random.default_rng(0)
    (folder := folder / str(count)).mkdir()
    Image.fromarray(rng.integers(0, 255, (6, 8), np.uint8)).resize((640, 480)).save(first := folder / "0.jpg")
    shapes = rng.uniform(50, 430, (12, 2)) + rng.normal(0, 3, (count, 12, 2))
    with (labels := folder / "labels.tps").open("w") as file:
        for number, shape in enumerate(shapes):
            if number:
                os.link(first, folder / f"{number}.jpg")
            points = "".join(f"{x:.5f} {y:.5f}\n" for x, y in shape)
            file.write(f"LM=12\n{points}IMAGE={number}.jpg\nID={number}\n")
    return labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("labels", nargs="?", type=Path)
    parser.add_argument("--counts", type=int, nargs="*", default=[1000, 10_000])
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print("| instances | job | CPU seconds | times the peer's |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        given = [options.labels.resolve()] if options.labels else []
        for source in [*given, *(made_up(folder, count) for count in options.counts)]:
            images = read_leniently(source).labels.images
            (folder / "images.txt").write_text("\n".join(map(str, images)))
            peer = cpu_seconds(options.rounds, folder, PEER, "images.txt")
            jobs: dict[str, list[object]] = {
                "convert to CSV": ["convert", source, f"{len(images)}.csv"],
                "convert CSV to COCO": ["convert", f"{len(images)}.csv", f"{len(images)}.json"],
                "convert COCO to TPS": ["convert", f"{len(images)}.json", f"{len(images)}.tps"],
                "convert to YOLO": ["convert", source, "{}/data.yaml"],
                "convert to .pts": ["convert", source, "{}"],
                "convert YOLO to CSV": ["convert", f"{len(images)}-yolo/data.yaml", "{}.csv"],
                "convert .pts to CSV": ["convert", f"{len(images)}-pts", "{}.csv"],
                "check": ["check", source],
            }
            for target in f"{len(images)}-yolo/data.yaml", f"{len(images)}-pts":
                cpu_seconds(1, folder, LMK, "convert", source, target)
            for job, arguments in jobs.items():
                seconds = cpu_seconds(options.rounds, folder, LMK, *arguments)
                print(f"| {len(images):,} | {job} | {seconds:.2f} | {seconds / peer:.1f} |", flush=True)


if __name__ == "__main__":
    main()
