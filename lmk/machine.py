"""What this machine offers, as far as that can be told without PyTorch."""

import os
from pathlib import Path

_WINDOWS = Path(os.environ.get("SYSTEMROOT", "C:/Windows"))
_NVIDIA_DRIVERS = Path("/dev/nvidiactl"), Path("/usr/lib/wsl/lib/libcuda.so"), _WINDOWS / "System32/nvcuda.dll"


def has_nvidia_driver() -> bool:
    """Not if the user has hidden the GPUs."""
    return os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1") and any(map(os.path.exists, _NVIDIA_DRIVERS))


def usable_cores() -> int:
    """A cluster's scheduler may grant fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
