"""The augmented crops that all the stages train on."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from lmk.augment.image_cache import ImageCache
from lmk.augment.renderer import Renderer
from lmk.augment.transfers import upload
from lmk.features.framing import Crop
from lmk.geometry import box_side, invert, scale_of, transform
from lmk.pruning.descriptors import Scene
from lmk.pruning.settings import PruningSettings
from lmk.training.examples import Examples
from lmk.training.folds import Folds
from lmk.training.initial_shapes import draw_initial_shapes
from lmk.training.rendering import RenderBatch, render_into
from lmk.training.run import Run

AT_ONCE = 512
_SCENES_ON_CPU = 64  # what the stages compute of a sample is some fifty times its size,
_LANDMARKS_ON_CPU = 1024  # and grows with its landmarks
SAMPLES_SHARE, _CROPS_SHARE = 0.15, 0.15  # of the memory; the stages take as many samples as fit


def scenes_on_cpu(landmarks: int) -> int:
    return min(_SCENES_ON_CPU, max(_LANDMARKS_ON_CPU // landmarks, 1))


@dataclass(frozen=True)
class AugmentedSamples:
    """V samples, with lengths in their own pixels."""

    grey: Tensor  # (V, S, S) uint8
    truth: Tensor  # (V, K, 2)
    units: Tensor  # (V,): the eyes' distance, or its like

    def __len__(self) -> int:
        return len(self.grey)

    def __getitem__(self, rows: Tensor | slice) -> "AugmentedSamples":
        return AugmentedSamples(self.grey[rows], self.truth[rows], self.units[rows])

    def map(self, work: Callable[[Scene, slice], Sequence[Tensor]], run: Run) -> list[Tensor]:
        """The ``(V, …)`` results of ``work``, which is given a few rows at a time. The run's processes share them."""
        size = scenes_on_cpu(self.truth.shape[1]) if self.grey.is_cpu else AT_ONCE
        return run.batcher.joined(
            "scoring candidates", lambda rows: work(Scene.of(self.grey[rows]), rows), len(self), size, run.distributed
        )

    def patches(self, centres: Tensor, window: int) -> Tensor:
        """``(V * C, window, window)`` around ``(V, C, 2)`` pixels. One that would leave its crop is moved inside."""
        x, y = (centres - window // 2).clamp(0, self.grey.shape[1] - window).unbind(2)
        windows = self.grey.unfold(1, window, 1).unfold(2, window, 1)
        return windows[torch.arange(len(self), device=x.device)[:, None], y, x].flatten(0, 1)


def render_samples(
    examples: Examples, folds: Folds, settings: PruningSettings, crop: Crop, generator: Generator, run: Run, room: float
) -> tuple[AugmentedSamples, AugmentedSamples]:
    """As many for training and for validation as fit in memory. An instance's first has no photometric change."""
    initial, device = draw_initial_shapes(examples, 1.0, settings.initial_shapes, generator), run.device
    boxes, room = upload(examples.boxes, device), min(_CROPS_SHARE * run.memory, room)
    # Every instance's first sample, then every second one, and so on: any head of this list covers them evenly.
    order = torch.arange(len(initial.frames)).view(-1, initial.per_image).T
    share = SAMPLES_SHARE * run.memory / (order.numel() * crop.size**2)

    def rendered(instances: Tensor, fewest: int) -> AugmentedSamples:
        numbers = order[:, instances].flatten()
        numbers = numbers[: max(math.ceil(share * len(numbers)), fewest)]
        owners, frames, plain = numbers // initial.per_image, initial.frames[numbers], numbers % initial.per_image == 0
        cache = ImageCache(crop, examples.decoded(held := owners.unique()), boxes, held, 1, room, run.observer)
        truth = crop.to_pixels(transform(invert(frames), initial.truth[numbers]))
        units = (examples.units / box_side(examples.boxes))[owners] / scale_of(frames)
        batches = map(RenderBatch, *(each.split(AT_ONCE) for each in (owners, frames, truth, plain)))
        renderer = Renderer(cache, crop, settings.photometric)
        grey = torch.zeros(len(frames), crop.size, crop.size, dtype=torch.uint8, device=device)
        render_into(grey, renderer, batches, lambda each: each.mul_(255).round_(), generator, run)
        return AugmentedSamples(grey, upload(truth, device), upload(units * crop.size / crop.extent, device))

    return rendered(folds.training, 0), rendered(folds.validation, len(folds.validation))
