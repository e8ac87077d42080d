"""The job behind ``lmk predict``. It holds one photo or frame at a time."""

import os
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from lmk.data import images, video
from lmk.data.formats import coco, table
from lmk.data.formats.sheet import Sheet
from lmk.errors import LmkError, require
from lmk.files import as_path, drafted, drafted_text
from lmk.pipeline.landmarker import Landmarker, Prediction
from lmk.pipeline.search import Search
from lmk.pipeline.tracker import Tracked, Tracker
from lmk.progress import Observer, Progress
from lmk.report.drawing import draw

_OUTPUTS = ".json", ".csv"


@dataclass(frozen=True)
class PredictJob:
    paths: Sequence[str]
    output: str | None  # None is CSV on standard output, unless there are drawings
    draw: str | None
    search: Search
    smoothing: float


@dataclass
class Tally:
    files: int = 0
    instances: int = 0
    skipped: list[str] = field(default_factory=list)


def run_prediction(model: Landmarker, job: PredictJob, warn: Callable[[str], None], observer: Observer) -> Tally:
    """A file that cannot be read is told to ``warn``, and skipped."""
    needs_boxes = not (model.whole_image or model.searches(job.search))
    require(not needs_boxes, "this model needs boxes; for faces add --locator yunet, or train model=fast for a locator")
    output, folder = (None if each is None else as_path(each) for each in (job.output, job.draw))
    suffix = ".csv" if output is None else output.suffix.lower()
    require(suffix in _OUTPUTS, f"{output}: the suffix picks the format; use {' or '.join(_OUTPUTS)}")
    sources, tally = _sources(job.paths, folder), Tally()
    drawings = _drawings(sources, folder)

    def sheets() -> Iterator[Sheet]:
        for done, path in enumerate(sources):
            observer(Progress("predicting", done, len(sources)))
            name = _name_from(path, output.parent) if output else path.as_posix()
            try:
                for sheet in (_of_video if _is_video(path) else _of_photo)(model, job, path, name, drawings.get(path)):
                    tally.instances += len(sheet.points)
                    yield sheet
                tally.files += 1
            except LmkError as error:
                if len(sources) == 1 or not str(error).startswith(str(path)):  # not this file's fault
                    raise
                tally.skipped.append(str(path))
                warn(str(error))

    if folder and not output:
        deque(sheets(), 0)
        return tally
    with drafted_text(output) if output else nullcontext(sys.stdout) as text:
        if suffix == ".json":
            coco.write(sheets(), model.scheme, text)
        else:
            table.write(sheets(), model.scheme, text, any(map(_is_video, sources)))
    return tally


def _of_photo(model: Landmarker, job: PredictJob, path: Path, name: str, drawing: Path | None) -> Iterator[Sheet]:
    image = images.to_tensor(path)
    (found,) = model.predict(image, **asdict(job.search))
    if drawing:
        with drafted(drawing) as file:
            draw(image, found, model.scheme).save(
                file, "PNG" if drawing.suffix.lower() == ".png" else "JPEG", quality=92
            )
    yield _sheet(name, image.shape[1:], found)


def _of_video(model: Landmarker, job: PredictJob, path: Path, name: str, drawing: Path | None) -> Iterator[Sheet]:
    tracker = Tracker(model, smoothing=job.smoothing, **asdict(job.search))
    with ExitStack() as stack:
        write = stack.enter_context(video.frame_writer(drawing)) if drawing else None
        for number, frame in enumerate(video.read_frames(path)):
            found = tracker.update(frame.pixels, time=frame.time)
            if write:
                write(frame._replace(pixels=np.asarray(draw(images.to_tensor(frame.pixels), found, model.scheme))))
            yield _sheet(name, frame.pixels.shape[:2], found, number, frame.time)


def _sheet(
    name: str, size: Sequence[int], found: Prediction, frame: int | None = None, time: float | None = None
) -> Sheet:
    ids = found.ids if isinstance(found, Tracked) else None
    return Sheet(
        name, (size[0], size[1]), found.points, found.boxes, found.scores, found.expected_errors, ids, frame, time
    )


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in video.SUFFIXES


def _sources(names: Sequence[str], drawings: Path | None) -> dict[Path, Path]:
    """Each file, and its path within the folder that was named. Hidden files and our own drawings are left out."""
    sources: dict[Path, Path] = {}
    for path in map(as_path, names):
        require(path.exists(), f"{path}: no such file or folder; check the path")
        if not path.is_dir():
            sources[path] = Path(path.name)
            continue
        files = [file for file in sorted(path.rglob("*")) if file.suffix.lower() in images.SUFFIXES | video.SUFFIXES]
        files = [file for file in files if not any(part.startswith(".") for part in file.relative_to(path).parts)]
        if drawings and not path.resolve().is_relative_to(drawings.resolve()):
            files = [file for file in files if not file.resolve().is_relative_to(drawings.resolve())]
        require(files, f"{path}: no images or videos here; give a folder that holds some")
        sources |= {file: file.relative_to(path) for file in files if not file.is_dir()}
    return sources


def _drawings(sources: dict[Path, Path], folder: Path | None) -> dict[Path, Path]:
    """Where each one's drawing goes: under its own name where that is free, and never over a source."""
    drawings: dict[Path, Path] = {}
    originals, taken = {path.resolve() for path in sources}, set[str]()
    for path, within in sources.items() if folder else ():
        kept = path.suffix.lower() in (".jpg", ".jpeg", ".png", ".mp4")
        wanted = Path(folder or "", within).with_suffix(path.suffix if kept else ".mp4" if _is_video(path) else ".png")
        place, number = wanted, 1
        while str(place).casefold() in taken:
            place = wanted.with_stem(f"{wanted.stem}_{(number := number + 1)}")
        require(place.resolve() not in originals, f"{place}: its drawing would replace it; give --draw another folder")
        taken.add(str(place).casefold())
        drawings[path] = place
    return drawings


def _name_from(path: Path, folder: Path) -> str:
    """On another drive, a path can only be absolute."""
    path, folder = path.parent.resolve() / path.name, folder.resolve()
    return Path(os.path.relpath(path, folder) if path.drive == folder.drive else path).as_posix()
