"""ICT-FaceKit's 3-D head, fitted to faces' 68 points. It is in centimetres, with y down and z away from the camera."""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lmk.geometry import fit_similarity, roll_of, scale_of

JAW, CHIN = 17, 8
_MODES, _STEPS = 32, 8
_EXPRESSION_DEVIATION = 0.3
_DEVIATIONS = torch.tensor([0.6] * JAW + [0.3] * 10 + [0.12] * 41)  # of a label from the head's point
_NOSE = 2.8  # half the width of the strip down the middle that is no part of the outline
_CANDIDATES = 24


class Heads(NamedTuple):
    rotations: Tensor  # (N, 3, 3), to the camera
    scales: Tensor  # (N,), pixels to a centimetre
    shifts: Tensor  # (N, 2)
    weights: Tensor  # (N, _MODES)

    @property
    def yaws(self) -> Tensor:
        """In radians, and positive where the nose points to the image's right."""
        return self.rotations[:, 2, 0].atan2(self.rotations[:, 2, 2])

    @property
    def pitches(self) -> Tensor:
        return -self.rotations[:, 2, 1].clamp(-1, 1).asin()

    def seen(self, vertices: Tensor) -> Tensor:
        """``(N, V, 3)`` in pixels, of which the last is the depth."""
        shifts = torch.nn.functional.pad(self.shifts, [0, 1])[:, None]
        return torch.baddbmm(shifts, vertices, self.rotations.mT * self.scales[:, None, None])


