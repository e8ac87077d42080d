"""Pictures of known expressions: a photo of a face at rest is laid on ICT-FaceKit's head, which then acts and turns."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from scipy.interpolate import RBFInterpolator
from torch import Tensor
from torch.nn import functional

from lmk_runtime.expressions import BLENDSHAPES
from recipes.faces.acting import expressions
from recipes.faces.head_model import HeadModel, rotation
from recipes.faces.work import Faces

SIZE, _CENTIMETRE = 176, 8.0  # pixels across a picture, and to a centimetre in it
FULL_GAZE = math.radians(30)  # how far an eye has turned at a coefficient of 1
_EYEBALL, _IRIS = 1.25, 0.59  # radii in centimetres
_SKIN, _EYE, _MOUTH = 0, 1, 3  # what a triangle shows; the second eye is 2
_EYES, _INNER_LIPS = (slice(36, 42), slice(42, 48)), ([61, 62, 63], [67, 66, 65])
_LIGHT = torch.tensor([0, -0.75, -0.65])
_MIDDLE = torch.tensor([0, -0.5, 3.0])  # of the head, which stays in the middle of the picture


class Puppets:
    def __init__(self, head: HeadModel, file: Path) -> None:
        self._head = head
        with np.load(file) as face:
            shapes = torch.tensor(face["expression"]).float() * torch.tensor([1, -1, -1])
            names = [name.replace("_L", "Left").replace("_R", "Right") for name in face["expression_names"]]
        # ICT-FaceKit splits two of ARKit's shapes into halves, and has no tongue.
        parts = [[name in (wanted, f"{wanted}Left", f"{wanted}Right") for name in names] for wanted in BLENDSHAPES]
        self._shapes = torch.tensordot(torch.tensor(parts).float(), shapes, 1)
        self._shades = torch.stack([self._lit(head.mean + shape) - self._lit(head.mean) for shape in self._shapes])
        landmarks = head.mean[head.landmarks, :2].numpy()
        self._spread = torch.tensor(RBFInterpolator(landmarks, np.eye(68), smoothing=0.01)(head.mean[:, :2])).float()
        self._triangles, self._kinds, self._rims = _with_holes_closed(head)

    def acted(self, faces: Faces, generator: torch.Generator) -> Iterator[tuple[Image.Image, Tensor, Tensor]]:
        """For each of these frontal faces at rest: a picture, its ``(52,)`` coefficients, and ``(70, 2)`` points.

        Those are the 68, with the far jaw on the outline, and the centres of the irises from left to right.
        """
        head, count = self._head, len(faces)
        poses = torch.randn(count, 3, generator=generator).clamp(-2.3, 2.3) * torch.tensor([0.2, 0.38, 0.1])
        at_camera = torch.stack([poses[:, 1], -poses[:, 0]], 1) / FULL_GAZE
        wander, heed = torch.randn(count, 2, generator=generator), torch.rand(count, 2, generator=generator)
        gazes = (at_camera * (heed[:, :1] < 0.4) + wander * torch.tensor([0.55, 0.4]) * heed[:, 1:]).clamp(-1, 1)
        values, fitted = expressions(gazes, generator), head.fit(faces.points)
        for row, turn in enumerate(rotation(poses)):
            view = fitted.rotations[row, :2] * fitted.scales[row], fitted.shifts[row]
            rest = self._likeness(faces.points[row], *view, generator)
            photo = torch.tensor(np.asarray(Image.open(faces.images[row]).convert("RGB"))).permute(2, 0, 1).float()
            texture = (rest @ view[0].T + view[1]) * 2 / (torch.tensor(photo.shape[:0:-1]) - 1) - 1
            picture, points = self._drawn(photo, texture, rest, values[row], gazes[row], turn, generator)
            yield picture, values[row], points

    def _likeness(self, points: Tensor, projection: Tensor, shift: Tensor, generator: torch.Generator) -> Tensor:
        """``(V, 3)``: a head of random depths, whose 68 points lie on the photo's, and whose lips meet."""
        head = self._head
        shape = head.mean.clone()
        shape[:, 2] += 0.6 * torch.randn(len(head.identity), generator=generator) @ head.identity[..., 2]
        gaps = points - shape[head.landmarks] @ projection.T - shift
        upper, lower = _INNER_LIPS
        gaps[upper] = gaps[lower] = (gaps[upper] + gaps[lower]) / 2
        return shape + self._spread @ (gaps @ torch.linalg.pinv(projection).T)

    def _weights(self, rest: Tensor, values: Tensor) -> Tensor:
        """Of the shapes. Lids move as far as this eye is open, and no further once it is shut."""
        weights, landmarks = values.clone(), self._head.landmarks
        for side, eye in zip(("Right", "Left"), _EYES, strict=True):
            own, usual = (_opening(each[landmarks[eye]]) for each in (rest, self._head.mean))
            blink = BLENDSHAPES.index(f"eyeBlink{side}")
            for name, share in ("LookDown", 0.6), ("LookUp", 0.7), ("Squint", 1), ("Wide", 1):
                weights[BLENDSHAPES.index(f"eye{name}{side}")] *= share * (1 - values[blink]) * own / usual
            weights[blink] *= 1.08 * own / usual
        return weights

    def _drawn(
        self,
        photo: Tensor,
        texture: Tensor,
        rest: Tensor,
        values: Tensor,
        gaze: Tensor,
        turn: Tensor,
        generator: torch.Generator,
    ) -> tuple[Image.Image, Tensor]:
        def seen(places: Tensor) -> Tensor:
            return (places - _MIDDLE) @ turn.T * _CENTIMETRE + (SIZE - 1) / 2

        landmarks, weights = self._head.landmarks, self._weights(rest, values)
        used = weights.nonzero()[:, 0]
        shape = rest + torch.tensordot(weights[used], self._shapes[used], 1)
        relief, white, iris, teeth, bite, dark = torch.rand(6, generator=generator).tolist()
        shades = (1 + (0.3 + 0.6 * relief) * weights[used] @ self._shades[used]).clamp(0.3, 1.6)
        vertices = torch.cat([seen(shape), texture, shades[:, None], shape[:, :2], torch.zeros(len(shape), 1)], 1)
        hubs = torch.stack([vertices[rim].mean(0) for rim in self._rims])
        hubs[:, -1] = 1
        pixels, triangles, mixed = _rasterised(torch.cat([vertices, hubs]), self._triangles)
        kinds, inward = self._kinds[triangles], mixed[:, -1:]

        colours = _sampled(photo, mixed[:, 3:5]) * mixed[:, 5:6]
        skin = _sampled(photo, texture[landmarks[[28, 29, 30, 31, 35]]]).mean(0)
        bright = (0.35 * skin + 0.65 * skin.max() + 25) * (0.65 + 0.5 * white)
        ahead = functional.normalize(torch.cat([(gaze * FULL_GAZE).tan(), -torch.ones(1)]), dim=0)
        facing, yaw = turn @ ahead, turn[2, 0].atan2(turn[2, 2])
        points = [*seen(shape[landmarks] + self._head.marching(yaw[None])[0])]
        for number, eye in enumerate(_EYES):
            rows, lids = (kinds == _EYE + number).nonzero()[:, 0], rest[landmarks[eye]]
            centre = seen(lids[[1, 2, 4, 5]].mean(0) + torch.tensor([0, -0.08, _EYEBALL]) + _EYEBALL * ahead)
            points.append(centre)
            offsets = (mixed[rows, :2] - centre[:2]) / _CENTIMETRE
            radii = (offsets.square().sum(1) + (offsets @ facing[:2] / facing[2].abs().clamp(min=0.3)).square()).sqrt()
            share = 0.1 + 0.35 * iris**3 * (radii > 0.2)
            share = share.lerp(torch.ones(1), ((radii - _IRIS) * _CENTIMETRE + 0.5).clamp(0, 1))
            colours[rows] = bright * share[:, None] * (0.4 + inward[rows]).clamp(max=0.9)

        rows = (kinds == _MOUTH).nonzero()[:, 0]
        x, y = (mixed[rows, 6:8] - rest[landmarks[62], :2]).T
        upper = 0.15 + 0.35 * bite - 0.04 * x.square()
        lower = upper + 3.1 * values[BLENDSHAPES.index("jawOpen")]
        is_tooth = ((y < upper) & (y > upper - 1.1)) + 0.6 * ((y > lower) & (y < lower + 0.8))
        enamel = (is_tooth * (0.7 + 0.4 * teeth) * (1 - (x / 3.6).square()).clamp(min=0))[:, None] * bright
        colours[rows] = enamel.maximum(skin * torch.tensor([1, 0.6, 0.6]) * (0.1 + 0.35 * dark))

        blotches = _sampled(photo, torch.rand(25, 2, generator=generator) * 2 - 1).T.reshape(1, 3, 5, 5)
        picture = functional.interpolate(blotches, SIZE, mode="bilinear")[0].flatten(1).T.contiguous()
        picture[pixels] = colours
        return Image.fromarray(picture.clamp(0, 255).byte().view(SIZE, SIZE, 3).numpy()), torch.stack(points)[:, :2]

    def _lit(self, vertices: Tensor) -> Tensor:
        """``(V,)``: how squarely each vertex faces a lamp above the camera."""
        triangles = self._head.triangles
        a, b, c = vertices[triangles].unbind(1)
        faces = torch.linalg.cross(b - a, c - a).repeat_interleave(3, 0)
        return (
            functional.normalize(torch.zeros_like(vertices).index_add_(0, triangles.flatten(), faces), dim=1) @ _LIGHT
        )


