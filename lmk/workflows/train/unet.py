"""``model=unet``: training its locator and its landmarks' network, and measuring them on whole validation images."""

from dataclasses import dataclass
from typing import Annotated

import torch
from torch import Tensor

from lmk.annotations.photos import rows_by_image
from lmk.errors import require
from lmk.geometry import mirrored
from lmk.heatmap.unet.network import HeatmapUNet
from lmk.heatmap.unet.training import train_heatmap_unet
from lmk.heatmap.unet.views import Decoys, UNetSettings
from lmk.locate.centres.decoys import find_decoys
from lmk.locate.centres.training import CentreSettings, train_centre_locator
from lmk.locate.locator import Locator
from lmk.locate.whole_image import WholeImage
from lmk.metrics import match_instances
from lmk.pipeline.methods.unet import UNetMethod
from lmk.pipeline.methods.unet_reader import UNetReader
from lmk.pipeline.pipeline import UPRIGHT, Pipeline
from lmk.ranges import Within
from lmk.regression.uncertainty.calibration import log_scales
from lmk.shapes import ScoredShapes
from lmk.training.body_frames import BodyFrames
from lmk.training.examples import Examples, Validation
from lmk.training.folds import Folds
from lmk.training.run import Run

_STEPS_A_DECOY, _MOST_DECOYS = 16, 256
_MOST_INDIVIDUALS = 32  # more names than this are a tracker's, and no animals'
_TOLD_APART, _FEWEST_NAMED = 0.9, 6  # the share of the validation instances that it must name rightly, of so many


@dataclass(frozen=True)
class UNetModelSettings(UNetSettings):
    whole_image: bool | None
    mirror: bool
    folds: Annotated[int, Within(2, 1000)]
    centres: CentreSettings


def train_unet(examples: Examples, settings: UNetModelSettings, run: Run) -> tuple[UNetMethod, Locator, Validation]:
    require(
        not (settings.whole_image and examples.boxed),
        "model.whole_image=true is for one specimen in each image, with no box",
    )
    examples = examples.mirroring(settings.mirror)
    frames, folds = BodyFrames.of(examples, settings.whole_image), Folds.draw(examples, settings.folds, run.generator())
    names, identities = _individuals(examples)
    locators: tuple[Locator, Locator] = WholeImage(), WholeImage()
    decoys: Decoys = [], frames.poses[:0]
    if not frames.whole_image:
        locators = centres = train_centre_locator(examples, frames, folds, settings.centres, run)
        with run.computing():
            decoys = find_decoys(centres[0], min(settings.steps // _STEPS_A_DECOY + 1, _MOST_DECOYS), run)
    early, final = train_heatmap_unet(examples, frames, folds, identities, decoys, settings, run)

    def method_of(network: HeatmapUNet, rows: Tensor, names: list[str]) -> UNetMethod:
        shapes, seen = frames.shapes[rows], examples.labelled(frames.shapes)[rows, :, 0].isfinite()
        if frames.twins is not None:
            shapes = torch.cat([shapes, mirrored(shapes, frames.twins)])
        reader = UNetReader.learn(network, shapes, seen, frames.oriented)
        return UNetMethod(reader, frames.shapes.mean(0), names).to(run.device)

    rows = folds.validation
    with run.computing():
        found = found_in_images(Pipeline(method_of(early, folds.training, names), locators[0]), examples, rows)
        named = identities[rows] >= 0
        if named.sum() < _FEWEST_NAMED or _share_right(found.identities[named], identities[rows][named]) < _TOLD_APART:
            names, final.identity.data = [], final.identity[:, :0].clone()
        method = method_of(final, torch.arange(len(identities)), names)
        errors = examples.errors(found.shapes, examples.labelled(examples.points)[rows])
        if errors.isfinite().any():
            method.reader.error_scales.copy_(log_scales(errors, found.errors).exp())
    return method, locators[1], Validation("tree", rows, found.shapes, None)


def found_in_images(parts: Pipeline, examples: Examples, rows: Tensor) -> ScoredShapes:
    """For each of these instances, on the CPU: what a search of its whole image makes of it, or NaN if it is missed."""
    truth = examples.labelled(examples.points)[rows]
    results = parts.method.nothing(len(rows)).each(Tensor.cpu)
    for own in map(torch.tensor, rows_by_image([examples.images[row] for row in rows.tolist()])):
        found = next(parts.search(examples.decoded(rows[own[:1]]), UPRIGHT)).found
        partners = match_instances(truth[own], found.points, None, not examples.boxed and len(own) == 1)
        fields = found.points, found.scores, found.expected_errors, found.visibility, found.identities
        for whole, field in zip(results, fields, strict=True):
            whole[own[partners >= 0]] = field[partners[partners >= 0]]
    return results


def _individuals(examples: Examples) -> tuple[list[str], Tensor]:
    """Their names, and each instance's number among them, or -1."""
    given = examples.individuals or [None] * len(examples.boxes)
    names = [name for name in dict.fromkeys(given) if name]
    names = names if 2 <= len(names) <= _MOST_INDIVIDUALS else []
    return names, torch.tensor([names.index(name) if name in names else -1 for name in given])


def _share_right(probabilities: Tensor, truth: Tensor) -> float:
    """Of those that were found."""
    found = probabilities[:, 0].isfinite()
    return float((probabilities[found].argmax(1) == truth[found]).float().mean().nan_to_num())
