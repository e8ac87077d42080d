"""What a model's ``origin`` records, so that ``lmk predict --measure`` can give units and errors."""

from typing import Any

import numpy as np

from lmk.annotations.annotations import Annotations
from lmk.io.images import image_size
from lmk.morphometry import radii
from lmk.workflows.evaluate.scoring import Scored
from lmk_runtime.measuring import measured

_TRUSTED_FROM = 5  # with this many held-out instances, a measurement's own errors count as much as the estimate
_SAME_SCALE, _SIZE_MARGIN = 1.002, 1.2


def measuring(held_out: Scored, data: Annotations) -> dict[str, Any]:
    return {"gains": _gains(held_out), "setup": _setup(data)}


def _gains(held_out: Scored) -> dict[str, float]:
    """Landmarks err together, and along edges, so a measurement's error is not just what independent ones lead to."""
    scheme, found, truth = held_out.data.scheme, held_out.final_points.numpy(), held_out.data.points.numpy()
    told, gains = measured(scheme, found, held_out.in_pixels.point_errors.numpy()), {}
    for name, true in measured(scheme, truth).items():
        gaps, expected = abs(told[name] - true), told[f"{name}_error"]
        kept = np.isfinite(gaps) & (expected > 0)
        if count := int(kept.sum()):
            ratio = float(gaps[kept].sum() / expected[kept].sum())
            gains[name] = round((count * ratio + _TRUSTED_FROM) / (count + _TRUSTED_FROM), 3)
    return gains


def _setup(data: Annotations) -> dict[str, Any] | None:
    """Only if all the images have one size and one scale, as those of a fixed camera do."""
    if data.pixel_size is None or not data.pixel_size.max() <= _SAME_SCALE * data.pixel_size.min():
        return None
    first, sizes = image_size(data.images[0]), radii(data.points)
    if any(image_size(image) != first for image in data.images):
        return None
    return {
        "pixel_size": float(f"{data.pixel_size.median():.6g}"),
        "unit": data.unit,
        "image_size": list(first),
        "radii": [round(float(sizes.min()) / _SIZE_MARGIN, 2), round(float(sizes.max()) * _SIZE_MARGIN, 2)],
    }
