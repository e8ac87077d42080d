"""The two papers joined."""

from torch import Tensor, nn

from lmk.geometry import fit_similarity, transform
from lmk.pruning.pruner import Pruner
from lmk.regression.cascade import Cascade


class Hybrid(nn.Module):
    """A cascade that starts from where pruning finds a few of its landmarks, and not from the box.

    Args:
        anchors: ``(A,)``, which of the cascade's landmarks the pruner's are.
    """

    anchors: Tensor

    def __init__(self, pruner: Pruner, cascade: Cascade, anchors: Tensor) -> None:
        super().__init__()
        self.pruner, self.cascade = pruner, cascade
        self.register_buffer("anchors", anchors)

    @property
    def mean(self) -> Tensor:
        return self.cascade.mean

    def placed(self, found: Tensor) -> Tensor:
        """``(N, K, 2)``: the mean shape, laid over ``(N, A, 2)`` anchors."""
        pose = fit_similarity(self.mean.index_select(0, self.anchors), found)
        return transform(pose, self.mean.expand(len(found), -1, -1))

    def among_all(self, candidates: Tensor) -> Tensor:
        """``(N, K, C, 2)`` from ``(N, A, C, 2)``, with NaN for the other landmarks."""
        spread = candidates.new_full([len(candidates), len(self.mean), *candidates.shape[2:]], float("nan"))
        return spread.index_copy_(1, self.anchors, candidates)