def _opening(eye: Tensor) -> Tensor:
    return (eye[[4, 5], 1] - eye[[2, 1], 1]).mean()


def _with_holes_closed(head: HeadModel) -> tuple[Tensor, Tensor, list[Tensor]]:
    """The triangles, with a fan about a new vertex in each eye and the mouth; what each shows; and the rims."""
    edges = torch.stack([head.triangles, head.triangles.roll(-1, 1)], 2).flatten(0, 1)
    _, which, counts = (edges.amin(1) * len(head.mean) + edges.amax(1)).unique(return_inverse=True, return_counts=True)
    edges, triangles, kinds, rims = edges[counts[which] == 1], [head.triangles], [_SKIN] * len(head.triangles), []
    for number, around in enumerate([*_EYES, slice(60, 68)]):
        is_near = torch.cdist(head.mean[edges[:, 0]], head.mean[head.landmarks[around]]).amin(1) < 1.6
        triangles.append(functional.pad(edges[is_near].flip(1), [0, 1], value=len(head.mean) + number))
        kinds += [_EYE + number] * int(is_near.sum())
        rims.append(edges[is_near, 0])
    return torch.cat(triangles), torch.tensor(kinds), rims


def _rasterised(vertices: Tensor, triangles: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The pixels that are covered, each one's nearest triangle, and there the mix of its vertices' rows.

    Args:
        vertices: ``(V, C)``, which begin with x, y and the depth.
    """
    corners = triangles.T.contiguous()
    x, y, z = (vertices[:, axis].contiguous().take(corners) for axis in range(3))
    areas = (x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0])
    left, top = (each.amin(0).ceil().clamp(min=0) for each in (x, y))
    width, height = (
        (each.amax(0).floor().clamp(max=SIZE - 1) - low + 1).clamp(min=0) for each, low in ((x, left), (y, top))
    )
    counts = (width * height * (areas < -1e-6)).long()
    owners = torch.repeat_interleave(counts)
    within, width = (torch.arange(len(owners)) - (counts.cumsum(0) - counts)[owners]).float(), width[owners]
    down = (within / width).floor()
    u, v = left[owners] + within - down * width, top[owners] + down
    x, y = x.index_select(1, owners) - u, y.index_select(1, owners) - v
    shares = (x.roll(-1, 0) * y.roll(1, 0) - x.roll(1, 0) * y.roll(-1, 0)) / areas[owners]
    depths = (shares * z.index_select(1, owners)).sum(0).masked_fill_(shares.amin(0) < -1e-4, math.inf)
    pixels = (v * SIZE + u).long()
    nearest = torch.full([SIZE * SIZE], 1e9).scatter_reduce_(0, pixels, depths, "amin")
    won = (depths == nearest[pixels]).nonzero()[:, 0]
    owners = owners[won]
    mixed = functional.embedding_bag(triangles[owners], vertices, mode="sum", per_sample_weights=shares.T[won])
    return pixels[won], owners, mixed


def _sampled(photo: Tensor, places: Tensor) -> Tensor:
    """``(P, 3)`` colours, at places from -1 to 1."""
    return functional.grid_sample(photo[None], places[None, None], padding_mode="border", align_corners=True)[0, :, 0].T
