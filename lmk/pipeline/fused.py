"""Running a cascade in its Triton kernels, which on a GPU are the twin of its tensor ops."""

from functools import partial

import torch
from torch import Tensor

from lmk.backend import is_capturing
from lmk.features.crops import cut, cut_each
from lmk.features.kernels.twins import Twins
from lmk.parts.derived import Derived
from lmk.pipeline.graphs import GraphedFunction, keep_for_graph
from lmk.pipeline.method import ImageBatch
from lmk.regression.cascade import Cascade
from lmk.regression.kernels.examples import cascade_examples
from lmk.regression.kernels.packing import PackedCascade, pack
from lmk.shapes import ScoredShapes

CASCADE = Twins("cascade", "lmk.regression.kernels.cascade_triton.fit", Cascade.fit, cascade_examples, 0.01)


class FusedCascade:
    """The crops are cut straight from the caller's images, and all that follows may be a CUDA graph."""

    def __init__(self, packed: PackedCascade) -> None:
        from lmk.regression.kernels import cascade_triton

        device, size = packed.mean.device, packed.crop.size

        def new_inputs(count: int) -> list[Tensor]:
            crops = torch.empty(count, size, size, dtype=torch.int16, device=device)
            return [crops, cascade_triton.new_state(count, device)]

        self._packed, self._kernels = packed, cascade_triton
        self._stages = {
            scored: GraphedFunction(partial(cascade_triton.run_stages, packed, scored=scored), new_inputs, device)
            for scored in (False, True)
        }

    def fit(self, images: ImageBatch, boxes: Tensor, frames: Tensor | None, scored: bool) -> ScoredShapes:
        def fill(crops: Tensor, state: Tensor) -> None:
            windows = self._kernels.begin(self._packed, boxes, frames, state)
            if isinstance(images.images, Tensor) and images.index is not None:
                cut(images.images, images.index, windows, crops.shape[1], crops)
            else:
                cut_each(list(images.images), windows, crops.shape[1], crops)

        keep_for_graph(self._packed, boxes.device)
        return self._kernels.unpacked(self._stages[scored and self._packed.confidence is not None](len(boxes), fill))


def fit_fused(
    cascade: Cascade, images: ImageBatch, boxes: Tensor, frames: Tensor | None, scored: bool
) -> ScoredShapes | None:
    """What ``Cascade.fit`` makes of the boxes' crops, or None if the kernels cannot run this cascade here."""

    def work() -> ScoredShapes | None:
        fused = _fused.known(cascade) if is_capturing(boxes.device) else _fused(cascade)  # packing waits for the device
        return None if fused is None else fused.fit(images, boxes, frames, scored)

    return CASCADE.attempt(boxes.device, work)


@Derived
def _fused(cascade: Cascade) -> FusedCascade | None:
    packed = pack(cascade)
    return None if packed is None else FusedCascade(packed)
