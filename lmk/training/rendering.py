"""Rendering many samples, shared among the processes."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from lmk.augment.photometric import PhotometricChanges
from lmk.augment.renderer import Renderer
from lmk.training.run import Run


class RenderBatch(NamedTuple):
    """The arguments of ``Renderer.draw`` and ``apply``, on the CPU."""

    rows: Tensor
    geometry: Tensor
    points: Tensor
    plain: Tensor | None = None


def render_into(
    samples: Tensor,
    renderer: Renderer,
    batches: Iterable[RenderBatch],
    finish: Callable[[Tensor], Tensor],
    generator: torch.Generator,
    run: Run,
) -> Tensor:
    """Fill ``samples``, which are zeros, with what ``finish`` makes of each batch's pictures.

    Every process draws all the random numbers, and computes only its own batches' pixels. So the samples are those
    of one process.
    """

    def render(batch: RenderBatch, changes: PhotometricChanges, into: Tensor) -> None:
        def work(some: slice) -> None:
            plain = None if batch.plain is None else batch.plain[some]
            into[some] = finish(renderer.apply(batch.rows[some], batch.geometry[some], changes.of(some), plain))

        list(run.batcher.each("rendering samples", work, len(batch.rows), len(batch.rows)))

    start = 0
    for number, batch in enumerate(batches):
        changes = renderer.draw(batch.points, generator)
        if run.distributed.takes(number):
            render(batch, changes, samples[start:])
        start += len(batch.rows)
    return run.distributed.merged(samples)
