"""A cascade's weights, laid out for its Triton kernels.

There, every head is a projection of each descriptor, and then one or three layers over those and the shape's offsets.
Weights are float16 with a float32 scale for each output, which holds a neural head's 8-bit codes exactly.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmk.features.constants import FEATURES
from lmk.features.framing import Crop
from lmk.regression.cascade import Cascade, Descriptor
from lmk.regression.heads import InterpolatedHead, LinearHead, ProjectedHead
from lmk.regression.neural.mlp import OFFSET_GAIN, MLPHead, QuantizedLinear
from lmk.regression.uncertainty.calibration import CALIBRATION_INPUTS
from lmk.regression.uncertainty.descriptor_distance import DescriptorDistance

GROUP = 16  # rows and columns are padded to a multiple of this, for aligned loads and the tensor cores

Layer = tuple[Tensor, Tensor, Tensor]  # (…, inputs, outputs) weights, and (…, outputs) scales and biases


class PackedHead(NamedTuple):
    descriptor: Descriptor
    dimensions: int  # D, of a projected descriptor
    floor: float  # of a projection's outputs: 0 for a ReLU
    depth: int  # the number of layers after it
    inputs: int  # to the first layer: the projections and then the offsets, each padded
    width: int  # of the hidden layers, padded
    points: Tensor  # (S,) int32, the sampling points
    projection: Tensor  # (S, padded D, 128) float16
    local: Tensor  # (S, 4, padded D): its scale, its bias, and the weights of the skip connection to x and to y
    usual: Tensor  # (S, 3, 128) for a DescriptorDistance, with its template and slopes; it has no layers
    slots: Tensor  # (K,) int32: which descriptor's skip connection, or distance, each landmark takes, or -1
    weights: Tensor  # float16: each layer's (outputs, inputs), one after another
    affine: Tensor  # each layer's scales and then its biases; for a DescriptorDistance, K biases and its offset


class PackedCascade(NamedTuple):
    crop: Crop
    aligns: bool
    restarts: int
    mean: Tensor  # (K, 2)
    fitter: Tensor  # (K + 1, 2): the weights that give a similarity's cosine and sine, and then the mean's centroid
    calibration: Tensor  # (4, 4): the powers, the least and the most values, and the bias
    stages: list[PackedHead]
    confidence: PackedHead | None
    visibility: PackedHead | None


def padded_count(count: int) -> int:
    return count + -count % GROUP


def pack(cascade: Cascade) -> PackedCascade | None:
    """On the cascade's device. None for one with a part that the kernels lack, such as a registered head."""
    mean, stages, confidence = cascade.mean.cpu(), list(cascade), cascade.confidence_head
    if not stages or any(stage.descriptor.kind != "hog" for stage in stages):
        return None
    parts: list[tuple[nn.Module, Descriptor]] = [(stage.head, stage.descriptor) for stage in stages]
    parts += [(head, stages[-1].descriptor) for head in (confidence, cascade.visibility_head) if head is not None]
    with torch.device("cpu"):
        packed = [_pack_head(*part, len(mean), number == 0) for number, part in enumerate(parts)]
    heads = [_moved(head, cascade.mean.device) for head in packed if head is not None]
    if len(heads) < len(parts) or (cascade.visibility_head and not isinstance(confidence, MLPHead)):
        return None
    heads, last = (
        heads[: len(stages)],
        (head._replace(points=heads[len(stages) - 1].points) for head in heads[len(stages) :]),
    )
    assessors = next(last, None), next(last, None)

    spread, calibration = mean - mean.mean(0), mean.new_zeros(4, 4)
    fitter = torch.cat([spread / spread.square().sum(), mean.mean(0, keepdim=True)])
    if (known := cascade.uncertainty) is not None:
        rows = known.powers, known.least, known.most, known.bias.expand(CALIBRATION_INPUTS)
        calibration[:, :CALIBRATION_INPUTS] = torch.stack(rows).cpu()
    mean, fitter, calibration = (each.contiguous().to(cascade.mean.device) for each in (mean, fitter, calibration))
    return PackedCascade(cascade.crop, cascade.aligns, cascade.restarts, mean, fitter, calibration, heads, *assessors)


def _moved(head: PackedHead, device: torch.device) -> PackedHead:
    tensors = {name: each for name, each in head._asdict().items() if isinstance(each, Tensor)}
    return head._replace(**{name: each.contiguous().to(device) for name, each in tensors.items()})  # type: ignore[arg-type]


