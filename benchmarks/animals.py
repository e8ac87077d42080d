"""Accuracy and speed on videos of animals, on one core, beside sleap-nn.

LMK_DATA=… python benchmarks/animals.py CASE RUN [--sleap PYTHON FOLDER]

It trains model=unet into RUN and sleap-nn into FOLDER, unless they are there already. PYTHON is that of an environment
which has sleap-nn. Speeds are frames to a second of CPU time. lmk's is that of the whole command, from starting Python
to the finished CSV. sleap-nn's leaves out its start, its tracker and its output.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas
import sleap_io
import torch

import lmk
from lmk.io.video import count_frames
from lmk.metrics import match_instances

VIDEOS = {"flies": "clip.mp4", "mirror_mouse": "videos/test_vid.mp4"}
TESTED = range(1300, 1500)  # the flies' frames
SLEAP_SECONDS = 1800  # six to ten times what model=unet trains for
WORKER = Path(__file__).with_name("sleap_worker.py")


def timed(*command):
    """Its CPU time, and what it printed."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([*map(str, command)], check=True, stdout=subprocess.PIPE, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, done.stdout


def frames_of(path):
    """For each frame of a SLEAP file, the track and the points of each instance."""
    labels = sleap_io.load_slp(str(path), open_videos=False)
    return {frame.frame_idx: [(each.track and each.track.name, each.numpy()) for each in frame] for frame in labels}


def frames_of_table(path, names):
    table, frames = pandas.read_csv(path), defaultdict(list)
    points = table[[f"{name}_{axis}" for name in names for axis in "xy"]].to_numpy().reshape(len(table), -1, 2)
    for frame, track, shape in zip(table["frame"], table.get("individual", table["id"]), points, strict=True):
        frames[frame].append((track, shape))
    return frames


def summary(truth, found):
    errors, tracks, count, false, unplaced = [], defaultdict(list), 0, 0, 0
    for number, labelled in truth.items():
        own = found.get(number, [])
        labels = torch.tensor(np.array([points for _, points in labelled]))
        points = torch.tensor(np.array([points for _, points in own], float)).view(-1, *labels.shape[1:])
        partners = match_instances(labels.float(), points.float(), None, len(labels) == 1).tolist()
        count, false = count + len(labels), false + len(own) - sum(partner >= 0 for partner in partners)
        for (name, _), shape, partner in zip(labelled, labels, partners, strict=True):
            if partner >= 0:
                errors.append((points[partner] - shape).norm(dim=1))
                unplaced += int((errors[-1].isnan() & shape[:, 0].isfinite()).sum())
                tracks[name].append(own[partner][0])
    known = torch.cat(errors) if errors else torch.zeros(0)
    ids = {name: dict(Counter(each)) for name, each in tracks.items() if name}
    return (
        f"found {len(errors) / count:.1%}, {false} false, {unplaced} points not placed; "
        f"mean {known.nanmean():.2f} px, median {known.nanmedian():.2f} px; ids {ids}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("case", choices=VIDEOS)
    parser.add_argument("run", type=Path)
    parser.add_argument("--sleap", nargs=2, type=Path, metavar=("PYTHON", "FOLDER"))
    given = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # FFmpeg would start a thread for each core
    root, command = Path(os.environ["LMK_DATA"], given.case), Path(sys.executable).with_name("lmk")
    video, is_flies, work = root / VIDEOS[given.case], given.case == "flies", tempfile.TemporaryDirectory()
    files = {part: Path(work.name, f"{part}.slp") for part in ("train", "test", "found")}
    for part in "train", "test":
        lmk.write_annotations(data := lmk.read_annotations(root / f"CollectedData_{part}.csv"), files[part])
    truth = frames_of(root / "clip.slp" if is_flies else files["test"])
    truth = {number: truth[number] for number in TESTED} if is_flies else truth

    if not given.run.exists():
        options = f"data.train={root / 'CollectedData_train.csv'}", "model=unet", f"output={given.run}"
        print(f"lmk trained for {timed(command, 'train', 'data=custom', *options)[0]:.0f} s")
    table, count = Path(work.name, "tracks.csv"), ("--individuals", 1 + is_flies)
    seconds, _ = timed(command, "predict", video, "--model", given.run, *count, "--output", table)
    if not is_flies:
        timed(command, "predict", *data.images, "--model", given.run, "--output", files["found"])
    found = frames_of_table(table, data.scheme.names) if is_flies else frames_of(files["found"])
    print(f"lmk: {summary(truth, found)}; {count_frames(video) / seconds:.0f} frames/s", flush=True)

    if given.sleap:
        python, folder = given.sleap
        if not folder.exists():
            timed(python, WORKER, "train", files["train"], folder, SLEAP_SECONDS, "--light")
        frames = ("--frames", TESTED[0], TESTED[-1]) if is_flies else ("--frames", 0, 99)
        _, printed = timed(python, WORKER, "predict", folder, video, files["found"], *count, *frames)
        if not is_flies:
            timed(python, WORKER, "predict", folder, files["test"], files["found"])
        speed = json.loads(printed.splitlines()[-1])["frames_per_second"]
        print(f"sleap-nn: {summary(truth, frames_of(files['found']))}; {speed:.0f} frames/s")


if __name__ == "__main__":
    main()
