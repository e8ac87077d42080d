"""MediaPipe's network with irises as a function of arrays, under LiteRT."""

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from flatbuffers import flexbuffers

from lmk.teachers.face_mesh import network_of

# The names of the network's tensors.
_COARSE = "output_mesh", "conv_faceflag", "p_re_lu_3"
_CUTS = "transform_tensor_bilinear_v2", "transform_tensor_bilinear_v2_1", "transform_tensor_bilinear_v2_2"
_FINE = "conv_lips", "conv_left_eye", "conv_right_eye", "conv_left_iris", "conv_right_iris"

_STRIDE, _CUT = 4, 16  # of the feature map, and the side of a part of it
_AROUND_AN_EYE = 16  # the first of an eye's vertices, whose mean depth is the iris's


class AttentionMesh:
    """The network with irises (Grishchenko et al. 2020).

    It places a coarse mesh, cuts the lips and each eye out of a feature map, and places their points anew. The cutting
    is done by operators that only MediaPipe has, so LiteRT runs the network's two halves, and NumPy what lies between.
    """

    def __init__(self, network: bytes) -> None:
        model = schema.ModelT.InitFromPackedBuf(network, 0)
        self._regions = [
            flexbuffers.Loads(bytes(each.customOptions))
            for each in model.subgraphs[0].operators
            if model.operatorCodes[each.opcodeIndex].customCode == b"Landmarks2TransformMatrix"
        ]
        self._coarse = network_of(_between(network, ["input_1"], _COARSE))
        self._fine = network_of(_between(network, _CUTS, _FINE))

    def __call__(self, pixels: np.ndarray) -> list[np.ndarray]:
        """From ``(192, 192, 3)`` values up to 1: ``(478, 3)`` vertices in its pixels, and the logit of a face."""
        values, presence, features = self._coarse(pixels)
        x, y, depths = values.reshape(-1, 3).T
        vertices = x + 1j * y
        frames = [_frame(vertices, region) for region in self._regions]
        steps = np.arange(_CUT)
        cuts = (_sampled(features[0], _placed(steps + 1j * steps[:, None], frame) / _STRIDE) for frame in frames)
        placed = [
            _placed(each.ravel().view(np.complex64) / _STRIDE, frame)
            for each, frame in zip(self._fine(*cuts), [*frames, *frames[1:]], strict=True)
        ]
        for region, points in zip(self._regions, placed, strict=False):
            vertices[region["subset_idxs"]] = points
        eyes = [depths[region["subset_idxs"][:_AROUND_AN_EYE]].mean() for region in self._regions[1:]]
        vertices, depths = np.concatenate([vertices, *placed[3:]]), np.concatenate([depths, np.repeat(eyes, 5)])
        return [np.stack([vertices.real, vertices.imag, depths], 1), presence]


def _between(network: bytes, inputs: Sequence[str], outputs: Sequence[str]) -> bytes:
    """The part of a network that leads from some of its tensors to others."""
    model = schema.ModelT.InitFromPackedBuf(network, 0)
    graph = model.subgraphs[0]
    numbers = {tensor.name.decode(): number for number, tensor in enumerate(graph.tensors)}
    graph.inputs, graph.outputs = ([numbers[name] for name in names] for names in (inputs, outputs))
    needed, kept = set(graph.outputs), []
    for operator in reversed(graph.operators):
        if needed.intersection(operator.outputs):
            needed |= set(operator.inputs).difference(graph.inputs)
            kept.append(operator)
    graph.operators = kept[::-1]
    builder = flatbuffers.Builder(len(network))
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _frame(vertices: np.ndarray, region: dict[str, Any]) -> tuple[complex, complex, complex]:
    """A region's centre, and one step of its cut across and down."""
    rotation = np.exp(1j * np.angle(vertices[region["right_rotation_idx"]] - vertices[region["left_rotation_idx"]]))
    upright = vertices[region["subset_idxs"]] / rotation
    low, high = (complex(end(upright.real), end(upright.imag)) for end in (np.min, np.max))
    width, height = (high - low).real * region["scale_x"], (high - low).imag * region["scale_y"]
    return (low + high) / 2 * rotation, width / _CUT * rotation, 1j * height / _CUT * rotation


def _placed(places: np.ndarray, frame: tuple[complex, complex, complex]) -> np.ndarray:
    centre, across, down = frame
    return centre + (places.real - _CUT / 2) * across + (places.imag - _CUT / 2) * down


def _sampled(features: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Bilinearly from ``(H, W, C)``, with 0 outside."""
    total = np.zeros((*places.shape, features.shape[2]), np.float32)
    for corner in 0, 1, 1j, 1 + 1j:
        column, row = (np.floor(each).astype(int) for each in ((places + corner).real, (places + corner).imag))
        inside = (column >= 0) & (row >= 0) & (column < features.shape[1]) & (row < features.shape[0])
        share = (1 - abs(places.real - column)) * (1 - abs(places.imag - row)) * inside
        total += share.astype(np.float32)[..., None] * features[row * inside, column * inside]
    return total
