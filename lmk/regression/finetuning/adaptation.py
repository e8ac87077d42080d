"""Linear stages that lead from what a cascade finds to the labels: first by the shape alone, then by the picture."""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from lmk.augment.image_cache import ImageCache
from lmk.augment.transfers import upload
from lmk.backend import batch_size
from lmk.features.constants import FEATURES
from lmk.features.framing import Crop
from lmk.geometry import invert, transform
from lmk.progress import Progress
from lmk.regression.cascade import Cascade, Descriptor, Estimate, Stage
from lmk.regression.closed_form.least_squares import Moments, Regressor, gram_matrix, line_search, solve_ridge
from lmk.regression.closed_form.linear import fit_linear, linear_bytes
from lmk.regression.closed_form.samples import Fit, Samples
from lmk.regression.closed_form.training import described, guessed_truth, stage_bytes
from lmk.regression.finetuning.settings import FinetuneSettings
from lmk.regression.heads import ProjectedHead
from lmk.training.examples import Examples, Validation
from lmk.training.folds import Folds
from lmk.training.initial_shapes import draw_initial_shapes, shapes_per_image
from lmk.training.run import Run, Tensors

_CROPS_SHARE = 0.25  # of the memory
_UNPERTURBED = 2  # of each instance's initial shapes: the first, and its mirror image
_MOST_INPUTS = 2048  # of a stage that reads the picture; schemes with many landmarks keep fewer dimensions of each,
_FEWEST_DIMENSIONS = 8  # and below this, such a stage is not worth fitting
_OUTLIER = 3  # median residuals; a label counts as no further off
_POOLING = 5  # instances' worth of belief that a landmark's step size is the common one
_LEAST_GAIN = 0.01  # a stage that lowers the cross-validated error by less is left out


def adapting_bytes(examples: Examples, crop: Crop, settings: FinetuneSettings) -> float:
    instances, landmarks = examples.points.shape[:2]
    samples = instances * shapes_per_image(instances, settings.initial_shapes)
    fewer = _with_fewer_dimensions(settings, landmarks)
    running = batch_size(torch.device("cpu")) * (6 * crop.size**2 + 16 * FEATURES * landmarks)
    return stage_bytes(instances, samples, landmarks, crop) + max(linear_bytes(samples, landmarks, fewer), running)


