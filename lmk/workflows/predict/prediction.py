"""The job behind ``lmk predict``. It holds a few photos or one frame at a time, and needs no PyTorch."""

import heapq
import math
import os
import sys
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

import lmk
from lmk.annotations.formats import table
from lmk.annotations.formats.instances import Header, Instances, warn_of_scales
from lmk.annotations.formats.writers import DEEPLABCUT, output_format, write_instances
from lmk.errors import LmkError, require, warn
from lmk.io.backups import disown
from lmk.io.files import as_path
from lmk.machine import usable_cores
from lmk.progress import Observer, Progress
from lmk.workflows.predict.batches import Searched, in_batches
from lmk.workflows.predict.face_measures import is_face, measure_names, measured
from lmk.workflows.predict.journal import Journal, identity
from lmk.workflows.predict.measurements import Measurer
from lmk.workflows.predict.novelty import Novelty
from lmk.workflows.predict.predictor import Predictor
from lmk.workflows.predict.source_prediction import Outcome, Tracking, Trouble, no_instances, photo_of, predict_source
from lmk.workflows.predict.sources import (
    Listing,
    Source,
    list_sources,
    place_drawings,
    with_frames,
    with_specimen_names,
)
from lmk_runtime.core import LIBRARY
from lmk_runtime.images import is_dicom
from lmk_runtime.options import Search, check_tracking
from lmk_runtime.paths import find_model
from lmk_runtime.tracklets import check_individuals

_THREADS = 8  # at most; each holds a decoded photo
_LEAST_CERTAIN = 10
_HOLD_MEASURES = ".csv", ".json"
_HOLD_ONE_VIDEO = ".nwb", ".h5", DEEPLABCUT
_HOLD_FRAMES = *_HOLD_MEASURES, ".slp", *_HOLD_ONE_VIDEO

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class PredictJob:
    paths: Sequence[str]
    model: str
    device: str | None
    extended: bool  # by packages that register parts of models
    output: str | None  # None is CSV on standard output, unless there are drawings
    draw: str | None
    search: Search
    smoothing: float
    measure: bool = False  # add the scheme's measurements, and a face's pose, eye openness and expression
    individuals: int | None = None  # join a video's tracks into so many at most
    format: str | None = None  # of the output, where its suffix does not tell
    pixel_size: float | None = None  # in millimetres, in place of the images' own
    scheme: str | None = None  # a file whose measurements take the place of the model's


@dataclass
class Tally:
    given: int = 0  # files
    files: int = 0  # that gave rows, or in which nothing was found
    instances: int = 0
    unread: int = 0  # files, in whole or in part
    undrawn: int = 0
    passed_over: Counter[str] = field(default_factory=Counter)  # the folders' other files, by suffix
    own: int = 0  # the folders' drawings and copies, which lmk wrote
    scaled: bool = False
    can_resume: bool = False
    least_certain: list[tuple[float, str]] = field(default_factory=list)  # expected errors in pixels, largest first
    notes: list[str] = field(default_factory=list)

    def add(self, instances: Instances) -> None:
        self.instances += len(instances.points)
        self.scaled |= math.isfinite(instances.scales[0])
        if instances.time is None and instances.expected_errors is not None:
            name = str(instances.image) + f", frame {instances.frame}" * (instances.frame is not None)
            known = (errors[np.isfinite(errors)] for errors in instances.expected_errors)  # a hidden point has none
            more = [(float(errors.mean()), name) for errors in known if len(errors)]
            self.least_certain = heapq.nlargest(_LEAST_CERTAIN, self.least_certain + more)


