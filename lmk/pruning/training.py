"""Training the stages in turn, each in the space that the last one left."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import torch
from torch import Tensor

from lmk.augment.transfers import upload
from lmk.boosting.detectors import Detectors
from lmk.errors import require
from lmk.features import lbp
from lmk.features.framing import CROP_STEP, MAX_CROP, Crop
from lmk.progress import Progress
from lmk.pruning.bmrm import bmrm
from lmk.pruning.descriptors import Hog, PyramidLbp, Scene
from lmk.pruning.detector_training import proposer_bytes, train_proposer
from lmk.pruning.pruner import Candidates, Fusion, Proposer, Pruner, StructureClassifier
from lmk.pruning.samples import AT_ONCE, SAMPLES_SHARE, AugmentedSamples, render_samples, scenes_on_cpu
from lmk.pruning.settings import PruningSettings, StructureSettings
from lmk.pruning.structured_svm import CandidateBatch, Risk, score_against_deviation, set_weights
from lmk.pruning.tree import Tree, pick
from lmk.training.distributed import Distributed
from lmk.training.examples import Examples, Validation
from lmk.training.folds import Folds
from lmk.training.initial_shapes import shapes_per_image
from lmk.training.memory import Need, spare_memory
from lmk.training.run import Run, Tensors

_DESCRIPTORS_SHARE = 0.25  # of the memory
_RESIDENT_SHARE = 0.02  # the descriptors past this share wait in a temporary file
_BATCH_BYTES = 1 << 27  # of descriptors
_FUSIONS = [Fusion(radius, 2.0**power) for radius, power in itertools.product((2.5, 4.5, 8), range(-6, 3))]


@dataclass(frozen=True)
class ClassifierTrained:
    """Sent to the observer after S2 and S3."""

    stage: str
    gaps: list[float]  # BMRM's, after each iteration
    carry: float
    radius: float
    shapes: Tensor  # (n, 2): the largest deviation and the score of random shapes, on one validation instance


def train_pruner(examples: Examples, settings: PruningSettings, run: Run) -> tuple[Pruner, list[Validation]]:
    """The validation photos set the radii and the fusion, and are never trained on."""
    room, generator, s1 = spare_memory(run, pruning_need(examples, settings)), run.generator(), settings.s1
    folds, (span, crop) = Folds.draw(examples, settings.folds, generator), _plan_crop(examples.mean, settings)
    classifiers, fusions, results = list[StructureClassifier](), list[Fusion](), list[Validation]()

    def validate(name: str, scored: Candidates, kept: Candidates) -> None:
        fusions.append(fuse := _best_fusion(scored, validation)[1])
        found = (crop.to_box_units(each[: len(folds.validation)]) for each in (fuse(scored), kept.padded()))
        results.append(examples.validated(name, folds.validation, *found))

    def proposed(samples: AugmentedSamples) -> Candidates:
        return Candidates(*samples.map(lambda scene, _: proposer(scene), run))

    with run.computing():
        rest, tree = upload(crop.to_pixels(examples.mean), run.device), Tree.learn(examples.shapes)
        origins = rest.round().long() - span // 2
        training, validation = render_samples(examples, folds, settings, crop, generator, run, room)
        boost = partial(train_proposer, training, validation, origins, span, s1, generator, run)
        fitted = run.checkpointed("s1", generator, lambda: boost().detectors.state_dict())
        proposer = Proposer(Detectors(s1.window, s1.levels, **fitted), origins, span, s1.keep)
        validate("s1", kept := proposed(validation), kept)
        left: Candidates | None = None  # of the training samples
        for name, descriptor, plan in _classifier_stages(settings):
            left = _classified(classifiers[-1], training, left, run, prunes=True) if left else proposed(training)
            zeros = rest.new_zeros(len(rest), descriptor.size), rest.new_zeros(len(tree.edges), 4)
            classifiers.append(classifier := StructureClassifier(descriptor, tree, 0, math.inf, rest.clone(), *zeros))
            fitted = run.checkpointed(name, generator, partial(_fit, classifier, training, left, plan, name, run))
            set_weights(classifier, fitted["weights"])
            scored = _with_best_carry(classifier, validation, kept, plan.carries, run)
            radius = learn_radius(scored, validation, settings.tolerance, plan.recall, plan.per_landmark)
            first = _batch(classifier, validation[:1], kept.of(slice(1)), run)
            shapes, gaps = score_against_deviation(classifier, first, generator), fitted["gaps"].cpu().tolist()
            run.observer(ClassifierTrained(name, gaps, classifier.carry, radius, shapes))
            classifier.radius, kept = radius, scored.within(radius)
            validate(name, scored, kept)
    return Pruner(examples.mean, crop, proposer, classifiers, fusions).to(run.device), results


def pruning_need(examples: Examples, settings: PruningSettings) -> Need:
    (instances, landmarks), s1 = examples.points.shape[:2], settings.s1
    span, crop = _plan_crop(examples.mean, settings)
    every = instances * shapes_per_image(instances, settings.initial_shapes)
    candidates, scenes = landmarks * s1.keep, scenes_on_cpu(landmarks)

    def need(memory: float) -> float:
        samples = int(min(every, SAMPLES_SHARE * memory / crop.size**2 + instances / settings.folds))
        scanning = scenes * (12 * crop.size**2 + 20 * landmarks * span**2)
        phases: list[float] = [16 * min(AT_ONCE, samples) * crop.size**2]
        phases.append(proposer_bytes(samples, landmarks, s1) + scanning)
        for _, descriptor, plan in _classifier_stages(settings):
            each = candidates * _bytes_of(descriptor)
            described = min(samples, _DESCRIPTORS_SHARE * memory / each + AT_ONCE)
            held = 28 * samples * candidates + 12 * described * candidates + _RESIDENT_SHARE * memory
            planes = 4 * (plan.max_iterations + 2 * described / _batch_size(each)) * landmarks * descriptor.size
            phases.append(held + planes + max(scanning, 2 * _batch_size(each) * each + 6 * scenes * each))
        return samples * crop.size**2 + 24 * every * landmarks + max(phases)

    return need


def _classifier_stages(settings: PruningSettings) -> Sequence[tuple[str, PyramidLbp | Hog, StructureSettings]]:
    both = ("s2", PyramidLbp(), settings.s2), ("s3", Hog(tuple(settings.s3.patches)), settings.s3)
    return both[: settings.stages - 1]


def _fit(
    classifier: StructureClassifier,
    samples: AugmentedSamples,
    candidates: Candidates,
    plan: StructureSettings,
    name: str,
    run: Run,
) -> Tensors:
    each = candidates.scores[0].numel() * _bytes_of(classifier.descriptor)
    count = min(len(samples), AT_ONCE * (int(_DESCRIPTORS_SHARE * run.memory / (AT_ONCE * each)) + 1))
    parts = [slice(start, min(start + _batch_size(each), count)) for start in range(0, count, _batch_size(each))]
    distributed = run.distributed.sharing(len(parts))
    own = parts[distributed.rank :: distributed.world_size]
    batches = (_batch(classifier, samples[rows], candidates.of(rows), run) for rows in own)
    risk = Risk(classifier, batches, _RESIDENT_SHARE * run.memory, distributed)
    task, iterations = f"training {name.upper()}", itertools.count()

    def watched(weights: Tensor) -> tuple[Tensor, Tensor]:
        run.observer(Progress(task, next(iterations), plan.max_iterations))
        return risk(weights)

    start = classifier.texture.new_zeros(classifier.texture.numel() + classifier.deformation.numel())
    solution = bmrm(watched, start, plan.regularisation, plan.gap, plan.max_iterations, distributed)
    run.observer(Progress(task, len(solution.gaps), len(solution.gaps)))
    return {"weights": solution.weights, "gaps": torch.tensor(solution.gaps)}


def _batch(classifier: StructureClassifier, samples: AugmentedSamples, given: Candidates, run: Run) -> CandidateBatch:
    """With HOG in half precision. This process describes it alone."""

    def describe(scene: Scene, rows: slice) -> list[Tensor]:
        described = classifier.descriptor.describe(scene, given.pixels[rows])
        return [described.half() if described.is_floating_point() else described]

    (described,) = samples.map(describe, replace(run, distributed=Distributed()))
    return CandidateBatch(given, described, given.distances(samples.truth) / samples.units[:, None, None])


def _classified(
    classifier: StructureClassifier, samples: AugmentedSamples, given: Candidates, run: Run, prunes: bool = False
) -> Candidates:
    """They share their pixels with the given ones, since those are most of their bytes."""

    def classify(scene: Scene, rows: slice) -> tuple[Tensor, Tensor]:
        scored = classifier(scene, given.of(rows))
        return (scored.within(classifier.radius) if prunes else scored).scores, scored.winners

    return Candidates(given.pixels, *samples.map(classify, run))


def _with_best_carry(
    classifier: StructureClassifier, samples: AugmentedSamples, given: Candidates, carries: list[float], run: Run
) -> Candidates:
    """Set its carry, and score the candidates with that. The SVM cannot learn it, since S1 knows its samples."""

    def with_carry(carry: float) -> Candidates:
        classifier.carry = carry
        return _classified(classifier, samples, given, run)

    return with_carry(min(carries, key=lambda carry: _best_fusion(with_carry(carry), samples)[0]))


def learn_radius(
    scored: Candidates, samples: AugmentedSamples, tolerance: float, recall: float, per_landmark: bool
) -> float:
    """The r of eq. 6: the least that holds ``recall`` of the true shapes, with every one of their landmarks.

    ``per_landmark`` asks for less: that ``recall`` of the landmarks that have a good candidate keep one.
    """
    if per_landmark:
        good = scored.distances(samples.truth) <= tolerance * samples.units[:, None, None]
        needed = scored.from_winners().masked_fill(~good, torch.inf).amin(2).flatten()
    else:
        needed = (pick(scored.pixels, scored.winners) - samples.truth).norm(dim=2).amax(1)
    needed = needed[needed.isfinite()].cpu().sort().values
    least = float(needed[math.ceil(recall * len(needed)) - 1]) if len(needed) else 0.0
    return round(max(least, 1.5) + 0.01, 3)  # at least the winner's neighbours, to leave the next stage a choice


def _best_fusion(scored: Candidates, samples: AugmentedSamples) -> tuple[float, Fusion]:
    """The least mean error, and the fusion that has it."""
    errors = [((fuse(scored) - samples.truth).norm(dim=2) / samples.units[:, None]).mean() for fuse in _FUSIONS]
    least, best = torch.stack(errors).cpu().min(0)
    return float(least), _FUSIONS[int(best)]


def _plan_crop(mean: Tensor, settings: PruningSettings) -> tuple[int, Crop]:
    """The side of the square that S1 searches for a landmark, and a crop that holds every window that it tries."""
    side, span = settings.side, 16 * max(round(2 * settings.s1.search * settings.side / 16), 1)
    size = CROP_STEP * math.ceil((2 * float(mean.abs().max()) * side + span + settings.s1.window + 2) / CROP_STEP)
    require(size <= MAX_CROP, "the points lie far outside their boxes; check that the boxes are x0, y0, x1, y1")
    return span, Crop(size / side, size)


def _bytes_of(descriptor: PyramidLbp | Hog) -> int:
    """Of one candidate, as ``_batch`` describes it."""
    return 2 * descriptor.size if isinstance(descriptor, Hog) else lbp.SAMPLES


def _batch_size(sample_bytes: int) -> int:
    return min(AT_ONCE, max(_BATCH_BYTES // sample_bytes, 1))
