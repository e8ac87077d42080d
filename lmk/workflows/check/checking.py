"""The job behind ``lmk check``."""

import os
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from lmk.annotations.assembly import LoadedAnnotations
from lmk.annotations.label_set import LabelSet, short_names
from lmk.annotations.outliers import FEWEST_INSTANCES, FEWEST_POINTS, Fault, LabelOutlier, find_unusual
from lmk.annotations.photos import rows_by_image
from lmk.annotations.upside_down import UPSIDE_DOWN, is_upside_down
from lmk.errors import counted
from lmk.io.files import write_picture
from lmk.report.contact_sheet import write_contact_sheet
from lmk.report.shape_space import ShapeSpace

_LISTED = 20  # of each kind of problem
_SHOWN, _POSES_SHOWN = 12, 3


def check(found: LoadedAnnotations, sheet: Path) -> Iterator[str]:
    """The report's lines. It draws the outliers, and then other instances, into ``sheet``, and the shapes beside it."""
    data, unusual = found.labels, find_unusual(found.labels.points)
    outliers = [each for each in unusual if each.fault is not Fault.RARE_POSE]
    poses = [each for each in unusual if each.fault is Fault.RARE_POSE]

    def told(some: list[LabelOutlier]) -> list[str]:
        return [f"{_name(data, each.row)}: {each.describe(data.scheme.names)}" for each in some]

    yield from _contents(data)
    problems = {
        "Upside down": [UPSIDE_DOWN] * (not found.y_up and is_upside_down(data.images, data.points)),
        "Likely mistakes, worst first": told(outliers),
        "Another count of points": found.uneven,
        "No labelled point": found.unlabelled,
        "Absent images": [str(image) for image in found.absent],
        "Images that do not fit": found.faulty,
        "Points outside their image": list(_outside(data)),
        "Duplicates": list(_duplicates(data)) or found.repeated,
        "Worth knowing": found.notes,
    }
    for title, lines in [*problems.items(), ("Rare poses, which other instances share", told(poses))]:
        if lines:
            yield f"\n{title} ({len(lines)}):"
            yield from (f"  {line}" for line in lines[:_LISTED])
            yield from [f"  and {len(lines) - _LISTED} more"] * (len(lines) > _LISTED)
    if not any(problems.values()):
        yield "\nNo problems found."
    yield from _advice(found, outliers)
    write_contact_sheet(sheet, data, _marks(found, outliers + poses[:_POSES_SHOWN]), found.y_up)
    yield f"\nThe contact sheet is {sheet}"
    if space := ShapeSpace.of(data.points * [1, -1 if found.y_up else 1]):
        picture = space.picture(data.scheme, short_names(data), [each.row for each in outliers])
        write_picture(shapes := sheet.with_stem(f"{sheet.stem}-shapes"), picture, compress_level=1)
        yield f"The aligned shapes and their principal components are in {shapes}"


def _advice(found: LoadedAnnotations, outliers: list[LabelOutlier]) -> Iterator[str]:
    data = found.labels
    if len(data) < FEWEST_INSTANCES or len(data.scheme) < FEWEST_POINTS:
        yield f"\nShapes were not compared: that takes {FEWEST_INSTANCES} instances of {FEWEST_POINTS} points or more."
    options = ["data.skip_absent=true"] * (0 < len(found.absent) < len(rows_by_image(data.images)))
    options += ["data.skip_uneven=true"] * bool(found.uneven)
    if 0 < len(outliers) <= _LISTED:
        names = short_names(data)
        files = dict.fromkeys(names[each.row].removesuffix(f" (instance {each.row + 1})") for each in outliers)
        options.append(f"data.exclude=[{','.join(files)}]")
    if options:
        yield f"\nTo train without these, add: {shlex.join(options)}"


def _marks(found: LoadedAnnotations, outliers: list[LabelOutlier]) -> dict[int, tuple[Sequence[int], str]]:
    """The outliers, and then others from all over the set. Those with a photo tell more."""
    data, absent = found.labels, set(found.absent)
    marks = {each.row: (each.points, each.describe(data.scheme.names)) for each in outliers}
    others = [row for row, image in enumerate(data.images) if image not in absent] or list(range(len(data)))
    rows = list(dict.fromkeys([*marks, *others[:: max(len(others) // _SHOWN, 1)]]))[:_SHOWN]
    return {row: marks.get(row, ((), "")) for row in rows}


def _contents(data: LabelSet) -> Iterator[str]:
    names, missing = data.scheme.names, np.isnan(data.points).any(2)
    images = counted(len(rows_by_image(data.images)), "image")
    yield f"{counted(len(data), 'instance')} of {counted(len(names), 'point')} in {images}"
    yield f"points: {_some(names)}"
    yield "boxes: " + (data.box_source() or "none, so a model takes whole images")
    if missing.any():
        counts = Counter({name: count for name, count in zip(names, missing.sum(0).tolist(), strict=True) if count})
        yield f"missing points: {int(missing.sum())}; " + _some(
            [f"{name} in {count}" for name, count in counts.most_common()]
        )
    if len(scales := data.scales[np.isfinite(data.scales)]):
        yield f"scale: known for {len(scales)} of {len(data)}, from {scales.min():g} to {scales.max():g}"
    if by_model := sum(each.by_model for each in data.details):
        yield f"placed by a model: {by_model} of {len(data)}"
    for curve in data.scheme.curves:
        first, *_, last = (names[k] for k in [*curve.chain, curve.chain[-1]])
        yield f"{curve.name}: a curve of {counted(len(curve.points), 'point')}, from {first} to {last}"
    if curved := sum(bool(each.curves) for each in data.details):
        yield f"curves: in {curved} instances; --curves takes them as points"


def _some(words: Sequence[str]) -> str:
    return ", ".join(words[:_SHOWN]) + ", …" * (len(words) > _SHOWN)


def _name(data: LabelSet, row: int) -> str:
    return f"{Path(str(data.images[row])).name} (instance {row + 1})"


def _outside(data: LabelSet) -> Iterator[str]:
    for row, (points, details) in enumerate(zip(data.points, data.details, strict=True)):
        ends = details.size[::-1] if details.size else np.inf
        if len(outside := np.flatnonzero(((points < -1) | (points > ends)).any(1))):
            yield f"{_name(data, row)}: {_some([data.scheme.names[point] for point in outside.tolist()])}"


def _duplicates(data: LabelSet) -> Iterator[str]:
    """The same points twice, the same ID twice, or an image that is labelled twice though it holds one instance."""
    whole_images = data.box_source() is None
    seen: dict[tuple[str, object], int] = {}
    for row, (image, points, details) in enumerate(zip(data.images, data.points, data.details, strict=True)):
        keys: dict[str, object] = {"points": points.tobytes(), "ID": details.specimen}
        keys["image"] = os.path.normpath(str(image)) if whole_images else None
        firsts = {what: seen.setdefault((what, key), row) for what, key in keys.items() if key is not None}
        if what := next((what for what, first in firsts.items() if first != row), None):
            yield f"{_name(data, row)} has the same {what} as {_name(data, firsts[what])}"
