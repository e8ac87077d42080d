"""iBUG's ``.pts``: a header, then one 1-based ``x y`` a line, in braces."""

import re
from pathlib import Path

from lmk.data.text import coordinate, read_lines
from lmk.errors import require

_COUNT = re.compile(r"n_points\s*[:=]?\s*(\d{1,9})", re.IGNORECASE)


def read_pts(path: Path) -> list[tuple[float, float]]:
    """The points, 0-based."""
    lines = read_lines(path)
    header, opening, rest = "\n".join(lines).partition("{")
    body, closing, trailer = rest.partition("}")
    require(opening, f"{path}: no '{{' before the points; a .pts file has a header, then its points in braces")

    points = []
    for number, line in enumerate(body.split("\n"), header.count("\n") + 1):
        if fields := _fields(line):
            place = f"{path}, line {number}"
            require(len(fields) == 2, f"{place}: {len(fields)} values, where a point has two; write it as 'x y'")
            points.append((coordinate(fields[0], place) - 1, coordinate(fields[1], place) - 1))

    if declared := _COUNT.search(header):
        require(
            int(declared[1]) == len(points),
            f"{path}: n_points says {declared[1]}, but there are {len(points)} points; correct the one that is wrong",
        )
    require(closing, f"{path}: no '}}' after the points, so it may be cut short; check the last point, and add it")
    require("{" not in trailer, f"{path}: a second set of points follows the first; give each its own file")
    require(points, f"{path}: no points between the braces; label the image, or remove both")
    return points


def _fields(line: str) -> list[str]:
    """A comma parts the numbers unless a space or a semicolon already does: then it is a decimal comma."""
    fields = [field for part in line.replace(";", " ").split() if (field := part.strip(","))]
    return fields[0].split(",") if len(fields) == 1 else fields
