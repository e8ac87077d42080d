"""``lmk predict``."""

import sys
from collections.abc import Sequence

from lmk.cli.parser import Parser, counted
from lmk.cli.startup import heavy_imports
from lmk.registry import import_packages


def run(arguments: Sequence[str]) -> int:
    parser = Parser("predict", "Find the landmarks in photos, folders, videos, or the images that a TPS file lists.")
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH")
    add("--model", default="face68", metavar="NAME|PATH", help="face68 (default), face68-fast, a model file or a run")
    add("--output", metavar="FILE", help=".json for COCO, .csv, .tps, .xml for dlib, or a folder for .pts")
    add("--draw", metavar="DIR", help="a folder for copies with the points drawn on them")
    add("--device", help="cpu, cuda, cuda:N or mps; by default CUDA if there is one")
    add("--min-size", type=float, metavar="PIXELS", help="the least side of a box to look for")
    add("--threshold", type=float, metavar="SCORE", help="the least score to keep, from 0 to 1")
    add("--max-count", type=int, metavar="N", help="the most instances in an image")
    add("--locator", choices=["yunet"], help="find faces with kornia's detector")
    add("--smoothing", type=float, default=1.0, help="how hard a video's points are held still; 0 turns it off")
    parser.add_imports()
    options = parser.parse_intermixed_args(arguments)
    import_packages(options.imports)

    with heavy_imports():  # not at the top: --help should not wait for torch
        from lmk.pipeline.landmarker import THRESHOLD, load
        from lmk.pipeline.search import Search
        from lmk.report.progress_bar import progress_bar
        from lmk.workflows.prediction import PredictJob, run_prediction

    threshold = THRESHOLD if options.threshold is None else options.threshold
    search = Search(options.min_size, threshold, options.max_count, options.locator)
    job = PredictJob(options.paths, options.output, options.draw, search, options.smoothing)
    with progress_bar() as observer:
        tally = run_prediction(load(options.model, options.device), job, observer)
    places = " and ".join(place for place in (options.output, options.draw) if place)
    lines = [
        f"{counted(tally.instances, 'instance')} in {counted(tally.files, 'file')}"
        + f", written to {places}" * bool(places)
    ]
    if tally.files > 1 and tally.doubts:
        lines.append("Least certain, with the expected error in pixels:")
        lines += [f"  {name}: {error:.1f}" for _, error, name in tally.doubts]
    lines += [f"error: {counted(tally.skipped, 'file')} could not be read"] * bool(tally.skipped)
    print(*lines, sep="\n", file=sys.stderr)
    return 1 if tally.skipped else 0
