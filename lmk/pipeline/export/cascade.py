"""A cascade's graph, written step by step as ``docs/reference/forward-pass.md`` gives them. Tracing takes a minute."""

from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto

from lmk.features.constants import BLOCKS, CELLS, FARTHEST, FEATURES, LUMA, NOISE_FLOOR, PATCH, REACH, WHITE
from lmk.features.framing import Crop
from lmk.pipeline.export.graph import Graph, Value
from lmk.regression.cascade import Cascade, Stage
from lmk.regression.heads import CustomHead, InterpolatedHead, LinearHead, ProjectedHead
from lmk.regression.mesh import OUTPUTS, Mesh
from lmk.regression.neural.mlp import OFFSET_GAIN, MLPHead

_TILE = 2 * BLOCKS + 2  # frame pixels that a descriptor samples along each axis


class _Similarity(NamedTuple):
    """It takes no matrix product, so that an engine's TF32 cannot round a coordinate."""

    cosine: Value  # (N, 1, 1), times the scale
    sine: Value
    shift: Value  # (N, 1, 2)

    def rotate(self, points: Value) -> Value:
        return points * self.cosine + _perpendicular(points) * self.sine

    def after(self, inner: "_Similarity") -> "_Similarity":
        cosine = self.cosine * inner.cosine - self.sine * inner.sine
        sine = self.sine * inner.cosine + self.cosine * inner.sine
        return _Similarity(cosine, sine, self.rotate(inner.shift) + self.shift)

    def undo(self, points: Value) -> Value:
        moved = points - self.shift
        area = self.cosine * self.cosine + self.sine * self.sine
        return (moved * self.cosine - _perpendicular(moved) * self.sine) / area


def is_built_in(cascade: Cascade) -> bool:
    return all(stage.descriptor.kind == "hog" and not isinstance(stage.head, CustomHead) for stage in cascade)


def cascade_graph(cascade: Cascade, mesh: Mesh | None = None) -> onnx.ModelProto:
    graph, mean = Graph(), cascade.mean.numpy()
    images = graph.input("images", TensorProto.UINT8, ["batch", "channels", "height", "width"])
    boxes = graph.input("boxes", TensorProto.FLOAT, ["instances", 4])
    given = graph.input("image_index", TensorProto.INT64, ["instances"])

    # An empty batch gets one row to work on, since ONNX Runtime 1.22 divides by zero in it.
    count = given.apply("Shape")
    padding = count.apply("Equal", 0).apply("Where", [0, 1], [0, 0])
    boxes, given = boxes.apply("Pad", padding, 0.0, [0]).reshape(-1, 1, 4), given.apply("Pad", padding)

    index = given.apply("Clip", 0, images.length(0) - 1)
    boxes = index.apply("Equal", given).reshape(-1, 1, 1).apply("Where", boxes, np.nan)
    low, high = boxes.take([0, 1], 2), boxes.take([2, 3], 2)
    centre, side = (low + high) / 2.0, (high - low).apply("ReduceProd", [2]).apply("Sqrt")
    levels = [_crop(images, index, centre, side, cascade.crop)]
    while len(levels) <= max(stage.descriptor.level for stage in cascade):
        levels.append(_halve(levels[-1]))

    zero = side.clamp(0.0, 0.0)
    frame, start = _Similarity(zero + 1.0, zero, zero + np.zeros(2)), zero + mean
    shape = start
    for turn, stage in enumerate([next(iter(cascade))] * cascade.restarts + list(cascade)):
        if cascade.aligns and turn:
            pose = _fit_similarity(mean, shape)
            frame, shape = frame.after(pose), pose.undo(shape)
        shape = start if turn <= cascade.restarts else shape
        features = _describe(stage, cascade.crop, levels[stage.descriptor.level], frame, shape, len(mean))
        shape = shape + _moves(stage.head, features, shape - mean)
    points = (frame.rotate(shape) + frame.shift) * side + centre
    results = _dense(mesh, points) if mesh else {"points": (points, [len(mean), 2])}
    return graph.finish(
        **{name: (each.apply("Slice", [0], count), ["instances", *shape]) for name, (each, shape) in results.items()}
    )


