"""Wavefront OBJ: each face of ``face478`` as a surface, in an object that is named after its photo."""

from collections.abc import Iterable
from typing import TextIO

from lmk.annotations.formats.instances import Header, Instances
from lmk.errors import require
from lmk_runtime.meshes import POINTS, obj_lines


def write(images: Iterable[Instances], header: Header, file: TextIO) -> None:
    cure = "predict with --model face478, or choose another format"
    require(header.depths and len(header.scheme) == POINTS, f"an .obj file holds 3-D faces of 478 points; {cure}")
    faces = (
        (each.stem(row), each.points[row], each.depths[row])
        for each in images
        if each.depths is not None
        for row in range(len(each.points))
    )
    file.writelines(obj_lines(faces))
