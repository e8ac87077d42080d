"""What the hardware is, and measuring time and memory on it."""

import os
import platform
import re
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import torch

import lmk
from lmk.backend import kernels_for

KERNEL_NAMES = {"core": "C", "triton": "Triton", "torch": "tensor ops"}

_MEASURED_SECONDS = 0.3  # a quick piece of work is repeated for this long
_CAPTURES = 6  # a search's graph is captured anew until it has room enough


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: int | None  # that PyTorch holds on a GPU, or else of the whole process; None where that is unknown


def describe_machine(device: torch.device) -> dict[str, Any]:
    versions = {"lmk": lmk.__version__, "python": platform.python_version(), "torch": str(torch.__version__)}
    machine: dict[str, Any] = {"device": str(device), "kernels": KERNEL_NAMES[kernels_for(device)]}
    machine |= {"cpu": _processor(), "cores": os.cpu_count(), "threads": torch.get_num_threads()}
    if device.type == "cuda":
        gpu = torch.cuda.get_device_properties(device)
        machine |= {"gpu": gpu.name, "capability": f"sm_{gpu.major}{gpu.minor}", "gpu_bytes": gpu.total_memory}
        versions["cuda"] = str(torch.version.cuda)
        with suppress(metadata.PackageNotFoundError):
            versions["triton"] = metadata.version("triton")
    return machine | {"system": platform.platform(), "versions": versions}


def measured_once(work: Callable[[], object], device: torch.device) -> Cost:
    _reset_peak(device)
    return Cost(*_timed(work, device), _peak(device))


def measured(work: Callable[[], object], device: torch.device) -> Cost:
    """The median of calls that each wait for their result. The first few may compile or capture."""
    first = measured_once(work, device)
    for _ in range(_CAPTURES * (device.type == "cuda")):
        work()
    start, times = time.perf_counter(), [_timed(work, device)]
    while time.perf_counter() - start < _MEASURED_SECONDS:
        times.append(_timed(work, device))
    seconds, cpu_seconds = zip(*times, strict=True)
    return Cost(statistics.median(seconds), statistics.mean(cpu_seconds), first.peak_bytes)


def _timed(work: Callable[[], object], device: torch.device) -> tuple[float, float]:
    _wait_for(device)
    start, cpu_start = time.perf_counter(), time.process_time()
    work()
    _wait_for(device)
    return time.perf_counter() - start, time.process_time() - cpu_start


def _wait_for(device: torch.device) -> None:
    if device.type != "cpu":
        torch.accelerator.synchronize(device)


def _reset_peak(device: torch.device) -> None:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
    else:
        with suppress(OSError), open("/proc/self/clear_refs", "r+b", 0) as file:
            file.write(b"5")  # Linux then forgets the process's peak


def _peak(device: torch.device) -> int | None:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    kilobytes = _field_of("/proc/self/status", "VmHWM") if device.type == "cpu" else None
    return int(kilobytes.split()[0]) * 1024 if kilobytes else None


def _processor() -> str:
    return _field_of("/proc/cpuinfo", "model name") or platform.processor() or platform.machine()


def _field_of(file: str, name: str) -> str | None:
    with suppress(OSError):
        if found := re.search(rf"^{name}\s*:\s*(.+)", Path(file).read_text("utf-8", "replace"), re.MULTILINE):
            return found[1]
    return None
