"""Leaving specimens out of a label file: those that are named, and those whose image is absent."""

import difflib
import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from lmk.annotations.formats.records import LabelFile
from lmk.annotations.formats.text import match_key
from lmk.annotations.image_finder import find_images, image_names
from lmk.errors import LmkError, first_of, require
from lmk.io.files import PathLike, as_path
from lmk_runtime.images import is_path

if TYPE_CHECKING:
    from lmk.annotations.annotations import Annotations

ABSENT_CURE = (
    "put it beside the labels, name the images' folder with data.images=DIR, "
    "or skip absent images with data.skip_absent=true (in Python, read_annotations' images= and skip_absent=)"
)


class Selection:
    """It may be applied to several files, and remembers which names none of them held."""

    def __init__(self, exclude: PathLike | Iterable[PathLike] | None = None, skip_absent: bool = False) -> None:
        names = exclude if isinstance(exclude, Iterable) and not isinstance(exclude, str) else [exclude]
        self._excluded = [str(name) for name in names if name is not None]
        self._skip_absent, self._seen = skip_absent, set[str]()
        self.unmatched = list(self._excluded)

    def apply(self, labels: LabelFile, folder: Path | None) -> LabelFile:
        if not labels.records or not (self._excluded or self._skip_absent):
            return labels
        images, notes = find_images(labels.source, labels.records, folder), list(labels.notes)
        by_image, by_id = defaultdict[str, set[int]](set), defaultdict[str, set[int]](set)
        for row, (record, image) in enumerate(zip(labels.records, images, strict=True)):
            for name in _names(image):
                by_image[name].add(row)
            by_id[_key(record.details.specimen or "")].add(row)
        self._seen |= {image.name for image in images}
        left_out = set[int]()
        for name in self._excluded:
            rows = by_image.get(_key(name)) or by_id.get(_key(name) or "/", set())
            if rows and _key(name) not in by_image:
                notes.append(f"left out {first_of([images[row] for row in sorted(rows)])}, whose ID is {name}")
            self.unmatched = [each for each in self.unmatched if each != name or not rows]
            left_out |= rows
        require(len(left_out) < len(images), f"{labels.source}: all its specimens are excluded; exclude fewer")
        absent = [
            row
            for row, image in enumerate(images)
            if self._skip_absent and row not in left_out and not os.path.isfile(image)
        ]
        if absent:
            listed = first_of(list(dict.fromkeys(images[row] for row in absent)))
            cure = "put them beside the labels, or name their folder with data.images=DIR"
            require(len(left_out) + len(absent) < len(images), f"{listed}: none of the images is there; {cure}")
            notes.append(f"skipped {len(absent)} of {len(images)} instances, whose images are absent: {listed}")
        named, left_out = enumerate(zip(labels.records, image_names(labels.records), strict=True)), left_out | {*absent}
        records = [replace(record, image=name) for row, (record, name) in named if row not in left_out]
        return replace(labels, records=records, notes=notes)

    def require_matched(self) -> None:
        """A misspelt name would leave the wrong specimen in."""
        if self.unmatched:
            near = "".join(f" (is it {name}?)" for name in difflib.get_close_matches(self.unmatched[0], self._seen, 1))
            cure = "give a list of images' file names or of IDs, such as [a.jpg,b.jpg]"
            raise LmkError(f"exclude: no specimen is named {first_of(self.unmatched)}{near}; {cure}")


def require_images(data: "Annotations") -> None:
    paths = dict.fromkeys(str(image) for image in data.images if is_path(image))
    absent = [path for path in paths if not os.path.isfile(as_path(path))]
    require(not absent, f"{first_of(absent)}: no such image file; {ABSENT_CURE}")


def _key(name: str) -> str:
    return match_key(PurePosixPath(name.replace("\\", "/")).as_posix()) if name else ""


def _names(image: Path) -> set[str]:
    """Its path as found and every ending of its whole path, with the suffix and without."""
    parts = Path(os.path.abspath(image)).parts
    paths = [image, *(Path(*parts[start:]) for start in range(len(parts)))]
    return {_key(name) for path in paths for name in (str(path), os.path.splitext(path)[0])}
