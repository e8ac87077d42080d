"""iBUG's ``.pts``: a header, then one 1-based ``x y`` a line, in braces. Each lies beside an image of its name."""

import re
from collections.abc import Iterable
from itertools import chain, islice
from pathlib import Path

from lmk.annotations.formats.box_table import BOX_TABLE, COLUMNS, read_box_table
from lmk.annotations.formats.cells import csv_line
from lmk.annotations.formats.folders import FolderDraft, drafted_folder
from lmk.annotations.formats.instances import Header, Instances, rounded
from lmk.annotations.formats.records import Details, LabelFile, Record, refuse_3d
from lmk.annotations.formats.text import coordinate, match_key, number_fields, read_text
from lmk.errors import first_of, require, warn
from lmk.io.backups import Backups
from lmk.io.files import writing
from lmk_runtime.images import is_image_file

# After the version, and with no space, since other readers count the header's lines or its words.
_MODEL_PLACED = "#placed-by-a-model"
_COUNT = re.compile(r"n_points\s*[:=]?\s*(\d{1,9})", re.IGNORECASE)


def read(entries: list[Path], only: Path | None, beside: bool) -> LabelFile:
    """Of a folder's entries: every ``.pts``, or only one. Boxes come from its ``boxes.csv``, if it has one.

    Args:
        beside: whether the images are there too.
    """
    files = [entry for entry in entries if only is None or match_key(entry.stem) == match_key(only.stem)]
    labels = _by_stem(file for file in files if file.suffix.lower() == ".pts")
    images = _by_stem(file for file in files if file.suffix.lower() != ".pts" and is_image_file(file))
    images = images if beside else {stem: Path(file.stem) for stem, file in labels.items()}
    for stem, image in images.items():
        require(stem in labels, f"{image}: this image has no labels; add {image.stem}.pts, or move the image away")
    for stem, file in labels.items():
        require(stem in images, f"{file}: no image of this name lies beside it; add the image, or move the file away")
    require(labels, f"{only}: hidden files are not read; rename it")
    records = {stem: _record(file, images[stem].name) for stem, file in labels.items()}
    if table_file := next((entry for entry in entries if entry.name.lower() == BOX_TABLE), None):
        table = read_box_table(table_file)
        for stem, record in records.items():
            require(stem in table, f"{table_file}: no box for {record.image}; add its row")
            record.box = table[stem]
    return LabelFile(next(iter(labels.values())), list(records.values()), origin=1)


def read_without_images(files: list[Path]) -> LabelFile:
    return LabelFile(files[0], [_record(file, f"{file.stem}.jpg") for file in files], origin=1)


def _record(path: Path, image: str) -> Record:
    header, opening, rest = read_text(path).partition("{")
    body, closing, trailer = rest.partition("}")
    require(opening, f"{path}: no '{{' before the points; a .pts file has a header, then its points in braces")

    points = []
    rows = [(number, number_fields(line)) for number, line in enumerate(body.split("\n"), header.count("\n") + 1)]
    if {len(fields) for _, fields in rows} - {0} == {3}:
        raise refuse_3d(str(path))
    for number, fields in rows:
        if fields:
            place = f"{path}, line {number}"
            require(len(fields) == 2, f"{place}: {len(fields)} values, where a point has two; write it as 'x y'")
            points.append((coordinate(fields[0], place), coordinate(fields[1], place)))

    if declared := _COUNT.search(header):
        require(
            int(declared[1]) == len(points),
            f"{path}: n_points says {declared[1]}, but there are {len(points)} points; correct the one that is wrong",
        )
    require(closing, f"{path}: no '}}' after the points, so it may be cut short; check the last point, and add it")
    require("{" not in trailer, f"{path}: a second set of points follows the first; give each its own file")
    require(points, f"{path}: no points between the braces; label the image, or remove both")
    return Record(str(path), image, points, details=Details(model_placed=_MODEL_PLACED in header))


def write(images: Iterable[Instances], header: Header, path: Path, backups: Backups) -> None:
    """Into a folder, or for a lone instance into a ``.pts`` file. Each gets a copy of its image beside it."""
    rows = ((instances, row) for instances in images for row in range(len(instances.points)))
    first, boxes = list(islice(rows, 2)), []
    lone = path.suffix.lower() == ".pts" and len(first) == 1 and not path.is_dir()
    with drafted_folder(path.parent if lone else path, backups) as folder:
        for instances, row in chain(first, rows):
            stem = folder.copy(instances.image, stem=path.stem if lone else instances.stem(row))
            lines = "".join(f"{x} {y}\n" for x, y in rounded(instances.points[row] + 1))
            mark = _MODEL_PLACED * header.placed_by_model(instances.details[row])
            folder.write(f"{stem}.pts", f"version: 1{mark}\nn_points: {len(header.scheme)}\n{{\n{lines}}}\n")
            if header.boxes and instances.image:
                boxes.append([f"./{stem}{instances.image.suffix}", *rounded(instances.some_boxes()[row])])
        if boxes and not lone:
            folder.write(BOX_TABLE, "".join(map(csv_line, [COLUMNS, *boxes])))
    if not lone:
        with writing(path):
            _retire_earlier_export(folder, path, backups)


def _retire_earlier_export(folder: FolderDraft, path: Path, backups: Backups) -> None:
    """Its files are known by the images that lmk copied. A person's own photos stay, and so do their labels."""
    backups.note_copies(path, folder.images)
    others = folder.others()
    copies = list(filter(backups.is_copy, others))
    stems, labels = {copy.stem for copy in copies}, [file for file in others if file.suffix.lower() == ".pts"]
    kept = [file for file in labels if file.stem not in stems]
    boxes = [file for file in others if file.name == BOX_TABLE and not kept]
    backups.retire([*(file for file in labels if file.stem in stems), *boxes], copies)
    if kept:
        warn(f"{first_of(kept)} is no part of this output, but will be read with it; if it is stale, move it away")


def _by_stem(files: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for file in files:
        first = found.setdefault(match_key(file.stem), file)
        require(first is file, f"{file}: {first.name} has the same name, so labels are ambiguous; rename or remove one")
    return found
