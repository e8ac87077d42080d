"""Training the stages in turn, each in the space that the last one left."""

import itertools
import math
from dataclasses import dataclass, replace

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
from lmk.training.initial_shapes import shapes_per_image
from lmk.training.loop import StageTrainer, train_stages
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
    room = spare_memory(run, pruning_need(examples, settings))
    with run.computing():
        results = train_stages(trainer := _PruningTrainer(examples, settings, run, room))
    pruner = Pruner(examples.mean, trainer.crop, trainer.proposer, trainer.classifiers, trainer.fusions)
    return pruner.to(run.device), results


def pruning_need(examples: Examples, settings: PruningSettings) -> Need:
    (instances, landmarks), s1 = examples.points.shape[:2], settings.s1
    span, crop = _plan_crop(examples.mean, settings)
    every = instances * shapes_per_image(instances, settings.initial_shapes)
    candidates, scenes = landmarks * s1.keep, scenes_on_cpu(landmarks)
    descriptors: list[PyramidLbp | Hog] = [PyramidLbp(), Hog(tuple(settings.s3.patches))]

    def need(memory: float) -> float:
        samples = int(min(every, SAMPLES_SHARE * memory / crop.size**2 + instances / settings.folds))
        scanning = scenes * (12 * crop.size**2 + 20 * landmarks * span**2)
        phases: list[float] = [16 * min(AT_ONCE, samples) * crop.size**2]
        phases.append(proposer_bytes(samples, landmarks, s1) + scanning)
        for descriptor, plan in zip(descriptors, (settings.s2, settings.s3)[: settings.stages - 1], strict=False):
            each = candidates * _bytes_of(descriptor)
            described = min(samples, _DESCRIPTORS_SHARE * memory / each + AT_ONCE)
            held = 28 * samples * candidates + 12 * described * candidates + _RESIDENT_SHARE * memory
            planes = 4 * (plan.max_iterations + 2 * described / _batch_size(each)) * landmarks * descriptor.size
            phases.append(held + planes + max(scanning, 2 * _batch_size(each) * each + 6 * scenes * each))
        return samples * crop.size**2 + 24 * every * landmarks + max(phases)

    return need


