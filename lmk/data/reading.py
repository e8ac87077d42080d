"""From a path to annotations."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from lmk.data.annotations import Annotations
from lmk.data.box_table import read_box_table
from lmk.data.images import SUFFIXES
from lmk.data.pts import read_pts
from lmk.data.text import match_key
from lmk.errors import LmkError, require
from lmk.files import PathLike, as_path


def read_annotations(path: PathLike) -> Annotations:
    """Read a folder of images, each with a ``.pts`` of the same name, or one such ``.pts``.

    Boxes come from the folder's ``boxes.csv``, if it has one. Instances are in the order of their names.
    """
    path = as_path(path)
    require(path.exists(), f"{path}: no such file or folder; check the path")
    whole_folder = path.is_dir()
    require(whole_folder or path.suffix.lower() == ".pts", f"{path}: not a .pts file; give one, or a folder of them")
    entries = _entries(path if whole_folder else path.parent)
    files = [entry for entry in entries if whole_folder or match_key(entry.stem) == match_key(path.stem)]

    labels = _by_stem(file for file in files if file.suffix.lower() == ".pts")
    if not labels:
        inner = ", ".join([entry.name for entry in entries if entry.is_dir()][:5])
        cure = f"give one of the folders in it ({inner})" if inner else "put one beside each image, with its name"
        raise LmkError(f"{path}: no .pts files here; {cure}")
    images = _by_stem(file for file in files if file.suffix.lower() in SUFFIXES)
    for stem, image in images.items():
        require(stem in labels, f"{image}: this image has no labels; add {image.stem}.pts, or move the image away")
    for stem, file in labels.items():
        require(stem in images, f"{file}: no image of this name lies beside it; add the image, or move the file away")

    shapes = [read_pts(file) for file in labels.values()]
    usual = Counter(map(len, shapes)).most_common(1)[0][0]
    for file, shape in zip(labels.values(), shapes, strict=True):
        require(len(shape) == usual, f"{file}: {len(shape)} points, where the others have {usual}; label them all")

    boxes = None
    if table_file := next((entry for entry in entries if entry.name.lower() == "boxes.csv"), None):
        table = read_box_table(table_file)
        for stem, image in images.items():
            require(stem in table, f"{table_file}: no box for {image.name}; add its row")
        boxes = [table[stem] for stem in labels]
    return Annotations([images[stem] for stem in labels], shapes, boxes)


def _entries(folder: Path) -> list[Path]:
    """Without hidden files, such as the ``._name.jpg`` that macOS leaves on other file systems."""
    try:
        entries = [entry for entry in folder.iterdir() if not entry.name.startswith(".")]
    except OSError as error:
        raise LmkError(f"{folder}: cannot list it ({error.strerror})") from error
    return sorted(entries, key=lambda entry: (match_key(entry.stem), entry.name))


def _by_stem(files: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for file in files:
        first = found.setdefault(match_key(file.stem), file)
        require(first is file, f"{file}: {first.name} has the same name, so labels are ambiguous; rename or remove one")
    return found
