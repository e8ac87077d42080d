"""How a U-Net learns from nothing: by Muon, in two cycles, of which the first leaves out the validation fold."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated, TypeVar

import torch
from torch import Tensor, nn

from lmk.features.unet import UNet, check_widths
from lmk.progress import Progress
from lmk.ranges import Share, Within
from lmk.training.descent import Step, adamw, descend, lr_schedule
from lmk.training.examples import Examples
from lmk.training.folds import Folds
from lmk.training.muon import Muon
from lmk.training.run import Run, Tensors

Network = TypeVar("Network", bound=nn.Module)
# From whether the validation fold may be used, and a generator, to pictures on the device and their targets.
Batches = Callable[[bool, torch.Generator], tuple[Tensor, Sequence[Tensor]]]

_FIRST_SHARE = 0.35  # of the steps
_WARM_UP = 0.05
_HEAD_LR = 0.15  # of the kernels'
_GREY_BATCHES = 8
_NEW_LABELS = 1.5  # how much more often the validation fold is drawn, once it may be


@dataclass(frozen=True)
class Recipe:
    widths: list[int]
    steps: Annotated[int, Within(4, 10**8)]
    batch_size: Annotated[int, Within(2, 4096)]
    lr: Share
    weight_decay: Share

    def __post_init__(self) -> None:
        check_widths(f"widths={self.widths}", self.widths)


def train_in_two_cycles(
    name: str,
    build: Callable[[], Network],
    loss: Callable[..., Tensor],
    batches: Batches,
    recipe: Recipe,
    run: Run,
) -> tuple[Network, Network]:
    """A network that has not seen the validation fold, and the final one, which went on from it with all the labels.

    Args:
        name: of the checkpoints, and in reports of progress.
        build: makes a network whose ``body`` is a learning ``UNet``.
        loss: of the network, its outputs and the targets.
    """
    generator, first, task = run.generator(), round(_FIRST_SHARE * recipe.steps), f"training the {name}"
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(run.seed)
        network = build().to(run.device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def steps(numbers: range) -> Iterator[Step]:
        seed = int(torch.randint(2**31, [], generator=generator)) + run.distributed.rank
        own = torch.Generator().manual_seed(seed)
        for done, number in enumerate(numbers):
            pictures, targets = batches(numbers.start > 0, own)
            yield Step(lr_schedule((done + 0.5) / len(numbers), _WARM_UP), [pictures], targets)
            run.observer(Progress(task, number + 1, recipe.steps))

    def cycle(numbers: range) -> Tensors:
        if not numbers.start:
            deviation, mean = torch.std_mean(torch.cat([batches(False, generator)[0] for _ in range(_GREY_BATCHES)]))
            network.body.grey.copy_(torch.stack([mean, deviation + 0.01]))
        kernels = [each.weight for each in network.body.modules() if isinstance(each, nn.Conv2d)]
        rest = [each for each in network.parameters() if all(each is not kernel for kernel in kernels)]
        optimizers = [
            Muon(kernels, recipe.lr, recipe.weight_decay),
            adamw([{"params": rest}], _HEAD_LR * recipe.lr, recipe.weight_decay, run.device),
        ]
        descend(task, network, partial(loss, network), optimizers, steps(numbers), run.batcher, run.distributed, True)
        return network.state_dict()

    results = []
    with run.computing():
        for number, numbers in enumerate([range(first), range(first, recipe.steps)], 1):
            network.load_state_dict(run.checkpointed(f"{name}-{number}", generator, partial(cycle, numbers)))
            results.append(_finished(network))
    return results[0], results[1]


def draw_chances(examples: Examples, folds: Folds, late: bool) -> Tensor:
    """``(N,)``. A teacher's labels make up half of a batch at most, however many they are."""
    chances = torch.where(folds.numbers == 0, _NEW_LABELS * late, 1.0)
    if (taught := examples.model_labelled) is not None:
        chances[taught] *= min(float(chances[~taught].sum() / chances[taught].sum()), 1)
    return chances


def _finished(network: Network) -> Network:
    network = copy.deepcopy(network).eval()
    assert isinstance(network.body, UNet)
    network.body.fold()
    return network.requires_grad_(False).to(memory_format=torch.contiguous_format)
