"""MediaPipe's meshes as 3-D heads. Turned, they show what it cannot label: profiles, and which vertices are hidden."""

import math
from dataclasses import dataclass
from functools import cached_property

import torch
from scipy.interpolate import RBFInterpolator
from scipy.ndimage import distance_transform_edt
from scipy.spatial import Delaunay
from torch import Tensor
from torch.nn import functional

from lmk_runtime.faces import face68_of_478
from recipes.faces.head_model import HeadModel, rotation
from recipes.faces.mesh_labels import IRISES

_FRONTAL, _DEPTH_VARIETY, _STIFFNESS = 0.25, 0.8, 1.0  # radians of yaw; deviations; centimetres
_STEP, _MOST_YAW, _MOST_PITCH = 5, 110, 60  # degrees, of the poses in which the mean mesh is looked at
_BEHIND = 0.4  # centimetres, by which a vertex must lie behind the surface to be hidden
_SOFTNESS, _SUREST = 4, 8  # degrees to a unit of the logit, and its limit


def rotations_of(yaws: Tensor, pitches: Tensor) -> Tensor:
    """With the angles of ``Heads``."""
    return rotation(-yaws[:, None] * torch.eye(3)[1]) @ rotation(-pitches[:, None] * torch.eye(3)[0])


@dataclass(frozen=True)
class PosedMeshes:
    """``(N, 478, 3)`` vertices, each in its photo's pixels."""

    head: HeadModel
    vertices: Tensor

    def poses(self, vertices: Tensor) -> tuple[Tensor, Tensor]:
        """The rotations from ICT-FaceKit's head, by Kabsch's method, and the meshes in its frame."""
        target = self.head.mean[self.head.landmarks]
        centres = (points := _face68(vertices)).mean(1, keepdim=True)
        left, lengths, right = torch.linalg.svd((points - centres).mT @ target)
        scales = lengths.sum(1) / target.square().sum()
        return left @ right, (vertices - centres) @ (left @ right) / scales[:, None, None]

    @cached_property
    def frontal(self) -> Tensor:
        """Those that face the camera, in the head's frame. MediaPipe bends the others, and turns them too little."""
        rotations, vertices = self.poses(self.vertices)
        return vertices[rotations[:, 2, 0].abs() < _FRONTAL]

    @cached_property
    def mean(self) -> Tensor:
        return self.frontal.mean(0)

    def turned(self, yaws: Tensor, pitches: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """Random ones, and their control points, whose far jaw stays on the outline as in face68-open's labels.

        A frontal photo tells little of depth, and its perspective narrows the jaw. So each mesh is bent to the width of
        ICT-FaceKit's head, and to the depths of one of its identities.
        """
        head, count = self.head, len(yaws)
        gaps = (head.mean[head.landmarks] - _face68(self.mean)).repeat(count, 1, 1) * torch.tensor([1, 0, 1])
        identities = _DEPTH_VARIETY * torch.randn(count, len(head.identity), generator=generator)
        gaps[..., 2] += identities @ head.identity[:, head.landmarks, 2]
        vertices = self.frontal[torch.randint(len(self.frontal), [count], generator=generator)] + self._spread @ gaps
        rotations, points = rotations_of(yaws, pitches).mT, _face68(vertices) + head.marching(yaws)
        return vertices @ rotations, (torch.cat([points, vertices[:, IRISES]], 1) @ rotations)[..., :2]

    @cached_property
    def _spread(self) -> Tensor:
        """``(478, 68)``: how far each vertex follows each of the 68 points."""
        spline = RBFInterpolator(_face68(self.mean), torch.eye(68), kernel="linear", smoothing=_STIFFNESS)
        return torch.tensor(spline(self.mean)).float()

    def in_sight(self, vertices: Tensor) -> Tensor:
        """``(n, 478)`` logits, which grow with the turn that it would take to hide each vertex."""
        ahead = self.poses(vertices)[0][:, 2]
        angles = torch.stack([-ahead[:, 1].atan2(ahead[:, 2]), ahead[:, 0].clamp(-1, 1).asin()], 1).rad2deg()
        grid = (angles / torch.tensor([_MOST_PITCH, _MOST_YAW]))[None, None]
        return functional.grid_sample(self._logits[None], grid, padding_mode="border", align_corners=True)[0, :, 0].T

    @cached_property
    def _logits(self) -> Tensor:
        """``(478, yaws, pitches)``."""
        triangles = torch.tensor(Delaunay(self.mean[: IRISES[0], :2]).simplices).long()
        yaws, pitches = (torch.arange(-most, most + 1, _STEP) for most in (_MOST_YAW, _MOST_PITCH))
        angles = torch.cartesian_prod(yaws, pitches) * math.radians(1)
        hidden = torch.stack([_hidden(self.mean @ each.T, triangles) for each in rotations_of(*angles.T)], 1)
        tables = hidden.unflatten(1, (len(yaws), -1)).numpy()
        far = _SUREST * _SOFTNESS / _STEP
        margins = [
            distance_transform_edt(~each) - distance_transform_edt(each) if each.any() else each + far
            for each in tables
        ]
        logits = torch.stack(list(map(torch.from_numpy, margins))).float() * _STEP / _SOFTNESS
        return logits.clamp(-_SUREST, _SUREST)


def _face68(vertices: Tensor) -> Tensor:
    return torch.from_numpy(face68_of_478(vertices.numpy()))


def _hidden(vertices: Tensor, triangles: Tensor) -> Tensor:
    """``(V,)``: whether a triangle lies before each vertex."""
    corners = vertices[triangles]
    to_shares = torch.linalg.inv_ex(functional.pad(corners[..., :2], [0, 1], value=1)).inverse
    shares = functional.pad(vertices[:, :2], [0, 1], value=1) @ to_shares  # (T, V, 3), barycentric
    return ((shares.amin(2) > 0) & ((shares @ corners[..., 2:])[..., 0] < vertices[:, 2] - _BEHIND)).any(0)
