"""The 478 points of a face as a surface: its triangles, and Wavefront OBJ files of it."""

import ctypes
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from lmk_runtime import core
from lmk_runtime.boxes import as_array
from lmk_runtime.errors import LmkError, require

POINTS = 478


def face_triangles() -> np.ndarray:
    """``(852, 3)`` indices into the 478 points, anticlockwise from the front. The eyes and the mouth are holes."""
    count = ctypes.c_size_t()
    start = core.library().lmk_face_triangles(ctypes.byref(count))
    return np.frombuffer(ctypes.string_at(start, 6 * count.value), np.uint16).reshape(-1, 3).astype(np.int64)


def write_obj(points: Any, depths: Any, path: str | os.PathLike[str]) -> None:
    """Save faces as a Wavefront OBJ file, each as an object of 478 vertices in the points' order.

    The unit is a pixel. As 3-D programs expect, y points up and z toward the camera, so a vertex is (x, -y, -depth).

    Args:
        points: ``(n, 478, 2)``, or ``(478, 2)`` for one face.
        depths: ``(n, 478)`` or ``(478,)``.
    """
    flat, deep = checked_meshes(points, depths, "write_obj")
    flat, deep = flat.reshape(-1, POINTS, 2), deep.reshape(-1, POINTS)
    text = "".join(obj_lines((f"face_{row + 1}", flat[row], deep[row]) for row in range(len(flat))))
    try:
        Path(path).expanduser().write_text(text, "utf-8")
    except OSError as error:
        raise LmkError(f"{path}: cannot write it ({error.strerror})") from error


def obj_lines(faces: Iterable[tuple[str, np.ndarray, np.ndarray]]) -> Iterator[str]:
    """Of each face's name, points and depths."""
    yield "# Faces that a model of lmk placed, in pixels, with y up and z toward the camera\n"
    triangles, uses = face_triangles(), Counter[str]()
    for number, (name, points, depths) in enumerate(faces):
        vertices = np.column_stack([points, depths]) * [1, -1, -1]
        require(np.isfinite(vertices).all(), f"{name} has a missing point, which an OBJ file cannot hold")
        name = re.sub(r"[\s#\\]", "_", name)  # these would end the name, or join the next line to it
        uses[name] += 1
        yield f"o {name}{f'.{uses[name]}' * (uses[name] > 1)}\n"  # readers merge objects of one name
        yield from (f"v {x:.3f} {y:.3f} {z:.3f}\n" for x, y, z in vertices.tolist())
        yield from (f"f {a} {b} {c}\n" for a, b, c in (triangles + number * POINTS + 1).tolist())


def checked_meshes(points: Any, depths: Any, call: str) -> tuple[np.ndarray, np.ndarray]:
    require(depths is not None, f"{call} needs depths, which a 2-D model lacks; predict with face478")
    flat, deep = as_array(points, "points"), as_array(depths, "depths")
    if flat.shape == deep.shape == (0,):
        return flat.reshape(0, POINTS, 2), deep.reshape(0, POINTS)
    require(flat.shape[-2:] == (POINTS, 2), f"{call} takes face478's points as (n, 478, 2), not {flat.shape}")
    require(deep.shape == flat.shape[:-1], f"depths has the shape {flat.shape[:-1]} for these points, not {deep.shape}")
    return flat, deep
