"""Running lmk's trainers on the recipes' faces."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import yaml
from PIL import Image

import lmk
from lmk import Landmarker
from lmk.annotations.photos import source_photos
from lmk.geometry import bounding_boxes, box_side
from lmk.locate.convolutional.locator import ConvolutionalLocator
from lmk.locate.convolutional.training import STRIDES, train_networks
from lmk.pipeline.landmarker import parts_of
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.regression.cascade import Cascade
from lmk.regression.neural.training import train_neural
from lmk.scheme import Scheme
from lmk.training.examples import Examples
from lmk.training.folds import Folds
from lmk.training.run import Run
from lmk.workflows.config.composition import compose_config
from lmk.workflows.config.settings import TrainJob, model_settings, read_job
from recipes.faces.backgrounds import Backgrounds, TileSampler
from recipes.faces.labels import ORDER
from recipes.faces.work import Faces, Work

_MEMORY = 14 * 2**30
_EYES = 0.6  # the distance between a frontal face's outer eye corners, in box sides


def settings_of(name: str) -> Any:
    entries = yaml.safe_load(Path(__file__).with_name("settings.yaml").read_bytes())

    def overrides(name: str) -> Iterator[str]:
        for each in entries[name]:
            yield from overrides(each) if each in entries else [each]

    return model_settings(read_job(TrainJob, compose_config("train", list(overrides(name)))))


def run_in(work: Work, name: str) -> Run:
    return Run(torch.device("cpu"), 0, _MEMORY, checkpoints=work.subfolder(f"checkpoints/{name}"))


def examples_of(own: Faces, others: Faces, own_boxes: torch.Tensor | None = None) -> Examples:
    """Validation faces are drawn from the first. A profile's eyes are too close together to measure its errors by."""
    faces = own + others
    boxes = bounding_boxes(faces.points)
    units = (faces.points[:, 45] - faces.points[:, 36]).norm(dim=1).maximum(0.85 * _EYES * box_side(boxes))
    if own_boxes is not None:
        boxes[: len(own)] = own_boxes
    photos, numbers = source_photos(own.images), dict[str, int]()
    photos = torch.cat(
        [photos, len(own) + torch.tensor([numbers.setdefault(each, len(numbers)) for each in others.images])]
    )
    photos = photos.unique(return_inverse=True)[1]
    by_model = torch.arange(len(faces)) >= len(own)
    return Examples(
        faces.images,
        boxes,
        faces.points,
        photos,
        ORDER,
        units,
        faces.known,
        model_labelled=by_model,
        weights=faces.weights,
    )


def cascade_of(name: str, work: Work, examples: Examples, start: Landmarker | None = None, kept: int = 0) -> Landmarker:
    """A model that needs boxes, and gives no scores."""
    if not (file := work.folder / f"{name}-cascade.safetensors").is_file():
        cascade, stages = train_neural(
            examples, settings_of(name), run_in(work, name), cascade_in(start) if start else None, kept
        )
        for stage in stages:
            errors = (stage.points - examples.points[stage.rows]).norm(dim=2).mean(1) / examples.units[stage.rows]
            print(f"{name}, {stage.stage}: {100 * errors.mean():.2f} on validation faces", flush=True)
        Landmarker(CascadeMethod(cascade), None, Scheme.numbered(len(cascade.mean)), {}, None).save(file)
    return lmk.load(file, "cpu")


def cascade_in(model: Landmarker) -> Cascade:
    method = parts_of(model).method
    assert isinstance(method, CascadeMethod)
    return method.cascade


def locator_of(
    name: str, work: Work, examples: Examples, backgrounds: Backgrounds, start: ConvolutionalLocator | None = None
) -> ConvolutionalLocator:
    def make() -> dict[str, Any]:
        settings, run = settings_of(name), run_in(work, name)
        rows = Folds.draw(examples, settings.folds, generator := run.generator()).training
        sampling = partial(TileSampler, backgrounds)
        with run.computing():
            return train_networks(examples, settings.locator.network, rows, generator, run, _MEMORY, sampling, start)

    return ConvolutionalLocator.build({**STRIDES, "aspect": 1.0}, work.kept(name, make))


def backgrounds_of(*kinds: tuple[float, dict[Any, torch.Tensor]]) -> Backgrounds:
    """From each kind's share, and its photos with their faces' boxes."""
    photos = [photo for _, some in kinds for photo in some]
    sizes = torch.tensor([Image.open(photo).size for photo in photos])
    weights = torch.cat([torch.full([len(some)], share / len(some)) for share, some in kinds])
    return Backgrounds(photos, sizes, [boxes for _, some in kinds for boxes in some.values()], weights)
