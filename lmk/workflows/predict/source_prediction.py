"""Predicting and drawing one photo, stack or video. Whatever goes wrong with it is reported, and never raised."""

import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from lmk.annotations.formats.instances import Instances
from lmk.errors import LmkError
from lmk.io.drawings import save_drawing
from lmk.progress import Progress
from lmk.workflows.predict.film import Film
from lmk.workflows.predict.following import followed
from lmk.workflows.predict.journal import Journal
from lmk.workflows.predict.predictor import Predictor
from lmk.workflows.predict.sources import Source
from lmk_runtime.images import ImageFile
from lmk_runtime.results import Prediction, Tracked


@dataclass(frozen=True)
class Trouble:
    """A ``notice`` tells of something that the file lacks, or that was left out on purpose."""

    kind: Literal["unread", "undrawn", "notice"]
    message: str


Outcome = Instances | Progress | Trouble


def predict_source(
    predictor: Predictor, source: Source, drawings: list[Path], journal: Journal
) -> Generator[Outcome, None, None]:
    """Closing it early leaves a video's drawing whole, as far as it got."""
    try:
        if source.is_video:
            yield from _of_video(predictor, source, drawings, journal)
        else:
            yield from _of_image(predictor, source, drawings)
    except Exception as error:  # the other files' rows must still be written
        yield Trouble("unread", _named(source.path, error))


def no_instances(predictor: Predictor, source: Source) -> Instances:
    count = len(predictor.scheme)
    nothing = Prediction(*(np.zeros((0, *shape), np.float32) for shape in ((count, 2), (4,), (), (count,), (count,))))
    return _instances(source, None, nothing)


def _of_image(predictor: Predictor, source: Source, drawings: list[Path]) -> Iterator[Outcome]:
    """A stack's pages need not show one scene, so each is searched by itself."""
    with ImageFile(source.path) as file:
        if math.isnan(source.scale):
            source = replace(source, scale=file.spacing())
        for frame in range(source.frames):
            try:
                pixels = file.read(frame, predictor.colour or bool(drawings))
            except LmkError as error:
                yield Trouble("unread", str(error))
                continue
            with _predicting(source):
                found = predictor.find(pixels)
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


def _of_video(predictor: Predictor, source: Source, drawings: list[Path], journal: Journal) -> Iterator[Outcome]:
    track, film, total = predictor.new_tracker(), Film(predictor, drawings[0]) if drawings else None, 0

    def follow(pixels: np.ndarray, time: float) -> Tracked:
        with _predicting(source):
            return track(pixels, time)

    try:
        for entry, frame in followed(source.path, follow, predictor.colour, journal, bool(film)):
            if film and frame:
                film.add(frame, entry.found)
            instances = _instances(source, entry.size, entry.found)
            yield replace(instances, ids=entry.found.ids, frame=entry.number, time=entry.time)
            yield Progress("frames", entry.number + 1, total := frame.total if frame else total)
    finally:
        if film:
            film.finish()
    if film and film.fault:
        yield Trouble("undrawn", _named(drawings[0], film.fault))


def _instances(source: Source, size: tuple[int, int] | None, found: Prediction) -> Instances:
    rows = max(len(found.points), 1)  # a TPS file also lists a specimen in which nothing was found
    details = [source.details] * rows
    if rows > 1 and source.details.specimen:
        details = [replace(source.details, specimen=f"{source.details.specimen}_{row + 1}") for row in range(rows)]
    scales = [source.scale] * rows
    return Instances(source.path, size, found.points, found.boxes, details, scales, found.scores, found.expected_errors)


def _named(path: Path, error: Exception) -> str:
    """Our errors of reading and writing name their file already."""
    return str(error) if isinstance(error, LmkError) else f"{path}: {error!r}"


@contextmanager
def _predicting(source: Source) -> Iterator[None]:
    """The model does not know whose pixels it has."""
    try:
        yield
    except LmkError as error:
        raise LmkError(f"{source.path}: {error}") from error
