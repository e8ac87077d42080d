"""Which writer an output's name picks."""

from collections.abc import Iterable
from pathlib import Path

from lmk.annotations.formats import (
    coco,
    deeplabcut_tables,
    imglab,
    nwb,
    pts,
    sleap,
    sliders,
    table,
    tps,
    wavefront,
    yolo,
)
from lmk.annotations.formats.instances import Header, Instances
from lmk.annotations.formats.tracks import require_package
from lmk.errors import require
from lmk.io.backups import keeping_backups
from lmk.io.files import require_writable

_TEXT_WRITERS = {".json": coco.write, ".csv": table.write, ".tps": tps.write, ".xml": imglab.write}
_TEXT_WRITERS |= {".obj": wavefront.write}
_PATH_WRITERS = {".pts": pts.write, ".yaml": yolo.write}  # these draft their own files
_PATH_WRITERS |= {".slp": sleap.write, ".nwb": nwb.write, ".h5": deeplabcut_tables.write_h5}
DEEPLABCUT = "deeplabcut"  # the format of a CSV that is not lmk's own


def output_format(path: Path, named: str | None = None) -> str:
    """A folder, or a name with no suffix, takes ``.pts`` files."""
    require_writable(path)
    suffix = path.suffix.lower().replace(".yml", ".yaml")
    require_package(path)
    if named:
        require(named == DEEPLABCUT, f"format={named!r}: give {DEEPLABCUT!r}, or let the suffix pick the format")
        require(suffix in (".csv", ".h5"), f"{path}: DeepLabCut's table is a .csv or an .h5; choose another name")
        return DEEPLABCUT if suffix == ".csv" else suffix
    suffixes = [each for each in (*_TEXT_WRITERS, *_PATH_WRITERS) if each != ".pts"]
    known = ", ".join(suffixes).replace(".yaml", ".yaml for YOLO")
    if suffix in suffixes:
        return suffix
    require(
        suffix in ("", ".pts") or path.is_dir(),
        f"{path}: the suffix picks the format; use {known}, or a folder for .pts",
    )
    return ".pts"


def write_instances(images: Iterable[Instances], header: Header, path: Path, named: str | None = None) -> None:
    with keeping_backups(header.predicted) as backups:
        if (suffix := output_format(path, named)) in _PATH_WRITERS:
            _PATH_WRITERS[suffix](images, header, path, backups)
        else:
            with backups.drafted_text(path) as file:
                (deeplabcut_tables.write_csv if suffix == DEEPLABCUT else _TEXT_WRITERS[suffix])(images, header, file)
        if header.scheme.curves and suffix in sliders.BESIDE:
            sliders.write(header.scheme, sliders.path_beside(path), backups)
