"""Time each feature through each interface, on a usual input and on one ten times as large, to show what grows badly.

LMK_DATA=… python benchmarks/features.py [--only WORD…] [--count 500] [--unet MODEL]

A time is the CPU's, on one thread. Commands run in this process, so their start-up is left out. The last column should
be about 10 or less. ``--unet`` takes a model of the flies, as animals.py trains it, and adds the jobs that need one.
"""

import argparse
import io
import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable
from contextlib import chdir, redirect_stderr, redirect_stdout
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import torch
from media import FFMPEG, LARGER, PORTRAIT
from PIL import Image
from specimens import turned

import lmk
import lmk_runtime
from lmk.annotations.grouping import Grouping
from lmk.cli.main import main as lmk_main
from lmk.io.video import read_frames

FORMATS = ".csv", ".tps", ".json", ".xml", "/data.yaml", "-pts", ".slp", ".h5"
TRACK_FORMATS = ".csv", ".json", ".slp", ".nwb", ".h5"
SCHEME = "measurements:\n  length: {distance: ['1', '6']}\n  blade: {area: ['1', '3', '6', '9']}\n"


@cache
def wings() -> lmk.Annotations:
    return lmk.read_annotations(Path(os.environ["LMK_DATA"], "wings/tps-example.tps"))


@cache
def wing_model() -> Path:
    lmk.train(wings()[:40]).save(file := Path("wings.safetensors"))
    return file


@dataclass
class Inputs:
    """Each is made when a job first asks for it, which is not timed."""

    times: int
    count: int  # of labelled photos
    unet: Path | None

    @cached_property
    def labels(self) -> lmk.Annotations:
        """Small photos that all differ, with the wings' shapes on them."""
        rng, files = np.random.default_rng(0), [f"{self.times}/{number}.jpg" for number in range(self.count)]
        os.mkdir(str(self.times))
        for file in files:
            Image.fromarray(rng.integers(0, 255, (6, 8), np.uint8)).resize((158, 120)).save(file)
        shapes = wings().points.numpy()[rng.integers(0, len(wings()), self.count)] / 4
        return lmk.Annotations(files, shapes + rng.normal(0, 0.5, shapes.shape))

    def file(self, suffix: str) -> str:
        if not os.path.exists(name := f"given-{self.times}{suffix}"):
            lmk.write_annotations(self.labels, name)
        return name

    @cached_property
    def traced(self) -> str:
        """The same with a curve, whose ends are landmarks."""
        with open(name := f"traced-{self.times}.tps", "w") as file:
            for image, shape in zip(self.labels.images, self.labels.points.numpy(), strict=True):
                lines = [f"{x:.2f} {y:.2f}" for x, y in (*shape, *np.linspace(shape[0], shape[5], 20))]
                print("LM=12", *lines[:12], "CURVES=1\nPOINTS=20", *lines[12:], f"IMAGE={image}", sep="\n", file=file)
        return name

    @cached_property
    def swarm(self) -> str:
        """As many instances, all in one photo."""
        Image.new("L", (4000, 4000)).save(photo := f"swarm-{self.times}.png")
        points = self.labels.points / 3 + 3950 * torch.rand(self.count, 1, 2, generator=torch.Generator())
        lmk.write_annotations(lmk.Annotations([photo] * self.count, points), name := f"swarm-{self.times}.json")
        return name

    @cached_property
    def specimens(self) -> str:
        """Twenty real wings, or ten copies of each under other names."""
        data = wings()[list(range(38, 58)) * self.times]
        files = [f"wing-{self.times}-{row}.jpg" for row in range(len(data))]
        for file, image in zip(files, data.images, strict=True):
            Path(file).write_bytes(Path(image).read_bytes())
        lmk.write_annotations(lmk.Annotations(files, data.points), name := f"wings-{self.times}.tps")
        return name

    @cached_property
    def turned_wings(self) -> np.ndarray:
        """One photo of a wing that lies any way, or of ten side by side."""
        return torch.cat(turned(wings()[40 : 40 + self.times], 2, "median").images, 2)[0].numpy()

    @cached_property
    def crowd(self) -> np.ndarray:
        """Four faces, or forty."""
        return np.tile(Image.open(PORTRAIT).convert("RGB").resize((192, 192)), (4, self.times, 1))

    @cached_property
    def video(self) -> str:
        """A second of a face that leaves the picture and comes back, or ten."""
        swaying = "scale=360:360,pad=1800:360:720:0:gray,crop=480:360:660+500*sin(2*PI*t):0"
        source = "-loop", "1", "-framerate", "30", "-i", PORTRAIT, "-t", str(self.times)
        subprocess.run(
            [*FFMPEG, *source, "-vf", swaying, "-pix_fmt", "yuv420p", name := f"{self.times}.mp4"], check=True
        )
        return name

    @cached_property
    def flies(self) -> str:
        source = "-i", Path(os.environ["LMK_DATA"], "flies/clip.mp4"), "-frames:v", str(30 * self.times), "-c", "copy"
        subprocess.run([*FFMPEG, *source, name := f"flies-{self.times}.mp4"], check=True)
        return name


def command(*arguments: object) -> Callable[[], None]:
    def run() -> None:
        with redirect_stdout(io.StringIO()), redirect_stderr(errors := io.StringIO()):
            status = lmk_main([str(each).format(time.perf_counter_ns()) for each in arguments])  # {} is a new name
        if status:
            raise SystemExit(errors.getvalue())

    return run


def track(package, model, frames):
    tracker = package.Tracker(model)
    return [tracker.update(frame) for frame in frames]


