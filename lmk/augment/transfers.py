"""Copying to a device without waiting for it, and running out of its memory."""

import math

import torch
from torch import Tensor

# The CPU's allocator and that of mps raise a plain RuntimeError, and so do CUDA's libraries.
_SIGNS = "out of memory", "can't allocate memory", "not enough memory", "_ALLOC_FAILED"


def upload(tensor: Tensor, device: torch.device) -> Tensor:
    """As ``tensor.to(device)``, but the host does not wait until a GPU has done all the work in its queue.

    PyTorch keeps the pinned copy until the transfer has ended. mps has no such memory, so there the host waits.
    """
    if not tensor.is_cpu or device.type in ("cpu", "mps"):
        return tensor.to(device)
    if device.type == "cuda" and not tensor.is_pinned():  # pin_memory() would refuse an expanded tensor
        tensor = torch.empty_like(tensor, pin_memory=True).copy_(tensor)
    return tensor.to(device, non_blocking=True)


def free_memory(device: torch.device) -> float:
    """The bytes that a GPU has left, with those that PyTorch holds in reserve. Other devices do not tell."""
    if device.type != "cuda":
        return math.inf
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)


def is_out_of_memory(error: BaseException) -> bool:
    told = isinstance(error, RuntimeError) and any(sign in str(error) for sign in _SIGNS)
    return told or isinstance(error, torch.OutOfMemoryError | MemoryError)
