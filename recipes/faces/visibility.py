"""Training a cascade's visibility head: does each landmark face the camera, and does anything cover it?"""

import torch
from torch import Tensor
from torch.nn import functional

from lmk.augment.painting import FIELDS, Fill, paint
from lmk.augment.photometric import PhotometricChanges, degraded
from lmk.augment.transfers import upload
from lmk.progress import Progress
from lmk.regression.cascade import Cascade
from lmk.regression.neural.augmentation import Augmenter
from lmk.regression.neural.mlp import MLPHead
from lmk.regression.neural.optimizer import init_mlp, quantize, train_mlp
from lmk.regression.neural.samples import Initializations, MLPSamples, gather_whitened
from lmk.regression.settings import ConfidenceSettings
from lmk.regression.uncertainty.confidence import INITIAL_SHAPES
from lmk.training.examples import Examples
from lmk.training.run import Run

_FEATURES_SHARE = 0.5  # of the memory


def train_visibility_head(
    cascade: Cascade, examples: Examples, facing: Tensor, settings: ConfidenceSettings, run: Run
) -> MLPHead:
    """It reads what the confidence head reads, and gives each landmark a logit for each of the two questions.

    ``facing``, ``(N, K)`` from 0 to 1, answers the first. A point is covered if augmentation covers it, or if it has
    no label.
    """
    generator, device, points = run.generator(), run.device, cascade.last_points
    with run.computing():
        augmenter = Augmenter(examples, cascade.crop, settings.augmentation, torch.zeros(0, dtype=torch.long), run)
        chosen = augmenter.choose(settings.samples, generator)

        def batch(some: slice) -> MLPSamples:
            run.observer(Progress("augmenting for the visibility head", some.stop, len(chosen)))
            crops, changes, is_within = augmenter.with_changes(chosen[some], generator)
            light = upload(uncovered(changes, cascade.crop.to_pixels(crops.truth)) * is_within, device)
            answers = torch.stack([upload(facing[chosen[some]], device), light * crops.known], 2)
            initial = Initializations.draw(crops, examples, INITIAL_SHAPES, generator)
            samples = initial.last_samples(cascade, crops.crops)
            return samples._replace(targets=_of_points(initial, answers, examples.mirror_order))

        count, batches = len(chosen) * INITIAL_SHAPES.per_image, augmenter.in_batches(batch, len(chosen), generator)
        features, (offsets, answers, _, _), whitening = gather_whitened(
            batches, count, settings.optimizer.dimensions, run.distributed, _FEATURES_SHARE * run.memory
        )
        mlp = init_mlp(whitening, points, len(cascade.mean), settings.local_width, settings.width, generator)
        mlp.out.bias += answers.mean(0).logit(1e-3).flatten()
        task, loss = "training the visibility head", functional.binary_cross_entropy_with_logits
        train_mlp(mlp, features, [offsets, answers], loss, settings.optimizer, generator, task, run)
        return quantize(mlp, whitening, 1.0)


def uncovered(changes: PhotometricChanges, points: Tensor) -> Tensor:
    """``(n, K)`` from 0 to 1: how much light the coverings and occluders let through at ``(n, K, 2)`` pixels."""
    size, rows = len(changes.grain), changes.covered.nonzero()[:, 0]
    light = torch.ones(len(points), size, size, dtype=torch.float32)
    if changes.boxes is not None and changes.boxes.shape[1] > 1:  # the last is a shadow, which hides nothing
        light = paint(light, _blackened(changes.boxes[:, :-1]), torch.zeros_like(changes.grain))
    occluders = functional.pad(changes.occluders[rows, :-1], [0, 1])
    tones = torch.tensor([1.0, 0]).repeat(len(points), 1)
    light = degraded(light, rows, occluders, changes.taps, tones, changes.grain)
    grid = points.cpu()[:, None] * (2 / (size - 1)) - 1
    return functional.grid_sample(light[:, None], grid, padding_mode="border", align_corners=True)[:, 0, 0]


def _blackened(boxes: Tensor) -> Tensor:
    """Packed boxes of the same outlines and opacities, all black."""
    boxes, first = boxes.clone(memory_format=torch.contiguous_format), FIELDS - len(Fill._fields)
    boxes[..., [first + Fill._fields.index(name) for name in ("shade", "slope", "stripes", "texture", "rim_shade")]] = 0
    return boxes


def _of_points(initial: Initializations, values: Tensor, order: Tensor | None) -> Tensor:
    """``(V, K, …)`` from each crop's ``(n, K, …)``. In a mirrored sample, each point has its twin's."""
    values = values[initial.crop_index]
    if order is not None:
        flipped = torch.linalg.det(initial.frames[..., :2]) < 0
        values[flipped] = values[flipped][:, upload(order, values.device)]
    return values
