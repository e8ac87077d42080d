"""Coarse heat maps from the whole specimen's tokens. They tell apart places that look alike, such as a row of ribs."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

from lmk.augment.transfers import upload
from lmk.progress import Progress
from lmk.training.descent import Step, adamw, descend, lr_schedule
from lmk.training.run import Run, Tensors

_WIDTH, _DILATIONS = 64, (1, 2, 4, 1)
_BATCH, _LR, _WEIGHT_DECAY, _WARM_UP = 4, 0.004, 0.1, 0.08
_NOISE, _DROPOUT, _NOISY_VIEWS = 0.7, 0.25, 40
_WARP = [[0.12, 0.05], [0.05, 0.12], [0.07, 0.07]]  # deviations of an affine map of the tokens, from -1 to 1
_PEAK_DEVIATION = 0.6  # tokens
_IDEAL_PEAK = 1 / (2 * math.pi * _PEAK_DEVIATION**2)
_TASK = "training the context"


class Context(nn.Module):
    """From ``(N, G, G, C)`` tokens to ``(N, K, G, G)``: each landmark's logits over the places."""

    def __init__(self, tensors: Tensors) -> None:
        super().__init__()
        self.layers = _layers(tensors["layers.0.weight"].shape[1], len(tensors[f"layers.{len(_DILATIONS) + 1}.bias"]))
        self.load_state_dict(tensors, assign=True)
        self.requires_grad_(False)

    @classmethod
    def initial(cls, channels: int, landmarks: int, generator: torch.Generator, device: torch.device) -> "Context":
        tensors = {}
        for name, each in _layers(channels, landmarks).state_dict(prefix="layers.").items():
            drawn = (torch.rand(each.shape, generator=generator) * 2 - 1) / each[0].numel() ** 0.5
            tensors[name] = upload(drawn * (each.ndim > 1), device)
        return cls(tensors).requires_grad_()

    def forward(self, tokens: Tensor) -> Tensor:
        first, *blocks, last = self.layers
        values = first(tokens.permute(0, 3, 1, 2))
        for block in blocks:
            values = values + block(functional.gelu(values))
        return last(functional.gelu(values))


def focus(logits: Tensor) -> Tensor:
    """``(K,)`` from 0 to 1: how high the peaks of ``(K, G, G)`` are, beside those that they learned from."""
    return (logits.flatten(1).softmax(1).amax(1) / _IDEAL_PEAK).clamp(max=1)


def _layers(channels: int, landmarks: int) -> nn.ModuleList:
    with torch.device("meta"):
        blocks = [nn.Conv2d(_WIDTH, _WIDTH, 3, padding=step, dilation=step) for step in _DILATIONS]
        return nn.ModuleList([nn.Conv2d(channels, _WIDTH, 1), *blocks, nn.Conv2d(_WIDTH, landmarks, 1)])


def train_context(
    context: Context, tokens: Tensor, shapes: Tensor, views: Tensor, steps: int, generator: torch.Generator, run: Run
) -> None:
    """One cycle of the learning rate. Moving the tokens about gives new views, without the transformer's cost.

    Args:
        tokens: ``(V, G, G, C)``.
        shapes: ``(V, K, 2)``, from -1 to 1 across the tokens, and NaN where hidden.
        views: the numbers of those to learn from.
    """
    (_, side, _, channels), device = tokens.shape, run.device
    centres = (torch.arange(side) + 0.5) * (2 / side) - 1
    grid = functional.pad(torch.cartesian_prod(centres, centres).flip(1), [0, 1], value=1)
    noise = upload(torch.randn(_NOISY_VIEWS, side, side, channels, generator=generator) * _NOISE, device)

    def batches() -> Iterator[Step]:
        for done in range(steps):
            view = upload(views[torch.randint(len(views), [_BATCH], generator=generator)], device)
            maps = torch.eye(3, 2) + torch.randn(_BATCH, 3, 2, generator=generator) * torch.tensor(_WARP)
            cells = upload(((grid @ maps + 1) * (side / 2)).floor().clamp(0, side - 1).long(), device)
            moved = tokens[view[:, None], cells[..., 1], cells[..., 0]].unflatten(1, (side, side))
            kept = (torch.rand(_BATCH, 1, 1, channels, generator=generator) >= _DROPOUT) / (1 - _DROPOUT)
            inputs = (noise[done % (_NOISY_VIEWS - _BATCH) :][:_BATCH] + moved).mul_(upload(kept, device))
            squares = ((shapes[view, :, None] + 1) * (side / 2) - 0.5 - cells[:, None]).square().sum(3)
            logits = -squares / (2 * _PEAK_DEVIATION**2)
            peaks = (logits - logits.amax(2, keepdim=True)).clamp(min=-30).softmax(2)  # subnormal numbers are slow
            yield Step(lr_schedule((done + 0.5) / steps, _WARM_UP), [inputs], [peaks.nan_to_num()])
            run.observer(Progress(_TASK, done + 1, steps))

    def loss(logits: Tensor, peaks: Tensor) -> Tensor:
        return -(logits.float().flatten(2).log_softmax(2) * peaks).sum(2).mean()

    optimizer = adamw([{"params": list(context.parameters())}], _LR, _WEIGHT_DECAY, device)
    descend(_TASK, context, loss, [optimizer], batches(), run.batcher, mixed_precision=True)
