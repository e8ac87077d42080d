"""Labelling photos with models. A label is kept only where several views of the face agree."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from PIL import Image
from scipy.interpolate import CubicSpline
from torch import Tensor

from lmk import Landmarker
from lmk.annotations.face_schemes import FACE68
from lmk.geometry import bounding_boxes, box_centre, box_side, boxes_around
from lmk.teachers.face_mesh_points import JAW_SHARES, to_face68
from recipes.faces.head_model import HeadModel
from recipes.faces.open_data import EVEN_JAW, OpenData
from recipes.faces.pasting import FAIRFACE, grey
from recipes.faces.work import Faces

ORDER = torch.tensor(FACE68.mirror_order())
FAIRFACE_BOX = 27, 27, 197, 197  # its photos are aligned
SURE_LOGIT = 6  # MediaPipe's, that a face is there
_AT_ONCE = 4000
_CHIN_YAWS, _CHIN_SLIDE = (0.7, 1.1), 0.75  # radians, over which it grows; and steps between the jaw's points
# Each view's shift and scale, in box sides. Every view is also seen in a mirror.
_SEARCHING = (0, 0, 0.9), (0, 0.05, 1.15), (0, 0.1, 1.35), (0, 0.18, 1.6)
_CONFIRMING = (-0.07, 0.04, 0.87), (0.07, -0.04, 1), (0, 0.03, 1.15)


def meshes(data: OpenData, photos: Sequence[Any], boxes: Sequence[Sequence[float]]) -> dict[str, Tensor]:
    """MediaPipe's two views of each boxed face, and its logit that the face is there."""
    pictures = (Image.open(photo).convert("RGB") for photo in photos)
    vertices, presence = zip(*map(data.teacher.views, pictures, boxes), strict=True)
    return {"vertices": torch.from_numpy(np.stack(vertices)), "presence": torch.tensor(presence)}


def fairface_meshes(data: OpenData) -> tuple[Tensor, Tensor]:
    parts = [
        data.work.kept(f"meshes-fairface-{start}", partial(meshes, data, some, [FAIRFACE_BOX] * len(some)))
        for start in range(0, len(data.fairface), _AT_ONCE)
        if (some := data.fairface[start : start + _AT_ONCE])
    ]
    return torch.cat([part["vertices"] for part in parts]), torch.cat([part["presence"] for part in parts])


def mesh_points(vertices: Tensor) -> tuple[Tensor, Tensor]:
    """The mean of both views' 68 points, and how far the views are apart, in box sides."""
    views = np.array(
        [
            [to_face68(x + 1j * y, z, EVEN_JAW), to_face68(u - 1j * v, w, EVEN_JAW).conj()[ORDER.numpy()]]
            for (x, y, z), (u, v, w) in vertices.mT.numpy()
        ]
    )
    plain, mirrored = torch.view_as_real(torch.tensor(views)).float().unbind(1)
    return (plain + mirrored) / 2, apart(plain, mirrored)


def with_icts_jaw(faces: Faces) -> Faces:
    """With evenly spaced points slid along the jaw, to where ICT-FaceKit has them."""
    places = 8 * np.array([*JAW_SHARES, *(2 - share for share in JAW_SHARES[-2::-1])])
    return _slid(faces, places)


def with_chin_forward(faces: Faces, head: HeadModel) -> Faces:
    """A frontal face's chin is its lowest point, which ends up under the jaw in profile. People label the front."""
    yaws, steps = head.fit(faces.points).yaws[:, None].numpy(), np.arange(17)
    slides = np.sign(yaws) * np.interp(np.abs(yaws), _CHIN_YAWS, [0, _CHIN_SLIDE])
    return _slid(faces, steps + slides * (1 - np.abs(steps - 8) / 8))