def _dense(mesh: Mesh, control: Value) -> dict[str, tuple[Value, list[int]]]:
    """Each output, and its shape for one instance."""
    pose, vertices = _fit_similarity(mean := mesh.mean.numpy(), control), len(mesh.neighbours)
    values = ((pose.undo(control) - mean) * float(OFFSET_GAIN)).apply("Flatten")
    for number, layer in enumerate(mesh.layers):
        values = _layer(layer, values).apply("Relu") if number < len(mesh.layers) - 2 else _layer(layer, values)
    values = values.reshape(-1, vertices, OUTPUTS)
    blended = (control.take(mesh.neighbours, 1) * mesh.weights[..., None]).apply("ReduceSum", [2], keepdims=0)
    depths, scale = values.take([2], 2), (pose.cosine * pose.cosine + pose.sine * pose.sine).apply("Sqrt")
    depths = (depths - depths.apply("ReduceMean", [1])) * scale
    points = blended + pose.rotate(values.take([0, 1], 2))
    return {"points": (points, [vertices, 2]), "depths": (depths.reshape(-1, vertices), [vertices])}


def _perpendicular(points: Value) -> Value:
    return points.take([1, 0], -1) * [-1.0, 1.0]


def _fit_similarity(mean: np.ndarray, shapes: Value) -> _Similarity:
    centre = mean.mean(0)
    spread = (mean - centre) / np.square(mean - centre).sum()
    cosine, sine = (shapes * spread).sum(1, 2), (shapes * (spread[:, ::-1] * [-1, 1])).sum(1, 2)
    moved = cosine * centre + sine * (centre[::-1] * [-1, 1])
    return _Similarity(cosine, sine, shapes.apply("ReduceMean", [1]) - moved)


def _crop(images: Value, index: Value, centre: Value, side: Value, crop: Crop) -> Value:
    """``(N, 1, size, size)``."""
    colour = images.take((images.length(1) - 1).apply("Min", [0, 1, 2]), 1).to_float()
    grey = (colour * np.reshape(LUMA, (3, 1, 1))).apply("ReduceSum", [1], keepdims=0) * (WHITE / 255)
    step = side * (crop.extent / crop.size)
    centres = centre + step * (np.arange(crop.size) - (crop.size - 1) / 2)[:, None]

    def coverage(axis: int) -> Value:
        borders = images.graph.apply("Range", 0.5, images.length(3 - axis).to_float() - 1.0, 1.0)
        before = ((borders - centres.take([axis], 2)) / step.apply("Max", 1.0) + 0.5).apply("Clip", 0.0, 1.0)
        return before.apply("Pad", [0, 1], 1.0, [2]) - before.apply("Pad", [1, 0], 0.0, [2])

    sums = coverage(1) @ grey.take(index, 0) @ coverage(0).permute(0, 2, 1)
    return (sums + 0.5).clamp(0.0, float(WHITE)).apply("Floor").reshape(-1, 1, crop.size, crop.size)


def _halve(crops: Value) -> Value:
    padded, taps = crops.apply("Pad", [0, 0, 1, 1] * 2, mode="edge"), np.array([1, 3, 3, 1]) / 8
    return (padded.apply("Conv", np.outer(taps, taps)[None, None], strides=[2, 2]) + 0.5).apply("Floor")


