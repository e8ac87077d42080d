"""Time ``lmk predict`` on large photos and on video, beside the decoders alone, and on two cores beside one.

python benchmarks/media.py [--parts photos video drawing cores] [--photo FILE.jpg] [--video FILE] [--rounds 3]

It needs Linux and the program ffmpeg. By default it makes a 12-megapixel JPEG and three seconds of 1080p
H.264 from the manual's portrait, with a camera's grain. Each job runs as a whole process, on a usual input and on one
ten times as large. Their difference is the cost without start-up. Run ``cores`` on an idle machine: it takes wall time.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from lmk.io.video import count_frames

PORTRAIT = Path(__file__).resolve().parents[1] / "docs/pictures/portrait.jpg"
PHOTOS, LARGER = 8, 10
LMK = sys.executable, "-c", "import sys; from lmk.cli.main import main; sys.exit(main())", "predict"
PILLOW = sys.executable, "-c", "import sys, PIL.Image\nfor name in sys.argv[1:]: PIL.Image.open(name).load()"
FFMPEG = "ffmpeg", "-nostdin", "-v", "error", "-y"
AS_LMK_ENCODES = "-an", "-c:v", "libx264", "-preset", "veryfast", "-crf", "20", "-pix_fmt", "yuv420p"

Command = list[object]


def make_photo(path: Path) -> Path:
    pixels = np.asarray(Image.open(PORTRAIT).convert("RGB").resize((3000, 3000)), np.int16)
    pixels = np.pad(pixels, ((0, 0), (500, 500), (0, 0)), "edge")
    grain = np.random.default_rng(0).integers(-6, 7, (3000, 4000, 1), np.int16)
    Image.fromarray((pixels + grain).clip(0, 255).astype(np.uint8)).save(path, quality=92)
    return path


def make_video(path: Path) -> Path:
    swaying = "scale=1080:1080,pad=2200:1080:560:0:gray,crop=1920:1080:140+100*sin(2*t):0,noise=alls=6:allf=t"
    source = "-loop", "1", "-framerate", "30", "-i", PORTRAIT, "-t", "3"
    subprocess.run([*FFMPEG, *source, "-vf", swaying, *AS_LMK_ENCODES, path], check=True)
    return path


def timed(command: Command, cores: int) -> tuple[float, float]:
    """CPU and wall seconds."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(
        list(map(str, command)), capture_output=True, preexec_fn=lambda: os.sched_setaffinity(0, allowed)
    )
    wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode or done.stderr.startswith(b"0 instances"):
        sys.exit(done.stderr.decode())
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall


def compare(name: str, ours: list[Command], theirs: list[Command], count: int, rounds: int) -> None:
    """Each has a command for the usual input, of ``count`` pictures, and one for the large input."""
    seconds = np.median([[timed(command, 1)[0] for command in (*ours, *theirs)] for _ in range(rounds)], axis=0)
    (usual, large), each = seconds[:2] / seconds[2:], (seconds[1::2] - seconds[::2]) / (count * (LARGER - 1)) * 1e3
    ratios = f"{each[0] / each[1]:.2f} | {usual:.2f} | {large:.2f}"
    print(f"| {name} | {each[0]:.1f} | {each[1]:.1f} | {ratios} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parts = ["photos", "video", "drawing", "cores"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--photo", type=Path)
    parser.add_argument("--video", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, jobs = Path(scratch), dict[str, tuple[list[Command], list[Command], int]]()
        output = "--output", folder / "points.csv"
        if {"photos", "cores"} & set(options.parts):
            photo = options.photo or make_photo(folder / "photo.jpg")
            sets = [photo] * PHOTOS, [photo] * PHOTOS * LARGER
            jobs["photos"] = [[*LMK, *each, *output] for each in sets], [[*PILLOW, *each] for each in sets], PHOTOS
        if set(options.parts) - {"photos"}:
            videos = options.video or make_video(folder / "usual.mp4"), folder / "large.mp4"
            looping = "-stream_loop", str(LARGER - 1), "-i", videos[0], "-an", "-c", "copy", videos[1]
            subprocess.run([*FFMPEG, *looping], check=True)
            ours, theirs = [[*LMK, each, *output] for each in videos], [[*FFMPEG, "-i", each] for each in videos]
            frames = count_frames(videos[0])
            jobs["video"] = ours, [[*each, "-an", "-f", "null", "-"] for each in theirs], frames
            encoding = [[*each, *AS_LMK_ENCODES, folder / "copy.mp4"] for each in theirs]
            jobs["drawing"] = [[*each, "--draw", folder / "drawn"] for each in ours], encoding, frames

        print("| on one core | lmk, ms each | the peer, ms each | ratio | with start-up: usual | ten times as large |")
        for name in (name for name in jobs if name in options.parts):
            compare(name, *jobs[name], options.rounds)
        for name in jobs if "cores" in options.parts else ():
            large = jobs[name][0][1]
            gains = [timed(large, 1)[1] / timed(large, 2)[1] for _ in range(options.rounds)]
            print(f"{name}: {statistics.median(gains):.2f} times as fast on two cores, with start-up", flush=True)


if __name__ == "__main__":
    main()
