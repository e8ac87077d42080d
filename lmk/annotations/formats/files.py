"""Which reader a file or a folder needs."""

from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

from lmk.annotations.formats import (
    coco,
    cvat,
    deeplabcut,
    deeplabcut_tables,
    imglab,
    label_studio,
    labelme,
    pts,
    sleap,
    slicer,
    stereomorph,
    table,
    tps,
    wflw,
    xlsx,
    yolo,
)
from lmk.annotations.formats.box_table import BOX_TABLE
from lmk.annotations.formats.records import LabelFile, NotAnnotations, Record
from lmk.annotations.formats.text import expecting, match_key, parse_xml, read_json, read_lines, read_text
from lmk.annotations.image_finder import ImageFinder
from lmk.annotations.store.database import DATABASE, WORK_FOLDER
from lmk.annotations.store.reading import read_store
from lmk.errors import LmkError, first_of, require

SUFFIXES = ".pts", ".tps", ".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".xls", ".json", ".xml", ".yaml", ".yml", ".fcsv"
_SECOND_CHOICES = ".xlsx", ".xlsm", ".xls", ".yaml", ".yml"
_LAST_CHOICES = ".slp", ".h5"  # slow to read and in need of an extra, so a folder's are tried only if it has no others
_CONTAINERS = b"\xd0\xcf\x11\xe0", b"PK\x03\x04"  # ImageJ also gives the suffix .xls to plain text


def read_labels(path: Path, images: Path | None, ignored: Container[Path] = ()) -> LabelFile:
    """``images`` is the folder that the user named, if any. ``ignored`` are files in ``path`` that do not count."""
    require(path.exists(), f"{path}: no such file or folder; check the path")
    if path.name == DATABASE or (path / DATABASE).is_file():
        return read_store(path if path.is_dir() else path.parent)
    if path.is_dir():
        return _read_folder(path, images, ignored)
    if path.suffix.lower() == ".pts":
        return pts.read(_entries(path.parent), path, beside=images is None)
    return (path.suffix.lower() == ".txt" and yolo.read_part(path)) or _read_file(path, ImageFinder(path, images))[1]


def list_images(path: Path) -> list[Record]:
    """Of a TPS or COCO file, labelled or not."""
    if path.suffix.lower() == ".tps":
        return tps.read(path, read_lines(path), ImageFinder(path, None)).records
    with expecting(path, "COCO"):
        return coco.list_images(path, read_json(path))


def _read_file(path: Path, finder: ImageFinder) -> tuple[str, LabelFile]:
    """Its format's name too."""
    kind, reader = _reader(path, finder)
    with expecting(path, kind):
        return kind, reader()


def _reader(path: Path, finder: ImageFinder) -> tuple[str, Callable[[], LabelFile]]:
    suffix = path.suffix.lower()
    if suffix == ".slp":
        return "SLEAP", lambda: sleap.read(path, finder.given)
    if suffix == ".h5":
        return "DeepLabCut", lambda: deeplabcut.read(deeplabcut_tables.read_h5(path))
    if suffix in (".ods", ".numbers") or (suffix == ".xls" and _is_binary_workbook(path)):
        raise NotAnnotations(f"{path}: lmk does not read this kind of table; save it as .xlsx or CSV")
    require(
        suffix in SUFFIXES,
        f"{path}: not an annotation file; give one of {', '.join(SUFFIXES + _LAST_CHOICES)}, or a folder",
    )
    if suffix == ".json":
        return _json_reader(path, read_json(path), finder)
    if suffix == ".xml":
        root = parse_xml(path, imglab.escaped(read_text(path)))
        if root.tag not in ("dataset", "annotations"):
            raise NotAnnotations(f"{path}: not the XML of dlib's imglab or of CVAT; export it as one of those")
        kind, reader = ("imglab", imglab.read) if root.tag == "dataset" else ("CVAT", cvat.read)
        return kind, lambda: reader(path, root)
    if suffix in (".yaml", ".yml"):
        return (
            "YOLO pose",
            lambda: _read_project(path.parent, finder.given) if deeplabcut.is_config(path) else yolo.read(path),
        )
    if suffix in (".xlsx", ".xlsm"):
        return "table", lambda: _read_workbook(path, finder)
    lines = read_lines(path)
    if suffix == ".fcsv":
        return "Slicer", lambda: slicer.read_fcsv(path, lines)
    if stereomorph.is_shapes(lines):
        return "StereoMorph", lambda: stereomorph.read(path, lines)
    if suffix == ".tps" or tps.is_tps(lines):
        return "TPS", lambda: tps.read(path, lines, finder)
    if wflw.is_list(lines):
        return "WFLW", lambda: wflw.read(path, lines)
    return "table", lambda: table.read(path, lines, finder)


