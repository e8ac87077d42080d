"""What an MLP learns from: the descriptors and the shapes that a cascade meets on augmented samples."""

from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.augment.row_store import RowStore
from lmk.augment.transfers import upload
from lmk.features.constants import FEATURES
from lmk.geometry import invert, scale_of, transform
from lmk.regression.cascade import Cascade, Estimate
from lmk.regression.neural.augmentation import AugmentedCrops, augmenting_bytes
from lmk.regression.neural.whitening import Whitening
from lmk.regression.settings import OptimizerSettings
from lmk.training.distributed import Distributed
from lmk.training.examples import Examples
from lmk.training.initial_shapes import InitialShapeSettings, draw_frames
from lmk.training.memory import spare_memory
from lmk.training.run import Run

_WHITENING_SAMPLES = 2048


class MLPSamples(NamedTuple):
    features: Tensor  # (V, S, D)
    offsets: Tensor  # (V, K, 2), of the current shape from the mean
    targets: Tensor  # (V, K, 2), the moves to the truth
    units: Tensor  # (V,), in the same frames
    known: Tensor  # (V, K): which targets come from labels


class Initializations(NamedTuple):
    """Several initial shapes on each of some augmented crops, in those crops' box units."""

    crop_index: Tensor  # (V,): each one's crop
    frames: Tensor  # (V, 2, 3)
    truth: Tensor  # (V, K, 2)
    units: Tensor  # (V,)
    known: Tensor  # (V, K)

    @classmethod
    def draw(
        cls, batch: AugmentedCrops, examples: Examples, settings: InitialShapeSettings, generator: torch.Generator
    ) -> "Initializations":
        """Every other initial shape on a crop is mirrored."""
        device, count = batch.units.device, len(batch.units)
        index = torch.arange(count, device=device).repeat(settings.per_image)
        frames = draw_frames(examples, examples.size, settings, torch.ones(len(index)), generator)
        truth, known = batch.truth[index], batch.known[index]
        if examples.mirror_order is not None:
            flipped = torch.arange(len(index)) // count % 2 == 1
            frames[flipped, 0] *= -1
            flipped, order = upload(flipped, device)[:, None], upload(examples.mirror_order, device)
            truth = torch.where(flipped[..., None], truth[:, order], truth)
            known = torch.where(flipped, known[:, order], known)
        return cls(index, upload(frames, device), truth, batch.units[index], known)

    def moves(self, estimate: Estimate) -> Tensor:
        """To the truth, in the estimate's frames."""
        return transform(invert(estimate.frames), self.truth) - estimate.shapes

    def last_samples(self, cascade: Cascade, crops: Tensor) -> MLPSamples:
        """What the cascade's last stage meets, from these initial shapes."""
        return self.samples(cascade, *cascade.last_step(crops, cascade.start(self.frames), self.crop_index))

    def samples(self, cascade: Cascade, estimate: Estimate, features: Tensor) -> MLPSamples:
        units = self.units / scale_of(estimate.frames)
        return MLPSamples(features, estimate.shapes - cascade.mean, self.moves(estimate), units, self.known)


def gather_whitened(
    batches: Iterator[MLPSamples], count: int, dimensions: int, distributed: Distributed, room: float
) -> tuple[RowStore, list[Tensor], Whitening]:
    """All ``count`` samples' features, whitened as they come by what the first of them show, and their other fields.

    Args:
        room: the bytes of the host's memory that the features may take.
    """
    first: list[MLPSamples] = []
    while sum(len(each.units) for each in first) < min(_WHITENING_SAMPLES, count):
        first.append(next(batches))
    whitening = Whitening.of(torch.cat([each.features for each in first]), dimensions, distributed)
    points, _, dimensions = whitening.axes.shape
    features = RowStore([count, points, dimensions], torch.float16, whitening.axes.device, room)
    others = [field.new_empty(count, *field.shape[1:]) for field in first[0][1:]]
    for part in chain((first.pop(0) for _ in range(len(first))), batches):
        for whole, field in zip(others, part[1:], strict=True):
            whole[len(features) : len(features) + len(field)] = field
        features.append(whitening(part.features))
    assert len(features) == count
    return features, others, whitening


class MLPFootprint(NamedTuple):
    """The bytes that training an MLP takes on the CPU."""

    features: int  # which may wait in a file
    rest: int

    @classmethod
    def of(
        cls,
        crops: int,
        per_crop: int,
        crop: int,
        points: int,
        landmarks: int,
        widths: tuple[int, int],
        optimizer: OptimizerSettings,
    ) -> "MLPFootprint":
        """With ``per_crop`` samples on each crop. ``widths`` are those of its local and shared layers."""
        samples, (local, width), dimensions = crops * per_crop, widths, min(optimizer.dimensions, FEATURES)
        described = 4 * FEATURES * points * min(samples, _WHITENING_SAMPLES + 128 * per_crop)
        gathering = 3 * described + augmenting_bytes(crop)
        weights = points * local * (dimensions + width) + width * (4 * landmarks + 3 * width)
        activations = points * (dimensions + 2 * local) + 2 * width + 8 * landmarks
        learning = (
            24 * weights + 16 * min(optimizer.batch_size, samples) * activations + 16 * optimizer.epochs * samples
        )
        return cls(2 * samples * points * dimensions, samples * (36 * landmarks + 64) + max(gathering, learning))

    def rooms(self, run: Run) -> tuple[float, float]:
        """For the features and for the image cache. The features go first, since every epoch reads them all."""
        spare = spare_memory(run, self.rest)
        features = self.features if self.features <= spare else 0
        return features, spare - features
