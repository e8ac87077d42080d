"""Errors of predicted points, and what is reported of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.errors import LmkError, require
from lmk.geometry import bounding_boxes, box_side
from lmk.scheme import Curve, Scheme

# Above these an instance is a failure, unless the caller says otherwise.
_THRESHOLDS = {"pixels": 10.0, "mm": 4.0}
_UNNAMED_UNIT = "scale_units"  # its threshold is as many pixels long
_FRACTION_THRESHOLD = 0.08
_FRACTION_TOLERANCE = 0.1

# As sources of boxes. Only with these can an instance be missed, or found falsely.
LOCATOR, PREDICTIONS, WHOLE_IMAGE = _FINDERS = "locator", "predictions", "whole_image"
_REACH, _LEAST_SIZE = 0.75, 8  # sizes: so far that a poor answer is an error, and does not hide as a miss; pixels


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Errors on N instances, as fractions of the normaliser, or in its unit for ``pixels`` and ``mm``.

    Attributes:
        errors: ``(N, K)``; NaN where a point is unlabelled or its instance's normaliser unknown, and infinite where a
            labelled point was not placed. Such a point is in no mean, and its instance is a failure.
        boxes: where the boxes came from.
        threshold: an instance's mean error above this is a failure, and the curve's area is taken up to it.
        false_finds: how many of the instances that were found match no label.
        oks_map: COCO's mean average precision, if whole images with several instances were searched.
        id_switches: how often a tracker gave a named individual another id, if those images are a video's frames.

    >>> result = Evaluation(torch.tensor([[1.0, 3.0], [6.0, torch.nan]]), "pixels", "given", threshold=4)
    >>> result.mean_error, result.failure_rate, result.auc
    (4.0, 0.5, 0.25)
    """

    errors: Tensor
    normaliser: str
    boxes: str
    threshold: float
    false_finds: int = 0
    oks_map: float | None = None
    id_switches: int | None = None

    @property
    def image_errors(self) -> Tensor:
        """``(N,)``: each instance's mean over its labelled points that were placed, or infinity if none was."""
        return self._placed.nanmean(1).masked_fill(self._missed, torch.inf)

    @property
    def point_errors(self) -> Tensor:
        """``(K,)``: each landmark's mean over the instances."""
        return self._placed.nanmean(0)

    @property
    def _placed(self) -> Tensor:
        return self.errors.masked_fill(self.errors.isinf(), torch.nan)

    @property
    def _missed(self) -> Tensor:
        return self.errors.isinf().any(1) & ~self.errors.isfinite().any(1)

    @property
    def missed(self) -> int:
        """How many instances were not found."""
        return int(self._missed.sum())

    @property
    def missed_points(self) -> int:
        """How many labelled points of the other instances were not placed, as when a model takes them for hidden."""
        return int(self.errors[~self._missed].isinf().sum())

    @property
    def _scored(self) -> Tensor:
        errors = self.errors.nanmean(1).double()
        return errors[~errors.isnan()]

    @property
    def count(self) -> int:
        """Of the instances that could be scored."""
        return len(self._scored)

    @property
    def mean_error(self) -> float:
        """The normalised mean error (NME), or in a unit of length the mean radial error (MRE)."""
        return float(self.image_errors[~self._missed].double().nanmean())

    @property
    def median_error(self) -> float:
        """Of the instances' errors. Unlike the mean, it hardly moves for a few wrong labels or failures."""
        return float(median(self.image_errors[~self._missed].double()))

    @property
    def failure_rate(self) -> float:
        return float((self._scored > self.threshold).double().mean())

    @property
    def auc(self) -> float:
        """The exact area under the CED curve up to the threshold, from 0 to 1."""
        return float((1 - self._scored / self.threshold).clamp(min=0).mean())

    def curve(self, levels: Tensor) -> Tensor:
        """The cumulative error distribution (CED): the share of instances whose error is at most each level."""
        return torch.searchsorted(self._scored.sort().values, torch.as_tensor(levels).double(), right=True) / self.count

    def root_mean_square(self) -> "Evaluation":
        """The same, with each instance's root-mean-square error in place of its mean."""
        return replace(self, errors=self.errors.square().nanmean(1, keepdim=True).sqrt())

    def summary(self) -> dict[str, float | int | str]:
        """The main figures, under their keys in ``metrics.json``."""
        keys = "mean_error", "normaliser", "boxes", "count", "failure_rate", "auc", "threshold"
        finding = ("missed", "false_finds") * (self.boxes in _FINDERS)
        crowds = [key for key in ("oks_map", "id_switches") if getattr(self, key) is not None]
        return {key: getattr(self, key) for key in [*keys, "missed_points", *finding, *crowds]}


