"""A dense 3-D shape from the few control points that a cascade places."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

from torch import Tensor, nn

from lmk.errors import require
from lmk.geometry import fit_similarity, invert, scale_of, transform
from lmk.parts.part import Part
from lmk.regression.neural.mlp import OFFSET_GAIN, QuantizedLinear
from lmk.training.run import Tensors, under
from lmk_runtime.results import Prediction

OUTPUTS = 4  # of each vertex: its move along x and y, its depth, and the logit that the mesh leaves it in sight
_TABLES = "mean", "nearest", "neighbours", "weights", "shares", "error_gains"


class Mesh(Part):
    """Each of V vertices is a blend of R nearby control points, plus what an MLP makes of the shape of all C.

    It reads no pixel, so a tracker smooths the control points, and the whole mesh follows.

    Attributes:
        mean: ``(C, 2)``. The MLP works in the frame that lays this over the control points.
        nearest: ``(C,)``, the vertex nearest to each control point.
        neighbours: ``(V, R)``, each vertex's control points.
        weights: ``(V, R)``, theirs in its place. They sum to 1.
        shares: ``(V, R)``, theirs in its visibility and its expected error. They sum to 1, and none is negative.
        error_gains: ``(V,)``, a factor on that error.
        layers: all but the last two have a ReLU. Between those lie the principal components.
    """

    part_type = "mesh"
    mean: Tensor
    nearest: Tensor
    neighbours: Tensor
    weights: Tensor
    shares: Tensor
    error_gains: Tensor

    def __init__(self, layers: list[Any], **tables: Tensor) -> None:
        super().__init__()
        for name in _TABLES:
            self.register_buffer(name, tables[name])
        self.layers = nn.ModuleList(layers)

    def describe(self) -> dict[str, Any]:
        return {"control_points": len(self.mean), "layers": len(self.layers)}

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        layers = [QuantizedLinear(**under(f"layers.{number}.", tensors)) for number in range(description["layers"])]
        mesh, count = cls(layers, **{name: tensors[name] for name in _TABLES}), description["control_points"]
        vertices, _ = table = mesh.neighbours.shape
        widths = [2 * count, *(layer.codes.shape[-1] for layer in layers[:-1]), OUTPUTS * vertices]
        shapes = [tensors[name].shape for name in _TABLES] + [layer.codes.shape for layer in layers]
        wanted = [(count, 2), (count,), table, table, table, (vertices,), *pairwise(widths)]
        require(shapes == wanted, "its mesh is wrongly described")
        for indices, limit in (mesh.nearest, vertices), (mesh.neighbours, count):
            require(indices.min() >= 0 and indices.max() < limit, "its mesh names points that it lacks")
        return mesh

    def forward(self, control: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From ``(N, C, 2)``: the ``(N, V, 2)`` points, their ``(N, V)`` depths, and their logits of being in sight."""
        poses = fit_similarity(self.mean, control)
        values = ((transform(invert(poses), control) - self.mean) * OFFSET_GAIN).flatten(1)
        for number, layer in enumerate(self.layers):
            values = layer(values).relu() if number < len(self.layers) - 2 else layer(values)
        moves, depths, logits = values.unflatten(1, (-1, OUTPUTS)).split([2, 1, 1], 2)
        points = (control[:, self.neighbours] * self.weights[..., None]).sum(2) + moves @ poses[..., :2].mT
        return points, (depths - depths.mean(1, keepdim=True))[..., 0] * scale_of(poses)[:, None], logits[..., 0]

    def densified(self, found: Prediction[Tensor]) -> Prediction[Tensor]:
        """From that of the control points, with any leading axes, on any device."""
        results = self(found.points.flatten(0, -3).to(self.mean.device))
        errors, seen = (
            (each.flatten(0, -2).to(self.mean.device)[:, self.neighbours] * self.shares).sum(2)
            for each in (found.expected_errors, found.visibility)
        )
        points, depths, errors, seen = (
            each.to(found.points.device).view(*found.scores.shape, *each.shape[1:])
            for each in (*results[:2], errors * self.error_gains, seen * results[2].sigmoid())
        )
        return replace(found, points=points, depths=depths, expected_errors=errors, visibility=seen)
