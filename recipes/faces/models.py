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
from lmk.regression.cascade import Cascade
from lmk.regression.neural.mlp import MLPHead
from lmk.training.examples import Examples
from recipes.faces.heads import add_confidence, add_visibility, mistakes_of
from recipes.faces.open_faces import OpenFaces
from recipes.faces.research_faces import ResearchFaces
from recipes.faces.research_refining import RefinedFaces
from recipes.faces.training import cascade_in, settings_of

_LENIENCE = 1.0  # added to the locator's logits, since it learned from harder negatives than photos hold
_SCORE_LENIENCE = 1.25  # and to the second confidence head's, most of whose negatives are the locator's worst mistakes


def finished(name: str, faces: OpenFaces | ResearchFaces, terms: str) -> Landmarker:
    work, cascade = faces.data.work, cascade_in(faces.cascade(name))
    locator = _framed(faces.locator, faces.locator_examples, cascade.mean)
    mistakes = _mistakes(faces, locator)
    own, boxes = faces.own()
    own = faces.final(own).share(min(float(own.weights.sum()), 0.25))
    add_confidence(name, work, cascade, own, boxes, faces.final(faces.to_find), mistakes)
    add_visibility(name, work, cascade, faces.data.head, own.share(0.1), faces.final(faces.for_visibility()))
    return _assembled(name, name, f"{faces.name}-locator-2", cascade, locator, faces, terms)


def refined(name: str, faces: RefinedFaces, terms: str) -> Landmarker:
    """The research models' second round. It keeps the first one's visibility head, and learns from its mistakes."""
    first, entry = finished(name, faces.first, terms), f"{name}-refined"
    cascade, (own, boxes) = cascade_in(faces.cascade(name)), faces.own(0.25)
    cascade.visibility_head = cascade_in(first).visibility_head
    add_confidence(entry, faces.data.work, cascade, own, boxes, faces.to_find, _mistakes(faces, faces.first.locator))
    assert isinstance(cascade.confidence_head, MLPHead)
    cascade.confidence_head.out.bias[:, 1::2] += _SCORE_LENIENCE
    locator = _framed(faces.locator, faces.locator_examples, cascade.mean)
    return _assembled(name, entry, "research-locator-3", cascade, locator, faces, terms)


def _mistakes(faces: OpenFaces | ResearchFaces, locator: ConvolutionalLocator) -> dict[str, Any]:
    return faces.data.work.kept(f"{faces.name}-mistakes", lambda: mistakes_of(locator, faces.backgrounds))


def _assembled(
    name: str,
    entry: str,
    locator_entry: str,
    cascade: Cascade,
    locator: ConvolutionalLocator,
    faces: OpenFaces | ResearchFaces,
    terms: str,
) -> Landmarker:
    """With the settings of these entries as its origin."""
    settings = settings_of(entry)
    locator.thresholds = torch.tensor(settings.locator.network.thresholds).logit()
    locator.refinement.bias[0] += _LENIENCE
    locator.thresholds[1:] += _LENIENCE
    origin: dict[str, Any] = {
        "lmk": lmk.__version__,
        "model": "fast" if name.endswith("fast") else "accurate",
        "recipe": name,
        "instances": len(faces.own()[0]) + len(faces.all_others()),
    }
    origin |= asdict(settings) | {"locator": asdict(settings_of(locator_entry).locator)}
    origin["locator"]["network"]["thresholds"] = settings.locator.network.thresholds
    return Landmarker(CascadeMethod(cascade), locator, FACE68, origin, terms)


def _framed(locator: ConvolutionalLocator, examples: Examples, mean: Tensor) -> ConvolutionalLocator:
    """A copy whose boxes are those of a cascade with this mean shape."""
    changes = compose(invert(fit_similarity(examples.mean, examples.shapes)), fit_similarity(mean, examples.shapes))
    locator = copy.deepcopy(locator)
    locator.framing = torch.tensor([0, changes[:, 1, 2].median(), scale_of(changes).median().log(), 0])
    return locator
