"""Which landmarks a file's records have in common, and in which order."""

import unicodedata
from collections import Counter
from dataclasses import replace

import numpy as np

from lmk.annotations.cephalogram import CEPHALOGRAM
from lmk.annotations.face_schemes import FACE9, FACE68, FACE98, recognise
from lmk.annotations.formats.records import MAX_LANDMARKS, MISSING, LabelFile, Record
from lmk.annotations.mirror_names import pairs_by_name
from lmk.errors import naming, require
from lmk.scheme import Scheme

_MOST_POINTS = 100_000_000  # in a set


def one_spelling(labels: LabelFile) -> LabelFile:
    """Typed names drift: ``Nose``, ``nose.`` and ``nose`` are one point, unless some instance has two of them."""
    named = [record.points for record in labels.records if isinstance(record.points, dict)]
    spellings = dict.fromkeys([*(labels.names or ()), *(name for points in named for name in points)])
    keys = {name: unicodedata.normalize("NFKC", name).casefold().strip(" .") for name in spellings}
    if len(set(keys.values())) == len(keys):
        return labels
    distinct = {key for points in named for key, count in Counter(map(keys.get, points)).items() if count > 1}
    first = {key: name for name, key in reversed(keys.items())}
    usual = {name: name if key in distinct else first[key] for name, key in keys.items()}
    records = [
        replace(each, points={usual[name]: point for name, point in each.points.items()})
        if isinstance(each.points, dict)
        else each
        for each in labels.records
    ]
    names = list(dict.fromkeys(map(usual.__getitem__, labels.names))) if labels.names and named else labels.names
    return replace(labels, records=records, names=names)


def in_order_of_fullest(groups: list) -> list[str]:
    return list(dict.fromkeys(name for group in sorted(groups, key=len, reverse=True) for name in group))


def evened(labels: LabelFile, keep_uneven: bool) -> tuple[list[Record], list[str], list[str]]:
    """The records that fit the usual scheme, with their points as lists; its names; and a message for each other one.

    Args:
        keep_uneven: the others stay too, with every landmark missing and their own points among their details. One
            that miscounts its own points is damaged, and never stays. One with no points always does.
    """
    sound = [record for record in labels.records if not record.miscount]
    require(
        sound or not labels.records,
        "".join(f"{each.place}: {each.miscount}; correct it" for each in labels.records[:1]),
    )
    named = [record for record in sound if isinstance(record.points, dict)]
    if 2 * len(named) > len(sound):
        names, fitting = labels.names or in_order_of_fullest([record.points for record in named]), named
        if not labels.names and _are_numbers(names):
            names = sorted(names, key=int)
    else:
        counts = Counter(len(record.points) for record in sound if record.points)
        usual = max(counts, key=lambda count: counts[count], default=0)
        fitting = [each for each in sound if isinstance(each.points, list) and len(each.points) == usual]
        names = [str(labels.first_number + k) for k in range(usual)] if labels.names is None else labels.names
        require(len(names) == usual or not fitting, f"{labels.source}: it names {len(names)} points, but has {usual}")
    many = f"{labels.source}: {len(names)} points in a shape, more than the limit of {MAX_LANDMARKS}; use fewer"
    require(len(names) <= MAX_LANDMARKS, many)
    total = len(names) * len(labels.records)
    require(total <= _MOST_POINTS, f"{labels.source}: over {_MOST_POINTS:,} points in all; split it")

    fits, kept, uneven = set(map(id, fitting)), [], []
    for record in labels.records:
        if id(record) in fits:
            kept.append(_in_order(record, names))
        elif (keep_uneven or not record.points) and not record.miscount:
            own = record.points.values() if isinstance(record.points, dict) else record.points
            details = replace(record.details, uneven=tuple(own), occluded=())
            kept.append(replace(record, points=[MISSING] * len(names), details=details))
        else:
            uneven.append(f"{record.place}: {record.miscount or count_fault(len(record.points), len(names))}")
    return kept, names, uneven


def count_fault(count: int, usual: int) -> str:
    return f"{count} points, where the others have {usual}"


def _in_order(record: Record, names: list[str]) -> Record:
    if isinstance(record.points, list):
        return record
    details = record.details
    if details.occluded:
        hidden = {name for k, name in enumerate(record.points) if k in details.occluded}
        details = replace(details, occluded=tuple(k for k, name in enumerate(names) if name in hidden))
    return replace(record, points=[record.points.get(name, MISSING) for name in names], details=details)


def scheme_of(labels: LabelFile, names: list[str], points: np.ndarray) -> Scheme:
    if _are_numbers(names) and len(set(map(int, names))) == len(names):
        names = [str(int(name)) for name in names]
    outlines = [line for line in labels.outlines if 0 <= min(line) <= max(line) < len(names)]
    with naming(labels.source):
        pairs = labels.mirror_pairs or pairs_by_name(names)
        scheme = Scheme(names, outlines=outlines, mirror_pairs=pairs, curves=labels.curves)
    if scheme.curves:
        return scheme
    known = next((each for each in (FACE68, FACE98, FACE9, CEPHALOGRAM) if each.names == scheme.names), None)
    return known or (scheme.is_numbered and recognise(points)) or scheme


def _are_numbers(names: list[str]) -> bool:
    return all(name.isdecimal() and len(name) < 10 for name in names)
