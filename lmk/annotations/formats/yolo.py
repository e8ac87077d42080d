"""Ultralytics' YOLO pose. ``images/…/a.jpg`` has its labels in ``labels/…/a.txt``, and ``data.yaml`` describes the set.

A line is an instance: its class, its box's centre and size, and its points, all as fractions of the image's sides.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from lmk.annotations.formats.folders import drafted_folder
from lmk.annotations.formats.instances import Header, Instances
from lmk.annotations.formats.records import EDGE, MISSING, Details, LabelFile, NotAnnotations, Record
from lmk.annotations.formats.text import coordinate, expecting, match_key, read_lines, read_text, read_yaml
from lmk.errors import first_of, require, warn
from lmk.io.backups import Backups
from lmk.io.files import writing
from lmk.scheme import Curve
from lmk_runtime.images import SUFFIXES

_SPLITS = "train", "val", "test"
_BOX_END = 5  # of a line's values
_MODEL_PLACED = "+"  # before the class: a line has room for nothing but numbers, and others read this one the same
_LARGEST = 2  # a point may lie somewhat outside its image, but a larger value is in pixels


def is_description(path: Path) -> bool:
    return path.suffix.lower() in (".yaml", ".yml") and "kpt_shape" in read_text(path)


def read(path: Path) -> LabelFile:
    """All the splits that a ``data.yaml`` lists."""
    if not is_description(path):
        raise NotAnnotations(f"{path}: no kpt_shape, which YOLO's pose sets have; give the file that holds the labels")
    description, listed = read_yaml(path), cache(_label_files)  # two splits often name one folder
    with expecting(path, "YOLO pose"):
        splits = {key: list(_split_files(path, description, key, listed)) for key in _SPLITS}
        files = list({str(file): file for each in splits.values() for file in each}.values())
        require(files, f"{path}: no label files for its images; put them in a folder named labels, beside images")
        labels = _read_files(path, files, description)
    if len(files) > max(map(len, splits.values())):
        joined = " and ".join(key for key in splits if splits[key])
        labels.notes.append(f"{path}: {joined} are read as one set; for one of them alone, give its folder")
    return labels


def read_part(path: Path) -> LabelFile | None:
    """One split's folder or one label file, if that is what the path is. ``data.yaml`` is sought above it."""
    whole = Path(os.path.abspath(path))
    place = whole / "labels" if (whole / "labels").is_dir() else _swapped(whole, "images", "labels")
    if not any(folder.name == "labels" for folder in [place, *place.parents[:2]]):
        return None
    files = [place] if place.is_file() else _label_files(place)
    first = next((line.split() for file in files for line in read_lines(file) if line.strip()), [])
    if (
        len(first) <= _BOX_END
        or not first[0].lstrip(_MODEL_PLACED).isdecimal()
        or not all(each[-1].isdecimal() for each in first)
    ):
        return None
    found = (file for folder in [whole, *whole.parents[:3]] for file in sorted(folder.glob("*.y*ml")))
    if source := next(filter(is_description, found), None):
        with expecting(source, "YOLO pose"):
            return _read_files(source, files, read_yaml(source))
    count, odd = divmod(len(first) - _BOX_END, 3)
    flagged = not odd and all(coordinate(flag, str(path)) in (0, 1, 2) for flag in first[_BOX_END + 2 :: 3])
    require(flagged, f"{path}: YOLO's labels, of an unknown shape; add a data.yaml with kpt_shape: [POINTS, 2 or 3]")
    return _read_files(files[0], files, {"kpt_shape": [count, 3]})


