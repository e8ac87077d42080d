"""``lmk predict``."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING

from lmk.cli.parser import Parser, expanded
from lmk.cli.startup import heavy_imports
from lmk.cli.stopping import stop_requests
from lmk.errors import counted
from lmk.registry import import_packages
from lmk_runtime.options import ROTATIONS, THRESHOLD, Search
from lmk_runtime.paths import default_model

if TYPE_CHECKING:
    from lmk.workflows.predict.prediction import Tally


def run(arguments: Sequence[str]) -> int:
    parser = Parser("predict", "Find the landmarks in photos, folders, videos, or the images of a TPS or COCO file.")
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH")
    add(
        "--model",
        default=default_model(),
        metavar="NAME|PATH",
        help="face68 (default), face68-fast, face68-open, face478, a model file or a run",
    )
    add(
        "--output",
        metavar="FILE",
        help=".json for COCO, .csv, .tps, .xml for dlib, .yaml for YOLO, .slp, .nwb, .h5, .obj, or a folder for .pts",
    )
    add("--format", choices=["deeplabcut"], help="write a .csv as DeepLabCut does")
    add("--individuals", type=int, metavar="N", help="the animals in each video, whose tracks are joined into so many")
    add("--draw", metavar="DIR", help="a folder for copies with the points drawn on them")
    add("--measure", action="store_true", help="add the scheme's measurements, or a face's pose and blend shapes")
    add("--scheme", metavar="FILE|isbi", help="take the measurements from this scheme, and not from the model's")
    add("--pixel-size", type=float, metavar="MM", help="millimetres to a pixel, in place of the images' own scales")
    add("--device", help="cpu, cuda, cuda:N or mps; by default the CPU")
    add("--min-size", type=float, metavar="PIXELS", help="the least side of a box to look for")
    add("--threshold", type=float, default=THRESHOLD, metavar="SCORE", help="the least score to keep, from 0 to 1")
    add("--max-count", type=int, metavar="N", help="the most instances in an image")
    add("--locator", help="yunet finds faces with kornia's detector; or name a locator that --import registers")
    add("--rotation", choices=ROTATIONS, default="upright", help="any also finds what lies on its side or upside down")
    add("--smoothing", type=float, default=1.0, help="how hard a video's points are held still; 0 turns it off")
    parser.add_imports()
    options = parser.parse_intermixed_args(arguments)
    import_packages(options.imports)

    with heavy_imports():  # not at the top: --help should not wait for NumPy
        from lmk.report.progress_bar import progress_bar
        from lmk.workflows.predict.prediction import PredictJob, run_prediction

    search = Search(options.min_size, options.threshold, options.max_count, options.locator, options.rotation)
    options.paths, options.extended, options.search = expanded(options.paths), bool(options.imports), search
    job = PredictJob(**{field.name: getattr(options, field.name) for field in fields(PredictJob)})
    with stop_requests() as stop, progress_bar() as observer:
        tally = run_prediction(job, observer, stop)
    sys.stdout.flush()
    places = " and ".join(place for place in (job.output, job.draw) if place)
    print(*_summary(tally, places, stop.is_set()), sep="\n", file=sys.stderr)
    return stop.status if stop.is_set() else 1 if tally.unread or tally.undrawn else 0


def _summary(tally: "Tally", places: str, stopped: bool) -> Iterator[str]:
    from lmk.workflows.predict.sources import describe_kinds

    written = f", written to {places}" if places else ""
    yield f"{counted(tally.instances, 'instance')} in {counted(tally.files, 'file')}{written}"
    if others := tally.passed_over.total():
        kinds = describe_kinds(tally.passed_over)
        yield f"Skipped {counted(others, 'other file')}, of no kind that lmk reads as an image or a video: {kinds}"
    if tally.own:
        yield f"Skipped {counted(tally.own, 'file')} that lmk had written there: drawings, or copies beside labels"
    if tally.files > 1 and tally.least_certain:
        yield "Least certain, with the expected error in pixels:"
        yield from (f"  {name}: {error:.1f}" for error, name in tally.least_certain)
    yield from tally.notes
    if tally.unread:
        yield f"error: {counted(tally.unread, 'file')} could not be read"
    if tally.undrawn:
        yield f"error: {counted(tally.undrawn, 'drawing')} could not be written"
    if stopped:
        yield f"interrupted after {tally.files} of {counted(tally.given, 'file')}; what was found until then is kept"
    if tally.can_resume:
        yield "Run the same command again to go on from there"
