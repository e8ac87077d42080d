"""Predicting and drawing one photo, stack or video. Whatever goes wrong with it is reported, and never raised."""

import math
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path
from typing import Literal

import numpy as np

from lmk.annotations.formats.instances import Instances
from lmk.errors import LmkError, naming
from lmk.io.drawings import save_drawing
from lmk.io.video import Frame, read_frames
from lmk.progress import Progress
from lmk.workflows.predict.batches import Searched, in_batches
from lmk.workflows.predict.film import Film
from lmk.workflows.predict.following import followed
from lmk.workflows.predict.individuals import Roster
from lmk.workflows.predict.journal import Entry, Journal
from lmk.workflows.predict.predictor import Predictor
from lmk.workflows.predict.sources import Source
from lmk_runtime.core import Buffers
from lmk_runtime.images import ImageFile
from lmk_runtime.results import Prediction


@dataclass(frozen=True)
class Trouble:
    """A ``notice`` tells of something that the file lacks, or that was left out on purpose."""

    kind: Literal["unread", "undrawn", "notice"]
    message: str


@dataclass(frozen=True)
class Tracking:
    """What the job's videos share."""

    journal: Journal
    individuals: int | None  # the most ids of a video
    stop: threading.Event


Outcome = Instances | Progress | Trouble


def predict_source(
    predictor: Predictor, source: Source, drawings: list[Path], tracking: Tracking, searched: Searched | None
) -> Generator[Outcome, None, None]:
    """Closing it early leaves a video's drawing whole, as far as it got."""
    try:
        if source.is_video:
            yield from _of_video(predictor, source, drawings, tracking)
        else:
            yield from _of_image(predictor, source, drawings, searched)
    except Exception as error:  # the other files' rows must still be written
        yield Trouble("unread", _named(source.path, error))


def no_instances(predictor: Predictor, source: Source) -> Instances:
    return _instances(source, None, Buffers(0, len(predictor.scheme), predictor.has_depths).found)


def photo_of(source: Source, colour: bool) -> np.ndarray | None:
    """None for a video, a stack, or a file with a fault, which ``predict_source`` will meet again."""
    if not source.is_video and source.frames == 1:
        with suppress(Exception), ImageFile(source.path) as file:
            return file.read(0, colour)
    return None


def _of_image(
    predictor: Predictor, source: Source, drawings: list[Path], searched: Searched | None
) -> Iterator[Outcome]:
    """A stack's pages need not show one scene, so none is tracked."""

    def read(frame: int) -> np.ndarray | Trouble:
        try:
            return file.read(frame, predictor.colour or bool(drawings))
        except LmkError as error:
            return Trouble("unread", str(error))

    with ImageFile(source.path) as file:
        if math.isnan(source.scale):
            source = replace(source, scale=file.spacing())
        each = map(read, range(source.frames))
        pages = in_batches(predictor.find_all, each, lambda page: None if isinstance(page, Trouble) else page)
        for frame, (pixels, known) in enumerate([(searched.pixels, searched)] if searched else pages):
            if isinstance(pixels, Trouble):
                yield pixels
                continue
            with naming(source.path):
                found = known.found if known else predictor.find(pixels)
            yield replace(_instances(source, pixels.shape[:2], found), frame=frame if source.frames > 1 else None)
            if drawings:
                yield from _draw_picture(predictor, pixels, found, drawings[frame])
            if source.frames > 1:
                yield Progress("frames", frame + 1, source.frames)
        if file.frames > source.frames:
            cure = "for all of them, give the file by itself, with an output of .csv or .json"
            yield Trouble("notice", f"{source.path}: skipped {file.frames - 1} of its {file.frames} frames; {cure}")
        if file.ends_early:
            yield Trouble("notice", f"{source.path}: the file ends early; what it still holds is kept")


def _draw_picture(predictor: Predictor, pixels: np.ndarray, found: Prediction, path: Path) -> Iterator[Trouble]:
    from lmk.report.drawing import draw

    try:
        save_drawing(draw(pixels, found, predictor.scheme, predictor.searches), path)
    except Exception as error:
        yield Trouble("undrawn", _named(path, error))


def _of_video(predictor: Predictor, source: Source, drawings: list[Path], tracking: Tracking) -> Iterator[Outcome]:
    film, total = Film(predictor, drawings[0]) if drawings else None, 0

    def shown(entry: Entry, frame: Frame | None, names: Sequence[str | None] = ()) -> Instances:
        if film and frame:
            film.add(frame, entry.found)
        instances = _instances(source, entry.size, entry.found, names)
        return replace(instances, ids=entry.found.ids, frame=entry.number, time=entry.time)

    with ExitStack() as stack:
        if film:
            stack.callback(film.finish)
        waits = tracking.individuals or predictor.individuals
        roster = stack.enter_context(Roster(tracking.individuals, predictor.individuals)) if waits else None
        for entry, frame in followed(source.path, predictor, tracking.journal, bool(film and not waits)):
            if not roster:
                yield shown(entry, frame)
            else:
                roster.add(entry)
                if tracking.stop.is_set():  # what it has is joined and written, as if the video ended here
                    break
            yield Progress("frames", entry.number + 1, total := frame.total if frame else total)
        frames = read_frames(source.path) if film and not tracking.stop.is_set() else repeat(None)
        for (entry, names), frame in zip(roster.entries() if roster else (), frames, strict=False):
            yield shown(entry, frame, names)
    if film and film.fault:
        yield Trouble("undrawn", _named(drawings[0], film.fault))


def _instances(
    source: Source, size: tuple[int, int] | None, found: Prediction, names: Sequence[str | None] = ()
) -> Instances:
    rows = max(len(found.points), 1)  # a TPS file also lists a specimen in which nothing was found
    details = [source.details] * rows
    if rows > 1 and source.details.specimen:
        details = [replace(source.details, specimen=f"{source.details.specimen}_{row + 1}") for row in range(rows)]
    if any(names):
        details = [replace(each, individual=name) for each, name in zip(details, names, strict=True)]
    scales = [source.scale] * rows
    fields = source.path, size, found.points, found.boxes, details, scales, found.scores, found.expected_errors
    return Instances(*fields, visibility=found.visibility, depths=found.depths)


def _named(path: Path, error: Exception) -> str:
    """Our errors of reading and writing name their file already."""
    return str(error) if isinstance(error, LmkError) else f"{path}: {error!r}"
