"""``Cascade.fit`` in Triton, with three launches a stage: the head's two, and one that moves and aligns the shapes.

An instance's state is its frame's a, b, x and y, how far its shape has moved, and its box's centre and side.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from lmk.features.crops import pyramid
from lmk.features.kernels.twins import launch
from lmk.regression.cascade import Cascade
from lmk.regression.kernels.heads_triton import GROUP, STATE, new_activations, run_head
from lmk.regression.kernels.packing import PackedCascade, pack, padded_count
from lmk.regression.neural.mlp import OFFSET_GAIN
from lmk.regression.uncertainty import calibration
from lmk.shapes import ScoredShapes

_AT_ONCE = 128
_LANES = tl.constexpr(_AT_ONCE)
_OFFSET_GAIN = tl.constexpr(OFFSET_GAIN)
_FLOOR = tl.constexpr(calibration.FLOOR)
_OWN, _WHOLE, _LEAST_DISTANCE = map(tl.constexpr, (0.5, 1.0, 1e-4))  # as the model file's format fixes them


def fit(cascade: Cascade, crops: Tensor, boxes: Tensor, frames: Tensor | None, scored: bool) -> ScoredShapes:
    """It packs the weights anew. A caller with many batches keeps them, and calls the three steps itself."""
    packed, state = pack(cascade), new_state(len(boxes), boxes.device)
    assert packed is not None
    begin(packed, boxes, frames, state)
    return unpacked(run_stages(packed, crops, state, scored))


def new_state(count: int, device: torch.device) -> Tensor:
    return torch.empty(count, STATE.value, dtype=torch.float32, device=device)


def begin(packed: PackedCascade, boxes: Tensor, frames: Tensor | None, state: Tensor) -> Tensor:
    """Fill in the first state, and return the ``(N, 3)`` windows of the crops."""
    boxes, windows = boxes.contiguous(), state.new_empty(len(boxes), 3)
    starts = boxes if frames is None else frames.contiguous()
    sizes = len(boxes), int(frames is not None), float(packed.crop.extent), float(packed.crop.size)
    launch(frame_boxes, (triton.cdiv(len(boxes), _AT_ONCE),), boxes, starts, state, windows, *sizes)
    return windows


def run_stages(packed: PackedCascade, crops: Tensor, state: Tensor, scored: bool) -> Tensor:
    """``(N, 4K + 1)``, as ``unpacked`` reads it. The arguments are left unchanged."""
    count, landmarks, extent = len(crops), len(packed.mean), packed.crop.extent
    heads, confidence = packed.stages[:1] * packed.restarts + packed.stages, packed.confidence if scored else None
    levels = pyramid(crops, 1 + max(head.descriptor.level for head in heads))
    results = state.new_empty(count, 4 * landmarks + 1)
    shapes = packed.mean
    activations = new_activations(heads[0], count)
    for number, (head, reader) in enumerate(zip(heads, [*heads[1:], confidence], strict=True)):
        seen = levels[head.descriptor.level], state, shapes
        outputs, skips = run_head(head, extent, *seen, activations)
        is_last, restarts = number == len(heads) - 1, number < packed.restarts
        after, moved = torch.empty_like(state), state.new_empty(count, landmarks, 2)
        activations = new_activations(reader, count) if reader else packed.stages[0].weights.new_empty(GROUP.value)
        has_offsets = reader is not None and reader.depth > 0 and not restarts
        offsets_at = reader.inputs - padded_count(2 * landmarks) if reader and has_offsets else -1
        launch(
            advance,
            (count,),
            *(state, shapes, outputs, skips, head.slots, packed.mean, packed.fitter),
            *(after, moved, activations, results if is_last else after),
            *(landmarks, len(head.points), shapes.stride(0) if shapes.ndim == 3 else 0, activations.shape[-1]),
            *(offsets_at, int(packed.aligns and not is_last), int(number > packed.restarts), int(is_last)),
        )
        state, shapes = after, packed.mean if restarts else moved
    if confidence:
        outputs, skips = run_head(confidence, extent, *seen, activations)
        tensors = state, shapes, packed.mean, outputs, skips, confidence.slots, confidence.affine, packed.calibration
        sight = packed.visibility
        others = new_activations(sight, count) if sight else activations
        offsets_at = sight.inputs - padded_count(2 * landmarks) if sight else -1
        sizes = landmarks, len(confidence.points), confidence.depth, others.shape[1], offsets_at
        launch(assess, (count,), *tensors, results, others, *sizes)
    if confidence and sight:
        outputs, skips = run_head(sight, extent, *seen, others)
        launch(tell_visibility, (count,), outputs, skips, sight.slots, results, landmarks, len(sight.points))
    return results


def unpacked(results: Tensor) -> ScoredShapes:
    landmarks = results.shape[1] // 4
    points, errors, scores, visibility = results.split([2 * landmarks, landmarks, 1, landmarks], 1)
    return ScoredShapes.of(points.unflatten(1, (landmarks, 2)), scores[:, 0], errors, visibility)


@triton.jit(do_not_specialize=["count", "has_frames"])
def frame_boxes(
    boxes: tl.tensor,
    frames: tl.tensor,
    state: tl.tensor,
    windows: tl.tensor,
    count: tl.tensor,
    has_frames: tl.tensor,
    extent: tl.tensor,
    size: tl.tensor,
) -> None:
    instance = (tl.program_id(0) * _LANES + tl.arange(0, _LANES)).to(tl.int64)
    present = instance < count
    box = boxes + 4 * instance
    frame = frames + 6 * instance
    own = state + STATE * instance
    window = windows + 3 * instance
    x0, y0 = tl.load(box, present, 0.0), tl.load(box + 1, present, 0.0)
    x1, y1 = tl.load(box + 2, present, 0.0), tl.load(box + 3, present, 0.0)
    x, y, side = (x0 + x1) * 0.5, (y0 + y1) * 0.5, tl.sqrt_rn((x1 - x0) * (y1 - y0))
    framed = present & (has_frames != 0)
    a, b = tl.load(frame, framed, 1.0), tl.load(frame + 3, framed, 0.0)
    values = a, b, tl.load(frame + 2, framed, 0.0), tl.load(frame + 5, framed, 0.0), tl.zeros_like(x), x, y, side
    for field in tl.static_range(STATE):
        tl.store(own + field, values[field], present)
    tl.store(window, x - side * extent * 0.5, present)
    tl.store(window + 1, y - side * extent * 0.5, present)
    tl.store(window + 2, tl.div_rn(side * extent, size), present)


@triton.jit(
    do_not_specialize=[
        "landmarks",
        "sampled",
        "shape_stride",
        "row_stride",
        "offsets_at",
        "aligns",
        "counts",
        "is_last",
    ]
)
def advance(
    state: tl.tensor,
    shapes: tl.tensor,
    outputs: tl.tensor,
    skips: tl.tensor,
    slots: tl.tensor,
    mean: tl.tensor,
    fitter: tl.tensor,
    new_state: tl.tensor,
    new_shapes: tl.tensor,
    activations: tl.tensor,
    results: tl.tensor,
    landmarks: tl.tensor,
    sampled: tl.tensor,
    shape_stride: tl.tensor,
    row_stride: tl.tensor,
    offsets_at: tl.tensor,
    aligns: tl.tensor,
    counts: tl.tensor,
    is_last: tl.tensor,
) -> None:
    """A program adds a head's moves to one shape, and aligns it for the next stage or else writes the points.

    Args:
        offsets_at: where the next head reads the offsets in its activations, or -1.
        counts: whether these moves count towards how far the shape has moved.
    """
    instance, columns = tl.program_id(0).to(tl.int64), tl.cdiv(2 * landmarks, GROUP) * GROUP
    own, shape = state + instance * STATE, shapes + instance * shape_stride
    outputs, skips = outputs + instance * columns, skips + instance * sampled * 2
    cosine, sine, mean_x, mean_y, path = 0.0, 0.0, 0.0, 0.0, 0.0
    for first in range(0, landmarks, _LANES):
        landmark = first + tl.arange(0, _LANES)
        inside = landmark < landmarks
        dx, dy = _head_outputs(outputs, skips, slots, landmark, inside)
        x, y = _pairs(shape, landmark, inside)
        x, y = x + dx, y + dy
        u, v = _pairs(fitter, landmark, inside)
        cosine += tl.sum(x * u + y * v, 0)
        sine += tl.sum(y * u - x * v, 0)
        mean_x += tl.sum(x, 0) / landmarks
        mean_y += tl.sum(y, 0) / landmarks
        path += tl.sum(tl.sqrt(dx * dx + dy * dy), 0) / landmarks

    centre_x, centre_y = tl.load(fitter + 2 * landmarks), tl.load(fitter + 2 * landmarks + 1)
    shift_x = tl.where(aligns != 0, mean_x - cosine * centre_x + sine * centre_y, 0.0)
    shift_y = tl.where(aligns != 0, mean_y - sine * centre_x - cosine * centre_y, 0.0)
    cosine, sine = tl.where(aligns != 0, cosine, 1.0), tl.where(aligns != 0, sine, 0.0)
    a, b, frame_x, frame_y = tl.load(own), tl.load(own + 1), tl.load(own + 2), tl.load(own + 3)
    box_x, box_y, side = tl.load(own + 5), tl.load(own + 6), tl.load(own + 7)
    path = tl.load(own + 4) + tl.where(counts != 0, path * tl.sqrt(a * a + b * b), 0.0)
    new_x, new_y = a * shift_x - b * shift_y + frame_x, b * shift_x + a * shift_y + frame_y
    values = a * cosine - b * sine, b * cosine + a * sine, new_x, new_y, path, box_x, box_y, side
    for field in tl.static_range(STATE):
        tl.store(new_state + instance * STATE + field, values[field])

    result, inverse = results + instance * (4 * landmarks + 1), 1 / (cosine * cosine + sine * sine)
    for first in range(0, landmarks, _LANES):
        landmark = first + tl.arange(0, _LANES)
        inside = landmark < landmarks
        dx, dy = _head_outputs(outputs, skips, slots, landmark, inside)
        x, y = _pairs(shape, landmark, inside)
        x, y = x + dx - shift_x, y + dy - shift_y
        x, y = (cosine * x + sine * y) * inverse, (cosine * y - sine * x) * inverse
        _store_pairs(new_shapes + instance * landmarks * 2, landmark, x, y, inside)
        u, v = _pairs(mean, landmark, inside)
        u, v = tl.where(inside, (x - u) * _OFFSET_GAIN, 0.0), tl.where(inside, (y - v) * _OFFSET_GAIN, 0.0)
        offsets = activations + instance * row_stride + offsets_at
        _store_pairs(offsets, landmark, u, v, (2 * landmark < columns) & (offsets_at >= 0))
        x, y = box_x + side * (a * x - b * y + frame_x), box_y + side * (b * x + a * y + frame_y)
        _store_pairs(result, landmark, x, y, inside & (is_last != 0))
        tl.store(result + 2 * landmarks + landmark, float("nan"), inside & (is_last != 0))
        tl.store(result + 3 * landmarks + 1 + landmark, float("nan"), inside & (is_last != 0))
    tl.store(result + 3 * landmarks, float("nan"), is_last != 0)


@triton.jit(do_not_specialize=["landmarks", "sampled", "depth", "row_stride", "offsets_at"])
def assess(
    state: tl.tensor,
    shapes: tl.tensor,
    mean: tl.tensor,
    outputs: tl.tensor,
    skips: tl.tensor,
    slots: tl.tensor,
    biases: tl.tensor,
    limits: tl.tensor,
    results: tl.tensor,
    activations: tl.tensor,
    landmarks: tl.tensor,
    sampled: tl.tensor,
    depth: tl.tensor,
    row_stride: tl.tensor,
    offsets_at: tl.tensor,
) -> None:
    """A program writes one instance's expected errors and score. A head with no layers is a ``DescriptorDistance``.

    Args:
        offsets_at: where the visibility head reads the offsets in its activations, or -1.
    """
    instance = tl.program_id(0).to(tl.int64)
    own, shape = state + instance * STATE, shapes + instance * landmarks * 2
    outputs, skips = outputs + instance * tl.cdiv(2 * landmarks, GROUP) * GROUP, skips + instance * sampled * 2
    result, distance = results + instance * (4 * landmarks + 1) + 2 * landmarks, 0.0
    vote = tl.load(biases + landmarks, depth == 0, 0.0)
    for first in range(0, tl.where(depth == 0, sampled, 0), _LANES):
        slot = first + tl.arange(0, _LANES)
        distance += tl.sum(tl.load(skips + 2 * slot, slot < sampled, 0.0), 0) / sampled
        vote += tl.sum(tl.load(skips + 2 * slot + 1, slot < sampled, 0.0), 0)

    error, offset = 0.0, 0.0
    for first in range(0, landmarks, _LANES):
        landmark = first + tl.arange(0, _LANES)
        inside = landmark < landmarks
        log_errors, votes = _confidence(outputs, skips, slots, biases, landmark, inside, depth, distance)
        x, y = _pairs(shape, landmark, inside)
        u, v = _pairs(mean, landmark, inside)
        error += tl.sum(tl.where(inside, tl.exp(tl.minimum(log_errors, 0.0)), 0.0), 0) / landmarks
        offset += tl.sum(tl.sqrt((x - u) * (x - u) + (y - v) * (y - v)), 0) / landmarks
        vote += tl.sum(votes, 0) / landmarks
        wanted = (2 * landmark < tl.cdiv(2 * landmarks, GROUP) * GROUP) & (offsets_at >= 0)
        row = activations + instance * row_stride + offsets_at
        _store_pairs(row, landmark, (x - u) * _OFFSET_GAIN, (y - v) * _OFFSET_GAIN, wanted)

    scale = tl.sqrt(tl.load(own) * tl.load(own) + tl.load(own + 1) * tl.load(own + 1))
    measures, correction = (error, offset, tl.load(own + 4) / scale), tl.load(limits + 12)
    for number in tl.static_range(3):
        logarithm = tl.maximum(tl.log(measures[number] + _FLOOR), tl.load(limits + 4 + number))
        correction += tl.load(limits + number) * tl.minimum(logarithm, tl.load(limits + 8 + number))
    for first in range(0, landmarks, _LANES):
        landmark = first + tl.arange(0, _LANES)
        inside = landmark < landmarks
        log_errors, votes = _confidence(outputs, skips, slots, biases, landmark, inside, depth, distance)
        tl.store(result + landmark, tl.exp(tl.minimum(log_errors + correction, 0.0)) * scale * tl.load(own + 7), inside)
    tl.store(result + landmarks, 1 / (1 + tl.exp(-vote)))


@triton.jit(do_not_specialize=["landmarks", "sampled"])
def tell_visibility(
    outputs: tl.tensor, skips: tl.tensor, slots: tl.tensor, results: tl.tensor, landmarks: tl.tensor, sampled: tl.tensor
) -> None:
    """A program writes one instance's visibility."""
    instance = tl.program_id(0).to(tl.int64)
    outputs, skips = outputs + instance * tl.cdiv(2 * landmarks, GROUP) * GROUP, skips + instance * sampled * 2
    result = results + instance * (4 * landmarks + 1) + 3 * landmarks + 1
    for first in range(0, landmarks, _LANES):
        landmark = first + tl.arange(0, _LANES)
        faces, is_clear = _head_outputs(outputs, skips, slots, landmark, landmark < landmarks)
        tl.store(result + landmark, 1 / ((1 + tl.exp(-faces)) * (1 + tl.exp(-is_clear))), landmark < landmarks)