class CandidateStatistics(NamedTuple):
    """The measures of Zhao et al.'s Table 1. Each is ``(K,)``, a mean over the instances."""

    candidates: Tensor
    largest_deviation: Tensor
    detection_rate: Tensor  # of having a candidate within the tolerance


@dataclass(frozen=True, eq=False)
class Normaliser:
    """What each instance's errors in pixels are divided by."""

    name: str
    lengths: Tensor  # (N,)
    threshold: float
    curves: Sequence[Curve] = ()

    def score(self, predicted: Tensor, truth: Tensor, boxes: str, false_finds: int = 0) -> Evaluation:
        """A labelled point that was not predicted has an infinite error. One that slides is measured to its curve."""
        distances = (predicted - slid(truth, predicted, self.curves)).norm(dim=2).nan_to_num(torch.inf, torch.inf)
        errors = distances.masked_fill(truth.isnan().any(2), torch.nan) / self.lengths[:, None]
        result = Evaluation(errors, self.name, boxes, self.threshold, false_finds)
        require(result.count, f"no instance has both labelled points and what the normaliser {self.name} needs")
        return result

    @property
    def tolerance(self) -> float:
        """Within this, a candidate counts as found."""
        return _FRACTION_TOLERANCE if is_fraction(self.name) else self.threshold

    def survey(self, candidates: Tensor, truth: Tensor) -> CandidateStatistics:
        """Of ``(N, K, C, 2)`` candidates, NaN-padded."""
        deviations = (candidates - truth[:, :, None]).norm(dim=3) / self.lengths[:, None, None]
        known = deviations.isfinite()
        measures = known.sum(2), deviations.nan_to_num().amax(2), (deviations <= self.tolerance).any(2)
        return CandidateStatistics(
            *(each.float().masked_fill(~known.any(2), torch.nan).nanmean(0) for each in measures)
        )


def slid(truth: Tensor, found: Tensor, curves: Sequence[Curve]) -> Tensor:
    """``(N, K, 2)`` labels, with each sliding point at the place on its labelled curve that is nearest the found one.

    >>> truth, found = torch.tensor([[[0.0, 0], [4, 0], [8, 0]]]), torch.tensor([[[1.0, 1], [6, 1], [9, 1]]])
    >>> slid(truth, found, [Curve("edge", [1], 0, 2)]).tolist()
    [[[0.0, 0.0], [6.0, 0.0], [8.0, 0.0]]]
    """
    moved = truth.clone() if curves else truth
    for chain in (curve.chain for curve in curves):
        points, nearest = found[:, chain[1:-1]], truth[:, chain[1:-1]]
        for start, end in pairwise(truth[:, chain, None].unbind(1)):  # a missing label gives NaN, which is never nearer
            step = end - start
            share = ((points - start) * step).sum(2, True) / step.square().sum(2, True)
            foot = start + share.clamp(0, 1) * step
            nearest = foot.where((foot - points).norm(2, 2, True) < (nearest - points).norm(2, 2, True), nearest)
        moved[:, chain[1:-1]] = nearest
    return moved


def match_instances(truth: Tensor, found: Tensor, boxes: Tensor | None, alone: bool = False) -> Tensor:
    """For each of an image's ``(n, K, 2)`` labelled instances, which of the ``(m, K, 2)`` found ones it is, or -1.

    They are paired one to one, so that the mean distances between their points add up to the least.

    Args:
        boxes: of the labelled ones. They tell the size of one whose points do not.
        alone: whether the image is known to hold one instance, so that the nearest find is it however far it lies.

    >>> match_instances(torch.tensor([[[0.0, 0]], [[40, 0]], [[90, 0]]]), torch.tensor([[[41.0, 2]], [[0, 3]]]), None)
    tensor([ 1,  0, -1])
    """
    from scipy.optimize import linear_sum_assignment  # slow to import

    around = bounding_boxes(truth)
    sizes = (around[:, 2:] - around[:, :2]).amax(1).clamp(min=_LEAST_SIZE)
    sizes = sizes if boxes is None else sizes.fmax(box_side(boxes))
    reach, partners = 1e9 if alone else _REACH, torch.full([len(truth)], -1)
    rows, columns = near_pairs(truth, found, reach * sizes)
    costs = truth.new_full([len(truth), len(found)], reach)
    distances = (truth[rows] - found[columns]).norm(dim=2).nanmean(1) / sizes[rows]
    costs[rows, columns] = distances.nan_to_num(reach).clamp(max=reach).to(costs)
    for row, column in zip(*linear_sum_assignment(costs.numpy()), strict=True):
        partners[row] = int(column) if costs[row, column] < reach else -1
    return partners