def run_prediction(job: PredictJob, observer: Observer, stop: threading.Event) -> Tally:
    """A file that cannot be read is named in a warning, and skipped.

    Args:
        stop: once it is set, the job writes what it has, and ends. A ``KeyboardInterrupt`` sets it.
    """
    output, folder = (None if each is None else as_path(each) for each in (job.output, job.draw))
    require(output or not job.format, "--format says how to write --output; give that too")
    kind = output_format(output, job.format) if output else ".csv"
    if job.individuals is not None:
        check_individuals(job.individuals)
    if job.measure:
        holds = kind in _HOLD_MEASURES and (output or not folder)
        require(holds, f"--measure writes into {' or '.join(_HOLD_MEASURES)}; give such a file as --output")
    require(job.measure or not job.scheme, "--scheme says what --measure writes; give that too")
    listing = _listing(job, output, folder, kind)
    sources = listing.sources
    drawings = place_drawings(sources, folder) if folder else {}
    predictor = Predictor(job.model, job.device, job.search, job.smoothing, extended=job.extended)
    header = _header(predictor, sources, output)
    header = replace(header, unit="mm") if job.pixel_size else header
    of_faces, measurer = job.measure and is_face(predictor.scheme), None
    if job.measure and (job.scheme or predictor.scheme.measurements or not of_faces):
        measurer = Measurer(header, predictor.origin, job.scheme)
    measures = measure_names(header) * of_faces
    header = replace(header, measures=measures, measurements=measurer.columns if measurer else ())

    settings = repr((lmk.__version__, identity(LIBRARY), identity(find_model(job.model)), job.search, job.smoothing))
    journal, finished = Journal(output if any(source.is_video for source in sources) else None, settings), False
    run = _Run(predictor, listing, drawings, observer, stop, output, Tracking(journal, job.individuals, stop))
    try:
        with closing(run.instances()) as instances:
            found = map(measured, instances) if of_faces else instances
            found = map(measurer, found) if measurer else found
            if output:
                write_instances(found, header, output, job.format)
            elif folder:
                deque(found, 0)
            else:
                table.write(found, header, sys.stdout)
        finished = not stop.is_set()
    finally:
        run.tally.can_resume = journal.close(keep=not finished)
    if kind == ".tps" and not run.tally.scaled:
        warn(f"{output} has no scale, so its coordinates are in pixels; set each specimen's SCALE, as in tpsDig")
    run.tally.notes = run.novelty.notes() + (measurer.notes() if measurer else [])
    return run.tally


def _listing(job: PredictJob, output: Path | None, drawings: Path | None, kind: str) -> Listing:
    if output and output.is_file():
        given = any(os.path.exists(path) and output.samefile(path) for path in map(as_path, job.paths))
        require(not given, f"{output}: this is an input, whose labels would be lost; choose another name")
    listing = list_sources(job.paths, output, drawings)
    if job.pixel_size is not None:
        require(
            0 < job.pixel_size < math.inf, f"--pixel-size {job.pixel_size}: give the millimetres to a pixel, above 0"
        )
        listing.sources = [replace(source, scale=job.pixel_size) for source in listing.sources]
    videos = [source for source in listing.sources if source.is_video]
    require(videos or not job.individuals, "--individuals joins the tracks of a video; for photos, use --max-count")
    if kind in _HOLD_ONE_VIDEO and (videos or kind == ".nwb"):
        require(
            len(videos) == len(listing.sources) == 1, f"{output}: this format holds one video; give one, or use .slp"
        )
    if kind in _HOLD_FRAMES:
        listing.sources = list(map(with_frames, listing.sources))
        if videos:
            check_tracking(job.smoothing, 1)
    else:
        cause = f"a video's points go into {', '.join(_HOLD_FRAMES[:-2])} or {_HOLD_FRAMES[-2]}"
        require(len(videos) < len(listing.sources), f"{output}: {cause}")
        listing.faults += [f"{source.path}: {cause}" for source in videos]
        listing.sources = [source for source in listing.sources if not source.is_video]
    if kind == ".tps":
        listing.sources = with_specimen_names(listing.sources)
    return listing


def _header(predictor: Predictor, sources: list[Source], output: Path | None) -> Header:
    """A scale comes from a specimen's own record or file, never from the training data."""
    warn_of_scales(scales := [source.scale for source in sources])
    unit = "scale_units" if any(map(math.isfinite, scales)) else None
    return Header(
        predictor.scheme,
        output.parent if output else Path(),
        boxes=predictor.searches,
        specimens=any(source.details.specimen for source in sources),
        unit=unit or ("mm" if any(is_dicom(source.path) for source in sources) else None),
        predicted=True,
        visibility=True,
        depths=predictor.has_depths,
        individuals=bool(predictor.individuals) and any(source.is_video for source in sources),
        video=any(source.is_video or source.frames > 1 for source in sources),
    )


