"""Time the core from boxes beside an earlier build of it, and one face through ``lmk`` beside ``lmk-runtime``.

python benchmarks/earlier.py EARLIER/liblmk.so [--wasm EARLIER/lmk.wasm] [--cpu avx2]

Both builds load the model files that are bundled beside the earlier library, and take turns in one process on 300-W's
test faces. A time is the CPU microseconds a face: the least of several rounds, for each group of faces.
"""

import argparse
import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from ctypes import byref, c_size_t, c_void_p
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import lmk
import lmk_runtime
from lmk_runtime import core

sys.path.append(str(Path(__file__).parents[1] / "runtime"))
import build_core

MODELS = "face68-fast", "face68"
CPUS = "best", "baseline", "avx2", "avx512-vnni"  # as lmk_cpu counts them
GROUP = 32
OUTER_EYE_CORNERS = 36, 45


class Build:
    """A model in one library. Nothing but ``lmk_predict`` is timed, with all its outputs."""

    def __init__(self, library: Path, model: Path, cpu: str, images: list[np.ndarray], boxes: np.ndarray) -> None:
        self.library, self.model, error = ctypes.CDLL(str(library.resolve())), c_void_p(), core.ErrorBuffer()
        content = model.read_bytes()
        if self.library.lmk_model_load(content, c_size_t(len(content)), CPUS.index(cpu), byref(self.model), error):
            raise SystemExit(f"{library}: {error.value.decode()}")
        self.out, self.boxes = core.Buffers(len(boxes), 68), boxes
        self.views = [core.view(image)[0] for image in images]

    def call(self, rows: range) -> Callable[[], object]:
        views, count = b"".join(self.views[row] for row in rows), c_size_t(len(rows))
        given = views, count, None, self.boxes[rows].tobytes(), None, count, self.out.results(rows.start), None
        return partial(self.library.lmk_predict, self.model, *given)


def take_turns(contenders: Sequence[list[list[Callable[[], object]]]], rounds: int) -> np.ndarray:
    """Each one's seconds for all its groups of calls. They work on different groups, so none warms another's cache."""
    groups = len(contenders[0])
    least = np.full((len(contenders), groups), np.inf)
    for turn in range(rounds * groups):
        for number, calls in enumerate(contenders):
            group = (turn + number * groups // len(contenders)) % groups
            start = time.thread_time()
            for call in calls[group]:
                call()
            least[number, group] = min(least[number, group], time.thread_time() - start)
    return least.sum(1)


def in_node(modules: list[Path], model: Path, images: list[np.ndarray], boxes: np.ndarray, rounds: int) -> np.ndarray:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "pixels").write_bytes(b"".join(Image.fromarray(each).convert("RGBA").tobytes() for each in images))
        faces = [[*image.shape[1::-1], *box] for image, box in zip(images, boxes.tolist(), strict=True)]
        setup = {"modules": [str(each.resolve()) for each in modules], "model": str(model.resolve()), "faces": faces}
        command = ["node", Path(__file__).resolve().with_suffix(".mjs"), json.dumps({**setup, "rounds": rounds})]
        return np.array(json.loads(subprocess.check_output(command, cwd=folder)))


def show(title: str, seconds: np.ndarray, count: int) -> None:
    first, second = 1e6 * seconds / count
    print(f"  {title:42}{first:8.1f}{second:8.1f}{first / second:8.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("library", type=Path, help="the earlier library, in its package lmk_runtime")
    parser.add_argument("--wasm", type=Path, help="the earlier module, to time in Node beside a fresh build")
    parser.add_argument("--cpu", choices=CPUS, default="avx2", help="the instruction set (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    torch.set_num_threads(1)
    root = Path(os.environ.get("LMK_DATA", "data"), "300w")
    sets = [lmk.read_annotations(root / name) for name in ("helen/testset", "lfpw/testset", "ibug")]
    images = [np.array(Image.open(image).convert("RGB")) for each in sets for image in each.images]
    boxes, truth = (np.concatenate([getattr(each, name).numpy() for each in sets]) for name in ("boxes", "points"))
    eyes = np.linalg.norm(np.diff(truth[:, OUTER_EYE_CORNERS], axis=1), axis=2)
    groups = [range(start, min(start + GROUP, len(boxes))) for start in range(0, len(boxes), GROUP)]
    with tempfile.TemporaryDirectory() as folder:
        module = build_core.build("wasm32-wasi", Path(folder, "lmk.wasm")) if options.wasm else None
        for name in MODELS:
            file = options.library.with_name("bundled") / f"{name}.safetensors"
            builds = [Build(library, file, options.cpu, images, boxes) for library in (options.library, core.LIBRARY)]
            print(f"{name:44}{'earlier':>8}{'now':>8}{'ratio':>8}")
            batches = [[[build.call(rows)] for rows in groups] for build in builds]
            show(f"in a batch, {options.cpu}", take_turns(batches, options.rounds), len(boxes))
            singles = [[[build.call(range(i, i + 1)) for i in rows] for rows in groups] for build in builds]
            show(f"one face a call, {options.cpu}", take_turns(singles, options.rounds), len(boxes))
            if module:
                seconds = in_node([options.wasm, module], file, images[::7], boxes[::7], options.rounds)
                show("one face a call, WebAssembly", seconds, len(boxes[::7]))
            errors = [100 * (np.linalg.norm(each.out.found.points - truth, axis=2) / eyes).mean() for each in builds]
            print(f"  {'mean error, % of the distance of the eyes':42}{errors[0]:8.4f}{errors[1]:8.4f}")
            models = lmk.load(file, "cpu"), lmk_runtime.load(file)
            calls = [[[partial(each.predict, images[i], boxes[i]) for i in rows] for rows in groups] for each in models]
            show("one face in lmk, and in lmk-runtime, now", take_turns(calls, options.rounds), len(boxes))


if __name__ == "__main__":
    main()