def _slid(faces: Faces, places: np.ndarray) -> Faces:
    """The jaw's points at ``(17,)`` or ``(N, 17)`` places along it, which count in points."""
    slides = torch.tensor(CubicSpline(range(17), np.eye(17))(places)).float()
    return replace(faces, points=torch.cat([slides @ faces.points[:, :17], faces.points[:, 17:]], 1))


def apart(points: Tensor, others: Tensor) -> Tensor:
    """The mean distance between two sets of ``(N, 68, 2)`` points, in box sides."""
    return (points - others).norm(dim=2).mean(1) / box_side(bounding_boxes(points))


def beyond_yaw(head: HeadModel, faces: Faces, radians: float) -> Faces:
    return faces[head.fit(faces.points).yaws.abs() > radians]


def in_fairface(photos: Sequence[Any], points: Tensor) -> Faces:
    """Points outside a crop are guesses, which nothing is to learn."""
    return Faces.of(photos, points, ((points > -4) & (points < FAIRFACE + 3)).all(2))


def viewed(model: Landmarker, photos: Sequence[Any], boxes: Tensor, searches: bool = True) -> tuple[Tensor, Tensor]:
    """The median of six views of each boxed face, and the views' mean distance from it, in box sides.

    Args:
        searches: whether the boxes are so rough that other views must first find the face.
    """
    found = []
    for rows in torch.arange(len(boxes)).split(64):
        names, some = [photos[row] for row in rows.tolist()], boxes[rows]
        decoded = {name: grey(name) for name in set(names)}
        mirrors = {name: image.flip(2) for name, image in decoded.items()}
        images = [decoded[name] for name in names], [mirrors[name] for name in names]
        if searches:
            views = _views(model, *images, some, _SEARCHING)
            distances = (views[:, None] - views).norm(dim=4).mean(3).sqrt().sum(1)
            some = bounding_boxes(views[distances.argmin(0), torch.arange(len(rows))])
        views = _views(model, *images, some, _CONFIRMING)
        middle = views.quantile(0.5, 0)
        found.append((middle, torch.stack([apart(middle, view) for view in views]).mean(0)))
    points, spreads = zip(*found, strict=True)
    return torch.cat(points), torch.cat(spreads)


def _views(
    model: Landmarker, images: list[Tensor], mirrors: list[Tensor], boxes: Tensor, views: Sequence[Sequence[float]]
) -> Tensor:
    """``(2 * views, N, 68, 2)``."""
    sides, last = box_side(boxes).clamp(min=4), torch.tensor([image.shape[2] - 1.0 for image in images])
    found = []
    for pictures, is_mirrored in (images, False), (mirrors, True):
        centres = box_centre(boxes)
        centres[:, 0] = last - centres[:, 0] if is_mirrored else centres[:, 0]
        moved = [boxes_around(centres + sides[:, None] * torch.tensor(shift), sides * scale) for *shift, scale in views]
        points = torch.stack([each.points for each in model.predict(pictures, list(torch.stack(moved, 1)))], 1)
        if is_mirrored:
            points = points[:, :, ORDER]
            points[..., 0] = last[:, None] - points[..., 0]
        found.append(points)
    return torch.cat(found)


def rarities(head: HeadModel, points: Tensor) -> Tensor:
    """Weights that favour turned and tilted heads, open mouths and shut eyes."""
    heads = head.fit(points)
    lengths = (points[:, [66, 41, 46]] - points[:, [62, 37, 44]]).norm(dim=2) / heads.scales[:, None]
    tilts = (heads.pitches - heads.pitches.median()) / 0.25
    turned = ((heads.yaws / 0.4).square() + tilts.square()).clamp(max=5)
    return 1 + turned + (lengths[:, 0] / 1.2).square().clamp(max=8) + 2 * (lengths[:, 1:].mean(1) < 0.4)


def drawn(faces: Faces, weights: Tensor, count: int, generator: torch.Generator) -> Faces:
    """Without replacement."""
    return faces[torch.multinomial(weights, min(count, int((weights > 0).sum())), generator=generator).sort().values]