@triton.jit
def _confidence(
    outputs: tl.tensor,
    skips: tl.tensor,
    slots: tl.tensor,
    biases: tl.tensor,
    landmark: tl.tensor,
    inside: tl.tensor,
    depth: tl.tensor,
    distance: tl.tensor,
) -> tl.tuple:
    """The logarithms of some landmarks' errors, and their votes."""
    if depth > 0:
        log_errors, votes = _head_outputs(outputs, skips, slots, landmark, inside)
    else:
        own = tl.load(skips + 2 * tl.load(slots + landmark, inside, 0))
        log_errors = _OWN * tl.log(own + _LEAST_DISTANCE) + _WHOLE * tl.log(distance + _LEAST_DISTANCE)
        log_errors, votes = log_errors + tl.load(biases + landmark, inside, 0.0), tl.zeros_like(own)
    return log_errors, votes


@triton.jit
def _head_outputs(
    outputs: tl.tensor, skips: tl.tensor, slots: tl.tensor, landmark: tl.tensor, inside: tl.tensor
) -> tl.tuple:
    slot = tl.load(slots + landmark, inside, -1)
    x, y = _pairs(outputs, landmark, inside)
    more_x, more_y = _pairs(skips, slot, slot >= 0)
    return x + more_x, y + more_y


@triton.jit
def _pairs(values: tl.tensor, numbers: tl.tensor, mask: tl.tensor) -> tl.tuple:
    return tl.load(values + 2 * numbers, mask, 0.0), tl.load(values + 2 * numbers + 1, mask, 0.0)


@triton.jit
def _store_pairs(values: tl.tensor, numbers: tl.tensor, x: tl.tensor, y: tl.tensor, mask: tl.tensor) -> None:
    tl.store(values + 2 * numbers, x, mask)
    tl.store(values + 2 * numbers + 1, y, mask)
