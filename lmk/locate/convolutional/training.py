"""Training both networks together, in rounds. Each round renders new scenes, and mines their hardest negatives.

Processes share the rendering and the mining, and two of them each train one network, so the result is that of one.
"""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.augment.transfers import upload
from lmk.backend import batch_size
from lmk.features.constants import WHITE
from lmk.geometry import compose, invert
from lmk.locate.convolutional.learner import NetworkLearner
from lmk.locate.convolutional.locator import STRIDE, ConvolutionalLocator, padded, window_poses
from lmk.locate.convolutional.network import SIDE, WINDOW, as_similarities, corrected
from lmk.locate.convolutional.scenes import SCENE, Scenes, SceneSampler, instance_pose
from lmk.locate.settings import NetworkSettings
from lmk.progress import Progress
from lmk.training.descent import Step, lr_schedule
from lmk.training.distributed import Distributed
from lmk.training.examples import Examples
from lmk.training.run import Run, Tensors

# The side of each layer's kernels, and its stride.
_LAYERS = {"proposal": ((4, 2), (3, 2), (3, 2), (3, 1)), "refinement": ((4, 2), (3, 2), (3, 1), (3, 2), (2, 1))}
STRIDES = {name: [stride for _, stride in layers] for name, layers in _LAYERS.items()}

_ROUND, _FEWEST_ROUNDS = 6144, 8  # positives, for each network
_BATCH = 96  # of each class
_WARMUP = 1 / 21  # of the steps
_USES = 8  # positives from one scene
_LEAST_SAMPLES = 50_000  # however few the instances are
_SCALE = 0.42  # a natural logarithm: a little over half an octave
_USUAL_ROLL = 0.35  # half of the windows are rolled by only this share of the most, as most instances are
_STRAY = 0.12, 0.12, 0.18, 0.48  # the largest σ of what the refinement network learns to correct
_TURNED = 0.06  # the share of its negatives that are instances on their side or upside down
_GAINS = 0.07, 1.3  # of a window's contrast
_GRAINS = 1021  # drawn once and reused, since drawing is slow
_PIXELS = 1 << 10  # that a network is run on at once, for each instance of a device's usual batch


class _Negatives(NamedTuple):
    windows: Tensor  # (n, WINDOW, WINDOW)
    rows: Tensor  # (n,) and (n, 2, 3), as in NegativeFrames
    frames: Tensor


def train_networks(
    examples: Examples,
    settings: NetworkSettings,
    rows: Tensor,
    generator: torch.Generator,
    run: Run,
    room: float,
    sampling: Callable[..., SceneSampler] = SceneSampler,
    start: ConvolutionalLocator | None = None,
) -> Tensors:
    """A ``ConvolutionalLocator``'s ``state_dict``, and the ``rows`` and ``frames`` of its hardest negatives.

    Args:
        start: a locator of the same widths, to go on from.
    """
    samples = min(settings.samples, max(settings.samples_per_instance * len(rows), _LEAST_SAMPLES))
    rounds = max(math.ceil(samples / _ROUND), _FEWEST_ROUNDS)
    trainer = _NetworkTrainer(sampling(examples, rows, settings.photometric, run, room), settings, generator, run)
    if start is not None:
        trainer.start_from(start)
    for number in range(rounds):
        run.observer(Progress("training the locator", number, rounds))
        trainer.learn(math.ceil(samples / rounds), number / rounds, (number + 1) / rounds)
    run.observer(Progress("training the locator", rounds, rounds))
    return trainer.result()


