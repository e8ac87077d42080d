"""Measures for images with several instances: COCO's mean average precision, and how often a track changes its id."""

import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median

import torch
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.annotations.photos import rows_by_image
from lmk.geometry import bounding_boxes
from lmk.io.video import read_frames
from lmk.metrics import match_instances, near_pairs
from lmk.pipeline.landmarker import Landmarker
from lmk.pipeline.tracker import Tracker
from lmk_runtime.images import is_path
from lmk_runtime.results import Tracked

_SIGMA = 0.025  # SLEAP's, for every landmark; it is COCO's for an eye
_NEAR = 10  # frames: stills that are further apart cannot be tracked
_NUMBER = re.compile(r"(\d+)\D*$")


def crowd_measures(
    data: Annotations, finds: Sequence[tuple[Tensor, Tensor, Tensor]], ids: Sequence[Hashable | None]
) -> dict[str, float | None]:
    """Empty unless some image holds several instances. The arguments are those of the two measures."""
    if all(len(truth) == 1 for truth, _, _ in finds):
        return {}
    return {"oks_map": mean_average_precision(finds), "id_switches": id_switches(data, ids)}


def similarities(truth: Tensor, found: Tensor) -> Tensor:
    """``(m, n)``: the object keypoint similarity (OKS), with the area of the box around each instance's labels."""
    boxes, known = bounding_boxes(truth), truth[..., 0].isfinite()
    areas = (boxes[:, 2:] - boxes[:, :2]).prod(1).clamp(min=1)
    rows, columns = near_pairs(truth, found, areas.sqrt())  # further off, it rounds to 0
    squares = (found[columns] - truth[rows]).square().sum(2).nan_to_num(torch.inf)
    near = (-squares / (2 * areas[rows, None] * (2 * _SIGMA) ** 2)).exp().sum(1) / known[rows].sum(1)
    return near.new_zeros(len(found), len(truth)).index_put_((columns, rows), near)


def mean_average_precision(images: Iterable[tuple[Tensor, Tensor, Tensor]]) -> float:
    """Over OKS thresholds from 0.5 to 0.95, as COCO has it. Each image gives its labels, its finds and their scores."""
    thresholds, hits, scores, count = torch.linspace(0.5, 0.95, 10), [], [], 0
    for truth, found, own in images:
        own, order = own.nan_to_num(1).sort(descending=True, stable=True)
        free, count = torch.ones(len(thresholds), len(truth), dtype=torch.bool), count + len(truth)
        for row in similarities(truth, found[order]):
            best, partners = (row * free).max(1)
            hits.append(best >= thresholds)
            free[hits[-1], partners[hits[-1]]] = False
        scores.append(own)
    if not hits:
        return 0.0
    right = torch.stack(hits)[torch.cat(scores).argsort(descending=True, stable=True)].cumsum(0).T.double()
    precisions = (right / torch.arange(1, right.shape[1] + 1)).flip(1).cummax(1).values.flip(1)
    levels = torch.linspace(0, 1, 101, dtype=torch.double).expand(len(right), -1).contiguous()
    reached = torch.searchsorted((right / count).contiguous(), levels)
    return float(torch.nn.functional.pad(precisions, [0, 1]).gather(1, reached).mean())


def sequences(data: Annotations) -> dict[Path, dict[int, list[int]]]:
    """For each video, or folder of its stills, that has named individuals: each labelled frame's rows, in order."""
    found = defaultdict[Path, dict[int, list[int]]](dict)
    for rows in rows_by_image(data.images):
        details, image = data.details[rows[0]], data.images[rows[0]]
        if not any(data.details[row].individual for row in rows):
            continue
        if details.video_frame:
            found[details.video_frame[0]][details.video_frame[1]] = rows
        elif is_path(image) and (number := _NUMBER.search((path := Path(str(image))).stem)):
            found[path.parent][int(number[1])] = rows
    return {
        source: dict(sorted(frames.items()))
        for source, frames in found.items()
        if len(frames) > 1 and (os.path.isfile(source) or median(b - a for a, b in pairwise(sorted(frames))) <= _NEAR)
    }


def id_switches(data: Annotations, ids: Sequence[Hashable | None]) -> int | None:
    """How often an individual has another id than when it was last found. ``ids`` has one for each row, or None."""
    count, videos = 0, sequences(data)
    for frames in videos.values():
        last = dict[str, Hashable]()
        for row in (row for rows in frames.values() for row in rows):
            if (name := data.details[row].individual) and ids[row] is not None:
                count += last.get(name, ids[row]) != ids[row]
                last[name] = ids[row]
    return count if videos and any(each is not None for each in ids) else None


def tracked_ids(model: Landmarker, data: Annotations, columns: list[int], rotation: str) -> list[int | None]:
    """The id that a tracker gives each of the data's instances, or None."""
    ids: list[int | None] = [None] * len(data)
    for source, frames in sequences(data).items():
        for rows, found in _followed(Tracker(model, rotation=rotation), data, source, frames):
            partners = match_instances(data.points[rows], found.points[:, columns], None, False)
            for row, partner in zip(rows, partners.tolist(), strict=True):
                ids[row] = int(found.ids[partner]) if partner >= 0 else None
    return ids


def _followed(
    tracker: Tracker, data: Annotations, source: Path, frames: dict[int, list[int]]
) -> Iterator[tuple[list[int], Tracked[Tensor]]]:
    """Through the video from its first labelled frame to its last, or else through the stills alone."""
    if not os.path.isfile(source):
        yield from ((rows, tracker.update(data.images[rows[0]])) for rows in frames.values())
        return
    first, last = min(frames), max(frames)
    for number, frame in zip(range(last + 1), read_frames(source), strict=False):
        if number >= first:
            found = tracker.update(frame.pixels, time=frame.time)
            if number in frames:
                yield frames[number], found
