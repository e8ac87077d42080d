"""Looking for label outliers before training."""

from collections.abc import Mapping

import torch

from lmk.annotations.annotations import Annotations
from lmk.annotations.label_set import short_names
from lmk.annotations.outliers import FEWEST_INSTANCES, LabelOutlier, find_outliers, in_right_order
from lmk.errors import counted, warn
from lmk.morphometry import as_complex, is_reflected, medoid

_NAMED = 20  # of a split
_BOTH_HANDS = 0.2  # where this share is mirrored, as with left and right wings, that is no mistake


def outliers_of(data: Annotations, reference: Annotations | None = None) -> list[LabelOutlier]:
    """A set that is too small to judge by itself is compared with the reference, if that has the same points."""
    points = data.points
    if reference is not None and len(data) < 2 * FEWEST_INSTANCES and reference.scheme.names == data.scheme.names:
        points = torch.cat([points, reference.points])
    if data.boxes is None and not data.scheme.mirror_pairs and len(points) >= FEWEST_INSTANCES:
        reflected = is_reflected(as_complex(points), medoid(as_complex(points)))
        if reflected.float().mean() >= _BOTH_HANDS:
            points = torch.where(reflected[..., None], points * torch.tensor([1, -1]), points)
    return [each for each in find_outliers(points) if each.row < len(data)]


def screened(data: Annotations, splits: Mapping[str, Annotations], can_exclude: bool) -> Annotations:
    """Name the outliers of the training data and the other splits.

    Returns the data to learn from. Points in a wrong order would harm the model, so they are put in the right one.
    """
    mended, own = data[:], outliers_of(data)
    mended.points = in_right_order(data.points, own)
    found = [("training", data, own), *((name, some, outliers_of(some, data)) for name, some in splits.items())]
    for split, some, outliers in found:
        names = short_names(some)
        for each in outliers[:_NAMED]:
            cure = "; the model learns them in the right order" * (outliers is own and each.is_conclusive)
            warn(f"{names[each.row]}, a label outlier in the {split} set: {each.describe(some.scheme.names)}{cure}")
    if count := sum(len(outliers) for _, _, outliers in found):
        cure = "see them with lmk check, and correct them" + ", or leave them out with data.exclude=[…]" * can_exclude
        warn(f"the labels of {counted(count, 'instance')} may be wrong; {cure}")
    return mended