class HeadModel:
    def __init__(self, file: Path) -> None:
        with np.load(file) as face:
            self.mean, self.identity, expression = (
                torch.tensor(face[name]).float() * torch.tensor([1, -1, -1])
                for name in ("mean", "identity", "expression")
            )
            self.triangles, self.landmarks = (torch.tensor(face[name]).long() for name in ("triangles", "landmarks"))
        self.mean -= self.mean[self.landmarks].mean(0)
        changes = torch.cat([self.identity, _EXPRESSION_DEVIATION * expression])
        mixes = torch.linalg.svd((changes[:, self.landmarks] / _DEVIATIONS[:, None]).flatten(1), full_matrices=False).U
        self.modes = torch.tensordot(mixes.T[:_MODES], changes, 1)

    def fit(self, points: Tensor, bases: Tensor | None = None) -> Heads:
        """To ``(N, 68, 2)`` points, by Gauss-Newton steps. ``bases`` are ``(N, 68, 3)`` shapes in place of the mean."""
        bases = self.mean[self.landmarks].expand(len(points), -1, -1) if bases is None else bases
        parts = map(self._fit, points.split(512), bases.split(512))
        return Heads(*map(torch.cat, zip(*parts, strict=True)))

    def _fit(self, points: Tensor, bases: Tensor) -> Heads:
        count, modes = len(points), self.modes[:, self.landmarks]
        start = fit_similarity(self.mean[self.landmarks, :2], points)
        rotations = rotation(roll_of(start)[:, None] * torch.eye(3)[2])
        heads = Heads(rotations, scale_of(start), start[..., 2], torch.zeros(count, _MODES))
        prior = torch.cat([torch.zeros(6), torch.ones(_MODES)])
        for step in range(_STEPS):
            rotations, scales, shifts, weights = heads
            places = (bases + torch.tensordot(weights, modes, 1) + self.marching(heads.yaws)) @ rotations.mT
            (x, y, z), zero = places.unbind(2), torch.zeros(count, 68)
            rigid = torch.stack([zero, -z, z, zero, -y, x, x, y, zero + 1, zero, zero, zero + 1], 1)
            shaping = (rotations[:, :2] @ modes.flatten(0, 1).T).unflatten(2, (_MODES, 68)).transpose(1, 2)
            slopes = (torch.cat([rigid.unflatten(1, (6, 2)), shaping * (step > 1)], 1) / _DEVIATIONS).flatten(2)
            gaps = ((points - shifts[:, None]) / scales[:, None, None] - places[..., :2]).mT / _DEVIATIONS
            pull = slopes @ gaps.flatten(1)[..., None]
            pull[:, 6:, 0] -= weights
            change = torch.linalg.solve(slopes @ slopes.mT + prior.diag(), pull)[..., 0]
            heads = Heads(
                rotation(change[:, :3].clamp(-0.6, 0.6)) @ rotations,
                scales * change[:, 3].clamp(-0.5, 0.5).exp(),
                shifts + scales[:, None] * change[:, 4:6],
                weights + change[:, 6:],
            )
        return heads

    def marching(self, yaws: Tensor) -> Tensor:
        """``(N, 68, 3)``: how the far jaw's points move over the cheek, to stay on the outline (Zhu et al. 2015)."""
        across = torch.stack([yaws.cos(), torch.zeros_like(yaws), -yaws.sin()], 1)
        outward = torch.einsum("kcd,nd->nkc", self._marches, across) * (torch.arange(JAW) - CHIN).sign()[:, None]
        moves = torch.einsum("nkc,kcd->nkd", (outward * 20).softmax(2), self._marches)
        return torch.nn.functional.pad(moves, [0, 0, 0, 68 - JAW])

    @cached_property
    def _marches(self) -> Tensor:
        """``(JAW, _CANDIDATES, 3)``: from each point to the face's front, at its height and ever nearer the middle."""
        jaw = self.mean[self.landmarks[:JAW]]
        last = jaw[:, 0].sign() * (jaw[:, 0].abs() * 0.55).clamp(max=_NOSE)
        wanted = jaw[:, None, :2].repeat(1, _CANDIDATES, 1)
        wanted[..., 0] = jaw[:, :1].lerp(last[:, None], torch.linspace(0, 1, _CANDIDATES))
        front = self.mean[self.normals[:, 2] < 0]
        nearest = torch.cdist(wanted, front[None, :, :2]).topk(4, largest=False).indices
        marches = torch.cat([wanted, front[nearest, 2].amin(2, keepdim=True)], 2) - jaw[:, None]
        marches[:, 0] = marches[CHIN] = 0
        return marches

    @cached_property
    def normals(self) -> Tensor:
        """``(V, 3)``, of the mean head, outward."""
        a, b, c = self.mean[self.triangles].unbind(1)
        faces = torch.linalg.cross(b - a, c - a).repeat_interleave(3, 0)
        sums = torch.zeros_like(self.mean).index_add_(0, self.triangles.flatten(), faces)
        return torch.nn.functional.normalize(sums * -sums[:, 2].sum().sign(), dim=1)

    def facing(self, yaws: Tensor) -> Tensor:
        """``(N, 68)`` from 0 to 1: whether the head leaves each point in sight."""
        least, most = self._yaws_in_sight
        return (torch.minimum(yaws[:, None] - least, most - yaws[:, None]) / 0.08).sigmoid()

    @cached_property
    def _yaws_in_sight(self) -> tuple[Tensor, Tensor]:
        """A point is hidden once the surface at its height reaches past it, on a line to the camera."""
        points, limits = self.mean[self.landmarks], []
        gaps = self.mean - points[:, None]
        blocks = (gaps[..., 1].abs() < 0.25) & (gaps[..., 2] < -0.3)
        for side in -1, 1:  # the camera moves toward -x as the yaw grows
            sideways = -side * gaps[..., 0]
            angles = torch.where(blocks & (sideways > 0), (sideways + 0.5).atan2(-gaps[..., 2]), 1.9).amin(1)
            angles[:JAW] += 0.25  # their labels stay on the outline, which is near enough at first
            limits.append(side * torch.where(side * points[:, 0] > 0.3, angles, 1.9))
        return limits[0], limits[1]


def rotation(vectors: Tensor) -> Tensor:
    """``(N, 3, 3)``, about each of ``(N, 3)`` axes by its length."""
    return torch.linalg.matrix_exp(torch.linalg.cross(torch.eye(3)[None], vectors[:, None]))
