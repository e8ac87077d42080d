"""Running a cascade in the compiled core, which on a CPU is the twin of its tensor ops."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from lmk.backend import split_over_threads
from lmk.errors import LmkError
from lmk.features.crops import views_of
from lmk.locate.locator import Locator
from lmk.parts.encoding import encode
from lmk.pipeline.method import ImageBatch, Method
from lmk.regression.mesh import Mesh
from lmk.scheme import Curve, Scheme
from lmk.shapes import ScoredShapes
from lmk_runtime.core import library
from lmk_runtime.model import Model, fit

_TURN = 16  # the most instances that a thread takes at a time
_FITTED_TOGETHER = 4  # by the core


def _take_turns(work: Callable[[int, int], object], count: int) -> None:
    """Whichever thread is free takes the next instances, since large ones cost more."""
    size = count if torch.get_num_threads() == 1 else _TURN if count > 4 * _TURN else _FITTED_TOGETHER
    waiting = iter(starts := range(0, count, size))
    split_over_threads(lambda *_: [work(start, min(start + size, count)) for start in waiting], len(starts))


class CompiledModel(Model):
    """A cascade in the core. It shares a batch among as many threads as torch uses."""

    split = staticmethod(_take_turns)

    @classmethod
    def of(
        cls, method: Method, locator: Locator | None = None, curves: Sequence[Curve] = (), mesh: Mesh | None = None
    ) -> "CompiledModel | None":
        """None unless the core runs every part."""
        library()  # its absence is no reason to fall back
        names = list(map(str, range(len(mesh.neighbours if mesh else method.mean))))
        try:
            model = cls(encode([locator, method, mesh], Scheme(names, curves=curves)))
        except LmkError:
            return None
        return None if model.lacks_search else model

    def fit(self, images: ImageBatch, boxes: Tensor, starts: Tensor | None = None) -> ScoredShapes:
        """From the boxes or, with ``(N, K, 2)`` starts, from the poses of those."""
        views, index = views_of(images.images, images.index)
        begun = None if starts is None else starts.float().numpy(force=True)
        found = fit(self, views, index.numpy().tobytes(), boxes.float().numpy(force=True), begun, self.split)
        fields = found.points, found.scores, found.expected_errors, found.visibility, found.identities
        return ScoredShapes(*map(torch.from_numpy, fields))
