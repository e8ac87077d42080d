"""Training a cascade's visibility head: does each landmark face the camera, and does anything cover it?"""

import torch
from torch.nn import functional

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


def train_visibility_head(cascade: Cascade, examples: Examples, settings: ConfidenceSettings, run: Run) -> MLPHead:
    """It reads what the confidence head reads, and gives each landmark a logit for each of the two questions.

    ``examples.facing`` answers the first. A point is covered if augmentation covers it, or if it has no label.
    """
    generator, device, points = run.generator(), run.device, cascade.last_points
    facing = torch.ones(examples.points.shape[:2]) if examples.facing is None else examples.facing
    with run.computing():
        augmenter = Augmenter(examples, cascade.crop, settings.augmentation, torch.zeros(0, dtype=torch.long), run)
        chosen = augmenter.choose(settings.samples, generator)

        def batch(some: slice) -> MLPSamples:
            run.observer(Progress("augmenting for the visibility head", some.stop, len(chosen)))
            crops, uncovered = augmenter.with_coverage(chosen[some], generator)
            answers = torch.stack([upload(facing[chosen[some]], device), uncovered * crops.known], 2)
            initial = Initializations.draw(crops, examples, INITIAL_SHAPES, generator)
            samples = initial.last_samples(cascade, crops.crops)
            return samples._replace(targets=initial.of_points(answers, examples.mirror_order))

        count, batches = len(chosen) * INITIAL_SHAPES.per_image, augmenter.in_batches(batch, len(chosen), generator)
        features, (offsets, answers, _, _), whitening = gather_whitened(
            batches, count, settings.optimizer.dimensions, run.distributed, _FEATURES_SHARE * run.memory
        )
        mlp = init_mlp(whitening, points, len(cascade.mean), settings.local_width, settings.width, generator)
        mlp.out.bias += answers.mean(0).logit(1e-3).flatten()
        task, loss = "training the visibility head", functional.binary_cross_entropy_with_logits
        train_mlp(mlp, features, [offsets, answers], loss, settings.optimizer, generator, task, run)
        return quantize(mlp, whitening, 1.0)
