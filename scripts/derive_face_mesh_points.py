"""Print where the 68 points lie on MediaPipe's Face Mesh, for lmk/teachers/face_mesh_points.py.

The points are defined by ICT-FaceKit, a 3-D face model. Its faces are drawn from the front and the mesh is fitted to
each drawing. Each point then takes the place on its contour of the mesh that is on average nearest to it.
"""

import argparse
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))

import numpy as np
from PIL import Image, ImageDraw

from lmk.annotations.face_schemes import FACE68
from lmk.teachers.face_mesh_points import CONTOURS, along
from recipes.faces.mesh_teacher import MeshTeacher

FACES, SIZE, PIXELS_A_CM = 24, 512, 19
SKIN, LIPS, HAIR, WHITE = (225, 175, 150), (170, 85, 85), (60, 40, 30), (235, 230, 225)


def draw(vertices: np.ndarray, triangles: np.ndarray, landmarks: np.ndarray) -> tuple[Image.Image, np.ndarray]:
    """A shaded face with plain eyes, lips and brows, and its 68 points as complex numbers."""
    flat = (vertices[:, 0] - 1j * (vertices[:, 1] - 0.5)) * PIXELS_A_CM + SIZE * (0.5 + 0.5j)
    points, picture = flat[landmarks], Image.new("RGB", (SIZE, SIZE), (90, 100, 110))
    corners, pen = vertices[triangles], ImageDraw.Draw(picture)
    normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
    shades = 0.25 + 0.75 * (normals @ [0, 0.45, 0.89] / np.linalg.norm(normals, axis=1)).clip(0)

    def pairs(chain: np.ndarray) -> list[tuple[float, float]]:
        return [(each.real - 0.5, each.imag - 0.5) for each in chain]

    for eye in points[36:42], points[42:48]:  # behind the face, which has holes for them
        pen.circle(pairs([eye.mean()])[0], 1.8 * PIXELS_A_CM, WHITE)
        pen.circle(pairs([eye.mean()])[0], 0.58 * PIXELS_A_CM, HAIR)
    front = np.flatnonzero((corners[..., 2].mean(1) > 0) & (normals[:, 2] > 0))
    for row in front[corners[front, :, 2].mean(1).argsort()]:
        pen.polygon(pairs(flat[triangles[row]]), tuple(round(each * shades[row]) for each in SKIN))
    pen.polygon(pairs(points[48:60]), LIPS)
    pen.polygon(pairs(points[60:68]), HAIR)
    for brow in points[17:22], points[22:27]:  # the points follow a brow's upper edge
        pen.polygon(pairs([*brow, *(brow[::-1] + 0.6j * PIXELS_A_CM)]), HAIR)
    return picture, points


def positions(meshes: np.ndarray, points: np.ndarray) -> dict[str, list[float]]:
    """Of ``(N, 468)`` vertices and ``(N, 68)`` points. Both sides of the face count."""
    twins, found = np.array(FACE68.mirror_order()), {}
    for name, contour in CONTOURS.items():
        chains = np.concatenate([meshes[:, contour.left], meshes[:, contour.right]])
        targets = np.concatenate([points[:, contour.points], points[:, twins[contour.points]]])
        steps = np.arange(10 * len(contour.left) - 9) / 10
        places = np.stack([along(chain, steps) for chain in chains])
        found[name] = steps[np.abs(places[:, None] - targets[..., None]).mean(0).argmin(1)].tolist()
    return found


def jaw_shares(points: np.ndarray) -> list[float]:
    steps = np.abs(np.diff(np.concatenate([points[:, :9], points[:, 16:7:-1]]))).mean(0)
    return [0.0, *(steps.cumsum() / steps.sum()).round(3).tolist()]


def derive(face_model: Path, wheel: Path | None = None) -> tuple[dict[str, list[float]], list[float]]:
    model, teacher = dict(np.load(face_model)), MeshTeacher(wheel)
    weights = np.random.default_rng(0).standard_normal((FACES // 2, len(model["identity"])))
    changes = np.tensordot(weights, model["identity"], 1)
    faces = model["mean"] + np.concatenate([changes, -changes])  # in pairs, so that their mean is the model's
    pictures, points = zip(*(draw(face, model["triangles"], model["landmarks"]) for face in faces), strict=True)
    return positions(np.stack([teacher.mesh(picture) for picture in pictures]), np.stack(points)), jaw_shares(
        np.stack(points)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "face_model", type=Path, help="ICT-FaceKit as an .npz file of mean (cm), identity, triangles and landmarks"
    )
    parser.add_argument("--wheel", type=Path, help="MediaPipe's (default: download it)")
    print("POSITIONS = {}\nJAW_SHARES = {}".format(*derive(**vars(parser.parse_args()))))