def _pack_head(head: nn.Module, descriptor: Descriptor, landmarks: int, is_first: bool) -> PackedHead | None:
    """The first stage always starts from the mean, so it has no offsets to read."""
    tensors = {name: tensor.cpu() for name, tensor in head.state_dict().items()}
    points = tensors.get("sampling_points", torch.arange(landmarks)).int()
    slots, nothing = torch.full([landmarks], -1, dtype=torch.int32), torch.zeros(GROUP, dtype=torch.float32)
    if type(head) is DescriptorDistance:
        slots, halves = tensors.get("nearest", points).int(), nothing.half()
        usual = torch.stack([tensors.get(name, 0 * tensors["usual"]) for name in ("usual", "template", "slopes")], 1)
        biases = torch.cat([tensors["bias"], tensors.get("offset", torch.full([1], torch.nan))])
        return PackedHead(descriptor, 0, 0.0, 0, 0, 0, points, halves, nothing, usual, slots, halves, biases)
    if type(head) is MLPHead and type(head.local) is QuantizedLinear and len(points.unique()) == len(points):
        local, layers, skip = _neural(tensors)
        slots[points] = torch.arange(len(points), dtype=torch.int32)
    elif type(head) in (LinearHead, ProjectedHead) or (
        type(head) is InterpolatedHead and type(head.inner) is ProjectedHead
    ):
        local, layers = _closed_form(tensors, landmarks)
        skip = local[0].new_zeros(len(points), 2, local[0].shape[2])
    else:
        return None

    dimensions, (first, *rest) = local[0].shape[2], layers
    projected, offsets = first[0].split([len(points) * dimensions, 2 * landmarks])
    rows = torch.cat([_padded(part, 0) for part in (projected, offsets)[: 1 if is_first else 2]])
    layers = [(rows, *first[1:]), *rest]
    weights = [_padded(_padded(weight, 0), 1).T for weight, _, _ in layers]
    return PackedHead(
        descriptor,
        dimensions,
        0.0 if rest else -torch.inf,
        len(layers),
        len(rows),
        len(weights[0]) if rest else 0,
        points,
        _padded(local[0], 2).mT.half(),
        _padded(torch.cat([torch.stack(local[1:], 1), skip], 1), 2),
        nothing,
        slots,
        torch.cat([weight.flatten() for weight in weights]).half(),
        torch.cat([_padded(part, 0) for _, *parts in layers for part in parts]),
    )


def _neural(tensors: dict[str, Tensor]) -> tuple[Layer, list[Layer], Tensor]:
    local, wide, deep, out, direct = (
        (tensors[f"{name}.codes"].float(), tensors[f"{name}.scale"][..., 0, :], tensors[f"{name}.bias"][..., 0, :])
        for name in MLPHead.LAYERS
    )
    bias = out[2].view(-1, 2).index_add(0, tensors["sampling_points"], direct[2]).flatten()
    return local, [wide, deep, (*out[:2], bias)], direct[0].mT * direct[1][..., None]


def _closed_form(tensors: dict[str, Tensor], landmarks: int) -> tuple[Layer, list[Layer]]:
    """Projections are scaled to a length of 1, which no descriptor exceeds, so that float16 holds their outputs."""
    own = {name.removeprefix("inner."): tensor for name, tensor in tensors.items()}
    weight, bias = own["weight"], own["bias"]
    if "projection" in own:
        projection = own["projection"]
        described, offsets = weight.split([len(weight) - len(bias), len(bias)])
    else:
        projection = torch.eye(FEATURES, dtype=weight.dtype).expand(landmarks, -1, -1)
        described, offsets = weight, weight.new_zeros(len(bias), len(bias))
    if "weights" in own:  # the interpolation is linear too
        follow = torch.kron(own["weights"].T.contiguous(), torch.eye(2, dtype=weight.dtype))
        same = torch.eye(2 * landmarks, dtype=weight.dtype)
        pick = same.view(2 * landmarks, landmarks, 2)[:, own["sampling_points"]].flatten(1)
        described, offsets, bias = described @ follow, (pick + pick @ offsets) @ follow - same, bias @ follow
    lengths = projection.norm(dim=1).clamp(min=1e-20)
    weight = torch.cat([described * lengths.view(-1, 1), offsets / OFFSET_GAIN])
    scale = weight.abs().amax(0).clamp(min=1e-20)
    local = projection / lengths[:, None], torch.ones_like(lengths), torch.zeros_like(lengths)
    return local, [(weight / scale, scale, bias)]


def _padded(values: Tensor, axis: int) -> Tensor:
    return functional.pad(values, [0, 0] * (values.ndim - 1 - axis) + [0, -values.shape[axis] % GROUP])