class _PruningTrainer(StageTrainer):
    proposer: Proposer
    _candidates: Candidates  # of the training samples
    _checked: Candidates  # of the validation samples

    def __init__(self, examples: Examples, settings: PruningSettings, run: Run, room: float) -> None:
        super().__init__(examples, settings.folds, run)
        self._settings, self.classifiers, self.fusions = settings, list[StructureClassifier](), list[Fusion]()
        self._span, self.crop = _plan_crop(examples.mean, settings)
        self._rest, self._tree = upload(self.crop.to_pixels(examples.mean), run.device), Tree.learn(examples.shapes)
        self._origins = self._rest.round().long() - self._span // 2
        samples = render_samples(examples, self.folds, settings, self.crop, self.generator, run, room)
        self._training, self._validation = samples

    @property
    def _number(self) -> int:
        return len(self.fusions) + 1

    @property
    def _plan(self) -> StructureSettings:
        return self._settings.s2 if self._number == 2 else self._settings.s3

    def prepare_stage(self) -> str | None:
        if self._number > self._settings.stages:
            return None
        if self._number == 2:
            self._candidates = self._proposed(self._training)
            self._add_classifier(PyramidLbp())
        elif self._number == 3:
            self._candidates = self._classified(self._training, self._candidates, prunes=True)
            self._add_classifier(Hog(tuple(self._settings.s3.patches)))
        return f"s{self._number}"

    def _add_classifier(self, descriptor: PyramidLbp | Hog) -> None:
        rest, tree = self._rest, self._tree
        weights = rest.new_zeros(len(rest), descriptor.size), rest.new_zeros(len(tree.edges), 4)
        self.classifiers.append(StructureClassifier(descriptor, tree, 0, math.inf, rest.clone(), *weights))

    def fit_stage(self) -> Tensors:
        if self.classifiers:
            return self._fit(self.classifiers[-1])
        samples, window = (self._training, self._validation), (self._origins, self._span)
        proposer = train_proposer(*samples, *window, self._settings.s1, self.generator, self.run)
        return proposer.detectors.state_dict()

    def add_stage(self, fitted: Tensors) -> Validation:
        name, rows, s1 = f"s{self._number}", self.folds.validation, self._settings.s1
        if self.classifiers:
            scored = self._tune(self.classifiers[-1], fitted)
        else:
            self.proposer = Proposer(Detectors(s1.window, s1.levels, **fitted), self._origins, self._span, s1.keep)
            scored = self._checked = self._proposed(self._validation)
        self.fusions.append(_best_fusion(scored, self._validation)[1])
        found = self.fusions[-1](scored), self._checked.padded()
        return self.examples.validated(name, rows, *(self.crop.to_box_units(each[: len(rows)]) for each in found))

    def _tune(self, classifier: StructureClassifier, fitted: Tensors) -> Candidates:
        """Choose its carry and its radius on the validation samples, and return their candidates as it scores them."""
        set_weights(classifier, fitted["weights"])
        samples, plan = self._validation, self._plan

        def with_carry(carry: float) -> Candidates:  # the SVM cannot learn it, since S1 knows its samples
            classifier.carry = carry
            return self._classified(samples, self._checked)

        scored = with_carry(min(plan.carries, key=lambda carry: _best_fusion(with_carry(carry), samples)[0]))
        first = self._batch(samples[:1], self._checked.of(slice(1)))
        shapes, gaps = score_against_deviation(classifier, first, self.generator), fitted["gaps"].cpu().tolist()
        classifier.radius = learn_radius(scored, samples, self._settings.tolerance, plan.recall, plan.per_landmark)
        self._checked = scored.within(classifier.radius)
        self.run.observer(ClassifierTrained(f"s{self._number}", gaps, classifier.carry, classifier.radius, shapes))
        return scored

    def _fit(self, classifier: StructureClassifier) -> Tensors:
        samples, candidates, plan, run = self._training, self._candidates, self._plan, self.run
        each = candidates.scores[0].numel() * _bytes_of(classifier.descriptor)
        count = min(len(samples), AT_ONCE * (int(_DESCRIPTORS_SHARE * run.memory / (AT_ONCE * each)) + 1))
        parts = [slice(start, min(start + _batch_size(each), count)) for start in range(0, count, _batch_size(each))]
        distributed = run.distributed.sharing(len(parts))
        own = parts[distributed.rank :: distributed.world_size]
        batches = (self._batch(samples[rows], candidates.of(rows)) for rows in own)
        risk = Risk(classifier, batches, _RESIDENT_SHARE * run.memory, distributed)
        task, iterations = f"training S{self._number}", itertools.count()

        def watched(weights: Tensor) -> tuple[Tensor, Tensor]:
            run.observer(Progress(task, next(iterations), plan.max_iterations))
            return risk(weights)

        start = classifier.texture.new_zeros(classifier.texture.numel() + classifier.deformation.numel())
        solution = bmrm(watched, start, plan.regularisation, plan.gap, plan.max_iterations, distributed)
        run.observer(Progress(task, len(solution.gaps), len(solution.gaps)))
        return {"weights": solution.weights, "gaps": torch.tensor(solution.gaps)}

    def _batch(self, samples: AugmentedSamples, candidates: Candidates) -> CandidateBatch:
        """With HOG in half precision. This process describes it alone."""

        def describe(scene: Scene, rows: slice) -> list[Tensor]:
            described = self.classifiers[-1].descriptor.describe(scene, candidates.pixels[rows])
            return [described.half() if described.is_floating_point() else described]

        (described,) = samples.map(describe, replace(self.run, distributed=Distributed()))
        return CandidateBatch(candidates, described, candidates.distances(samples.truth) / samples.units[:, None, None])

    def _proposed(self, samples: AugmentedSamples) -> Candidates:
        return Candidates(*samples.map(lambda scene, _: self.proposer(scene), self.run))

    def _classified(self, samples: AugmentedSamples, candidates: Candidates, prunes: bool = False) -> Candidates:
        """By the last classifier. They share their pixels with the given ones, since those are most of their bytes."""

        def classify(scene: Scene, rows: slice) -> tuple[Tensor, Tensor]:
            scored = self.classifiers[-1](scene, candidates.of(rows))
            return (scored.within(self.classifiers[-1].radius) if prunes else scored).scores, scored.winners

        return Candidates(candidates.pixels, *samples.map(classify, self.run))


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