@dataclass
class _Run:
    predictor: Predictor
    listing: Listing
    drawings: dict[Source, list[Path]]
    observer: Observer
    stop: threading.Event
    output: Path | None
    tracking: Tracking

    def __post_init__(self) -> None:
        faults = len(self.listing.faults)
        self.tally = Tally(len(self.listing.sources) + faults, unread=faults, passed_over=self.listing.passed_over)
        self.tally.own, self.novelty = self.listing.own, Novelty(self.predictor.origin)

    def instances(self) -> Generator[Instances, None, None]:
        """It raises only if there is nothing to write, so that an older output then stays."""
        for fault in self.listing.faults:
            warn(f"skipped {fault}")
        try:
            with closing(self._outcomes()) as each:
                for done, (source, outcomes) in enumerate(each):
                    if self.stop.is_set():
                        break
                    self.observer(Progress("predicting", done, len(self.listing.sources)))
                    yield from self._counted(source, outcomes)
        except KeyboardInterrupt:
            self.stop.set()
        if self.stop.is_set() and not self.tally.files:
            raise KeyboardInterrupt
        require(self.tally.files, "none of the files could be read; check their paths")
        if self.stop.is_set() and self.output:
            disown(self.output)

    def _outcomes(self) -> Generator[tuple[Source, Iterable[Outcome]], None, None]:
        """In order. Threads work ahead on the photos; videos and stacks, which may be long, wait for their turn."""
        pool = ThreadPoolExecutor(threads := min(usable_cores(), _THREADS))

        def ahead(task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
            waiting = deque[Future[Result]]()
            for item in items:
                waiting.append(pool.submit(task, item))
                if len(waiting) == 2 * threads:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()

        def read(source: Source) -> tuple[Source, np.ndarray | None]:
            return source, photo_of(source, self.predictor.colour or bool(self.drawings))

        def work(job: tuple[Source, Searched | None]) -> tuple[Source, Generator[Outcome, None, None], list[Outcome]]:
            source, searched = job
            rest = predict_source(self.predictor, source, self.drawings.get(source, []), self.tracking, searched)
            return source, rest, [] if source.is_video or source.frames > 1 else list(rest)

        jobs: Iterable[tuple[Source, Searched | None]] = ((source, None) for source in self.listing.sources)
        if self.predictor.find_all:
            photos = in_batches(self.predictor.find_all, ahead(read, self.listing.sources), lambda photo: photo[1])
            jobs = ((source, searched) for (source, _), searched in photos)
        try:
            for source, rest, done in ahead(work, jobs):
                with closing(rest):
                    yield source, done or rest
        finally:
            pool.shutdown(cancel_futures=True)

    def _counted(self, source: Source, outcomes: Iterable[Outcome]) -> Iterator[Instances]:
        read, troubles = False, list[Trouble]()
        for outcome in outcomes:
            if isinstance(outcome, Instances):
                self.tally.files += not read
                self.tally.add(outcome)
                self.novelty.add(outcome)
                read = True
                yield outcome
            elif isinstance(outcome, Trouble):
                troubles.append(outcome)
            else:
                self.observer(outcome)
                if self.stop.is_set():
                    break
        if troubles and not read and self.tally.given == 1:
            raise LmkError(troubles[0].message)
        for trouble in troubles:
            warn({"unread": "skipped ", "undrawn": "no drawing: ", "notice": ""}[trouble.kind] + trouble.message)
        self.tally.unread += any(trouble.kind == "unread" for trouble in troubles)
        self.tally.undrawn += sum(trouble.kind == "undrawn" for trouble in troubles)
        if source.listed and not read:  # it keeps its place in a TPS file
            yield no_instances(self.predictor, source)
