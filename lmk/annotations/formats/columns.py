"""What the columns of a table of landmarks hold, from their names and, for the image's, from their cells."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from itertools import pairwise

from lmk.annotations.formats.cells import from_text
from lmk.annotations.formats.records import NotAnnotations, refuse_3d
from lmk.errors import LmkError, require

_IMAGES = "image imagename imagepath imagefile filename file filepath path img photo picture".split()  # noqa: SIM905
_SPECIMENS = "specimen", "specimenid", "id", "imageid"
_LANDMARKS = "landmark", "landmarkname", "landmarkid", "point", "pointname", "pointid", "keypoint", "bodypart", "part"
_LANDMARKS_TOO = "lm", "label", "name", "index"
_INSTANCES = "instance", "instanceid", "object", "objectid"
_BOXES = ("boxx0", "boxy0", "boxx1", "boxy1"), ("xmin", "ymin", "xmax", "ymax"), ("left", "top", "right", "bottom")
_ESTIMATES = "error", "visibility", "depth"  # of each point, in predictions
_STYLES = (  # nose_x, nose (x) or noseX; and x1 or x_nose
    re.compile(r"(?P<name>.+?)(?P<gap>\r\n|[\s_.:-]?)\(?(?P<axis>[xyz])\)?", re.IGNORECASE | re.DOTALL),
    re.compile(r"(?P<axis>[xyz])(?P<gap>\r\n|[\s_.:-]?)(?P<name>.+)", re.IGNORECASE | re.DOTALL),
)
_UNIT = re.compile(r"[\s_]*[(\[](px|pixels?)[)\]]$|[\s_](px|pixels?)$", re.IGNORECASE)
_OTHER_UNIT = re.compile(r".*[\s_(\[](mm|cm|um|µm|μm|microns?|inch|inches|%)[)\]]?", re.IGNORECASE | re.DOTALL)


@dataclass(frozen=True)
class Columns:
    """A wide table has a row for each instance. A long one has a row for each point, so its one pair has no name."""

    points: dict[str, tuple[int, int]]
    others: dict[int, str]  # the columns with no role, and their headings
    box: tuple[int, ...] = ()
    image: int | None = None
    specimen: int | None = None
    landmark: int | None = None
    instance: int | None = None
    scale: int | None = None
    placed_by: int | None = None
    individual: int | None = None
    predicted: bool = False  # each point has an expected error
    ordered: bool = False  # the points come in the order of their columns, even if their names are numbers
    in_mm: bool = False
    morphoj: bool = False

    @property
    def is_long(self) -> bool:
        return "" in self.points


def numbered_pairs(columns: list[int]) -> dict[str, tuple[int, int]]:
    return {str(number): pair for number, pair in enumerate(zip(columns[::2], columns[1::2], strict=True), 1)}


def coordinate_columns(cells: list[str], place: str) -> Columns | None:
    """None, unless these cells are a header with an x and a y."""
    cells = [_UNIT.sub("", from_text(cell)) for cell in _without_measurements(cells)]
    keys = [_key(cell) for cell in cells]
    box = next((tuple(map(keys.index, names)) for names in _BOXES if set(names) <= set(keys)), ())
    stems = [cell.removesuffix("x") for cell in cells if cell.endswith("_x")]
    errors, estimates = {f"{stem}error" for stem in stems}, {stem + end for stem in stems for end in _ESTIMATES}
    raw = [column for column, key in enumerate(keys) if re.fullmatch(r"rawcoord\d+", key)]
    fitted = "these are Procrustes coordinates, which say nothing of places in an image; export the raw ones"
    if "proccoord1" in keys and not raw:
        raise NotAnnotations(f"{place}: {fitted}")
    if len(raw) % 2 or {"x", "y", "z"} <= set(keys):
        raise refuse_3d(place)
    if raw:
        points = numbered_pairs(sorted(raw, key=lambda column: (len(keys[column]), keys[column])))
    elif {"x", "y"} <= set(keys):
        require(
            keys.count("x") == 1, f"{place}: several columns are named x; name them x1, y1, x2, y2 or nose_x, nose_y"
        )
        points = {"": (keys.index("x"), keys.index("y"))}
    else:
        points = _pairs({k: cell for k, cell in enumerate(cells) if k not in box and cell not in estimates}, place)
    taken = {*box, *(column for pair in points.values() for column in pair)}
    if unit := next((cells[x] for x, _ in points.values() if _OTHER_UNIT.fullmatch(cells[x])), None):
        raise LmkError(f"{place}: {unit!r} is not in pixels; give the coordinates in the image's pixels")
    others = {column: cell for column, cell in enumerate(cells) if column not in taken}
    # As we write them. x1, y1 state a point's place themselves, and 1, 10, 11, 2 is a program's sorting.
    ordered = all(cells[x] == f"{name}_x" for name, (x, _) in points.items()) and not _sorted_as_text(points)
    predicted = bool(errors) and "score" in keys and errors <= set(cells)
    return Columns(points, others, box, predicted=predicted, ordered=ordered, morphoj=bool(raw)) if points else None


def _without_measurements(cells: list[str]) -> list[str]:
    """Those of predictions, each before its error. Users name them, so they may look like coordinates or a box."""
    if "centroid_size_error" not in cells:
        return cells
    names = {cell for cell, after in pairwise(cells) if after == f"{cell}_error"}
    return ["" if cell.removesuffix("_error") in names or cell == "unit" else cell for cell in cells]


def with_roles(columns: Columns, names_image: Callable[[int], bool]) -> Columns:
    """The image's column is known by its heading, or else by its cells, or else it is the specimen's."""
    free = {column: _key(cell) for column, cell in columns.others.items()}

    def take(*names: str) -> int | None:
        column = next((column for name in names for column, key in free.items() if key == name), None)
        return None if column is None or free.pop(column) is None else column

    if (image := take(*_IMAGES)) is None and (image := next(filter(names_image, free), None)) is not None:
        del free[image]
    specimen, in_mm = take(*_SPECIMENS), "pixelsize" in free.values()
    if image is None:
        image, specimen = specimen, None
    columns = replace(columns, individual=take("individual"))
    if columns.is_long:
        columns = replace(columns, landmark=take(*_LANDMARKS, *_LANDMARKS_TOO), instance=take(*_INSTANCES))
    scale = take("pixelsize", "scale")
    columns = replace(columns, placed_by=take("placedby"))
    others = {column: columns.others[column] for column in free if columns.others[column]}
    return replace(columns, others=others, image=image, specimen=specimen, scale=scale, in_mm=in_mm)


def _sorted_as_text(names: Collection[str]) -> bool:
    return len(names) > 9 and list(names) in (sorted(names), sorted(names, key=lambda name: f"{name}_"))


def _key(heading: str) -> str:
    return re.sub(r"[\s_.-]", "", heading.lower())


def _pairs(cells: dict[int, str], place: str) -> dict[str, tuple[int, int]]:
    """Under the style that pairs most columns."""
    readings = []
    for style in _STYLES:
        axes: dict[str, dict[str, list[int]]] = {}
        names, plain = dict[str, str](), set()
        matches = {column: match for column, cell in cells.items() if (match := style.fullmatch(cell))}
        uses = Counter((match["name"].casefold(), match["axis"].lower()) for match in matches.values())
        for column, match in matches.items():
            key, axis = match["name"].casefold(), match["axis"].lower()
            key = match["name"] if uses[key, axis] > 1 else key  # Nose_x goes with nose_y, but N and n are two points
            axes.setdefault(key, {}).setdefault(axis, []).append(column)
            names.setdefault(key, match["name"])
            plain |= {key} if match["gap"] or key.isdecimal() else set()  # unlike "sex" or "year"
        readings.append((sum({"x", "y"} <= set(each) for each in axes.values()), axes, names, plain))
    count, axes, names, plain = max(readings, key=lambda reading: reading[0])
    pairs = {}
    for key, found in axes.items() if count else ():
        if {"x", "y", "z"} <= set(found):
            raise refuse_3d(place)
        if {"x", "y"} <= set(found) or key in plain:
            once = len(found.get("x", ())) == 1 == len(found.get("y", ()))
            require(once, f"{place}: the point {names[key]!r} needs one column for x and one for y; correct the header")
            pairs[names[key]] = found["x"][0], found["y"][0]
    return pairs
