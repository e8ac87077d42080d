"""Crops in which the landmarks lie where a template has them. The templates themselves are in the core."""

from numbers import Integral
from typing import Any

import numpy as np

from lmk_runtime import core
from lmk_runtime.boxes import as_array
from lmk_runtime.errors import require
from lmk_runtime.images import ImageLike, to_array
from lmk_runtime.results import Aligned

MAX_SIZE = 4096

_ARCFACE, _DLIB, _OWN = range(3)


def align(image: ImageLike, points: Any, size: int = 112, *, template: Any = "arcface") -> Aligned[np.ndarray]:
    """Turn, scale and cut each instance so that its points fit the template best. Outside the image is black.

    Args:
        points: ``(n, K, 2)`` or ``(K, 2)``.
        template: ``arcface``, ``dlib``, or ``(K, 2)`` places in the crop, NaN for the points to ignore. For faces,
            ``(5, 2)`` places are the eyes' centres, the nose tip and the mouth corners.
    """
    require(isinstance(size, Integral) and 1 <= size <= MAX_SIZE, f"{size=}: give from 1 to {MAX_SIZE} pixels")
    (described, pixels), shapes, size = core.view(to_array(image)), as_array(points, "points"), int(size)
    require(shapes.ndim in (2, 3) and shapes.shape[-1] == 2, f"points are (n, K, 2), not {shapes.shape}")
    shapes = shapes if shapes.ndim == 3 else shapes[None]
    chosen = _template(template, shapes.shape[1])
    crops = np.empty((len(shapes), size, size, pixels.shape[2]), pixels.dtype)
    maps, error = np.empty((len(shapes), 2, 3), np.float32), core.ErrorBuffer()
    for row, shape in enumerate(shapes):
        outputs = core.address(crops[row]), core.address(maps[row])
        if status := core.library().lmk_align(described, shape.tobytes(), len(shape), *chosen, size, *outputs, error):
            raise core.failure(status, error, f"instance {row}")
    with np.errstate(invalid="ignore"):  # points that the template ignores may be infinite
        moved = shapes @ maps[:, :, :2].transpose(0, 2, 1) + maps[:, None, :, 2]
    return Aligned(np.ascontiguousarray(crops.transpose(0, 3, 1, 2)), maps, moved)


def _template(template: Any, count: int) -> tuple[int, bytes | None, int]:
    """Its kind, its places and their number, for instances of ``count`` points."""
    if not isinstance(template, str):
        places = as_array(template, "template")
        fits = places.shape == (count, 2) or (places.shape == (5, 2) and count in (9, 68, 478))
        require(fits, f"a template is {(count, 2)}, not {places.shape}")
        return _OWN, places.tobytes(), len(places)
    if template == "dlib":
        require(count in (478, 68), f"template='dlib' needs 478 or 68 points, not {count}")
        return _DLIB, None, 0
    require(template == "arcface", f"template={template!r}: give 'arcface', 'dlib', or (K, 2) places in the crop")
    require(count in (478, 68, 9, 5), f"a face has 478, 68, 9 or 5 points, not {count}; give your own template")
    return _ARCFACE, None, 0
