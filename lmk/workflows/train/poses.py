"""Training on whole images: the labels tell whether the specimens are lined up, and so whether to search for them."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import torch
from torch import Tensor

from lmk.errors import require
from lmk.features.framing import CROP_STEP, Crop
from lmk.geometry import box_to_image, compose, invert, scale_of, transform
from lmk.locate.centres.training import CentreSettings, train_centre_locator
from lmk.locate.locator import Locator
from lmk.locate.poses.locator import PoseSearch
from lmk.locate.poses.procrustes import Superimposition, pose_distances
from lmk.locate.poses.training import draw_jitter, train_pose_search
from lmk.locate.whole_image import WholeImage
from lmk.pipeline.method import Method
from lmk.pipeline.rectification import rectified, rectified_box
from lmk.progress import Progress
from lmk.regression.settings import LinearSettings
from lmk.training.body_frames import BodyFrames
from lmk.training.examples import Examples, Validation
from lmk.training.folds import Folds
from lmk.training.run import Run

M = TypeVar("M", bound=Method)
Trainer = Callable[[Examples, Run], tuple[M, list[Validation]]]

_EXTENT = 1.75  # of a redrawn specimen's picture, in its sizes
_SIDES = 256, 1280
_PICTURES_SHARE = 0.2  # of the memory
_MOST_VALIDATED = 50
_FOUND, _MOST_MISSED = 0.2, 0.25  # sizes from the labels' pose; a search that misses a larger share is not used
_SAMPLES_SHARE, _LEAST_SAMPLES = 0.5, 200  # the search's right poses, as a share of the cascade's initial shapes


def train_whole_images(
    examples: Examples, train: Trainer[M], settings: LinearSettings, any_pose: bool | None, run: Run
) -> tuple[M, Locator | None, list[Validation]]:
    """The method, a locator with the pose search unless that would not work, and the validation results.

    Args:
        any_pose: whether the model always searches. ``None`` leaves that to the labels.
    """
    posable = not examples.boxed and len(examples.mean) >= 3
    require(posable or not any_pose, "model.any_pose=true needs three or more landmarks, and labels without boxes")
    poses = Superimposition.of(examples) if posable and any_pose is not False else None
    if poses is None or not (poses.is_rigid or any_pose):
        method, stages = train(examples, run)
        return method, None, stages
    require(poses.frames.isfinite().all(), "model.any_pose=true: a specimen has all its points in one place")

    samples = max(round(_SAMPLES_SHARE * settings.initial_shapes.at_least), _LEAST_SAMPLES)
    everyone = torch.arange(len(examples.boxes))
    if not any_pose and not examples.crowded and poses.is_lined_up(examples):
        method, stages = train(replace(examples, lined_up=True), run)
        return method, WholeImage(train_pose_search(examples, poses, everyone, samples, run)), stages

    folds = Folds.draw(examples, settings.folds, run.generator())
    trial = train_pose_search(examples, poses, folds.training, samples, run, "poses-validated")
    misses = _misses(trial, examples, poses, folds.validation, run)
    missed = misses[:_MOST_VALIDATED, 0, 0].isfinite()
    if not any_pose and not examples.crowded and missed.sum() > max(_MOST_MISSED * len(missed), 1):
        method, stages = train(examples, run)
        return method, None, stages

    method, stages = _train_upright(replace(examples, mirror_order=poses.twins), poses.frames, train, run, misses)
    return method, train_pose_search(examples, poses, everyone, samples, run), stages


def roaming_animals(examples: Examples) -> BodyFrames | None:
    """Their frames, if images hold several that face any way, or are from a video, where they soon may."""
    if not (examples.boxed and examples.crowded and (frames := BodyFrames.of(examples)).oriented):
        return None
    return frames if frames.turning or (examples.grouped.has_video and examples.individuals) else None


def train_on_animals(
    examples: Examples, frames: BodyFrames, train: Trainer[M], folds: int, settings: CentreSettings, run: Run
) -> tuple[M, Locator, list[Validation]]:
    """A method that sees each animal upright, behind the locator that turns it so."""
    _, locator = train_centre_locator(examples, frames, Folds.draw(examples, folds, run.generator()), settings, run)
    method, stages = _train_upright(replace(examples, mirror_order=frames.twins), frames.poses, train, run)
    return method, locator, stages


def _train_upright(
    examples: Examples, frames: Tensor, train: Trainer[M], run: Run, misses: Tensor | None = None
) -> tuple[M, list[Validation]]:
    """On the specimens redrawn in these frames. The validation results are in the photos again."""
    frames = compose(frames, draw_jitter(len(frames), -1, run.generator()))  # exact ones would flatter it
    upright = _upright(examples, frames, run)
    method, stages = train(upright, replace(run, prefix=f"{run.prefix}upright-"))
    misses = torch.full_like(stages[0].points, torch.nan) if misses is None else misses
    return method, [
        _in_the_photos(each, compose(frames, invert(box_to_image(upright.boxes))), misses) for each in stages
    ]


def _upright(examples: Examples, frames: Tensor, run: Run) -> Examples:
    """Each specimen redrawn in object units, about as sharp as it was."""
    count, sizes = len(examples.boxes), scale_of(frames)
    affordable = math.sqrt(_PICTURES_SHARE * run.memory / (4 * count))
    side = min(max(_EXTENT * float(sizes.median()), _SIDES[0]), _SIDES[1], max(affordable, CROP_STEP))
    crop, pictures = Crop(_EXTENT, CROP_STEP * math.ceil(side / CROP_STEP)), list[Tensor]()
    for image, frame in zip(examples.decoded(torch.arange(count)), frames.split(1), strict=True):
        pictures.append(rectified(image, frame, crop))
        run.observer(Progress("turning the specimens upright", len(pictures), count))
    points, boxes = crop.to_pixels(transform(invert(frames), examples.points)), rectified_box(crop).repeat(count, 1)
    units = examples.units * (crop.size / crop.extent) / sizes
    return replace(examples, images=pictures, boxes=boxes, points=points, units=units, boxed=True, crowded=False)


def _in_the_photos(stage: Validation, back: Tensor, misses: Tensor) -> Validation:
    """From the upright pictures. The other folds' errors know nothing of the search, so they go if it has missed."""
    points = misses.where(misses.isfinite(), transform(back[stage.rows], stage.points))
    errors = stage.out_of_fold_errors
    errors = None if errors is None or misses.isfinite().any() else errors * scale_of(back)[:, None]
    return replace(stage, points=points, out_of_fold_errors=errors)


def _misses(search: PoseSearch, examples: Examples, poses: Superimposition, rows: Tensor, run: Run) -> Tensor:
    """``(n, K, 2)``: where the search puts the held-out specimens that it misses, and NaN for those that it finds."""
    points = torch.full([len(rows), *poses.mean.shape], torch.nan)
    with run.computing():
        for number, image in enumerate(examples.decoded(rows[:_MOST_VALIDATED])):
            frames = search(image, search.freedom).frames[
                : int((examples.photos == examples.photos[rows[number]]).sum())
            ]
            gaps = pose_distances(poses.mean, frames.cpu(), poses.frames[rows[number], None])[:, 0]
            if gaps.min() > _FOUND:
                points[number] = search.placed(frames).cpu()[gaps.argmin()]
    return points
