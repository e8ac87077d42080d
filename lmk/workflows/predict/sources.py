"""The files that ``lmk predict`` was given, and where their drawings go."""

import filecmp
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lmk.annotations.formats.records import Details
from lmk.annotations.store.database import DATABASE
from lmk.errors import LmkError, require
from lmk.io import backups, video
from lmk.io.drawings import is_drawing
from lmk.io.files import as_path, require_writable
from lmk.workflows.predict import journal
from lmk.workflows.runs import METRICS_FILE, PICTURES_FOLDER
from lmk_runtime.images import ImageFile, is_image_file
from lmk_runtime.images.files import JPEG_SUFFIXES

_NUMBERED_COPY = re.compile(r"(.+)_\d+")  # as the writer of .pts names a photo's copy for each of its instances


@dataclass(frozen=True, eq=False)
class Source:
    path: Path
    within: Path  # its path in the folder that was named
    is_video: bool = False
    listed: bool = False  # by a TPS or COCO file, which gives the next two
    details: Details = field(default_factory=Details)
    scale: float = math.nan
    frames: int = 1  # to take from an image file


@dataclass
class Listing:
    sources: list[Source] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # of the inputs that could not be listed
    passed_over: Counter[str] = field(default_factory=Counter)  # what else the folders hold, by suffix
    own: int = 0  # how many drawings and copies they hold, which lmk wrote


def list_sources(names: Sequence[str], output: Path | None, drawings: Path | None) -> Listing:
    """Of files, folders, and TPS or COCO files. Hidden files, and what an earlier run wrote, are left out."""
    listing = Listing()
    for path in map(as_path, names):
        try:
            require(os.path.exists(path), f"{path}: no such file or folder; check the path")
            if path.is_dir():
                _add_folder(listing, path, output, drawings)
            elif path.suffix.lower() in (".tps", ".json"):
                listing.sources += list(_specimens(path))
            else:
                listing.sources.append(Source(path, Path(path.name), video.is_video(path)))
        except LmkError as error:
            listing.faults.append(str(error))
    if not listing.sources:
        raise LmkError(listing.faults[0])
    return listing


def with_frames(source: Source) -> Source:
    """A table's header depends on whether any file has frames, so they are counted beforehand."""
    if source.is_video or source.listed or source.path.suffix.lower() in JPEG_SUFFIXES:
        return source
    try:
        with ImageFile(source.path) as file:
            return replace(source, frames=file.frames)
    except LmkError:  # it is named when its turn comes
        return source


def with_specimen_names(sources: list[Source]) -> list[Source]:
    """Each that has no ID, by its file's stem or, where files share one, by as much of its path as tells them apart."""
    choices = [(each.path.stem, each.within.with_suffix("").as_posix(), each.within.as_posix()) for each in sources]
    uses, named = Counter(name for names in choices for name in set(names)), []
    for source, names in zip(sources, choices, strict=True):
        name = next((name for name in names if uses[name] == 1), source.path.as_posix())
        named.append(replace(source, details=replace(source.details, specimen=source.details.specimen or name)))
    return named


def place_drawings(sources: list[Source], folder: Path) -> dict[Source, list[Path]]:
    """One for each frame of an image file: under its own name where that is free, and never over a source."""
    require_writable(folder)
    require(folder.is_dir() or not folder.exists(), f"{folder}: this is a file; give --draw a folder")
    drawings, originals, taken = {}, {source.path.resolve() for source in sources}, set[str]()

    def free(wanted: Path) -> Path:
        place, number = wanted, 1
        while str(place).casefold() in taken:
            place = wanted.with_stem(f"{wanted.stem}_{(number := number + 1)}")
        require(place.resolve() not in originals, f"{place}: its drawing would replace it; give --draw another folder")
        taken.add(str(place).casefold())
        return place

    for source in sources:
        place, suffix = folder / source.within, source.path.suffix
        if suffix.lower() not in ((".mp4",) if source.is_video else (".jpg", ".jpeg", ".png")):
            kind = ".mp4" if source.is_video else ".png"
            known = suffix[1:].isalpha() or source.is_video  # a DICOM file's name may end in a number
            place = place.with_suffix(kind) if known else place.with_name(place.name + kind)
        numbers = [f"_frame{frame:0{len(str(source.frames - 1))}}" for frame in range(source.frames)]
        drawings[source] = [free(place.with_stem(place.stem + end)) for end in (numbers if numbers[1:] else [""])]
    return drawings


