"""Looking over the labels before training. None is changed: what would mislead the model is left out, and named."""

from collections.abc import Mapping

import torch
from torch import Tensor

from lmk.annotations.annotations import Annotations
from lmk.annotations.grouping import same_pictures
from lmk.annotations.label_set import short_names
from lmk.annotations.model_labels import is_model_labelled
from lmk.annotations.outliers import FEWEST_INSTANCES, FEWEST_POINTS, Fault, LabelOutlier, find_outliers
from lmk.annotations.upside_down import UPSIDE_DOWN, is_upside_down
from lmk.errors import LmkError, counted, first_of, warn
from lmk.morphometry import as_complex, is_reflected, medoid

_NAMED = 20  # of a split's outliers that stay in
_BOTH_HANDS = 0.2  # where this share is mirrored, as with left and right wings, that is no mistake
_GROSS = 15.0  # a misplaced point's misfit. Sound labels of the public sets reach 11


def outliers_of(data: Annotations, reference: Annotations | None = None) -> list[LabelOutlier]:
    """A set that is too small to judge by itself is compared with the reference, if that has the same points."""
    points = data.points
    if reference is not None and len(data) < 2 * FEWEST_INSTANCES and reference.scheme.names == data.scheme.names:
        points = torch.cat([points, reference.points])
    if data.boxes is None and not data.scheme.mirror_pairs and len(points) >= FEWEST_INSTANCES:
        reflected = _reflected(points)
        if reflected.float().mean() >= _BOTH_HANDS:
            points = torch.where(reflected[:, None, None], points * torch.tensor([1, -1]), points)
    return [each for each in find_outliers(points) if each.row < len(data)]


def screened(data: Annotations, splits: Mapping[str, Annotations], can_exclude: bool) -> Annotations:
    """The data to learn from. The other splits are scored as they are, so their outliers are only named."""
    for split, some in {"training": data, **splits}.items():
        _require_right_way_up(some, split)
    data = _without_second_labels(data, splits)
    own = outliers_of(data)
    doubtful = {each.row for each in own if _is_doubtful(each, data)}
    found = [("training", data, own), *((name, some, outliers_of(some, data)) for name, some in splits.items())]
    for split, some, outliers in found:
        names = short_names(some)
        for rank, each in enumerate(outliers):
            if (left_out := outliers is own and each.row in doubtful) or rank < _NAMED:
                problem = each.describe(some.scheme.names) + "; it is left out" * left_out
                warn(f"{names[each.row]}, a label outlier in the {split} set: {problem}")
    if count := sum(len(outliers) for _, _, outliers in found):
        done = f", and training leaves out {len(doubtful)}" * bool(doubtful)
        cure = ", or leave them out with data.exclude=[…]" * (can_exclude and count > len(doubtful))
        warn(f"the labels of {counted(count, 'instance')} may be wrong{done}; see lmk check, and correct them{cure}")
    return data[[row for row in range(len(data)) if row not in doubtful]]


def _is_doubtful(outlier: LabelOutlier, data: Annotations) -> bool:
    """Others may be true to an odd specimen, or to one that is seen from its other side, and those teach the most."""
    if outlier.fault is Fault.WRONG_ORDER:
        return outlier.is_conclusive or len(outlier.points) == 2 or bool(data.scheme.mirror_pairs)
    return outlier.fault is Fault.MISPLACED and outlier.misfit >= _GROSS


def _reflected(points: Tensor) -> Tensor:
    """``(N,)``: which shapes are mirror images of a typical one."""
    if points.shape[1] < FEWEST_POINTS:
        return torch.zeros(len(points), dtype=torch.bool)
    return torch.from_numpy(is_reflected(as_complex(points), medoid(as_complex(points)))[:, 0])


def _require_right_way_up(data: Annotations, split: str) -> None:
    """Each hand is judged by itself, since only one of several files may be upside down."""
    reflected = _reflected(data.points)
    for part in data[~reflected], data[reflected]:
        if is_upside_down(part.images, part.points.numpy()):
            raise LmkError(f"{first_of(short_names(part))}, in the {split} set: {UPSIDE_DOWN}")


def _without_second_labels(data: Annotations, splits: Mapping[str, Annotations]) -> Annotations:
    """Leave out a teacher's labels on copies of labelled photos, and name the test photos that training will see."""
    by_model, sizes = is_model_labelled(data), [len(data), *map(len, splits.values())]
    if not splits and (by_model.all() or not by_model.any()):
        return data
    own, *tested = same_pictures([image for some in (data, *splits.values()) for image in some.images]).split(sizes)
    repeated = by_model & torch.isin(own, torch.cat([own[~by_model], *tested])) & ~by_model.all()
    if repeated.any():
        names = first_of(short_names(data[repeated]))
        warn(f"left out a teacher's labels on {names}, since those photos have labels already")
    for (split, some), pictures in zip(splits.items(), tested, strict=True):
        if (seen := torch.isin(pictures, own[~repeated])).any():
            cure = "take them out of one of the two sets"
            names = first_of(short_names(some[seen]))
            warn(f"{names}, in the {split} set: training has the same pictures, which flatters the model; {cure}")
    return data[~repeated]
