"""MediaPipe's face detector (BlazeFace) and its Face Mesh, run by LiteRT.

Here a point is a complex number, x + iy, that counts from the image's edge as Pillow and the networks do.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from lmk.annotations.face_schemes import FACE68
from lmk.errors import require
from lmk.geometry import bounding_boxes, nms
from lmk.teachers.face_mesh_points import JAW_SHARES, OUTER_EYE_CORNERS, to_face68
from lmk.teachers.mediapipe_files import read_networks

TERMS = (
    "Model-labelled by MediaPipe's face detector and Face Mesh (Google, Apache-2.0), in the 68 points of ICT-FaceKit "
    "(USC Institute for Creative Technologies, MIT)."
)

# These are MediaPipe's own settings.
_SIZE = 192  # of both networks' input
_STRIDE = 4  # of the detector's anchors
MARGIN = 1.5  # the side of the mesh network's crop, in sides of the face
_SAME_FACE = 0.3  # boxes that overlap by more hold one

_LEAST_SCORE = 0.5
_TILED_FROM = 640  # pixels of the longer side; a smaller photo's tiles would show only faces too small to learn from
_SMALLEST = 32  # pixels: the side of a face worth learning from
_MOST_DISAGREEMENT = 0.04  # between a face's points and its mirror image's, in sides of the face
_MOST_OUTSIDE = 0.25  # the share of a face's points that may lie outside the photo


class Square(NamedTuple):
    centre: complex
    across: complex  # from its left edge to its right


class FaceMeshTeacher:
    def __init__(self, wheel: Path | None = None, jaw_shares: Sequence[float] = JAW_SHARES) -> None:
        require(find_spec("ai_edge_litert"), 'MediaPipe as a teacher needs an extra; run pip install ".[mediapipe]"')
        self._jaw_shares = jaw_shares
        self._detector, self._mesh = map(network_of, read_networks(wheel)[:2])

    def __call__(self, picture: Image.Image) -> tuple[Tensor, Tensor, int]:
        """The ``(n, 68, 2)`` points of an RGB picture's faces, their boxes, and how many other faces were left out."""
        reduced = cache(picture.reduce)
        faces = [self._label(reduced, square) for square in self._detect(reduced)]
        found = [face for face in faces if face is not None]
        points = torch.view_as_real(torch.tensor(np.reshape([each for each, _ in found], (-1, 68)), dtype=torch.cfloat))
        points, disagreement = points - 0.5, torch.tensor([gap for _, gap in found])
        boxes = bounding_boxes(points)
        sides = (boxes[:, 2:] - boxes[:, :2]).amax(1)
        outside = ((points < -0.5) | (points > torch.tensor(picture.size) - 0.5)).any(2).float().mean(1)
        sound = (sides >= _SMALLEST) & (disagreement <= _MOST_DISAGREEMENT * sides) & (outside <= _MOST_OUTSIDE)
        distinct = nms(boxes, -disagreement / sides, _SAME_FACE)
        kept = distinct[sound[distinct]]
        return points[kept], boxes[kept], len(distinct) - len(kept)

    def _detect(self, reduced: Callable[[int], Image.Image]) -> list[Square]:
        """The squares in which to fit a mesh."""
        cells = (np.arange(_SIZE // _STRIDE) + 0.5) * _STRIDE
        anchors, parts = (cells + 1j * cells[:, None]).ravel(), []
        for window in _windows(*reduced(1).size):
            offsets, logits = map(np.ravel, self._detector(_crop(reduced, window) / 127.5 - 1))
            rows = np.flatnonzero(logits >= np.log(_LEAST_SCORE / (1 - _LEAST_SCORE)))
            centre, size, left_eye, right_eye = offsets.view(np.complex64).reshape(len(anchors), -1)[rows, :4].T
            side = np.maximum(size.real, size.imag) * window.across.real / _SIZE
            parts.append([_to_image(anchors[rows] + centre, window), side, right_eye - left_eye, logits[rows]])
        centres, sides, eyes, logits = map(np.concatenate, zip(*parts, strict=True))
        corners = centres[:, None] + sides[:, None] * np.array([-1 - 1j, 1 + 1j]) / 2
        kept = nms(torch.view_as_real(torch.tensor(corners)).flatten(1).float(), torch.tensor(logits), _SAME_FACE)
        return [Square(centres[row], MARGIN * sides[row] * np.exp(1j * np.angle(eyes[row]))) for row in kept.tolist()]

    def _label(self, reduced: Callable[[int], Image.Image], square: Square) -> tuple[np.ndarray, float] | None:
        """A face's 68 points and how far its two views disagree, unless the mesh network sees no face.

        The second fit is framed by the first, as when MediaPipe tracks, and is averaged with the mirror image's.
        """
        square = square_around(self._vertices(reduced, square)[0])
        views = [self._vertices(reduced, square, mirror) for mirror in (False, True)]
        if min(presence for _, _, presence in views) < 0:
            return None
        (vertices, depths, _), (reflected, reflected_depths, _) = views
        plain = to_face68(vertices, depths, self._jaw_shares)
        other = to_face68(reflected.conj(), reflected_depths, self._jaw_shares).conj()[FACE68.mirror_order()]
        return (plain + other) / 2, float(np.abs(plain - other).mean())

    def _vertices(
        self, reduced: Callable[[int], Image.Image], square: Square, mirror: bool = False
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """The ``(468,)`` vertices, their depths in pixels, and the logit that a face is there."""
        crop = _crop(reduced, square)
        values, presence = self._mesh((crop[:, ::-1] if mirror else crop) / 255)
        x, y, z = values.reshape(-1, 3).T
        vertices = _to_image((_SIZE - x if mirror else x) + 1j * y, square)
        return vertices, z * abs(square.across) / _SIZE, presence.item()


def _windows(width: int, height: int) -> Iterator[Square]:
    """The detector misses a face that fills its 192 pixels, or has few of them, so it looks at several scales."""
    side = max(width, height)
    yield from (Square(complex(width, height) / 2, side * zoom) for zoom in (1, 2))
    if side >= _TILED_FROM:
        tile = side / 2.5
        along = (
            np.linspace(tile / 2, each - tile / 2, int(np.ceil(1.5 * each / tile - 0.5))) for each in (width, height)
        )
        yield from (Square(complex(x, y), tile) for x, y in product(*along))


def square_around(vertices: np.ndarray) -> Square:
    left, right = vertices[list(OUTER_EYE_CORNERS)]
    rotation = np.exp(1j * np.angle(right - left))
    upright = vertices / rotation
    low, high = (complex(end(upright.real), end(upright.imag)) for end in (np.min, np.max))
    return Square((low + high) / 2 * rotation, MARGIN * max((high - low).real, (high - low).imag, 1) * rotation)


def _to_image(points: np.ndarray, square: Square) -> np.ndarray:
    return square.centre + (points / _SIZE - (0.5 + 0.5j)) * square.across


def _crop(reduced: Callable[[int], Image.Image], square: Square) -> np.ndarray:
    """Pillow's ``transform`` would alias a large photo, so that is averaged down first."""
    factor = max(round(abs(square.across) / _SIZE), 1)
    step, corner = square.across / _SIZE / factor, _to_image(np.array(0), square) / factor
    matrix = step.real, -step.imag, corner.real, step.imag, step.real, corner.imag
    crop = reduced(factor).transform((_SIZE, _SIZE), Image.Transform.AFFINE, matrix, Image.Resampling.BILINEAR)
    return np.asarray(crop, np.float32)


def network_of(content: bytes) -> Callable[..., list[np.ndarray]]:
    """As a function of arrays. Its inputs have no axis for the batch, and its outputs have one."""
    from ai_edge_litert.interpreter import Interpreter

    network = Interpreter(model_content=content, num_threads=torch.get_num_threads())
    network.allocate_tensors()
    ways_in, ways_out = network.get_input_details(), network.get_output_details()

    def run(*inputs: np.ndarray) -> list[np.ndarray]:
        for way, values in zip(ways_in, inputs, strict=True):
            network.set_tensor(way["index"], values[None])
        network.invoke()
        return [network.get_tensor(way["index"]) for way in ways_out]

    return run
