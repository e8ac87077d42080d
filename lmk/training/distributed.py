"""Distributed data parallel (DDP) training: the processes that torchrun starts train one model together."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch import distributed as dist

from lmk.errors import require

T = TypeVar("T")

_BYTES_AT_ONCE = 1 << 26
# The others may wait for hours while the first process labels photos. If one fails, torchrun ends them all anyway.
_TIMEOUT = timedelta(days=7)


@dataclass(frozen=True)
class Distributed:
    """By default, one process alone: a caller's own process group is none of ours."""

    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def takes(self, numbers: Any) -> Any:
        """Whether the piece of work with this number is this process's. Of a tensor of numbers, which are."""
        return numbers % self.world_size == self.rank

    def share(self, rows: Tensor) -> Tensor:
        """This process's rows. ``gathered`` is the reverse."""
        return rows[self.rank :: self.world_size].contiguous()

    def sharing(self, pieces: int) -> "Distributed":
        """These processes if each would get one of that many pieces of work, or else each on its own."""
        return self if pieces >= self.world_size else Distributed()

    def merged(self, tensor: Tensor) -> Tensor:
        """Of a contiguous tensor whose elements are each 0 in all processes but one. It works in place.

        Adding bytes is exact, and serves the types that gloo and NCCL lack.
        """
        if self.world_size > 1 and tensor.numel():
            for part in tensor.view(-1).view(torch.uint8).split(_BYTES_AT_ONCE):
                dist.all_reduce(part)
        return tensor

    def gathered(self, own: Tensor, count: int) -> Tensor:
        """All ``count`` rows, from each process's ``share`` of them."""
        if self.world_size == 1:
            return own
        whole = own.new_zeros(count, *own.shape[1:])
        whole[self.rank :: self.world_size] = own
        return self.merged(whole)

    def copy_from(self, number: int, tensor: Tensor) -> Tensor:
        """Overwrite a contiguous tensor with that of the process that ``takes`` this number."""
        if self.world_size > 1:
            dist.broadcast(tensor.detach(), number % self.world_size)
        return tensor

    def all_reduce(self, tensor: Tensor) -> Tensor:
        """The sum over all processes."""
        if self.world_size > 1:
            dist.all_reduce(tensor := tensor.contiguous())
        return tensor

    def broadcast(self, value: T) -> T:
        """The main process's value. Any tensors in it must be on the CPU."""
        box = [value]
        if self.world_size > 1:
            dist.broadcast_object_list(box)
        return box[0]


@contextmanager
def init_distributed(device: torch.device) -> Iterator[tuple[Distributed, torch.device]]:
    """The processes that torchrun started, if it did, and this one's own GPU."""
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 or "LOCAL_RANK" not in os.environ:
        yield Distributed(), device
        return
    require(device.type != "mps", "device=mps: processes cannot share it; train without torchrun, or use device=cpu")
    if device.type == "cuda":
        processes, gpus = int(os.environ.get("LOCAL_WORLD_SIZE", "1")), torch.cuda.device_count()
        require(processes <= gpus, f"--nproc-per-node={processes}: each process needs a GPU; give at most {gpus}")
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=_TIMEOUT)
    try:
        yield Distributed(dist.get_rank(), dist.get_world_size()), device
    finally:
        dist.destroy_process_group()
