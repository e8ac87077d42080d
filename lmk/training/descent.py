"""The one loop of gradient descent, with its learning-rate schedule, mixed precision and exchange of gradients."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from functools import partial, reduce
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim import Optimizer

from lmk.backend import fast_products, repeatable_gradients
from lmk.training.batching import Batcher
from lmk.training.distributed import Distributed

_ALONE = Distributed()


class Step(NamedTuple):
    """One batch. Its tensors have a row for each sample."""

    rate: float  # the share of each optimizer's own learning rate
    inputs: Sequence[Tensor]
    targets: Sequence[Tensor]


def lr_schedule(done: float, warmup: float) -> float:
    """The learning rate as a share of its peak: a linear warmup, then a linear decay. Both arguments run from 0 to 1.

    >>> [round(lr_schedule(done, 0.1), 2) for done in (0.01, 0.1, 0.55, 1)]
    [0.1, 1.0, 0.5, 0.0]
    """
    return min(done / warmup, (1 - done) / (1 - warmup))


def adamw(groups: list[dict[str, Any]], lr: float, weight_decay: float, device: torch.device) -> Optimizer:
    fused = device.type in ("cpu", "cuda", "mps") or None  # False would also rule out the multi-tensor form
    return torch.optim.AdamW(groups, lr, (0.9, 0.98), weight_decay=weight_decay, fused=fused)


def descend(
    task: str,
    model: Callable[..., Any],
    loss: Callable[..., Tensor],
    optimizers: Sequence[Optimizer],
    steps: Iterable[Step],
    batcher: Batcher,
    distributed: Distributed = _ALONE,
    mixed_precision: bool = False,
) -> None:
    """Take each step down ``loss(model(*inputs), *targets)``, which is a mean over the samples.

    A batch that is too large for the device takes its step in parts.

    Args:
        task: what a warning about memory calls this training.
        distributed: processes that each bring their own batches. They begin with the first one's parameters, and
            average their gradients.
        mixed_precision: whether the model runs in bfloat16 where the hardware has it. The loss never does.
    """
    groups = [group for optimizer in optimizers for group in optimizer.param_groups]
    parameters = [parameter for group in groups for parameter in group["params"]]
    for parameter in parameters:
        distributed.copy_from(0, parameter)

    def gradients(step: Step, some: slice) -> Sequence[Tensor]:
        inputs = [each[some] for each in step.inputs]
        torch.clear_autocast_cache()  # inside a caller's own autocast, it would keep the weights of the first step
        with torch.enable_grad():
            with fast_products(inputs[0].device) if mixed_precision else nullcontext():
                outputs = model(*inputs)
            part = loss(outputs, *(each[some] for each in step.targets)) * (len(inputs[0]) / len(step.inputs[0]))
        with repeatable_gradients(part.device):
            return torch.autograd.grad(part, parameters)

    for step in steps:
        size = len(step.inputs[0])
        total = reduce(_added, batcher.each(task, partial(gradients, step), size, size))
        for parameter, gradient in zip(parameters, _averaged(total, distributed), strict=True):
            alike = gradient.stride() == parameter.stride()  # fused optimizers take that for granted
            parameter.grad = gradient if alike else torch.empty_like(parameter).copy_(gradient)
        for group in groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * step.rate
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()


def _added(gradients: Sequence[Tensor], more: Sequence[Tensor]) -> Sequence[Tensor]:
    return list(map(torch.add, gradients, more))


def _averaged(gradients: Sequence[Tensor], distributed: Distributed) -> Sequence[Tensor]:
    """Over all processes, in one exchange."""
    if distributed.world_size == 1:
        return gradients
    mean = distributed.all_reduce(torch.cat([each.flatten() for each in gradients])) / distributed.world_size
    parts = mean.split([each.numel() for each in gradients])
    return [part.view_as(each) for part, each in zip(parts, gradients, strict=True)]
