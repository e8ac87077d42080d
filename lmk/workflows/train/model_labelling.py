"""Labelling ``data.unlabelled`` with a teacher, so that a new model can learn from those photos."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.annotations.face_schemes import FACE68
from lmk.annotations.model_labels import read_model_labels, write_model_labels
from lmk.annotations.photos import rows_by_image
from lmk.annotations.reading import join_annotations
from lmk.backend import Device
from lmk.datasets.sets import SemiSupervised
from lmk.errors import LmkError, first_of, require, warn
from lmk.io.files import as_path
from lmk.io.images import to_picture, to_tensor
from lmk.io.video import count_frames
from lmk.io.video.stills import cached_stills
from lmk.pipeline.landmarker import Landmarker, load, parts_of
from lmk.progress import Observer, Progress, ignore
from lmk.scheme import Scheme
from lmk.teachers import face_mesh
from lmk.workflows.config.settings import TrainJob
from lmk.workflows.predict.sources import list_sources
from lmk_runtime.images import is_path

LABELS_FILE = "model-labelled.json"
TRAINED_TEACHERS = "unet", "deep"  # trained first, on the labels that there are
_FRAMES, _FEWEST_FRAMES = 400, 20  # of all the videos, and of each
_HIDDEN, _DOUBTFUL = 0.5, 2.5  # a visibility; times the median expected error of an instance


@dataclass(frozen=True)
class Teacher:
    name: str
    scheme: Scheme
    terms: str
    label: Callable[[Tensor], tuple[Tensor, Tensor, int]]  # an image's points, boxes, and count of instances left out


def load_teacher(name: str, device: Device = None) -> Teacher:
    """``mediapipe``, MediaPipe's wheel, or whatever ``lmk.load`` takes."""
    if name == "mediapipe" or name.endswith(".whl"):
        mesh = face_mesh.FaceMeshTeacher(None if name == "mediapipe" else as_path(name))
        return Teacher(name, FACE68, face_mesh.TERMS, lambda image: mesh(to_picture(image)))
    try:
        model = load(name, device)
    except LmkError as error:
        raise LmkError(f"data.teacher is mediapipe or an lmk model: {error}") from error
    return teacher_of(model, name)


def teacher_of(model: Landmarker, name: str) -> Teacher:
    cure = "choose one that has, such as a model=fast or a model=unet"
    require(model.has_locator, f"data.teacher={name}: it has no locator to find instances; {cure}")

    def label(image: Tensor) -> tuple[Tensor, Tensor, int]:
        (found,) = model.predict(image)
        if parts_of(model).method.guesses_hidden:  # heat maps also mistake single points
            usual = found.expected_errors.nanmedian(1, keepdim=True).values
            found.points[(found.visibility < _HIDDEN) | (found.expected_errors > _DOUBTFUL * usual)] = torch.nan
        rows = found.points.isfinite().any(2).any(1)
        return found.points[rows], found.boxes[rows], 0

    terms = f"Model-labelled by the lmk model {Path(name).name}, whose terms carry over: {model.terms or 'not stated.'}"
    return Teacher(name, model.scheme, terms, label)


def label_photos(
    photos: list[Path], teacher: Teacher, observer: Observer = ignore
) -> tuple[Annotations, dict[str, Any]]:
    """Every instance that the teacher finds, and an account of the photos."""
    found, empty, unreadable, left_out = dict[Path, tuple[Tensor, Tensor]](), list[str](), list[str](), 0
    for done, photo in enumerate(photos, 1):
        try:
            points, boxes, doubtful = teacher.label(to_tensor(photo))
        except LmkError as error:
            unreadable.append(str(error))
        else:
            left_out += doubtful
            if len(points):
                found[photo] = points, boxes
            else:
                empty.append(str(photo))
        observer(Progress("labelling", done, len(photos)))
    several = sum(len(points) > 1 for points, _ in found.values())
    instances = sum(len(points) for points, _ in found.values())
    account = [f"{teacher.name} labelled {len(found)} of {len(photos)} photos"]
    account += [f"{several} with several instances"] * bool(several)
    account += [f"{len(empty)} with none: {first_of(empty)}"] * bool(empty)
    account += [f"{len(unreadable)} unreadable: {first_of(unreadable)}"] * bool(unreadable)
    account += [f"{left_out} small or doubtful instances left out"] * bool(left_out)
    require(found, "; ".join([*account, "give photos that show what it finds"]))
    if empty or unreadable or left_out:
        warn("; ".join(account))
    images = [photo for photo, (points, _) in found.items() for _ in points]
    data = Annotations(images, *map(torch.cat, zip(*found.values(), strict=True)), scheme=teacher.scheme)
    counts = {"photos": len(photos), "instances": instances, "with_several": several, "instances_left_out": left_out}
    return data, counts | {"with_none": empty, "unreadable": unreadable}


