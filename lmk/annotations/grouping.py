"""The one rule of every split: copies of a photo stay on one side, and a video is cut only into stretches of time."""

import hashlib
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lmk.annotations.copies import originals
from lmk.annotations.formats.text import natural_order
from lmk.annotations.photos import source_photos
from lmk.annotations.sequences import find_sequences
from lmk.annotations.thumbnails import Thumbnail, thumbnails
from lmk.errors import require
from lmk.io.images import ImageLike
from lmk_runtime.images import is_path

_SHORT = 0.1  # of the photos: a sequence of no more is kept whole
_LEEWAY = 1 / 3  # of a stretch: how far its end moves, to fall between two shots


@dataclass(frozen=True)
class Grouping:
    """Of N instances."""

    groups: Tensor  # (N,): a photo with its copies, or a short sequence. No split parts a group
    times: Tensor  # (N,): the group's place among the frames of the long sequences, or -1
    shots: Tensor  # (N,): frames that follow each other without a cut have one number

    @classmethod
    def of_photos(cls, photos: Tensor) -> "Grouping":
        """For photos that are known to be separate."""
        return cls(photos, torch.full_like(photos, -1), torch.zeros_like(photos))

    @classmethod
    def of(cls, images: Sequence[ImageLike], points: Tensor, tested: Tensor | None = None) -> "Grouping":
        """Groups are numbered in order of appearance.

        Args:
            points: ``(N, K, 2)``.
            tested: ``(N,)``, the instances that may be held out, unless all may. Only these can make a sequence.
        """
        groups, small = _with_copies(images, source_photos(images).numpy())
        order = [row for row in in_name_order(images) if tested is None or tested[row]]
        rows = np.array(order)[np.sort(np.unique(groups[order], return_index=True)[1])]  # one of each group
        pictures, series = np.stack([small[row].pixels.ravel() for row in rows]), [_series(images[row]) for row in rows]
        runs, cuts = find_sequences(pictures, points[rows].numpy(), series)
        merged, times, shots = np.arange(len(images)), np.full(len(images), -1), np.zeros(len(images), int)
        for run in runs:
            frames, cuts[run.start] = groups[rows[run]], True
            if len(frames) <= _SHORT * len(rows):
                merged[frames] = frames.min()
            else:
                times[frames] = np.arange(run.start, run.stop)
        shots[groups[rows]] = cuts.cumsum()
        numbers = np.unique(merged[groups], return_inverse=True)[1]
        return cls(*map(torch.from_numpy, (numbers, times[groups], shots[groups])))

    def __getitem__(self, rows: Tensor) -> "Grouping":
        return Grouping(self.groups[rows], self.times[rows], self.shots[rows])

    @property
    def count(self) -> int:
        return len(self.groups.unique())

    @property
    def has_video(self) -> bool:
        return bool((self.times >= 0).any())

    def stretches(self, shares: Sequence[float]) -> Tensor:
        """``(N,)``: each frame's stretch of time, counted from the last one back, and -1 for a separate photo.

        Args:
            shares: of the frames, in each stretch. What is left makes one more.
        """
        frames, numbers = self.times >= 0, torch.full_like(self.times, -1)
        times, places = (-self.times[frames]).unique(return_inverse=True)
        shots = torch.zeros_like(times).index_put_((places,), self.shots[frames])
        cuts, ends = (shots.diff() != 0).nonzero()[:, 0] + 1, [0]
        for share, total in zip(shares, np.cumsum(shares).tolist(), strict=True):
            end = round(total * len(times))
            near = cuts[(cuts - end).abs() <= _LEEWAY * min(share, 1 - share) * len(times)].tolist()
            end = min(near, key=lambda cut: abs(cut - end), default=end)
            ends.append(max(min(end, len(times) - 1), ends[-1] + 1))
        numbers[frames] = torch.bucketize(places, torch.tensor(ends[1:], dtype=torch.long), right=True)
        return numbers


def held_out(images: Sequence[ImageLike], points: Tensor, share: float, seed: int) -> Tensor:
    """``(N,)``: the instances of the last share of the frames, and of a share of the photos, drawn by their names."""
    grouping, names = Grouping.of(images, points), dict[int, str]()
    require(grouping.count >= 2, "holding out a test set takes two or more different images; copies count as one")
    for group, time, image in zip(grouping.groups.tolist(), grouping.times.tolist(), images, strict=True):
        if time < 0:
            name = Path(image).name if isinstance(image, str | os.PathLike) else str(group)
            names[group] = min(name, names.get(group, name))
    order = sorted(names, key=lambda group: hashlib.sha256(os.fsencode(f"{seed} {names[group]}")).digest())
    count = round(share * len(order))
    count = count if grouping.has_video else min(max(count, 1), len(order) - 1)
    return torch.isin(grouping.groups, torch.tensor(order[:count])) | (grouping.stretches([share]) == 0)


def same_pictures(images: Sequence[ImageLike]) -> Tensor:
    """``(N,)``: a number that a photo shares with its copies."""
    return torch.from_numpy(_with_copies(images, np.arange(len(images)))[0])


def _with_copies(images: Sequence[ImageLike], photos: np.ndarray) -> tuple[np.ndarray, list[Thumbnail]]:
    """Each instance's photo, by a number that its copies share. Also each one's thumbnail."""
    from scipy.sparse import coo_array, csgraph  # slow to import

    keys = [os.fspath(each) if isinstance(each, str | os.PathLike) else id(each) for each in images]
    firsts, places = dict[object, tuple[int, int]](), np.zeros(len(images), int)
    for row in in_name_order(images):
        places[row] = firsts.setdefault(keys[row], (len(firsts), row))[0]
    rows = np.array([row for _, row in firsts.values()])
    small = thumbnails(distinct := [images[row] for row in rows])
    sources = photos[rows[originals(distinct, small)]][places]
    links = coo_array((np.ones(len(images)), (photos, sources)), shape=(len(images), len(images)))
    return csgraph.connected_components(links, directed=False)[1][photos], [small[place] for place in places]


def in_name_order(images: Sequence[ImageLike]) -> list[int]:
    """Images in memory stay as they are."""
    rows = range(len(images))
    return sorted(rows, key=lambda row: natural_order(str(images[row]))) if all(map(is_path, images)) else list(rows)


def _series(image: ImageLike) -> tuple[Path, str] | None:
    """Its folder, and its name without the last number.

    >>> _series("day1/cam2_0017.png") == _series("day1/cam2_0018.png") != _series("day1/cam3_0018.png")
    True
    """
    if not isinstance(image, str | os.PathLike):
        return None
    return Path(image).parent, re.sub(r"[0-9]+(?=[^0-9]*$)", "", Path(image).stem)