def networks_bytes(settings: NetworkSettings) -> int:
    """A round's scenes and windows, and the activations and gradients of a batch."""
    activations = 16 * 2 * _BATCH * (WINDOW // 2) ** 2 * max(*settings.proposal, *settings.refinement)
    return _ROUND * (SCENE.size**2 + 40 * WINDOW**2) + activations


class _NetworkTrainer:
    def __init__(self, sampler: SceneSampler, settings: NetworkSettings, generator: torch.Generator, run: Run) -> None:
        self._sampler, self._settings, self._generator, self._run = sampler, settings, generator, run
        self._device = device = run.device
        self._proposal, self._refinement = (
            NetworkLearner(
                [(*layer, width) for layer, width in zip(layers, widths, strict=True)], settings.lr, generator, device
            )
            for layers, widths in zip(_LAYERS.values(), (settings.proposal, settings.refinement), strict=True)
        )
        self._learners = self._proposal, self._refinement
        self._grains = upload(torch.randn(_GRAINS + 3 * _BATCH, WINDOW, WINDOW, generator=generator), device)
        self._hardest = _Negatives(self._grains[:0], torch.zeros(0, dtype=torch.long), torch.zeros(0, 2, 3))

    def start_from(self, locator: ConvolutionalLocator) -> None:
        self._proposal.start_from(locator.proposal)
        self._refinement.start_from(locator.refinement)

    def learn(self, count: int, begin: float, end: float) -> None:
        """One round, of ``count`` positives. ``begin`` and ``end`` are its place in the training, from 0 to 1."""
        generator, roll = self._generator, math.radians(self._settings.roll)
        instances = self._sampler.instances(math.ceil(count / _USES), generator)
        backgrounds = self._sampler.backgrounds(math.ceil(count / _USES), generator)
        index, poses, outputs = self._mine(backgrounds, count)

        reach = torch.tensor([(STRIDE / 2 + 1) / SIDE] * 2 + [_SCALE, roll])
        changes = (2 * torch.rand(count, 4, generator=generator) - 1) * reach
        changes[::2, 3] *= _USUAL_ROLL
        negatives = backgrounds.windows(index, poses, generator)
        steps = self._steps(self._proposal, self._around(instances, changes), changes, negatives, begin, end)
        self._proposal.learn(steps, self._run.batcher)

        self._keep_hardest(backgrounds, index, corrected(poses, outputs[:, 1:]), count)
        amounts = 0.25 + 0.75 * torch.rand(count, 1, generator=generator)
        changes = torch.randn(count, 4, generator=generator).clamp(-2.5, 2.5) * amounts * torch.tensor(_STRAY)
        turned = changes[: math.ceil(_TURNED * count)].clone()
        turned[:, 3] = math.pi * (0.5 + torch.rand(len(turned), generator=generator))
        negatives = torch.cat([self._hardest.windows, self._around(instances, turned)])
        steps = self._steps(self._refinement, self._around(instances, changes), changes, negatives, begin, end)
        self._refinement.learn(steps, self._run.batcher)
        for number, learner in enumerate(self._learners):
            for parameter in learner.parameters():
                self._run.distributed.copy_from(number, parameter)
        self._seen = instances.levels[1][:256].float() / WHITE

    def result(self) -> Tensors:
        networks = (each.quantized(self._seen[:, 16:48, 16:48]) for each in self._learners)
        thresholds = torch.tensor(self._settings.thresholds).logit().to(self._device)
        tensors = ConvolutionalLocator(
            next(networks), next(networks), thresholds, thresholds.new_zeros(4), 1
        ).state_dict()
        on_instances = self._hardest.rows >= 0
        return tensors | {"rows": self._hardest.rows[on_instances], "frames": self._hardest.frames[on_instances]}

    def _around(self, instances: Scenes, changes: Tensor) -> Tensor:
        """Windows from which these changes lead to an instance."""
        inner, index = as_similarities(changes), torch.arange(len(changes)) % len(instances.rows)
        return instances.windows(index, compose(instance_pose(), invert(inner)), self._generator, inner)

    def _mine(self, backgrounds: Scenes, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Windows that the proposal network mistakes: their scenes, their poses and its outputs."""
        parts, scan = [], lambda some: self._proposal(padded(some) / WHITE)
        for number, level in enumerate(backgrounds.levels):
            outputs = self._in_parts(scan, level, self._run.distributed)
            places = torch.cartesian_prod(*map(torch.arange, outputs.shape[:3]))
            parts.append((places[:, 0], window_poses(places[:, 1:], number), outputs.flatten(0, 2)))
        index, poses, outputs = (torch.cat(each).cpu() for each in zip(*parts, strict=True))
        drawn = self._draw(outputs[:, 0], 4 * count)
        drawn = drawn[self._sampler.holds_nothing(backgrounds, index[drawn], poses[drawn])][:count]
        return index[drawn], poses[drawn], outputs[drawn]

    def _keep_hardest(self, backgrounds: Scenes, index: Tensor, poses: Tensor, count: int) -> None:
        """A hard negative is too rare to use only once. It stays until the refinement network has learned it."""
        wrong = self._sampler.holds_nothing(backgrounds, index, poses)
        index, poses = index[wrong], poses[wrong]
        frames = compose(backgrounds.frames[index], poses)
        fresh = backgrounds.windows(index, poses, self._generator), backgrounds.rows[index], frames
        windows, rows, frames = map(torch.cat, zip(self._hardest, fresh, strict=True))
        alone = Distributed()  # or the second process would wait here for the first to train the proposal network
        kept = self._draw(self._in_parts(self._refinement, windows, alone)[:, 0, 0, 0].cpu(), count)
        self._hardest = _Negatives(windows[upload(kept, self._device)], rows[kept], frames[kept])

    def _in_parts(self, work: Callable[[Tensor], Tensor], pictures: Tensor, distributed: Distributed) -> Tensor:
        size, batcher = _PIXELS * batch_size(self._device) // math.prod(pictures.shape[1:]), self._run.batcher
        return batcher.joined("mining", lambda some: [work(pictures[some])], len(pictures), size, distributed)[0]

    def _draw(self, logits: Tensor, count: int) -> Tensor:
        """Without replacement, each in proportion to its score, and so to its gradient."""
        waits = -torch.rand(len(logits), generator=self._generator).log() / (logits.sigmoid() + 1e-6)
        return waits.topk(min(count, len(waits)), largest=False).indices

    def _steps(
        self, learner: NetworkLearner, positives: Tensor, changes: Tensor, negatives: Tensor, begin: float, end: float
    ) -> Iterator[Step]:
        generator, device = self._generator, self._device
        steps = math.ceil(len(positives) / _BATCH)
        orders = (torch.randperm(len(each), generator=generator).tensor_split(steps) for each in (positives, negatives))
        for step, (some, others) in enumerate(zip(*orders, strict=True)):
            gain, noise = torch.rand(2, len(some) + len(others), 1, 1, generator=generator)
            first_grain = int(torch.randint(_GRAINS, [], generator=generator))
            if not self._run.distributed.takes(self._learners.index(learner)):  # it only keeps its generator in step
                continue
            windows = torch.cat([positives[upload(some, device)], negatives[upload(others, device)]])
            targets = changes[some]
            if step % 2 and self._sampler.mirrors:
                windows, targets = windows.flip(2), targets * torch.tensor([-1, 1, 1, -1])
            rate = (1 - _WARMUP) * lr_schedule(begin + (end - begin) * (step + 0.5) / steps, _WARMUP)
            yield Step(rate, [self._degraded(windows, gain, noise, first_grain)], [upload(targets, device)])

    def _degraded(self, windows: Tensor, gain: Tensor, noise: Tensor, first_grain: int) -> Tensor:
        """With less contrast, and with noise that may be strong beside it, by uniform amounts from 0 to 1."""
        gain, noise = _GAINS[0] * (_GAINS[1] / _GAINS[0]) ** gain.sqrt(), noise**4 * self._settings.noise
        gain, noise = upload(torch.stack([gain, noise]), self._device)
        windows -= windows.mean((1, 2), keepdim=True)
        spread = windows.norm(dim=(1, 2), keepdim=True) / WINDOW
        return windows.addcmul_(self._grains[first_grain:][: len(windows)], noise * spread).mul_(gain)