def with_model_labels(
    source: SemiSupervised,
    tests: Iterable[Annotations],
    job: TrainJob,
    folder: Path,
    observer: Observer,
    train_teacher: Callable[[Annotations, str], Landmarker],
) -> Annotations:
    """The source's own training labels, if it has any, and then the teacher's. These are kept in the run's folder."""
    cure = "say where the photos are, with data.unlabelled=FOLDER"
    require(source.unlabelled, f"data.teacher={source.teacher} has nothing to label; {cure}")
    name = source.teacher or ("unet" if job.model["name"] == "unet" and source.has_labels else "")
    cure = "choose it with data.teacher=mediapipe, unet or deep, or give an lmk model's name or path"
    require(name, f"data.unlabelled needs a model to label the photos; {cure}")
    own = [source.training_split()] if source.has_labels else []
    file, wanted = folder / LABELS_FILE, {"teacher": name, "unlabelled": source.unlabelled}
    if not (job.resume and file.is_file()):
        photos = _photos(source.unlabelled, folder, [*own, *tests])
        if name in TRAINED_TEACHERS:
            require(own, f"data.teacher={name} is trained on your labels; give them with data.train=PATH")
            fault = "data.teacher=deep finds only one specimen in an image, labelled without a box"
            require(name != "deep" or own[0].boxes is None, f"{fault}; use data.teacher=unet")
            teacher = replace(teacher_of(train_teacher(own[0], name), name), terms="")
        else:
            teacher = load_teacher(name, job.device)
        for scheme in (each.scheme for each in own):
            same = set(scheme.names) == set(teacher.scheme.names) or scheme.is_numbered
            fault = f"its {len(teacher.scheme)} points are not the {len(scheme)} of data={source.name}"
            require(
                same and len(scheme) == len(teacher.scheme), f"data.teacher={teacher.name}: {fault}; choose another"
            )
        data, counts = label_photos(photos, teacher, observer)
        write_model_labels(data, file, wanted | {"terms": teacher.terms} | counts)
    data, origin = read_model_labels(file)  # also when it is new, so that a resumed run has the same numbers
    for key, value in wanted.items():
        began = f"the run in {folder} began with data.{key}={origin.get(key)}"
        require(origin.get(key) == value, f"data.{key}={value}: {began}; resume with that, or start anew")
    if own:
        if own[0].boxes is None and len(rows_by_image(data.images)) == len(data):
            data.boxes = None  # the labels are of whole images, and so is the model to be
        return join_annotations([*own, data], [source.name, file])
    data.box_source = "labels"  # a teacher draws its boxes around its own points
    return data


def _photos(folders: Any, run: Path, labelled: list[Annotations]) -> list[Path]:
    """Each once, and none that has labels already: those of a test set must not be learned from."""
    listing = list_sources([str(each) for each in (folders if isinstance(folders, list) else [folders])], None, run)
    require(not listing.faults, first_of(listing.faults))
    videos = [each.path for each in listing.sources if each.is_video]
    files = [each.path for each in listing.sources if not each.is_video]
    for video in videos:
        count, total = max(_FRAMES // len(videos), _FEWEST_FRAMES), count_frames(video)
        files += cached_stills(video, sorted({number * total // count for number in range(count)}))
    photos = {os.path.realpath(file): file for file in files}
    taken = {os.path.realpath(str(image)) for data in labelled for image in data.images if is_path(image)}
    new = [photo for name, photo in photos.items() if name not in taken]
    require(
        new,
        f"data.unlabelled={folders}: no photos or videos here that are without labels; give a folder that holds some",
    )
    return new