def _is_binary_workbook(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _CONTAINERS


def _json_reader(path: Path, document: Any, finder: ImageFinder) -> tuple[str, Callable[[], LabelFile]]:
    first = document[0] if isinstance(document, list) and document else document
    keys = set(first) if isinstance(first, dict) else set()
    if {"images", "annotations"} <= keys:
        return "COCO", lambda: coco.read(path, document)
    if "shapes" in keys:
        return "LabelMe", lambda: labelme.read(path, document, finder)
    if "markups" in keys:
        return "Slicer", lambda: slicer.read_json(path, document)
    if {"data", "annotations"} <= keys:
        return "Label Studio", lambda: label_studio.read(path, [document] if first is document else document)
    raise NotAnnotations(f"{path}: not the JSON of COCO, LabelMe, Label Studio or Slicer; export it as one of those")


def _read_workbook(path: Path, finder: ImageFinder) -> LabelFile:
    found, refusals = {}, [NotAnnotations(f"{path}: it has no worksheet")]
    for name, lines in xlsx.read_worksheets(path).items():
        try:
            found[name] = table.read(path, lines, finder)
        except NotAnnotations as error:
            refusals.insert(-1, error)
    if not found:
        raise refusals[0]
    require(len(found) == 1, f"{path}: several worksheets hold landmarks ({', '.join(found)}); save one as a file")
    return found.popitem()[1]


def _read_folder(folder: Path, images: Path | None, ignored: Container[Path] = ()) -> LabelFile:
    """A workbook or a MorphoJ export often lies beside a copy in another format, which is then the one to read."""
    entries = [entry for entry in _entries(folder) if entry not in ignored]
    found, faults = _annotation_files(entries, images)
    copies = [
        name for name, each in found.items() if name.lower().endswith(_SECOND_CHOICES) or (each and each.may_point_up)
    ]
    copies = copies if len(copies) < len(found) else []
    passed_over = [name for name in copies if found.pop(name)]
    errors = [error for name, error in faults.items() if name in found]
    if errors and (len(found) == 1 or any(each and each.per_image for each in found.values())):
        raise errors[0]
    require(len(found) < 2, f"{folder}: holds several annotation files ({', '.join(found)}); give one of them")
    for name, labels in found.items():
        labels = labels or pts.read(entries, None, beside=images is None)
        labels.notes += [
            f"{folder}: read {name}, and not {other}; for that one, give its path" for other in passed_over
        ]
        return labels
    if folder.resolve().name == deeplabcut.FOLDER or (folder / deeplabcut.FOLDER).is_dir():
        return _read_project(folder, images)
    if part := yolo.read_part(folder):
        return part
    if (folder / "annotations").is_dir():
        return _read_folder(folder / "annotations", images)
    if (folder / WORK_FOLDER / DATABASE).is_file():
        return read_store(folder / WORK_FOLDER)
    if last := [entry for entry in entries if entry.suffix.lower() in _LAST_CHOICES]:
        require(
            len(last) == 1, f"{folder}: holds several files that may be labels ({first_of(last)}); give one of them"
        )
        return read_labels(last[0], images)
    inner = ", ".join([entry.name for entry in entries if entry.is_dir()][:5])
    cure = f"give one of the folders in it ({inner})" if inner else "give the file that holds the labels"
    raise LmkError(f"{folder}: no .pts files here, and no other annotation file; {cure}")


def _annotation_files(
    entries: list[Path], images: Path | None
) -> tuple[dict[str, LabelFile | None], dict[str, LmkError]]:
    """The ``.pts`` files count as one, unread as yet, and so do those of any format that has a file for each image."""
    found, faults = dict[str, LabelFile | None](), dict[str, LmkError]()
    finder: ImageFinder | None = None
    firsts = dict[str, str]()  # by format: the file under whose name they all go
    for file in entries:
        if file.suffix.lower() == ".pts":
            found["*.pts"] = None
        elif file.suffix.lower() in SUFFIXES and file.name.lower() != BOX_TABLE and not file.is_dir():
            try:
                kind, labels = _read_file(file, finder := finder.beside(file) if finder else ImageFinder(file, images))
            except NotAnnotations:
                continue
            except LmkError as error:
                found[file.name], faults[file.name] = None, error
                continue
            whole = found.setdefault(firsts.setdefault(kind, file.name) if labels.per_image else file.name, labels)
            if whole and whole is not labels:
                whole.extend(labels)
    labelled = {name: each for name, each in found.items() if not each or each.records}  # unlike COCO's captions
    return labelled or found, faults


def _read_project(folder: Path, images: Path | None) -> LabelFile:
    """DeepLabCut's, with a table in the folder of each video."""
    top = folder / deeplabcut.FOLDER if (folder / deeplabcut.FOLDER).is_dir() else folder.resolve()
    labels = LabelFile(top, is_table=True)
    for video in filter(Path.is_dir, _entries(top)):
        if file := deeplabcut.table_of(video):
            part = _read_file(file, ImageFinder(file, images))[1]
            for record in part.records:  # the name that the table gives its folder may be an old one
                record.image = f"{top.name}/{video.name}/" + record.image.replace("\\", "/").rpartition("/")[2]
            labels.outlines = labels.outlines if labels.names else part.outlines  # the first table's names lead
            labels.extend(part)
    cure = "have DeepLabCut save its labels as CollectedData_*.csv"
    require(labels.records, f"{top}: no table of labels in its folders; {cure}")
    return labels


def _entries(folder: Path) -> list[Path]:
    """Without hidden files, such as the ``._name.jpg`` that macOS leaves on other file systems."""
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith((".", "~$"))]
    except OSError as error:
        raise LmkError(f"{folder}: cannot list it ({error.strerror})") from error
    return sorted(entries, key=lambda entry: (match_key(entry.stem), entry.name))