def _with_fewer_dimensions(settings: FinetuneSettings, landmarks: int) -> FinetuneSettings:
    return replace(settings, dimensions=min(settings.dimensions, _MOST_INPUTS // landmarks or 1))


class Adapter:
    """Every shape is moved by regressors that never saw its photo, so all the instances tell whether a stage pays.

    Args:
        to_labels: ``(K, K)``, the first guess at the labelled points, as sums of the cascade's.
    """

    def __init__(
        self, cascade: Cascade, to_labels: Tensor, examples: Examples, settings: FinetuneSettings, run: Run, room: float
    ) -> None:
        self.examples, self.run, self.generator = examples, run, run.generator()
        self.folds = Folds.draw(examples, settings.folds, self.generator)
        self._cascade, self._to_labels, device = cascade, to_labels.to(run.device), run.device
        self._settings = _with_fewer_dimensions(settings, len(to_labels))
        patches = settings.patches if _MOST_INPUTS // len(to_labels) >= _FEWEST_DIMENSIONS else []
        planned = [Descriptor.planned(patch * examples.size, cascade.crop, settings.descriptor) for patch in patches]
        self._descriptors = [list(cascade)[-1].descriptor, *planned]  # the first goes unused, but a stage needs one

        self._initial = initial = draw_initial_shapes(examples, examples.size, settings.initial_shapes, self.generator)
        numbers = self.folds.numbers.repeat_interleave(initial.per_image)
        self._fold_rows = [(numbers == fold).nonzero()[:, 0].to(device) for fold in numbers.unique()]
        self._unperturbed = (torch.arange(len(numbers)) % initial.per_image < _UNPERTURBED).to(device)
        self._labels = initial.oriented(examples.labelled(examples.shapes)).to(device)

        rows, depth = torch.arange(len(examples.boxes)), 1 + max(each.level for each in self._descriptors)
        images = examples.decoded(rows)
        boxes = upload(examples.boxes, device)
        room = min(_CROPS_SHARE * run.memory, room)
        self._cache = ImageCache(cascade.crop, images, boxes, rows, depth, room, run.observer)

        def find(some: slice) -> Estimate:
            instances, index = (torch.arange(some.start, some.stop) // initial.per_image).unique(return_inverse=True)
            start = cascade.start(upload(initial.frames[some], device))
            return cascade.last_step(self._cache[instances], start, upload(index, device))[0]

        found = run.batcher.each("running the initial model", find, len(numbers), batch_size(device))
        self._estimate = Estimate(*map(torch.cat, zip(*found, strict=True)))

    def train(self) -> list[Validation]:
        """Append the stages that pay. The first one's result is given even if it is left out."""
        cascade, run, rows, results = self._cascade, self.run, self.folds.validation, []
        relabels = not self._to_labels.equal(torch.eye(len(self._to_labels), device=run.device))
        for number, descriptor in enumerate(self._descriptors):
            self._estimate = before = cascade.align(self._estimate)
            solve = partial(self._by_picture, descriptor) if number else self._by_shape
            fit = Fit.of(run.checkpointed(f"adapted-{number + 1}", self.generator, solve), None)
            after = Estimate(before.frames, before.shapes + fit.moves.unflatten(1, (-1, 2)))
            if pays := (relabels and not number) or self._error(after) < (1 - _LEAST_GAIN) * self._error(before):
                cascade.stages.append(Stage(descriptor, fit.head))
                self._estimate = after
            if pays or not number:
                found = self._estimate.in_box_units()[(rows * self._initial.per_image).to(run.device)]
                results.append(self.examples.validated(cascade.stage_names[-1], rows, found))
            run.observer(Progress("adapting to the labels", number + 1, len(self._descriptors)))
        return results

    def _error(self, estimate: Estimate) -> float:
        return float((estimate.in_box_units() - self._labels)[self._unperturbed].norm(dim=2).nanmean())

    def _residuals(self, estimate: Estimate) -> Tensor:
        """``(V, K, 2)``: the moves to the labels. A missing label is off as its neighbours suggest."""
        labels = self._labels if self.examples.known is None else guessed_truth(self.examples, self._initial, estimate)
        return transform(invert(estimate.frames), labels) - estimate.shapes

    def _by_shape(self) -> Tensors:
        """``to_labels``, and a ridge regression of what that leaves on the shape."""
        (frames, shapes), mean, count = self._estimate, self._cascade.mean, len(self._to_labels)
        guessed = self._to_labels @ shapes
        read = (self._to_labels != 0).any(0).repeat_interleave(2)
        inputs, targets = (shapes - mean).flatten(1)[:, read], self._residuals(Estimate(frames, guessed))
        targets = _winsorised(targets).flatten(1)
        grams = [gram_matrix([(inputs[rows], targets[rows])]) for rows in self._fold_rows]
        total, scale = torch.stack(grams).sum(0), (inputs.var(0).mean() + 1e-8).sqrt().expand(inputs.shape[1])

        def solved(gram: Tensor, ridge: float) -> Regressor:
            moments = Moments.of(gram, scale)
            return moments.regressor(solve_ridge(moments.covariance, moments.cross, ridge))

        def cross_validated(ridge: float) -> Tensor:
            found = guessed.clone()
            for rows, gram in zip(self._fold_rows, grams, strict=True):
                found[rows] += solved(total - gram, ridge)(inputs[rows]).unflatten(1, (-1, 2))
            return found

        ridge = line_search(self._settings.ridges, lambda each: self._error(Estimate(frames, cross_validated(each))))
        regressor, change = solved(total, ridge), self._to_labels - torch.eye(count, device=mean.device)
        weight = torch.kron(change.T.contiguous(), torch.eye(2, device=mean.device))
        weight[read] += regressor.weight
        weight = torch.cat([weight.new_zeros(count, 2 * count), weight])
        bias = regressor.bias + (change @ mean).flatten()
        head = ProjectedHead(mean.new_zeros(count, FEATURES, 1), weight, bias)
        return Fit(head, (cross_validated(ridge) - shapes).flatten(1)).tensors()

    def _by_picture(self, descriptor: Descriptor) -> Tensors:
        """A stage of ``model=linear``, whose steps are then cut to what helps each landmark.

        It learns from perturbed shapes, or it would meet only one error on each instance. So it trusts the picture more
        than it should where the cascade is right already.
        """
        cascade, per_image = self._cascade, self._initial.per_image
        current, device = self._estimate.shapes, self.run.device
        residuals = self.examples.targets(current, current + self._residuals(self._estimate))
        others = _winsorised(residuals)[torch.randperm(len(residuals), generator=self.generator).to(device)]
        shares = 2 * self._settings.perturbation * torch.randn(len(residuals), generator=self.generator).to(device)
        perturbation = (shares * ~self._unperturbed)[:, None, None] * others
        frames, shapes = self._estimate.frames, self._estimate.shapes + perturbation
        describe = partial(described, descriptor, self._cache, Estimate(frames, shapes), per_image)
        targets, offsets = (residuals - perturbation).flatten(1), shapes - cascade.mean
        samples = Samples(describe, offsets, targets, self._fold_rows, per_image, batcher=self.run.batcher)
        fit = fit_linear(samples, self._settings)
        moves, head = fit.moves.unflatten(1, (-1, 2)), fit.head
        assert isinstance(head, ProjectedHead)
        known = self._labels.isfinite()[self._unperturbed]
        steps = _step_sizes(moves[self._unperturbed] * known, residuals[self._unperturbed])[:, None]
        columns = steps.expand(-1, 2).flatten()
        head = ProjectedHead(head.projection, head.weight * columns, head.bias * columns)
        return Fit(head, ((moves + perturbation) * steps).flatten(1)).tensors()


def _winsorised(residuals: Tensor) -> Tensor:
    """``(V, K, 2)``, with the wayward ones drawn in towards their landmark's median."""
    usual = residuals.median(0).values
    lengths = (residuals - usual).norm(dim=2, keepdim=True).clamp(min=1e-9)
    return usual + (residuals - usual) * (_OUTLIER * lengths.median(0).values / lengths).clamp(max=1)


def _step_sizes(moves: Tensor, targets: Tensor) -> Tensor:
    """``(K,)``, from 0 to 1: the shares of these ``(n, K, 2)`` moves that leave the least mean distances."""
    steps = moves.new_full(moves.shape[1:2], 0.5)
    for _ in range(5):  # iteratively reweighted least squares
        distances = (targets - steps[:, None] * moves).norm(dim=2)
        weights = 1 / (distances + 0.1 * distances.mean() + 1e-9)
        along, squares = (((moves * each).sum(2) * weights).sum(0) for each in (targets, moves))
        pooled = _POOLING * _UNPERTURBED / len(moves)
        steps = ((along + pooled * along.mean()) / (squares + pooled * squares.mean() + 1e-12)).clamp(0, 1)
    return steps