def near_pairs(truth: Tensor, found: Tensor, reaches: Tensor) -> tuple[Tensor, ...]:
    """The rows of the shapes whose boxes lie within ``(n,)`` pixels of each other. A crowd has few such pairs.

    >>> near_pairs(torch.tensor([[[0.0, 0]], [[9, 0]]]), torch.tensor([[[7.0, 1]]]), torch.tensor([3.0, 3]))
    (tensor([1]), tensor([0]))
    """
    (x0, y0, x1, y1), others = bounding_boxes(truth).T[..., None], bounding_boxes(found).T
    across = (others[0] <= x1 + reaches[:, None]) & (others[2] >= x0 - reaches[:, None])
    down = (others[1] <= y1 + reaches[:, None]) & (others[3] >= y0 - reaches[:, None])
    return (across & down).nonzero(as_tuple=True)


def cross_fitted_offsets(predicted: Tensor, truth: Tensor, lengths: Tensor) -> Tensor:
    """``(N, K, 2)``: each landmark's median offset from the truth, over the other half of the instances.

    The halves are the even and the odd rows, since labelling habits drift along a list. Offsets scale with ``lengths``.
    """
    require(len(truth) >= 2, "removing offsets takes two or more instances")
    residuals, offsets = (predicted - truth) / lengths[:, None, None], torch.empty_like(predicted)
    for half in 0, 1:
        offsets[half::2] = residuals[1 - half :: 2].nanmedian(0).values
    return (offsets * lengths[:, None, None]).nan_to_num()


def find_normaliser(
    truth: Tensor,
    scheme: Scheme,
    boxes: Tensor | None,
    pixel_size: Tensor | None,
    name: str | None = None,
    threshold: float | None = None,
    unit: str = "mm",
) -> Normaliser:
    """The one of that name. By default, the first known of: the scheme's distances, ``unit``, ``box``, ``pixels``."""
    known = {
        distance: (truth[:, list(one)].mean(1) - truth[:, list(other)].mean(1)).norm(dim=1)
        for distance, (one, other) in scheme.distances.items()
    }
    if pixel_size is not None and pixel_size.isfinite().all():
        known[unit] = 1 / pixel_size
    if boxes is not None:
        known["box"] = box_side(boxes)
    known["pixels"] = truth.new_ones(len(truth))
    if pixel_size is not None:  # if only some are known, it is no default, since it would score only those
        known.setdefault(unit, 1 / pixel_size)

    name = next(iter(known)) if name is None else name
    require(name in known, f"the normaliser {name!r} is not known for this data; use {' or '.join(known)}")
    if len(empty := (known[name] == 0).nonzero()):
        raise LmkError(f"instance {int(empty[0])}: its {name} distance is 0; correct its labels, or use pixels")
    if threshold is None:
        scaled = name == _UNNAMED_UNIT
        threshold = (
            float(f"{_THRESHOLDS['pixels'] / known[name].nanmedian():.2g}")
            if scaled
            else _THRESHOLDS.get(name, _FRACTION_THRESHOLD)
        )
    require(0 < threshold < math.inf, f"the failure threshold is {threshold}; give a number above 0")
    return Normaliser(name, known[name], threshold, scheme.curves)


def median(values: Tensor) -> Tensor:
    """Along the first axis, without the NaNs, and midway between the middle two. torch's is the lower of those."""
    values = torch.cat([values, values.new_full((1, *values.shape[1:]), torch.nan)])  # none at all give NaN
    return (values.nanmedian(0).values - (-values).nanmedian(0).values) / 2


def is_fraction(normaliser: str) -> bool:
    return normaliser not in (*_THRESHOLDS, _UNNAMED_UNIT)


def error_name(normaliser: str) -> str:
    """What the field calls the mean error in this unit.

    >>> error_name("outer_corners"), error_name("mm"), error_name("pixels")
    ('NME', 'MRE', 'mean error')
    """
    return "NME" if is_fraction(normaliser) else "MRE" if normaliser == "mm" else "mean error"
