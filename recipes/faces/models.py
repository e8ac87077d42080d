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
from recipes.faces import research_models, terms
from recipes.faces.heads import add_confidence, add_visibility, mistakes_of
from recipes.faces.open_faces import OpenFaces
from recipes.faces.research_faces import ResearchFaces
from recipes.faces.training import cascade_in, settings_of

_LENIENCE = 1.0  # added to the open locator's logits, since it learned from harder negatives than photos hold
_SCORE_LENIENCE = 1.25  # and to the research confidence heads', most of whose negatives are the worst mistakes


def open_model(faces: OpenFaces) -> Landmarker:
    name, work = "face68-open", faces.data.work
    cascade, own = cascade_in(faces.cascade(name)), faces.final(faces.own()[0])
    locator = _framed(faces.locator, faces.locator_examples, cascade.mean)
    mistakes = work.kept("open-mistakes", lambda: mistakes_of(locator, faces.backgrounds))
    add_confidence(name, work, cascade, own, None, faces.final(faces.to_find), mistakes)
    others = faces.final(faces.for_visibility())
    add_visibility(name, "visibility", work, cascade, faces.data.head, own.share(0.1), others)
    model = _assembled(name, cascade, "open-locator-2", locator, len(own) + len(faces.all_others()), terms.OPEN)
    locator.refinement.bias[0] += _LENIENCE
    locator.thresholds[1:] += _LENIENCE
    return model


def research_model(name: str, faces: ResearchFaces) -> Landmarker:
    work, cascade, (own, boxes) = faces.data.work, research_models.cascade(name, faces), faces.own(0.25)
    locator = _framed(faces.locator, faces.locator_examples, cascade.mean)
    mistakes = work.kept("research-mistakes", lambda: mistakes_of(locator, faces.backgrounds))
    add_confidence(name, work, cascade, own, boxes, faces.awkward.share(0.8), mistakes)
    assert isinstance(cascade.confidence_head, MLPHead)
    cascade.confidence_head.out.bias[:, 1::2] += _SCORE_LENIENCE
    add_visibility(name, "research-visibility", work, cascade, faces.data.head, own.share(0.1), faces.for_visibility())
    return _assembled(name, cascade, "research-locator", locator, len(own) + len(faces.awkward), terms.RESEARCH)


def _assembled(
    name: str, cascade: Cascade, locator_entry: str, locator: ConvolutionalLocator, instances: int, terms: str
) -> Landmarker:
    """With the settings of these entries as its origin."""
    settings = settings_of(name)
    locator.thresholds = torch.tensor(settings.locator.network.thresholds).logit()
    origin: dict[str, Any] = {
        "lmk": lmk.__version__,
        "model": "fast" if name.endswith("fast") else "accurate",
        "recipe": name,
        "instances": instances,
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
