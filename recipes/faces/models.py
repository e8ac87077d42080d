"""Putting a face model together from its trained parts."""

import copy
from dataclasses import asdict
from typing import Any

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

_LENIENCE = 1.0  # added to the locator's logits, since it learned from harder negatives than photos hold


def finished(name: str, faces: OpenFaces | ResearchFaces, terms: str) -> Landmarker:
    work, settings, cascade = faces.data.work, settings_of(name), cascade_in(faces.cascade(name))
    locator = _framed(faces.locator, faces.locator_examples, cascade.mean)
    mistakes = work.kept(f"{faces.name}-mistakes", lambda: mistakes_of(locator, faces.backgrounds))
    own, boxes = faces.own()
    own = faces.final(own).share(min(float(own.weights.sum()), 0.25))
    add_confidence(name, work, cascade, own, boxes, faces.final(faces.to_find), mistakes)
    add_visibility(name, work, cascade, faces.data.head, own.share(0.1), faces.final(faces.for_visibility()))
    locator.thresholds = torch.tensor(settings.locator.network.thresholds).logit()
    locator.refinement.bias[0] += _LENIENCE
    locator.thresholds[1:] += _LENIENCE
    origin: dict[str, Any] = {
        "lmk": lmk.__version__,
        "model": "fast" if name.endswith("fast") else "accurate",
        "recipe": name,
        "instances": len(own) + len(faces.all_others()),
    }
    origin |= asdict(settings) | {"locator": asdict(settings_of(f"{faces.name}-locator-2").locator)}
    origin["locator"]["network"]["thresholds"] = settings.locator.network.thresholds
    return Landmarker(CascadeMethod(cascade), locator, FACE68, origin, terms)


def _framed(locator: ConvolutionalLocator, examples: Examples, mean: Tensor) -> ConvolutionalLocator:
    """A copy whose boxes are those of a cascade with this mean shape."""
    changes = compose(invert(fit_similarity(examples.mean, examples.shapes)), fit_similarity(mean, examples.shapes))
    locator = copy.deepcopy(locator)
    locator.framing = torch.tensor([0, changes[:, 1, 2].median(), scale_of(changes).median().log(), 0])
    return locator
