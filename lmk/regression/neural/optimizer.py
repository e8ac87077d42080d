"""Training an MLP by gradient descent: initialization, regularisation and quantization."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from lmk.augment.row_store import RowStore
from lmk.augment.transfers import upload
from lmk.progress import Progress
from lmk.regression.neural.mixing import cutmix_shares, mixed, mixed_features
from lmk.regression.neural.mlp import Linear, MLPHead, QuantizedLinear
from lmk.regression.neural.shampoo import Shampoo
from lmk.regression.neural.whitening import Whitening
from lmk.regression.settings import OptimizerSettings
from lmk.training.descent import Step, adamw, descend, lr_schedule
from lmk.training.run import Run

_NOISE_STARTS = 1 << 15  # noise is drawn once and reused, since drawing is slow
_WARMUP = 0.1  # of the steps


def init_mlp(
    whitening: Whitening, sampling_points: Tensor, landmarks: int, local: int, width: int, generator: torch.Generator
) -> MLPHead:
    """A trainable MLP over whitened descriptors, whose outputs start at 0."""
    count, _, dimensions = whitening.axes.shape

    def layer(*shape: int, gain: float, bias: bool = True) -> Linear:
        return Linear(torch.randn(shape, generator=generator) * gain / math.sqrt(shape[-2]), bias)

    return MLPHead(
        sampling_points,
        layer(count, dimensions, local, gain=0.7),
        layer(count * local + 2 * landmarks, width, gain=0.7),
        layer(width, width, gain=0.5),
        layer(width, 2 * landmarks, gain=0),
        layer(count, local, 2, gain=0, bias=False),
    ).to(whitening.axes.device)


def train_mlp(
    mlp: MLPHead,
    features: RowStore,
    dataset: Sequence[Tensor],
    loss: Callable[..., Tensor],
    settings: OptimizerSettings,
    generator: torch.Generator,
    task: str,
    run: Run,
    shape: Tensor | None = None,
) -> None:
    """Train for some epochs. Mixup, CutMix, dropout and input noise keep the MLP from memorising the labels.

    Args:
        features: each sample's descriptors.
        dataset: its offsets, and then what ``loss`` takes after the outputs. Those are ``(n,)``, or ``(n, K, …)`` with
            a row for each landmark.
        loss: a mean over the samples.
        shape: ``(K, 2)``, the mean shape at a size of 1. CutMix needs it.
    """
    count, device, processes = len(dataset[0]), dataset[0].device, run.distributed.world_size
    batch = min(math.ceil(settings.batch_size / processes), count)
    steps, parameters = settings.epochs * (count // batch), [each for each in mlp.parameters() if each.requires_grad]
    weights, biases = parameters[::2], parameters[1::2]
    hidden = 3 if settings.shampoo else 0  # the layers that come before the outputs
    groups: list[dict[str, Any]] = [{"params": weights[hidden:]}, {"params": biases, "weight_decay": 0.0}]
    optimizers = [adamw(groups, settings.lr, settings.weight_decay, device)]
    if hidden:
        optimizers.append(Shampoo(weights[:hidden], settings.lr, settings.weight_decay))
    order = torch.cat([torch.randperm(count, generator=generator) for _ in range(settings.epochs)])
    noise = torch.randn(_NOISE_STARTS + math.prod(features.shape[1:]), generator=generator) * settings.noise
    noise = upload(noise, device)

    def batches() -> Iterator[Step]:
        for step, rows in enumerate(order[: steps * batch].split(batch), 1):
            uniform = upload(torch.rand(len(mlp.sampling_points) + 1, batch, 1, generator=generator), device)
            mask, shares = (uniform[1:] >= settings.dropout) / (1 - settings.dropout), uniform[0] * settings.mixup
            shares = shares.expand(-1, dataset[0].shape[1])
            if settings.cutmix and shape is not None:
                shares = cutmix_shares(shares, shape, settings.cutmix, generator)
            starts = torch.randint(_NOISE_STARTS, [batch], generator=generator)
            starts, there = upload(torch.stack([starts, rows]), device)
            inputs = mixed_features(*features.take(rows), shares.index_select(1, mlp.sampling_points), noise, starts)
            offsets, *targets = (mixed(each.index_select(0, there), shares) for each in dataset)
            rate = lr_schedule(step / (steps + 1), _WARMUP) * (steps + 1) / steps
            yield Step(rate, [inputs, offsets, mask.transpose(0, 1)], targets)
            run.observer(Progress(task, step, steps))

    descend(
        "training an MLP", mlp.outputs, loss, optimizers, batches(), run.batcher, run.distributed, mixed_precision=True
    )


def dequantize(head: MLPHead, whitening: Whitening, gain: float) -> MLPHead:
    """The inverse of ``quantize``, for training to go on from. What whitening drops of a descriptor is lost."""

    def layer(weight: Tensor, bias: Tensor, is_trained: bool = True) -> Linear:
        linear = Linear(weight, is_trained)
        linear.bias.data.copy_(bias)
        return linear

    weight = head.local.weight
    local = layer(torch.linalg.pinv(whitening.axes) @ weight, head.local.bias + whitening.mean @ weight)
    rest = (head.wide, 1.0), (head.deep, 1.0), (head.out, gain), (head.direct, gain)
    layers = (layer(each.weight / by, each.bias / by, each is not head.direct) for each, by in rest)
    return MLPHead(head.sampling_points, local, *layers)


@torch.no_grad()
def quantize(mlp: MLPHead, whitening: Whitening, gain: float) -> MLPHead:
    """A trained MLP with 8-bit weights, which reads plain descriptors and multiplies its outputs by ``gain``."""
    local = QuantizedLinear.of(whitening.axes @ mlp.local.weight, mlp.local.bias)
    local.bias -= whitening.mean @ local.weight  # after rounding, whose error then spares the mean
    rest = (mlp.wide, 1.0), (mlp.deep, 1.0), (mlp.out, gain), (mlp.direct, gain)
    return MLPHead(
        mlp.sampling_points, local, *(QuantizedLinear.of(each.weight * by, each.bias * by) for each, by in rest)
    )
