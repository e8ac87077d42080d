"""Putting a face model together from its trained parts."""

import copy
from dataclasses import asdict

import torch
from torch import Tensor

import lmk
from lmk import Landmarker
from lmk.annotations.face_schemes import FACE68
from lmk.geometry import compose, fit_similarity, invert, scale_of
from lmk.locate.convolutional.locator import ConvolutionalLocator
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.training.examples import Examples
from recipes.faces.heads import add_confidence, add_visibility, mistakes_of
from recipes.faces.open_faces import OpenFaces
from recipes.faces.research_faces import ResearchFaces
from recipes.faces.training import cascade_in, settings_of


def finished(name: str, faces: OpenFaces | ResearchFaces, terms: str) -> Landmarker:
    work, settings, cascade = faces.data.work, settings_of(name), cascade_in(faces.cascade(name))
    locator = _framed(faces.locator, faces.locator_examples, cascade.mean)
    mistakes = work.kept(f"{faces.name}-mistakes", lambda: mistakes_of(locator, faces.backgrounds))
    own, boxes = faces.own()
    own = own.share(min(float(own.weights.sum()), 0.25))
    add_confidence(name, work, cascade, own, boxes, faces.to_find, mistakes)
    add_visibility(name, work, cascade, faces.data.head, own.share(0.1), faces.for_visibility())
    settings_of_locator = settings_of(f"{faces.name}-locator-2").locator
    locator.thresholds = torch.tensor(settings_of_locator.network.thresholds).logit()
    origin = {
        "lmk": lmk.__version__,
        "model": "accurate",
        "recipe": name,
        "instances": len(own) + len(faces.all_others()),
    }
    origin |= asdict(settings) | {"locator": asdict(settings_of_locator)}
    return Landmarker(CascadeMethod(cascade), locator, FACE68, origin, terms)


def _framed(locator: ConvolutionalLocator, examples: Examples, mean: Tensor) -> ConvolutionalLocator:
    """A copy whose boxes are those of a cascade with this mean shape."""
    changes = compose(invert(fit_similarity(examples.mean, examples.shapes)), fit_similarity(mean, examples.shapes))
    locator = copy.deepcopy(locator)
    locator.framing = torch.tensor([0, changes[:, 1, 2].median(), scale_of(changes).median().log(), 0])
    return locator
