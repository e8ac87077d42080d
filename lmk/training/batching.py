"""Working a batch at a time, and halving the batch when the device runs out of memory."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from lmk.augment.transfers import is_out_of_memory
from lmk.errors import warn
from lmk.training.distributed import Distributed

T = TypeVar("T")


class Batcher:
    """Remembers, for each task of a run, the largest batch that has not failed."""

    def __init__(self) -> None:
        self._limits: dict[str, int] = {}

    def each(
        self, task: str, work: Callable[[slice], T], count: int, size: int, generator: torch.Generator | None = None
    ) -> Iterator[T]:
        """The results of ``work`` on consecutive slices of ``range(count)``. There is always at least one.

        Args:
            work: it is tried again on half as many if it runs out of memory, so a failure must leave no trace.
            generator: what ``work`` draws from. It is set back before another try.
        """
        start, results = 0, list[T]()
        while True:
            rows = slice(start, min(start + self._limits.get(task, size), start + size, count))
            state = None if generator is None else generator.get_state()
            try:
                results.append(work(rows))
            except (RuntimeError, MemoryError) as error:
                if not is_out_of_memory(error) or rows.stop - start <= 1:
                    raise
            if results:
                yield results.pop()  # a variable would hold it while the next is made
                if (start := rows.stop) == count:
                    return
                continue
            # Only outside the handler are the failed try's tensors freed.
            self._limits[task] = half = (rows.stop - start + 1) // 2
            warn(f"out of memory while {task}, so the batch is halved from {rows.stop - start} to {half}")
            if generator is not None and state is not None:
                generator.set_state(state)

    def joined(
        self, task: str, work: Callable[[slice], Sequence[Tensor]], count: int, size: int, distributed: Distributed
    ) -> list[Tensor]:
        """The ``(count, …)`` results of ``work``. The processes take its batches in turn, and all get them all.

        They are written in place. Small parts in a list would pin the large buffers that were freed between them.
        """
        starts, wholes = range(0, max(count, 1), size), list[Tensor]()
        distributed = distributed.sharing(len(starts))
        for start in starts[distributed.rank :: distributed.world_size]:

            def shifted(some: slice, start: int = start) -> tuple[slice, Sequence[Tensor]]:
                return (rows := slice(start + some.start, start + some.stop)), work(rows)

            for rows, parts in self.each(task, shifted, min(size, count - start), size):
                wholes = wholes or [part.new_zeros(count, *part.shape[1:]) for part in parts]
                for whole, part in zip(wholes, parts, strict=True):
                    whole[rows] = part
        return [distributed.merged(whole) for whole in wholes]
