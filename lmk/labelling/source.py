"""The annotation file that the labels came from, and when it has to be read again."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any

from lmk.annotations.formats.box_table import BOX_TABLE
from lmk.annotations.formats.files import SUFFIXES
from lmk.annotations.formats.records import LabelFile
from lmk.annotations.store.cells import instances_of
from lmk.annotations.store.database import StoreTransaction
from lmk.annotations.store.listing import FolderContents
from lmk.annotations.store.reading import changed_files
from lmk.errors import require
from lmk.io.files import file_digest
from lmk.labelling.project import LabelProject, relative_name

_ONE_FOR_EACH_IMAGE = ".pts", ".fcsv"
_AFTER_A_FILES_NAME = re.compile(r", | \(|: |$")

Options = dict[str, bool]


def label_files(contents: FolderContents) -> list[str]:
    """Those that may hold labels. A folder stands for its files, if it has one for each image."""
    files = (file for file in map(PurePosixPath, contents.others) if file.name.lower() != BOX_TABLE)
    files = (file for file in files if file.suffix.lower() in SUFFIXES)
    return list(
        dict.fromkeys(str(each.parent if each.suffix.lower() in _ONE_FOR_EACH_IMAGE else each) for each in files)
    )


def describe_source(
    project: LabelProject, given: Path, labels: LabelFile, contents: FolderContents, is_whole: bool
) -> dict[str, Any]:
    """Where it is and what it holds now, as the setting ``source`` has it.

    Args:
        is_whole: whether all of its images were there.
    """
    places = (record.place for record in labels.records)  # each begins with the file that it is in
    starts = {place[: end.start()] for place in places for end in _AFTER_A_FILES_NAME.finditer(place)}
    files = {Path(each) for each in (*starts, str(labels.source)) if os.path.isfile(each)}
    is_one_file = len(files) == 1 and not labels.per_image and labels.source.suffix.lower() not in _ONE_FOR_EACH_IMAGE
    paths = [labels.source if is_one_file else given, given]
    return {
        "paths": [relative_name(path.resolve(), project.folder) for path in paths],
        "files": _digests(project, files),
        "listing": None if is_whole and is_one_file else _listing(contents),
    }


def is_outdated(project: LabelProject, source: dict[str, Any], contents: FolderContents) -> bool:
    """Whether its files have changed, or others have arrived that may belong to it."""
    arrivals = source["listing"] not in (None, _listing(contents)) and (project.folder / source["paths"][0]).exists()
    return arrivals or bool(changed_files(source, project.folder))


def as_seen_now(project: LabelProject, source: dict[str, Any], contents: FolderContents) -> dict[str, Any]:
    """So that it is not outdated until it changes again."""
    files = filter(Path.is_file, (project.folder / name for name in source["files"]))
    return source | {"files": _digests(project, files), "listing": source["listing"] and _listing(contents)}


def has_edits(tables: StoreTransaction) -> bool:
    """Whether any image has points or boxes other than those that a file gave it."""
    return any(
        instances_of(json.loads(cells)) not in ({}, instances_of(json.loads(filed or "{}").get("cells", {})))
        for cells, filed in tables.execute("SELECT cells, filed FROM images WHERE cells != '{}'")
    )


def options_to_open(
    project: LabelProject, path: Path, y_up: bool | None, predicted: bool | None, curves: bool | None = None
) -> Options | None:
    """For a command that names a file. None if that is open with them already.

    An option that it leaves out stays as it was, but until the first edit, leaving out ``--y-up`` takes that back.
    """
    with project.store.transaction() as tables:
        source, edited = tables.get("source"), has_edits(tables)
    if not source or not _is_source(project, source, path):
        cure = "replace that one in the page, with Open labels, or keep this one's labels elsewhere with --output DIR"
        require(not (source and edited), f"{project.store.work}: it holds your edits to another file's labels; {cure}")
        return {"y_up": bool(y_up), "predicted": bool(predicted), "curves": bool(curves)}
    before = {"curves": False} | source["options"]
    options = {
        "y_up": before["y_up"] and edited if y_up is None else y_up,
        "predicted": before["predicted"] if predicted is None else predicted,
        "curves": before["curves"] if curves is None else curves,
    }
    return None if options == before else options


def source_summary(project: LabelProject) -> dict[str, Any]:
    """For the page."""
    if not (source := project.store.get("source")):
        return {"source": None, "notes": []}
    options = {"yUp": source["options"]["y_up"], "predicted": source["options"]["predicted"]}
    options["curves"] = source["options"].get("curves", False)
    notes = [f"from the opened file: {note}" for note in (*source["notes"], source.get("fault")) if note]
    return {"source": {"name": source["paths"][0]} | options, "notes": notes}


def _is_source(project: LabelProject, source: dict[str, Any], path: Path) -> bool:
    return path.resolve() in [(project.folder / name).resolve() for name in source["paths"]]


def _digests(project: LabelProject, files: Iterable[Path]) -> dict[str, str]:
    return {relative_name(file.resolve(), project.folder): file_digest(file) for file in files}


def _listing(contents: FolderContents) -> str:
    return hashlib.sha256(os.fsencode("\0".join(contents.images + contents.others))).hexdigest()