def python_jobs(package, given: Inputs):
    """Those that ``lmk`` and ``lmk_runtime`` both offer."""
    faces = package.load("face68")
    yield "the faces of a crowd", lambda: partial(faces.predict, given.crowd)
    yield "the same at any rotation", lambda: partial(faces.predict, given.crowd, rotation="any")
    yield "the same with face68-open", lambda: partial(package.load("face68-open").predict, given.crowd)
    (found,) = faces.predict(given.crowd)
    yield "align them", lambda: partial(package.align, given.crowd, found.points)
    yield "their head poses", lambda: partial(package.head_pose, found.points)
    yield "measure them", lambda: partial(package.measure, faces, found)
    yield "track them for 30 frames", lambda: partial(track, package, faces, [given.crowd] * 30)

    def frames(video):
        return [frame.grey.copy() for frame in read_frames(Path(video))]

    yield "track a face in a video", lambda: partial(track, package, faces, frames(given.video))

    def broken_tracks():
        """Ids that last ten frames each."""
        (two,) = track(package, faces, [given.crowd[:384, :192]])
        return [replace(two, ids=two.ids + frame // 10 * 2) for frame in range(2 * given.count)]

    yield "join tracks", lambda: partial(package.join_tracks, broken_tracks(), 2)
    if given.unet:
        yield "track flies", lambda: partial(track, package, package.load(given.unet), frames(given.flies))


def jobs(given: Inputs):
    """Each one's name, and what prepares it."""
    for package in lmk, lmk_runtime:
        yield from ((f"{package.__name__}: {name}", job) for name, job in python_jobs(package, given))
    yield "lmk: the pose search", lambda: partial(lmk.load(wing_model()).predict, given.turned_wings, rotation="any")
    yield "lmk: evaluate", lambda: partial(lmk.evaluate, lmk.load(wing_model()), lmk.read_annotations(given.specimens))

    def splitting():
        """In memory, since the thumbnails of files are remembered."""
        return partial(Grouping.of, [np.array(Image.open(file)) for file in given.labels.images], given.labels.points)

    yield "lmk: what a split keeps together", splitting
    for suffix in FORMATS:
        yield f"lmk: read {suffix}", lambda suffix=suffix: partial(lmk.read_annotations, given.file(suffix))
        yield f"lmk convert to {suffix}", lambda suffix=suffix: command("convert", given.file(".csv"), "{}" + suffix)
    yield "lmk convert --curves", lambda: command("convert", given.traced, "{}.json", "--curves")
    yield "lmk convert, one photo of many", lambda: command("convert", given.swarm, "{}.csv")
    yield "lmk check", lambda: command("check", given.file(".csv"))
    yield "lmk check --curves", lambda: command("check", given.traced, "--curves")
    yield "lmk check, one photo of many", lambda: command("check", given.swarm)

    def evaluation(source, test, *more):
        return command("eval", source, "data=custom", f"data.test={test}", "output=run-{}", *more)

    yield "lmk eval", lambda: evaluation(f"checkpoint={wing_model()}", given.specimens)
    second = partial(given.file, ".tps")
    yield (
        "lmk eval predictions= second_labels=",
        lambda: evaluation(f"predictions={given.file('.json')}", given.file(".csv"), f"second_labels={second()}"),
    )
    yield "lmk eval predictions=, one photo of many", lambda: evaluation(f"predictions={given.swarm}", given.swarm)

    def specimens(*more):
        Path("scheme.yaml").write_text(SCHEME)
        return command("predict", given.specimens, "--model", wing_model(), "--output", "{}.csv", *more)

    yield "lmk predict --measure, wings", partial(specimens, "--measure", "--scheme", "scheme.yaml")
    yield "lmk predict --draw, wings", partial(specimens, "--draw", "drawn-{}")

    def video(suffix, *more):
        return command("predict", given.video, "--output", "{}" + suffix, *more)

    for suffix in TRACK_FORMATS:
        yield f"lmk predict --individuals, a video to {suffix}", partial(video, suffix, "--individuals", 1)
    yield "lmk predict --measure, a video", partial(video, ".csv", "--measure")
    yield "lmk predict --draw, a video", partial(video, ".csv", "--draw", "drawn-{}")
    if given.unet:
        more = "--model", given.unet, "--individuals", 2, "--output", "{}.csv"
        yield "lmk predict, flies", lambda: command("predict", given.flies, *more)


def cpu_seconds(work: Callable[[], object], warm: bool) -> float:
    """The less of two runs, since the first may import or allocate. A long one that is ``warm`` needs no second."""
    start = time.process_time()
    work()
    seconds = time.process_time() - start
    if warm and seconds > 0.25:
        return seconds
    work()
    return min(seconds, time.process_time() - start - seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", nargs="+", default=[""], help="the jobs whose name has one of these words")
    parser.add_argument("--count", type=int, default=500, help="of labelled photos in the usual input")
    parser.add_argument("--unet", type=lambda name: Path(name).resolve())
    options = parser.parse_args()
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    print("| job | usual, ms | ten times as large, ms | ratio |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["XDG_STATE_HOME"] = os.environ["XDG_CACHE_HOME"] = folder
        usual, large = (jobs(Inputs(times, times * options.count, options.unet)) for times in (1, LARGER))
        for (name, small), (_, big) in zip(usual, large, strict=True):
            if any(word in name for word in options.only):
                first, second = cpu_seconds(small(), False), cpu_seconds(big(), True)
                print(f"| {name} | {1e3 * first:.1f} | {1e3 * second:.1f} | {second / first:.1f} |", flush=True)


if __name__ == "__main__":
    main()
