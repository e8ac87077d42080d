"""Tables: wide, with a row for each instance, or long, with a row for each point. We write wide ones, as CSV."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import numpy as np

from lmk.annotations.formats import deeplabcut, imagej, slicer
from lmk.annotations.formats.cells import FORMULA, Table, as_text, csv_line, from_text, is_number
from lmk.annotations.formats.columns import Columns, coordinate_columns, numbered_pairs, with_roles
from lmk.annotations.formats.instances import Header, Instances, rounded
from lmk.annotations.formats.records import Details, LabelFile, NotAnnotations, Record
from lmk.annotations.formats.text import is_image_name
from lmk.annotations.image_finder import ImageFinder
from lmk.errors import require

_SUMMARIES = frozenset(
    {"total", "totals", "grand total", "sum", "mean", "average", "median", "sd", "std", "min", "max"}
)
_LAYOUTS = "image,x1,y1,… or image,landmark,x,y"

_Rows = list[tuple[str, list[str]]]


def read(path: Path, lines: list[str], finder: ImageFinder) -> LabelFile:
    for is_header, reader in (deeplabcut.is_header, deeplabcut.read), (slicer.is_header, slicer.read_table):
        if special := Table.find(path, lines, is_header):
            return reader(special[0])
    if found := Table.find(path, lines, lambda cells: _header(cells, str(path))):
        table, columns = found
        rows, namesake = list(table.body()), path.stem if columns.is_long and finder.has(path.stem) else None
        if rows and imagej.is_results(next(table.rows())[1], rows[0][1]):
            return imagej.read(table, namesake, finder)
        columns = _with_image(columns, rows, finder)
        if columns.image is None and not namesake:
            raise NotAnnotations(f"{path}: no column names the images; give it a header such as {_LAYOUTS}")
    elif headless := _without_header(path, lines, finder):
        table, columns = headless
        rows = list(table.body(0))
    else:
        raise NotAnnotations(f"{path}: no header of landmarks; give it one, as {_LAYOUTS}")

    labels = LabelFile(path, is_table=True, one_instance=not columns.box, per_image=columns.image is None)
    labels.unit = "mm" if columns.in_mm else labels.unit
    if others := list(columns.others.values()):
        labels.unread.add(f"the columns {' '.join(', '.join(others[:6]).split())}{', …' * (len(others) > 6)}")
    labels.names = list(columns.points) if columns.ordered else None
    labels.may_point_up = columns.morphoj
    if (image := columns.image) is not None and rows and (is_image_name(name := rows[0][1][image]) or finder.has(name)):
        summaries = {cells[image] for _, cells in rows if cells[image].lower().rstrip(" :") in _SUMMARIES}
        summaries = {name for name in summaries if not finder.has(name)}  # an image may really be called so
        labels.unread |= {f"the row {name!r}" for name in summaries}
        rows = [(place, cells) for place, cells in rows if cells[image] not in summaries]
    if columns.is_long:
        labels.records = _long_records(table, columns, rows)
        lone = len(rows) == len(labels.records) > 1 and others  # a row number may pass for an image
        if lone and not any(is_image_name(each.image) or finder.has(each.image) for each in labels.records):
            raise NotAnnotations(f"{path}: no column names the images; give it a header such as {_LAYOUTS}")
    else:
        labels.records = [_record(table, columns, cells, place) for place, cells in rows]
    return labels


def _header(cells: list[str], place: str) -> Columns | None:
    return None if any(map(is_image_name, cells)) else coordinate_columns(cells, place)


def _with_image(columns: Columns, rows: _Rows, finder: ImageFinder) -> Columns:
    """Without its images at hand, a wide table still has a column that tells its specimens apart."""

    def names_image(column: int) -> bool:
        cells = list(dict.fromkeys(from_text(cells[column]) for _, cells in rows))[:20]
        counts_rows = not columns.others[column] or columns.others[column].lower() == "index"
        found = not counts_rows and 2 * sum(map(finder.has, cells)) > len(cells)
        return any(map(is_image_name, cells)) or (found and not (columns.is_long and all(map(is_number, cells))))

    def is_key(column: int) -> bool:
        cells = [cells[column] for _, cells in rows]
        return len(set(cells)) == len(cells) and bool(columns.others[column] or not all(map(is_number, cells)))

    for evidence in (names_image, *[is_key] * (not columns.is_long)):
        if (found := with_roles(columns, evidence)).image is not None:
            break
    return found


def _without_header(path: Path, lines: list[str], finder: ImageFinder) -> tuple[Table, Columns] | None:
    """Rows of an image and its numbers, as MorphoJ takes them. A header that we do not understand is no title."""

    def layout(cells: list[str]) -> Columns | None:
        count = len(cells) - (len(cells) % 2 == 0 and not cells[-1])  # without a separator at the end
        fits = count % 2 and any(map(is_number, cells[1:])) and (is_image_name(cells[0]) or finder.has(cells[0]))
        return Columns(numbered_pairs(list(range(1, count))), {}, image=0) if fits else None

    if found := Table.find(path, lines, layout):
        above = Table(path, lines[: found[0].start], 0, found[0].delimiter).rows()
        if all(
            sum(map(bool, cells)) < 2 * len(found[1].points) and sum(map(is_number, cells)) < 2 for _, cells in above
        ):
            names = [cells[0] for _, cells in found[0].rows()]
            return found if len(found[1].points) > 1 or len(set(names)) == len(names) else None  # or a row a point?
    return None


def _long_records(table: Table, columns: Columns, rows: _Rows) -> list[Record]:
    groups, records = defaultdict[tuple[str, ...], _Rows](list), []
    keys = [column for column in (columns.image, columns.instance, columns.individual) if column is not None]
    for place, cells in rows:
        groups[tuple(cells[column] for column in keys)].append((place, cells))
    for group in groups.values():
        record, points = _record(table, columns, group[0][1], group[0][0]), {}
        for place, cells in group:
            name = place if columns.landmark is None else from_text(cells[columns.landmark])
            require(name, f"{place}: this row names no landmark; add its name, or remove the row")
            cure = "keep one, or add a column named instance"
            require(name not in points, f"{place}: {name[:40]!r} is there twice for {record.image}; {cure}")
            points[name] = table.point(cells, columns.points[""], place)
        records.append(replace(record, points=list(points.values()) if columns.landmark is None else points))

    cure = "give the heading landmark to the column that names them"
    if columns.landmark is not None:
        shared = len(records) < 2 or len({cells[columns.landmark] for _, cells in rows}) < len(rows)
        require(shared, f"{table.path}: no two images share a landmark's name; {cure}")
    for column, heading in columns.others.items() if columns.landmark is None else ():
        orders = {tuple(cells[column] for _, cells in group) for group in groups.values()}
        shuffled = len(orders) > 1 == len({frozenset(order) for order in orders})
        naming = shuffled and all(len(set(order)) == len(order) for order in orders)
        require(not naming, f"{table.path}: by its column {heading!r}, the points come in different orders; {cure}")
    return records


def _record(table: Table, columns: Columns, cells: list[str], place: str) -> Record:
    box = [table.number(cells[column], place) for column in columns.box]
    scale = math.nan if columns.scale is None else table.number(cells[columns.scale], place)
    require(not scale <= 0, f"{place}: a scale is above 0; correct it, or leave it empty")
    placer, specimen, individual = (
        None if column is None else from_text(cells[column]) or None
        for column in (columns.placed_by, columns.specimen, columns.individual)
    )
    placed = placer.lower() == "model" if placer else columns.predicted
    details = Details(specimen, model_placed=placed, individual=individual)
    image = table.path.stem if columns.image is None else from_text(cells[columns.image])
    require(image or details.specimen, f"{place}: this row names no image; add its name, or remove it")
    points = {name: table.point(cells, pair, place) for name, pair in columns.points.items()}
    return Record(place, image, points, box if box and not math.isnan(sum(box)) else None, scale, details)


def write(images: Iterable[Instances], header: Header, file: TextIO) -> None:
    names, marks = [as_text(name) for name in header.scheme.names], header.predicted or header.model_placed
    titles = ["image", *["frame", "time", "id"] * header.video, *["specimen"] * header.specimens]
    titles += ["individual"] * header.individuals
    titles += ["pixel_size" if header.unit == "mm" else "scale"] * bool(header.unit)
    titles += ["unit"] * bool(header.measurements) + ["score"] * header.predicted
    titles += ["box_x0", "box_y0", "box_x1", "box_y1"] * header.boxes + [
        *header.measures,
        *map(as_text, header.measurements),
    ]
    titles += [f"{name}_{axis}" for name in names for axis in "xy"]
    titles += [f"{name}_error" for name in names] * header.predicted
    titles += [f"{name}_visibility" for name in names] * header.visibility
    titles += [f"{name}_depth" for name in names] * header.depths
    file.write(csv_line(titles + ["placed_by"] * marks))
    for instances in images:
        image = header.name(instances.image)
        parts = (
            None if instances.scores is None else instances.scores[:, None],
            instances.boxes if header.boxes else None,
            None if instances.measures is None else instances.measures.astype(np.float32),
            None if instances.measurements is None else instances.measurements.astype(np.float32),
            instances.points.reshape(-1, 2 * len(names)),
            instances.expected_errors,
            instances.visibility if header.visibility else None,
            instances.depths if header.depths else None,
        )
        numbers = [rounded(part) for part in parts if part is not None]
        for row, (details, *values) in enumerate(zip(instances.details, *numbers, strict=False)):
            moment = [
                *map(instances.moment().get, ("frame", "time")),
                None if instances.ids is None else instances.ids[row],
            ]
            cells = ["./" * image.startswith((*FORMULA, " ", "'")) + image, *moment * header.video]
            cells += [as_text(details.specimen or "")] * header.specimens
            cells += [as_text(details.individual or "")] * header.individuals
            cells += [instances.scales[row]] * bool(header.unit) + [instances.unit] * bool(header.measurements)
            cells += [value for part in values for value in part]
            file.write(csv_line(cells + ["model" if header.placed_by_model(details) else "person"] * marks))