def _specimens(path: Path) -> Iterator[Source]:
    from lmk.annotations.formats.files import list_images
    from lmk.annotations.image_finder import find_images

    records = list_images(path)
    for record, image in zip(records, find_images(path, records), strict=True):
        kept = Details(
            record.details.specimen, record.details.comment, record.details.tps_image, coco=record.details.coco
        )
        yield Source(image, Path(image.name), video.is_video(image), True, kept, record.scale)


def _add_folder(listing: Listing, folder: Path, output: Path | None, drawings: Path | None) -> None:
    drawn, written = (place and place.resolve() for place in (drawings, output))
    found, others = [], Counter[str]()

    def unlisted(error: OSError) -> None:
        listing.faults.append(f"{error.filename}: cannot list it ({error.strerror})")

    for parent, folders, files in os.walk(folder, onerror=unlisted):
        here = Path(parent).resolve()
        folders[:] = [name for name in folders if here / name != drawn and _is_users(here / name)]
        others["linked folder"] += sum(os.path.islink(here / name) for name in folders)
        for file in (Path(parent, name) for name in files if not name.startswith(".") and here / name != written):
            if (moving := video.is_video(file)) or is_image_file(file):
                found.append(Source(file, file.relative_to(folder), moving))
            elif file.suffix not in (backups.SUFFIX, journal.SUFFIX):
                others[file.suffix.lower() or "with no suffix"] += 1
    only = f", only {describe_kinds(+others)}" if +others else ""
    require(found, f"{folder}: no images or videos here{only}; give a folder that holds some")
    found.sort(key=lambda source: source.path)
    # A folder of nothing but drawings was given on purpose.
    originals = _without_copies([source for source in found if not is_drawing(source.path)], written) or found
    listing.sources += originals
    listing.own += len(found) - len(originals)
    listing.passed_over += others


def describe_kinds(counts: Counter[str], most: int = 6) -> str:
    """
    >>> describe_kinds(Counter({".txt": 1, ".cr2": 12}))
    '12 .cr2, 1 .txt'
    """
    return ", ".join([f"{count} {kind}" for kind, count in counts.most_common(most)] + ["…"] * (len(counts) > most))


def _is_users(folder: Path) -> bool:
    """Not a hidden one, the work folder of ``lmk label``, or a run's pictures."""
    of_a_run = folder.name == PICTURES_FOLDER and os.path.isfile(folder.with_name(METRICS_FILE))
    return not (folder.name.startswith(".") or os.path.isfile(folder / DATABASE) or of_a_run)


def _without_copies(sources: list[Source], output: Path | None) -> list[Source]:
    """Each ``.pts`` or YOLO file that lmk wrote got a copy of its photo, which would be predicted a second time."""
    by_stem = defaultdict[str, list[Path]](list)
    for source in sources:
        by_stem[source.path.stem].append(source.path)

    def likeness_to_a_copy(file: Path) -> int:
        in_yolo = Path(*("labels" if part == "images" else part for part in file.parts)).with_suffix(".txt")
        labelled = os.path.isfile(file.with_suffix(".pts")) or ("images" in file.parts and os.path.isfile(in_yolo))
        return labelled and 1 + (file.parent.resolve() == output)

    def is_copy(file: Path) -> bool:
        numbered = _NUMBERED_COPY.fullmatch(file.stem)
        shorter = by_stem[numbered[1]] if numbered else []
        if (len(by_stem[file.stem]) == 1 and not shorter) or not (likeness := likeness_to_a_copy(file)):
            return False
        originals = shorter + [other for other in by_stem[file.stem] if likeness_to_a_copy(other) < likeness]
        return any(all(map(os.path.isfile, (file, other))) and filecmp.cmp(file, other, False) for other in originals)

    return [source for source in sources if not is_copy(source.path)]
