"""Fine-tuning ``deep``'s backbone together with its head. Every step runs the backbone, so it is for a GPU."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lmk.heatmap.network import HeatmapNetwork
from lmk.progress import Progress
from lmk.training.descent import Step, adamw, descend, lr_schedule
from lmk.training.run import Run, Tensors

GPU_STEPS = 1500
_VIEWS = 4  # of a step
_BACKBONE_LR, _HEAD_LR, _WARM_UP = 5e-5, 3e-4, 0.1
_TASK = "fine-tuning the backbone"


def finetune_backbone(
    network: HeatmapNetwork,
    draw: Callable[[], tuple[Tensor, Tensor, Tensor]],
    loss: Callable[[Tensor, Tensor], Tensor],
    steps: int,
    run: Run,
) -> Tensors:
    """The ``state_dict`` of a tuned copy.

    Args:
        draw: gives a view's pixels, ``(P, 2)`` places in it, and its ``(K, 2)`` shape.
        loss: of ``(B, K, 4)`` outputs, and the offsets to the landmarks in radii.
    """
    tuned = copy.deepcopy(network)
    kernels, head = (list(each.requires_grad_().parameters()) for each in (tuned.backbone, tuned.head))
    groups: list[dict[str, Any]] = [{"params": kernels, "lr": _BACKBONE_LR}, {"params": head}]

    def batches() -> Iterator[Step]:
        for done in range(steps):
            pixels, places, shapes = map(torch.stack, zip(*(draw() for _ in range(_VIEWS)), strict=True))
            offsets = (shapes[:, None] - places[:, :, None]) / network.radius
            yield Step(lr_schedule((done + 0.5) / steps, _WARM_UP), [pixels, places], [offsets])
            run.observer(Progress(_TASK, done + 1, steps))

    def mean_loss(outputs: Tensor, offsets: Tensor) -> Tensor:
        return loss(outputs, offsets.flatten(0, 1))

    descend(
        _TASK, partial(_outputs, tuned), mean_loss, [adamw(groups, _HEAD_LR, 0, run.device)], batches(), run.batcher
    )
    return tuned.state_dict()


def _outputs(network: HeatmapNetwork, pixels: Tensor, places: Tensor) -> Tensor:
    return torch.cat([network(network.see(each), at) for each, at in zip(pixels, places, strict=True)])
