"""Writing DeepLabCut's table as CSV or ``.h5``, and reading the latter."""

import io
import math
import pickle
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn, TextIO

import numpy as np

from lmk.annotations.formats.cells import Table, as_text, csv_line
from lmk.annotations.formats.instances import Header, Instances, rounded
from lmk.annotations.formats.records import NotAnnotations
from lmk.annotations.formats.tracks import recordings, require_package
from lmk.errors import LmkError, require
from lmk.io.backups import Backups
from lmk.io.files import drafted

_KEY = "df_with_missing"
_LEVELS = "scorer", "individuals", "bodyparts", "coords"

Columns = list[tuple[str, ...]]


def write_csv(images: Iterable[Instances], header: Header, file: TextIO) -> None:
    index, columns, values = _frame(images, header, Path("DeepLabCut's CSV"))
    for level, cells in zip(_levels(columns), zip(*columns, strict=True), strict=True):
        file.write(csv_line([level, *map(as_text, cells)]))
    for name, row in zip(index, values.astype(np.float32) if header.predicted else values, strict=True):
        unsafe = isinstance(name, str) and as_text(name) != name
        file.write(csv_line([f"./{name}" if unsafe else name, *rounded(row)]))


def write_h5(images: Iterable[Instances], header: Header, path: Path, backups: Backups) -> None:
    import pandas

    index, columns, values = _frame(images, header, path)
    table = pandas.DataFrame(values, index, pandas.MultiIndex.from_tuples(columns, names=_levels(columns)))
    with warnings.catch_warnings(action="ignore"), drafted(path, backups.before_replacing) as draft:
        table.to_hdf(draft, key=_KEY, mode="w")


def _frame(images: Iterable[Instances], header: Header, path: Path) -> tuple[Sequence[int | str], Columns, np.ndarray]:
    """A video's rows are numbered, and photos' are named. As in DeepLabCut, only predictions have likelihoods."""
    found = recordings(images, header, by_size=False)
    require(len(found) == 1, f"{path}: this table holds one video, or photos alone; give each video its own")
    (recording,), by_model = found, header.predicted or header.model_placed
    tracks, values = recording.table(len(header.scheme), path)
    axes = ("x", "y", "likelihood")[: 2 + by_model]
    individuals = [(name,) for name in tracks] if len(tracks) > 1 or header.individuals else [()]
    columns = [("lmk", *each, part, axis) for each in individuals for part in header.scheme.names for axis in axes]
    index: Sequence[int | str] = [header.name(each) for each in recording.photos] or sorted(recording.times)
    return index, columns, values[..., : len(axes)].reshape(len(values), -1)


def _levels(columns: Columns) -> list[str]:
    return [level for level in _LEVELS if len(columns[0]) == len(_LEVELS) or level != "individuals"]


def read_h5(path: Path) -> Table:
    """As the CSV that DeepLabCut would write. pandas is not used, since it runs whatever code a file has pickled."""
    require_package(path)
    import h5py

    try:
        with h5py.File(path, "r") as file:
            groups = [each for each in file.values() if "pandas_type" in each.attrs]
            if len(groups) != 1:
                raise NotAnnotations(f"{path}: not a table of DeepLabCut's; give its CollectedData file, or a .slp")
            index, columns, blocks = (_from_table if "table" in groups[0] else _from_fixed)(groups[0])
        values = {name: block[:, at] for names, block in blocks for at, name in enumerate(names)}
        rows = np.stack([values[name] for name in columns], 1).astype(float, casting="same_kind").tolist()
        lines = [[level, *cells] for level, cells in zip(_levels(columns), zip(*columns, strict=True), strict=True)]
    except (OSError, LookupError, TypeError, ValueError, EOFError, pickle.UnpicklingError) as error:
        if isinstance(error, NotAnnotations):
            raise
        cure = "have DeepLabCut save it as CSV"
        raise LmkError(f"{path}: not a table of DeepLabCut's, or a damaged one ({error}); {cure}") from error
    lines += [
        [name, *("" if math.isnan(each) else f"{each:.9f}" for each in row)]
        for name, row in zip(index, rows, strict=True)
    ]
    return Table(path, [csv_line(cells) for cells in lines], 0, ",")


def _from_fixed(group: Any) -> tuple[list[str], Columns, list[tuple[Columns, np.ndarray]]]:
    def labels(key: str) -> Columns:
        if key in group:
            return [(_text(each),) for each in group[key][:]]
        count = int(group.attrs[f"{key}_nlevels"])
        levels = (group[f"{key}_level{n}"][:][group[f"{key}_label{n}"][:]] for n in range(count))
        return list(zip(*(map(_text, level) for level in levels), strict=True))

    blocks = [(labels(f"block{n}_items"), group[f"block{n}_values"][:]) for n in range(int(group.attrs["nblocks"]))]
    return ["/".join(parts) for parts in labels("axis1")], labels("axis0"), blocks


def _from_table(group: Any) -> tuple[list[str], Columns, list[tuple[Columns, np.ndarray]]]:
    table = group["table"]
    blocks = [(_unpickled(table.attrs[f"{name}_kind"]), table[name]) for name in table.dtype.names[1:]]
    return list(map(_text, table["index"])), _unpickled(group.attrs["non_index_axes"])[0][1], blocks


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


class _PlainUnpickler(pickle.Unpickler):
    """Of lists, tuples, text and numbers alone."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it holds a Python object, {module}.{name}")


def _unpickled(content: bytes) -> Any:
    return _PlainUnpickler(io.BytesIO(content), encoding="utf-8").load()
