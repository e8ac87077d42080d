"""What the formats of animal tracking share: instances by frame and track, with a likelihood for each point."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lmk.annotations.formats.instances import Header, Instances
from lmk.errors import require

_PACKAGES = {".slp": "sleap_io", ".nwb": "ndx_pose", ".h5": "tables"}
_TOLERANCE, _LEAST_TOLERANCE = 0.08, 5  # of an instance's span, and in pixels: the error that halves a likelihood
_MOST_CELLS = 10**8  # points of a table, in which every track has a place in every frame


class Row(NamedTuple):
    frame: int
    track: str | None
    points: np.ndarray  # (K, 3): x, y and the likelihood, which is NaN for a person's
    score: float
    by_model: bool


@dataclass
class Recording:
    """A video, or else photos of one size, as its frames."""

    video: Path | None
    size: tuple[int, int] | None
    photos: list[Path | None] = field(default_factory=list)
    times: dict[int, float | None] = field(default_factory=dict)  # of every frame, with instances or without
    rows: list[Row] = field(default_factory=list)

    def table(self, landmarks: int, path: Path) -> tuple[list[str], np.ndarray]:
        """The tracks' names, and ``(frames, tracks, K, 3)`` for the frames in ``times``, NaN where one is absent."""
        frames, columns, cells = {frame: at for at, frame in enumerate(sorted(self.times))}, dict[str, int](), {}
        for row in self.rows:
            name, number = row.track or "individual1", 1
            while (cell := (frames[row.frame], columns.setdefault(name, len(columns)))) in cells:
                name = f"{row.track or 'individual'}{(number := number + 1)}"
            cells[cell] = row.points
        names = list(columns) or ["individual1"]
        cause = f"{path}: {len(names)} tracks over {len(frames)} frames are too many for one table"
        require(len(frames) * len(names) * landmarks <= _MOST_CELLS, f"{cause}; give --individuals, or write .slp")
        values = np.full((len(frames), len(names), landmarks, 3), np.nan)
        for cell, points in cells.items():
            values[cell] = points
        return names, values


def recordings(images: Iterable[Instances], header: Header, by_size: bool = True) -> list[Recording]:
    found, numbers = dict[object, Recording](), dict[Path | None, int]()
    for each in images:
        video, frame = (each.image, each.frame) if each.frame is not None else (None, None)
        if video is None and by_size and each.details and each.details[0].video_frame:
            video, frame = each.details[0].video_frame
        recording = found.setdefault(video or (by_size and each.size), Recording(video, each.size))
        if frame is None:
            frame = numbers.setdefault(each.image, len(recording.photos))
            recording.photos += [each.image] * (frame == len(recording.photos))
        recording.times[frame] = each.time
        points = np.concatenate([each.points, likelihoods(each)[..., None]], 2)
        for row, (details, shape) in enumerate(zip(each.details, points, strict=False)):
            if not (by_model := header.placed_by_model(details)):
                shape[:, 2] = np.nan
            track = details.individual or (None if each.ids is None else f"track_{each.ids[row]}")
            score = 1.0 if each.scores is None else float(np.nan_to_num(each.scores[row], nan=1))
            recording.rows.append(Row(frame, track, shape, score, by_model))
    return list(found.values())


def likelihoods(instances: Instances) -> np.ndarray:
    """``(n, K)``: the visibility, lowered by the expected error. What a model cannot estimate counts as 1."""
    points = instances.points
    values = np.isfinite(points[..., 0]).astype(points.dtype)
    if instances.visibility is not None:
        values *= np.nan_to_num(instances.visibility, nan=1)
    if instances.expected_errors is not None:
        spans = np.fmax.reduce(np.fmax.reduce(points, 1) - np.fmin.reduce(points, 1), 1, keepdims=True)
        values /= 1 + (np.nan_to_num(instances.expected_errors) / np.fmax(_TOLERANCE * spans, _LEAST_TOLERANCE)) ** 2
    return values


def require_package(path: Path) -> None:
    """Before any work is done."""
    package = _PACKAGES.get(path.suffix.lower())
    require(not package or find_spec(package), f'{path}: this format needs an extra; run: pip install "lmk[sleap]"')
