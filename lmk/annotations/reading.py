"""From paths to annotations."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from lmk.annotations.assembly import LoadedAnnotations, assemble
from lmk.annotations.formats.files import read_labels
from lmk.annotations.formats.instances import warn_of_scales
from lmk.annotations.label_set import LabelSet
from lmk.annotations.scheme_file import read_scheme
from lmk.annotations.selection import ABSENT_CURE, Selection
from lmk.errors import LmkError, first_of, require, warn
from lmk.io.files import PathLike, as_path
from lmk.scheme import Scheme

if TYPE_CHECKING:
    from lmk.annotations.annotations import Annotations


def read_annotations(
    path: PathLike | Sequence[PathLike],
    *,
    y_up: bool = False,
    curves: bool = False,
    skip_uneven: bool = False,
    scheme: Scheme | PathLike | None = None,
    images: PathLike | None = None,
    skip_absent: bool = False,
    exclude: PathLike | Iterable[PathLike] = (),
) -> "Annotations":
    """Read a file or a folder in any format, with one row for each instance.

    Args:
        path: or a list of them. Where an image is in several, the last one's labels hold.
        y_up: whether a table's y counts from the bottom.
        curves: whether a TPS or StereoMorph file's curves follow its landmarks, as semilandmarks.
        skip_uneven: leave out the records with another count of points, in place of refusing the file.
        scheme: names and mirror pairs, or a file that gives them.
        images: the folder that holds the images, if they are not found near the labels.
        skip_absent: leave out the instances whose image is not found, with a warning.
        exclude: the specimens to leave out, by their image's file name, with or without its suffix, or by their ID.
    """
    selection = Selection(exclude, skip_absent)
    data = read_selected(path, selection, skip_uneven, y_up=y_up, curves=curves, scheme=scheme, images=images)
    selection.require_matched()
    return data


def read_selected(path: Any, selection: Selection, skip_uneven: bool, **options: Any) -> "Annotations":
    """For a selection whose names may be in other files too. The options are those of ``read_leniently``."""
    from lmk.annotations.annotations import Annotations  # the rest of this module needs no torch

    paths = list(path) if isinstance(path, list | tuple) else [path]
    require(paths, "the list of annotation files is empty; give one or more")
    parts = []
    for each in paths:
        found = read_leniently(each, selection=selection, **options)
        require_even(found, skip_uneven)
        require(not found.faulty, first_of(found.faulty))
        needed = "no such image, and its height is needed, since y counts from the bottom"
        require(not found.y_up, f"{first_of(found.absent)}: {needed}; {ABSENT_CURE}")
        warn_of_notes(found)
        parts.append(found.labels)
    labels = parts[0] if len(parts) == 1 else _joined(parts, paths)
    warn_of_scales(labels.scales)
    return Annotations.of(labels)


def read_leniently(
    path: PathLike,
    y_up: bool = False,
    curves: bool = False,
    scheme: Scheme | PathLike | None = None,
    images: PathLike | None = None,
    selection: Selection | None = None,
    keep_all: bool = False,
) -> LoadedAnnotations:
    """For jobs that can do without images, or that report what is wrong.

    Args:
        keep_all: as ``assemble`` has it, if the file is a list of specimens.
    """
    folder = None if images is None else as_path(images)
    require(folder is None or os.path.isdir(folder), f"{folder}: no such folder of images; check the path")
    labels = read_labels(as_path(path), folder)
    found = assemble(
        selection.apply(labels, folder) if selection else labels, y_up, curves, folder, keep_all and labels.one_instance
    )
    if scheme is None:
        return found
    own = found.labels.scheme
    wanted = scheme if isinstance(scheme, Scheme) else read_scheme(as_path(scheme), own)
    cure = "; take its curves too, with data.curves=true or --curves" * any(x.curves for x in found.labels.details)
    require(len(wanted) == len(own), f"{path}: {len(own)} points, but the scheme has {len(wanted)}{cure}")
    counts, others = (sorted(len(curve.points) for curve in each.curves) for each in (own, wanted))
    same = counts == others or not (counts and others)
    require(same, f"{path}: its curves have {counts} points, but the scheme's have {others}; correct the scheme")
    return replace(found, labels=found.labels.under(wanted))


def require_even(found: LoadedAnnotations, skip: bool) -> None:
    cure = "label it like them, or skip it with data.skip_uneven=true or --skip-uneven"
    require(skip or not found.uneven, f"{first_of(found.uneven)}; {cure}")
    if found.uneven:
        warn(f"skipped {first_of(found.uneven)}")


def warn_of_notes(found: LoadedAnnotations) -> None:
    for note in found.notes:
        warn(note)
    if found.repeated:
        warn(f"{first_of(found.repeated)}; both are kept, so remove one if it is a slip")


def join_annotations(parts: list["Annotations"], paths: list) -> "Annotations":
    """Each instance keeps the box that it trains with."""
    sets = [part.label_set() for part in parts]
    for at, part in enumerate(parts):
        if part.boxes is not None:
            sets[at] = replace(sets[at], boxes=part.boxes.double().numpy())
    data = parts[0].of(_joined(sets, paths))
    data.box_source = "labels" if any(part.box_source == "labels" for part in parts) else data.box_source
    return data


def _joined(parts: list[LabelSet], paths: list) -> LabelSet:
    """Where an image is in several parts, the last one's labels hold. The paths are for messages."""
    scheme = next((part.scheme for part in parts if not part.scheme.is_numbered), parts[0].scheme)
    later: set[str] = set()
    for at, (part, path) in reversed(list(enumerate(zip(parts, paths, strict=True)))):
        same = set(part.scheme.names) == set(scheme.names) or (
            part.scheme.is_numbered and len(part.scheme) == len(scheme)
        )
        require(
            same, f"{path}: its {len(part.scheme)} points are not the {len(scheme)} of the other files; use one scheme"
        )
        files = [os.path.realpath(Path(str(image))) for image in part.images]
        parts[at] = part.under(scheme)[[row for row, file in enumerate(files) if file not in later]]
        later |= set(files)
    parts = [part for part in parts if len(part)]
    scaled = [part for part in parts if np.isfinite(part.scales).any()]
    if len({part.unit for part in scaled}) > 1:
        raise LmkError("some of these files give a pixel_size in mm, and others a SCALE of no unit; give one kind")
    return LabelSet(
        [image for part in parts for image in part.images],
        np.concatenate([part.points for part in parts]),
        np.concatenate([part.boxes for part in parts]),
        np.concatenate([part.scales for part in parts]),
        (scaled or parts)[0].unit,
        scheme,
        [each for part in parts for each in part.details],
        {image: each for part in parts for image, each in part.orientations.items()},
    )