def _split_files(
    path: Path, description: dict[str, Any], split: str, listed: Callable[[Path], list[Path]]
) -> Iterator[Path]:
    """``path`` is often that of another machine, and Roboflow's entries begin with a needless ``../``."""
    entries, here = description.get(split) or [], path.parent
    roots = [here / description.get("path", ""), here, here / Path(description.get("path", "")).name]
    for entry in entries if isinstance(entries, list) else [entries]:
        parts = Path(entry.replace("\\", "/")).parts
        places = [roots[0].joinpath(*parts), *(root.joinpath(*parts[k:]) for k in range(len(parts)) for root in roots)]
        places.sort(key=lambda place: ".." in place.parts[len(here.parts) :])
        place = next((each for each in places if os.path.exists(_swapped(each, "images", "labels"))), None)
        if place and place.is_file():  # a list of images. CVAT's begin with a needless data/
            for line in filter(None, map(str.strip, read_lines(place))):
                file = _swapped(Path(line.replace("\\", "/")), "images", "labels").with_suffix(".txt")
                tails = (place.parent.joinpath(*file.parts[k:]) for k in range(len(file.parts)))
                yield from [*filter(os.path.isfile, tails)][:1]
        elif place:
            yield from listed(_swapped(place, "images", "labels"))


def _label_files(folder: Path) -> list[Path]:
    return sorted(
        (file for file in folder.rglob("[!.]*.txt") if file.name != "classes.txt"), key=lambda file: file.parts
    )


def _swapped(path: Path, old: str, new: str) -> Path:
    """With the last folder of one name renamed."""
    at = max((k for k, part in enumerate(path.parts) if part == old), default=None)
    return path if at is None else Path(*path.parts[:at], new, *path.parts[at + 1 :])


def _read_files(source: Path, files: list[Path], description: dict[str, Any]) -> LabelFile:
    (count, width), classes = map(int, description["kpt_shape"]), description.get("names") or []
    require(width in (2, 3), f"{source}: kpt_shape is the count of points, and then 2 or 3; correct it")
    classes = {str(key): name for key, name in (classes.items() if isinstance(classes, dict) else enumerate(classes))}
    require(all(isinstance(name, str) for name in classes.values()), f"{source}: names is a list of the classes' names")
    labels = LabelFile(source, origin=EDGE, box_origin=EDGE, to_pixels=lambda xy, _, image: xy * image.size[::-1])
    if names := next(iter((description.get("kpt_names") or {}).values()), None):
        require(all(isinstance(name, str) for name in names), f"{source}: kpt_names gives each class a list of names")
        labels.names = names
    labels.mirror_pairs = [(k, int(twin)) for k, twin in enumerate(description.get("flip_idx") or []) if k < int(twin)]
    labels.curves = [_curve(**each) for each in description.get("curves") or []]
    details = Details(categories=tuple(classes[key] for key in sorted(classes, key=int)))

    @cache
    def images_of(labels_folder: Path) -> tuple[str, dict[str, str]]:
        """The way to their folder, and their names by stem."""
        folder = _swapped(labels_folder, "labels", "images")
        images = [file for file in sorted(folder.glob("*"), key=str) if file.suffix.lower() in SUFFIXES]
        return os.path.relpath(folder, source.parent), {match_key(file.stem): file.name for file in images}

    for file in files:
        way, by_stem = images_of(file.parent)
        image = os.path.join(way, by_stem.get(match_key(file.stem), file.stem))
        for number, line in enumerate(read_lines(file), 1):
            place, fields = f"{file}, line {number}", line.split()
            if not fields:
                continue
            values, end = [coordinate(field, place) for field in fields], _BOX_END + count * width
            cure = f"kpt_shape [{count}, {width}] asks for {end}; correct the one that is wrong"
            require(len(values) in (end, end + 1), f"{place}: {len(values)} values, where {cure}")  # 1 for a score
            (x, y, wide, high), pairs = (
                values[1:_BOX_END],
                zip(*(values[k:end:width] for k in (_BOX_END, _BOX_END + 1)), strict=True),
            )
            flags = values[_BOX_END + 2 : end : 3] if width == 3 else []
            if flags:
                points = [pair if flag > 0 else MISSING for pair, flag in zip(pairs, flags, strict=True)]
            else:
                points = [pair if pair[0] >= 0 <= pair[1] and any(pair) else MISSING for pair in pairs]
            in_pixels = any(value > _LARGEST for value in chain(values[1:_BOX_END], *points))
            require(not in_pixels, f"{place}: YOLO's coordinates are fractions; divide these by the image's sides")
            kind, placed = f"{values[0]:g}", fields[0].startswith(_MODEL_PLACED)
            hidden = tuple(k for k, flag in enumerate(flags) if flag == 1)
            labels.records.append(
                Record(
                    place,
                    image,
                    points,
                    [x - wide / 2, y - high / 2, x + wide / 2, y + high / 2] if wide > 0 < high else None,
                    details=replace(details, occluded=hidden, category=classes.get(kind, kind), model_placed=placed),
                )
            )
    return labels


