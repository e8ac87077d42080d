"""The errors that a model can be expected to make on new images, as its ``origin`` records them."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.geometry import box_side, box_to_image, transform
from lmk.io.images import ImageLike
from lmk.metrics import LOCATOR, WHOLE_IMAGE, is_fraction
from lmk.pipeline.landmarker import Landmarker
from lmk.training.examples import Examples
from lmk.workflows.evaluate.scoring import Scored, normaliser_for
from lmk.workflows.predict.novelty import relative_errors
from lmk.workflows.train.interval import mean_error_interval, most_missed
from lmk_runtime.images import is_path

_POOR, _POOR_BY_DISTANCE = 0.02, 0.08  # of the specimen's size; of a scheme's own distance, such as between the eyes
_FEW, _SAMPLED = 100, 12  # instances
_FRAME = re.compile(r"(\bimg|frame_?)\d+\.\w+$")  # a camera writes IMG_0001
_UNLIKE, _BEYOND_NEARLY_ALL = 2, 1.25  # factors on the expected errors of training instances


def expectation(
    held_out: Scored,
    located: Scored,
    rows: Tensor,
    data: Annotations,
    out_of_fold_errors: Tensor | None,
    examples: Examples,
    model: str,
) -> dict[str, Any]:
    """In the labels' own unit of length, or else in pixels.

    Args:
        located: the same ``rows`` of the data, as the model finds them by itself. Towards the interval's upper end, a
            point that it misses counts with the mean shape's error.
        out_of_fold_errors: ``(N, K)`` in pixels, on all the training data. They take the place of the held-out ones.
    """
    name = held_out.normaliser.name
    measured = not is_fraction(name) and name != "pixels"
    result = held_out.result if measured else held_out.in_pixels
    if out_of_fold_errors is not None:
        lengths = normaliser_for(data, data.scheme, name if measured else "pixels", None).lengths
        result = replace(result, errors=out_of_fold_errors / lengths[:, None])
    pixels = held_out.in_pixels.mean_error if out_of_fold_errors is None else float(out_of_fold_errors.nanmean())
    guesses = transform(box_to_image(examples.boxes[rows]), examples.mean[None])
    unplaced = (guesses - examples.points[rows]).norm(dim=2) / (held_out.normaliser.lengths[:, None] if measured else 1)
    with_misses, own = result.errors.clone(), slice(None) if out_of_fold_errors is None else rows
    with_misses[own] = unplaced.where(located.result.errors.isinf(), with_misses[own])
    (low, high), (_, higher) = (
        mean_error_interval(each, len(data), examples.grouped.has_video or _are_frames(data))
        for each in (result.image_errors, with_misses.nanmean(1))
    )
    errors, finds = map(_rounded, result.point_errors.tolist()), located.boxes in (LOCATOR, WHOLE_IMAGE)
    return {
        "unit": result.normaliser if measured else "px",
        "mean_error": _rounded(result.mean_error),
        "interval": [_rounded(low), _rounded(max(higher, high))],
        "missed": located.result.missed,
        "most_missed": _rounded(most_missed(located.result.missed, located.result.count)) if finds else None,
        "landmarks": dict(zip(held_out.data.scheme.names, errors, strict=True)),
        "count": result.count,
        "cross_validated": out_of_fold_errors is not None,
        "stretch_of_time": examples.grouped.has_video,
    } | ({"advice": _advice(examples)} if model == "linear" and _is_poor(pixels, data, examples) else {})


def familiar(model: Landmarker, data: Annotations) -> dict[str, Any] | None:
    """The most that the model expects to err on images like these, in an instance's sizes. None if it cannot tell."""
    some = data[:: math.ceil(len(data) / _SAMPLED)]
    found = model.predict(some.images, some.boxes, threshold=0, max_count=1)
    points, told = torch.cat([x.points for x in found]), torch.cat([x.expected_errors for x in found])
    errors = relative_errors(points.numpy(force=True), told.numpy(force=True))
    if not len(errors := errors[np.isfinite(errors)]):
        return None
    most = max(_UNLIKE * np.median(errors), _BEYOND_NEARLY_ALL * np.quantile(errors, 0.9))
    return {"most_error": _rounded(float(most)), "whole_images": data.boxes is None}


def named_as_frames(images: Sequence[ImageLike]) -> bool:
    """Frames that were picked far apart make no sequence, but their names, as labelling tools give them, still tell."""
    return 2 * sum(bool(is_path(image) and _FRAME.search(str(image))) for image in images) > len(images)


def _are_frames(data: Annotations) -> bool:
    return named_as_frames(data.images) or 2 * sum(bool(each.video_frame) for each in data.details) > len(data)


def _is_poor(error: float, data: Annotations, examples: Examples) -> bool:
    """Of a mean error in pixels."""
    if data.scheme.distances:
        return error > _POOR_BY_DISTANCE * float(examples.units.median())
    spans = (examples.points.amax(1) - examples.points.amin(1)).amax(1)
    return error > _POOR * float((spans if examples.aligns else box_side(examples.boxes)).median())


def _advice(examples: Examples) -> str:
    """For when the default model does badly."""
    model = "model=unet, which does better on animals and wherever limbs move"
    if not (examples.crowded or examples.grouped.has_video):
        model += ", model=deep, which does better where specimens differ much"
    elif examples.boxed and len(examples.boxes) >= 3 * _FEW:
        model += ", model=fast"
    more = ", label more images" * (len(examples.boxes) < _FEW)
    return (
        f"That error is large for specimens of this size. Try {model}, or model=auto, which compares the models. "
        f"Also look for mistakes with lmk check{more}, and see the worst images among the run's pictures."
    )


def _rounded(error: float) -> float | None:
    """None for a landmark that no held-out instance has. JSON has no NaN."""
    return float(f"{error:.3g}") if math.isfinite(error) else None
