"""A search's thousand launches as one CUDA graph, for frames whose size keeps coming, such as a video's."""

import threading
from collections.abc import Callable, Hashable
from functools import partial
from typing import Generic

import torch
from torch import Tensor

from lmk.locate.locator import Room
from lmk.pipeline.graphs import GraphedFunction, Output

MOST_FRAMES = 64
_BUCKETS = [1 << power for power in range(MOST_FRAMES.bit_length())]
_LEAST_ROOM, _MOST_ROOM = 4, 64
_SIZES_KEPT = 2  # since each graph keeps all the memory that its search needs


class SearchGraphs(Generic[Output]):
    """A graph's tensors have fixed sizes, so it has room for so many proposals. That doubles when a frame fills it."""

    def __init__(self) -> None:
        self._recent: dict[Hashable, tuple[int, GraphedFunction | None]] = {}
        self._turn = threading.Lock()

    def replayed(self, search: Callable[[Tensor, Room], Output], kind: Hashable, frames: Tensor) -> Output | None:
        """What the search gives with no limit on its room. None if frames of this size are new, or one was too full.

        Args:
            kind: is equal for searches that do the same.
        """
        shape, dtype, device, result = frames.shape[1:], frames.dtype, frames.device, None

        def new_inputs(count: int) -> list[Tensor]:
            return [torch.empty(count, *shape, dtype=dtype, device=device)]

        with self._turn:
            most, graph = self._recent.pop(key := (kind, shape, dtype), (0, None))
            if 0 < most <= _MOST_ROOM:
                graph = graph or GraphedFunction(partial(with_room, search, most), new_inputs, device, _BUCKETS)
                result, full = graph(len(frames), lambda inputs: inputs.copy_(frames))
                if full.any():
                    most, graph, result = 2 * most, None, None
            self._recent = dict([*self._recent.items(), (key, (most or _LEAST_ROOM, graph))][-_SIZES_KEPT:])
        return result


def with_room(search: Callable[[Tensor, Room], Output], most: int, frames: Tensor) -> tuple[Output, Tensor]:
    """The result, and which frames filled their room."""
    room = Room(most, frames.new_zeros(len(frames), dtype=torch.bool))
    return search(frames, room), room.full
