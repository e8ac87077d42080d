"""DeepLabCut's CSV: header rows for the scorer, perhaps the individuals, the body parts and the coordinates."""

from collections import defaultdict
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from lmk.annotations.formats.cells import Table, from_text
from lmk.annotations.formats.records import Details, LabelFile, Record, refuse_3d
from lmk.annotations.formats.text import read_text, read_yaml
from lmk.errors import LmkError, require

FOLDER = "labeled-data"
_HEADERS = "scorer", "individuals", "bodyparts", "coords"


def is_config(path: Path) -> bool:
    return (path.parent / FOLDER).is_dir() and "bodyparts" in read_text(path)


def table_of(video: Path) -> Path | None:
    """Of several, the one of the scorer whom the project's ``config.yaml`` names."""
    files = sorted(video.glob("CollectedData_*.csv")) or sorted(video.glob("CollectedData_*.h5"))
    if len(files) > 1:
        files = [file for file in files if file.stem == f"CollectedData_{_settings(video).get('scorer')}"] or files
    require(len(files) < 2, f"{video}: holds the labels of several scorers; keep one file, or give its path")
    return files[0] if files else None


def _settings(video: Path) -> dict[str, Any]:
    """Of the project that a video's folder is in, if it is in one."""
    top = video.resolve().parent
    config = top.parent / "config.yaml"
    return (
        settings if top.name == FOLDER and config.is_file() and isinstance(settings := read_yaml(config), dict) else {}
    )


def _skeleton(table: Path, names: list[str]) -> list[list[int]]:
    """A new project's has placeholders, which name no body part."""
    with suppress(LmkError):  # the labels are whole without it
        if isinstance(lines := _settings(table.parent).get("skeleton"), list):
            known = (line for line in lines if isinstance(line, list) and all(part in names for part in line))
            return [list(map(names.index, line)) for line in known if len(line) > 1]
    return []


def is_header(cells: list[str]) -> bool | None:
    return cells[0].lower() == "scorer" or None


def read(table: Table) -> LabelFile:
    heads = {cells[0].lower(): cells for _, cells in islice(table.rows(), 4) if cells[0].lower() in _HEADERS}
    whole = {"bodyparts", "coords"} <= set(heads) and len(set(map(len, heads.values()))) == 1
    require(whole, f"{table.path}: DeepLabCut's header has rows for scorer, bodyparts and coords, of one length")
    axes, labels = [cell.lower() for cell in heads["coords"]], LabelFile(table.path, is_table=True)
    if "z" in axes:
        raise refuse_3d(str(table.path))
    require("x" in axes, f"{table.path}: its row of coords has no x")
    columns = defaultdict[str, dict[str, int]](dict)  # for each individual and part, the column of its x
    for column, axis in enumerate(axes):
        if axis == "x":
            require(axes[column + 1 : column + 2] == ["y"], f"{table.path}: no y follows the x in column {column + 1}")
            individual, part = (
                from_text(each[column]) for each in (heads.get("individuals", heads["scorer"]), heads["bodyparts"])
            )
            columns[individual][part] = column
    if len(columns) > 1 and "single" in columns:
        del columns["single"]
        labels.unread.add("unique body parts")
    labels.names = list(dict.fromkeys(part for parts in columns.values() for part in parts))
    labels.outlines = _skeleton(table.path, labels.names)
    for place, cells in table.body(len(heads)):
        image = "/".join(cells[: axes.index("x")])  # newer versions give each folder a column
        for individual, parts in columns.items():
            points = {part: table.point(cells, (x, x + 1), place) for part, x in parts.items()}
            name = individual if "individuals" in heads else None
            likelihoods = [cells[x + 2] for x in parts.values() if axes[x + 2 : x + 3] == ["likelihood"]]
            by_model = any(likelihoods)  # only predictions have one
            details = Details(model_placed=by_model, individual=name)
            labels.records.append(Record(place, image, points, details=details))
    return labels