def _curve(name: str, points: list[str], **ends: str) -> Curve:
    return Curve(name, list(map(int, points)), **{key: int(index) for key, index in ends.items()})


def write(images: Iterable[Instances], header: Header, path: Path, backups: Backups) -> None:
    """``path`` is the YAML file. Its images are copied, since YOLO finds labels by their place."""
    import yaml  # slow to import, and lmk predict seldom needs it

    split = "train" if path.stem == "data" else path.stem
    description: dict[str, Any] = dict.fromkeys(("train", "val"), f"images/{split}") | {
        "kpt_shape": [len(header.scheme), 3]
    }
    description |= {"flip_idx": order} if (order := header.scheme.mirror_order()) else {}
    description["names"] = dict(enumerate(header.categories))
    description["kpt_names"] = {k: list(header.scheme.names) for k in range(len(header.categories))}
    description |= header.curves()
    legend = f"# An instance whose class begins with {_MODEL_PLACED} was placed by a model.\n"
    text = yaml.safe_dump(description, allow_unicode=True, sort_keys=False, default_flow_style=None)
    written, outside = set[str](), list[str]()
    with drafted_folder(path.parent, backups) as folder:
        for instances in images:
            if not (instances.size or len(instances.points)):  # predicting could not read it, and has said so
                continue
            written.add(stem := folder.copy(instances.image, f"images/{split}/"))
            require(instances.size, f"{instances.image}: cannot read its size; replace or remove it")
            sides = np.array(instances.size, float)[::-1]
            points = ((instances.points + EDGE) / sides).tolist()
            corners = ((instances.some_boxes().reshape(-1, 2, 2) + EDGE) / sides).tolist()
            outside += [str(instances.image) for each in points for x, y in each if x < 0 or x > 1 or y < 0 or y > 1]
            rows = zip(points, corners, instances.details, strict=False)
            folder.write(f"labels/{split}/{stem}.txt", "".join(_line(*row, header) for row in rows))
        folder.write(path.name, legend * (header.predicted or header.model_placed) + text)
    if outside:
        warn(f"YOLO refuses a point outside its image, so such points are written as missing: in {first_of(outside)}")
    # Whatever lies in a split's folders is part of it, and an image with no label file counts as background.
    with writing(path.parent):
        older = [file for file in _label_files(path.parent / "labels" / split) if file.stem not in written]
        stems, others = written | {file.stem for file in older}, folder.others(f"images/{split}/") if written else []
        backups.retire(older, [image for image in others if image.stem in stems and image.suffix.lower() in SUFFIXES])


def _line(points: list[list[float]], corners: list[list[float]], details: Details, header: Header) -> str:
    fields = [f"{_MODEL_PLACED * header.placed_by_model(details)}{header.category_of(details)}"]
    left, top, right, bottom = (min(max(value, 0), 1) for value in chain(*corners))
    fields.append(f"{(left + right) / 2:.8f} {(top + bottom) / 2:.8f} {right - left:.8f} {bottom - top:.8f}")
    for k, (x, y) in enumerate(points):
        fields.append(f"{x:.8f} {y:.8f} {2 - (k in details.occluded)}" if 0 <= x <= 1 >= y >= 0 else "0 0 0")
    return " ".join(fields) + "\n"
