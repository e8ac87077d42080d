"""Training an MLP by gradient descent: initialization, the learning-rate schedule, regularisation and quantization."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor

from lmk.augment.row_store import RowStore
from lmk.augment.transfers import upload
from lmk.backend import fast_products
from lmk.progress import Progress
from lmk.regression.neural.mixing import cutmix_shares, mixed, mixed_features
from lmk.regression.neural.mlp import Linear, MLPHead, QuantizedLinear
from lmk.regression.neural.shampoo import Shampoo
from lmk.regression.neural.whitening import Whitening
from lmk.regression.settings import OptimizerSettings
from lmk.training.distributed import Distributed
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


def lr_schedule(step: int, steps: int) -> float:
    """The learning rate as a share of its peak: a linear warmup, then a linear decay to 0.

    >>> [round(lr_schedule(step, 100), 2) for step in (0, 9, 55, 99)]
    [0.1, 1.0, 0.5, 0.01]
    """
    return min((step + 1) / (_WARMUP * steps), (1 - step / steps) / (1 - _WARMUP))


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
    for parameter in parameters:
        run.distributed.copy_from(0, parameter)
    hidden = 3 if settings.shampoo else 0  # the layers that come before the outputs
    shampoo = Shampoo(weights[:hidden], settings.weight_decay)
    groups: list[dict[str, Any]] = [{"params": weights[hidden:]}, {"params": biases, "weight_decay": 0.0}]
    fused = device.type in ("cpu", "cuda", "mps") or None  # False would also rule out the multi-tensor form
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=settings.weight_decay, fused=fused)
    order = torch.cat([torch.randperm(count, generator=generator) for _ in range(settings.epochs)])
    noise = torch.randn(_NOISE_STARTS + math.prod(features.shape[1:]), generator=generator) * settings.noise
    noise = upload(noise, device)
    for step, rows in enumerate(order[: steps * batch].split(batch)):
        lr = settings.lr * lr_schedule(step, steps)
        for group in optimizer.param_groups:
            group["lr"] = lr
        uniform = upload(torch.rand(len(mlp.sampling_points) + 1, batch, 1, generator=generator), device)
        mask, shares = (uniform[1:] >= settings.dropout) / (1 - settings.dropout), uniform[0] * settings.mixup
        shares = shares.expand(-1, dataset[0].shape[1])
        if settings.cutmix and shape is not None:
            shares = cutmix_shares(shares, shape, settings.cutmix, generator)
        starts, there = upload(torch.stack([torch.randint(_NOISE_STARTS, [batch], generator=generator), rows]), device)
        inputs = mixed_features(*features.take(rows), shares.index_select(1, mlp.sampling_points), noise, starts)
        others = [mixed(each.index_select(0, there), shares) for each in dataset]
        of_part = partial(_gradients, mlp, parameters, loss, [inputs, *others], mask)
        gradients = reduce(_added, run.batcher.each("training an MLP", of_part, batch, batch))
        for parameter, gradient in zip(parameters, _averaged(gradients, run.distributed), strict=True):
            parameter.grad = gradient
        shampoo.step(lr)
        optimizer.step()
        optimizer.zero_grad()
        run.observer(Progress(task, step + 1, steps))


def _gradients(
    mlp: MLPHead,
    parameters: Sequence[Tensor],
    loss: Callable[..., Tensor],
    batch: list[Tensor],
    mask: Tensor,
    some: slice,
) -> list[Tensor]:
    """These rows' part of the batch's. A batch that is too large for the device takes the same step, in parts."""
    inputs, offsets, *targets = (each[some] for each in batch)
    torch.clear_autocast_cache()  # inside a caller's own autocast, it would keep the weights of the first step
    with torch.enable_grad():
        with fast_products(inputs.device):
            outputs = mlp.outputs(inputs, offsets, mask[:, some])
        part = loss(outputs, *targets) * (len(inputs) / len(batch[0]))
    return [each.contiguous() for each in torch.autograd.grad(part, parameters)]


def _added(gradients: list[Tensor], more: list[Tensor]) -> list[Tensor]:
    return list(map(torch.add, gradients, more))


def _averaged(gradients: list[Tensor], distributed: Distributed) -> list[Tensor]:
    """Over all processes, in one exchange."""
    if distributed.world_size == 1:
        return gradients
    mean = distributed.all_reduce(torch.cat([each.flatten() for each in gradients])) / distributed.world_size
    parts = mean.split([each.numel() for each in gradients])
    return [part.view_as(each) for part, each in zip(parts, gradients, strict=True)]


def quantize(mlp: MLPHead, whitening: Whitening, gain: float) -> MLPHead:
    """A trained MLP with 8-bit weights, which reads plain descriptors and multiplies its outputs by ``gain``."""
    local = QuantizedLinear.of(whitening.axes @ mlp.local.weight, mlp.local.bias)
    local.bias -= whitening.mean @ local.weight  # after rounding, whose error then spares the mean
    rest = (mlp.wide, 1.0), (mlp.deep, 1.0), (mlp.out, gain), (mlp.direct, gain)
    return MLPHead(
        mlp.sampling_points, local, *(QuantizedLinear.of(each.weight * by, each.bias * by) for each, by in rest)
    )