def _describe(stage: Stage, crop: Crop, level: Value, frame: _Similarity, shape: Value, landmarks: int) -> Value:
    """``(N, S, 128)``, as ``hog_reference`` defines them."""
    read, pixel, size = stage.head.sampling_points, stage.descriptor.patch / PATCH, crop.size >> stage.descriptor.level
    points, count = (shape, landmarks) if read is None else (shape.take(read, 1), len(read))
    position = (points / pixel).clamp(-FARTHEST, FARTHEST) / 2.0 - REACH
    first = position.apply("Floor")

    tile = np.stack(np.meshgrid(*[np.arange(_TILE) - 1.0] * 2), 2).reshape(-1, 2)
    corners, steps = frame.rotate(first * (2 * pixel)) + frame.shift, frame.rotate(shape.graph.constant(tile * pixel))
    places = corners.reshape(-1, count, 1, 2) + steps.reshape(-1, 1, _TILE**2, 2)
    grid = (places * (2 * size / crop.extent / (size - 1))).clamp(-1.0, 1.0)
    grey = level.apply("GridSample", grid, align_corners=1, padding_mode="border").reshape(-1, 1, _TILE, _TILE)

    def shifted(x: int, y: int) -> Value:
        return grey.apply("Slice", [1 + y, 1 + x], [_TILE - 1 + y, _TILE - 1 + x], [2, 3])

    dx, dy = shifted(1, 0) - shifted(-1, 0), shifted(0, 1) - shifted(0, -1)
    channels: list[Value] = []
    for turn in range(4):
        dx, dy = (dy, dx.apply("Neg")) if turn else (dx, dy)
        channels += [dx - dy.apply("Abs"), dx.apply("Min", dy) * 2**0.5]
    oriented = shape.graph.apply("Concat", *channels, axis=1).apply("Relu")

    centres = (position - first).reshape(-1, 2, 1, 1) + (1.0 + 2 * np.arange(CELLS))[:, None]
    windows = ((centres - np.arange(2.0 * BLOCKS) // 2).apply("Abs") / -2.0 + 1.0).apply("Relu")  # (N S, 2, 4, 20)
    cells = windows.take([1], 1) @ oriented @ windows.take([0], 1).permute(0, 1, 3, 2)
    cells = cells.permute(0, 2, 3, 1).reshape(-1, count, FEATURES)
    return (cells / (cells.sum(2) + NOISE_FLOOR)).apply("Sqrt")


def _moves(head: object, features: Value, offsets: Value) -> Value:
    """``(N, K, 2)``."""
    if isinstance(head, MLPHead):
        return _neural(head, features, offsets)
    if isinstance(head, InterpolatedHead):
        own = offsets.take(head.sampling_points, 1)
        return offsets.graph.constant(head.weights) @ (own + _moves(head.inner, features, own)) - offsets
    assert isinstance(head, LinearHead | ProjectedHead)
    if isinstance(head, ProjectedHead):
        inputs = _joined(features.permute(1, 0, 2) @ head.projection, offsets)
    else:
        inputs = features.apply("Flatten")
    return (inputs @ head.weight + head.bias).reshape(-1, len(head.bias) // 2, 2)


def _joined(described: Value, offsets: Value) -> Value:
    """``(N, S D + 2 K)``, from ``(S, N, D)`` and ``(N, K, 2)``."""
    return described.permute(1, 0, 2).apply("Flatten").apply("Concat", offsets.apply("Flatten"), axis=1)


def _layer(layer: Any, inputs: Value) -> Value:
    """The codes stay 8-bit in the file, and an engine widens them once as it loads."""
    return inputs @ (inputs.graph.constant(layer.codes).to_float() * layer.scale) + layer.bias


def _neural(head: MLPHead, features: Value, offsets: Value) -> Value:
    def gelu(x: Value) -> Value:
        return x * ((x / 2**0.5).apply("Erf") + 1.0) * 0.5

    local = _layer(head.local, features.permute(1, 0, 2)).apply("Relu")
    hidden = gelu(_layer(head.wide, _joined(local, offsets * float(OFFSET_GAIN))))
    landmarks, count = head.out.bias.shape[1] // 2, len(head.sampling_points)
    outputs = _layer(head.out, hidden + gelu(_layer(head.deep, hidden))).reshape(-1, landmarks, 2)
    sources = np.full(landmarks, count)  # a landmark that is no sampling point takes the row of zeros
    sources[head.sampling_points.numpy()] = np.arange(count)
    return outputs + _layer(head.direct, local).apply("Pad", [0, 1], 0.0, [0]).take(sources, 0).permute(1, 0, 2)
