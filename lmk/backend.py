"""Where work runs: the device, the kernels for it, and the CPU's threads."""

import os
import threading
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from operator import attrgetter
from typing import Literal

import torch
from torch.utils import deterministic

from lmk.errors import LmkError, require, warn
from lmk.machine import has_nvidia_driver

Device = str | torch.device | None
Kernels = Literal["core", "triton", "torch"]

_CPU = torch.device("cpu")
_chosen_kernels: ContextVar[Kernels | None] = ContextVar("kernels", default=None)


class _Matmul:
    precision = property(
        lambda _: torch.get_float32_matmul_precision(), lambda _, x: torch.set_float32_matmul_precision(x)
    )


# PyTorch has older and newer switches for TF32. Where they disagree, reading the older raises, as in ``torch.export``.
_SETTINGS: list[tuple[object, str, object]] = [
    (_Matmul(), "precision", "highest"),
    (torch.backends.cudnn, "allow_tf32", False),
    *(
        (each, "fp32_precision", "ieee")
        for each in attrgetter("cuda.matmul", "cudnn.conv", "cudnn.rnn")(torch.backends)
    ),
    *((each, "fp32_precision", "ieee") for each in attrgetter("mkldnn.matmul", "mkldnn.conv")(torch.backends)),
    (torch.backends.cuda.matmul, "allow_fp16_accumulation", False),
    (torch.backends.cudnn, "enabled", True),
    (torch.backends.cudnn, "deterministic", True),
    (torch.backends.cudnn, "benchmark", False),
    (deterministic, "fill_uninitialized_memory", False),
]
_settings_lock, _callers_settings = threading.Lock(), list[dict[tuple[object, str, object], object]]()

# What has failed in this process, so that something slower runs in its place, and why.
faults: dict[str, str] = {}

if hasattr(os, "register_at_fork"):  # a child that used the OpenMP threads of its parent would wait for them for ever
    os.register_at_fork(after_in_child=lambda: torch.set_num_threads(1))


def resolve_device(device: Device) -> torch.device:
    """The device of that name, if it works on this machine. ``None`` takes CUDA if that works, and else the CPU."""
    if device is None:
        if not torch.cuda.device_count():
            if fault := _build_fault():
                fall_back("the GPU", fault, "the CPU")
            return _CPU
        if fault := gpu_fault(_default_gpu()):
            fall_back("the GPU", fault, "the CPU")
        return _CPU if fault else torch.device("cuda")
    try:
        found = torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise LmkError(f"device={device}: not a device; use cpu, cuda, cuda:N or mps") from error
    if found.type == "cuda":
        count = torch.cuda.device_count()
        if not count:
            fault = _build_fault()
            cause = f"{fault}, or" if fault else "PyTorch finds no CUDA GPU on this machine;"
            raise LmkError(f"device={device}: {cause} use device=cpu")
        require((found.index or 0) < count, f"device={device}: the GPUs here are cuda:0 to cuda:{count - 1}")
        fault = gpu_fault(_default_gpu() if found.index is None else found.index)
        require(not fault, f"device={device}: {fault}, or use device=cpu")
    elif found.type == "mps":
        require(torch.backends.mps.is_available(), f"device={device}: not available on this machine; use device=cpu")
    else:
        require(found.type in ("cpu", "meta"), f"device={device}: not supported; use cpu, cuda, cuda:N or mps")
    return found


def _build_fault() -> str | None:
    """PyPI's PyTorch for Windows is such a build."""
    if torch.backends.cuda.is_built() or not has_nvidia_driver():
        return None
    cure = "install a build for CUDA from pytorch.org"
    return f"this machine has an NVIDIA driver, but PyTorch {torch.__version__} was built without CUDA; {cure}"


def _default_gpu() -> int:
    """Under torchrun it is the process's own, since trying another would take memory there for good."""
    if (rank := os.environ.get("LOCAL_RANK", "")).isdigit():
        return int(rank) % torch.cuda.device_count()
    return torch.cuda.current_device() if torch.cuda.is_initialized() else 0


def gpu_fault(index: int) -> str | None:
    """Why a GPU that PyTorch counts cannot compute, and the cure. It also counts those that it cannot use."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # PyTorch's own run to a dozen lines
        try:
            _try_gpu(index)
        except Exception as error:
            cause = first_line(error)
        else:
            return None
    if "driver" in cause.lower():
        return f"the NVIDIA driver cannot run PyTorch's CUDA {torch.version.cuda} ({cause}); update the driver"
    if "no kernel image" in cause:
        kind = "sm_{}{}".format(*torch.cuda.get_device_capability(index))
        name = torch.cuda.get_device_name(index)
        return f"this PyTorch has no code for the {name} ({kind}); install a build that has, from pytorch.org"
    return f"cuda:{index} does not start ({cause}); see what nvidia-smi says of it"


def _try_gpu(index: int) -> None:
    torch.ones(1, device=f"cuda:{index}").add(1).item()


def first_line(error: BaseException) -> str:
    """Of an error's message, up to the end of its first sentence."""
    return (str(error).strip().splitlines() or [type(error).__name__])[0].split(". ")[0].rstrip(".")[:200]


def fall_back(part: str, cause: str, substitute: str) -> None:
    """Note that a part has failed. Only the first failure warns, since others tend to follow from it."""
    is_first = not faults
    faults.setdefault(part, cause)
    if is_first:
        warn(f"lmk uses {substitute} in place of {part}: {cause}. `lmk benchmark` checks the whole machine")


def device_in_turn(device: str | None, turn: int) -> str | None:
    """The runs of a sweep take the visible GPUs in turn, unless one is named."""
    count = torch.cuda.device_count() if device in (None, "cuda") else 0
    if count < 2:
        return device
    if device is None and (fault := gpu_fault(turn % count)):
        fall_back("the GPU", fault, "the CPU")
        return "cpu"
    return f"cuda:{turn % count}"


def kernels_for(device: torch.device) -> Kernels:
    """Which twin of a hot operation runs on this device."""
    if torch.compiler.is_exporting():
        return "torch"
    if chosen := _chosen_kernels.get():
        return chosen
    if wish := os.environ.get("LMK_KERNELS", ""):
        require(wish == "torch", f"LMK_KERNELS={wish}: set it to torch for plain tensor ops, or unset it")
        return "torch"
    if device == _CPU or device.type == "cpu":  # comparing is far quicker than spelling the type
        return "core"
    return "triton" if device.type == "cuda" and _has_triton() else "torch"


@contextmanager
def using_kernels(kernels: Kernels) -> Iterator[None]:
    """Overrule ``kernels_for`` in this thread, to compare twins."""
    token = _chosen_kernels.set(kernels)
    try:
        yield
    finally:
        _chosen_kernels.reset(token)


@cache
def _has_triton() -> bool:
    """PyTorch brings Triton on Linux alone. When it first meets a GPU, it compiles a Python extension of its own."""
    if find_spec("triton") is None:
        return False
    try:
        import_module("triton").runtime.driver.active.get_current_target()
    except Exception as error:
        cure = "it needs a C compiler and Python.h, which on Debian are the packages gcc and python3-dev"
        fall_back("Triton", f"it does not start ({first_line(error)}); {cure}", "slower tensor ops")
        with suppress(AttributeError):  # newer releases of PyTorch send some operations of their own to Triton
            torch.backends.python_native.triton.enabled = False  # type: ignore[attr-defined]
        return False
    return True


def is_capturing(device: torch.device) -> bool:
    """Whether the caller is recording a CUDA graph, in which nothing may wait for the device."""
    if device.type != "cuda":
        return False
    with torch.cuda.device(device):
        return torch.cuda.is_current_stream_capturing()


def batch_size(device: torch.device) -> int:
    """Instances to take through a stage at once: what stays in a CPU's cache, or fills a GPU."""
    return 128 if device.type == "cpu" else 4096


def split_over_threads(work: Callable[[int, int], object], count: int, least: int = 1) -> None:
    """Call ``work(start, stop)`` on shares of ``range(count)``, in as many threads as torch uses.

    A share has ``least`` items or more. OpenMP in the core would hang after a fork.
    """
    threads = torch.get_num_threads()
    shares = min(threads, count // least)
    if shares <= 1:
        work(0, count)
        return
    pool = _pool(os.getpid(), threads - 1)
    edges = [count * share // shares for share in range(shares + 1)]
    others = [pool.submit(work, edges[share], edges[share + 1]) for share in range(1, shares)]
    try:
        work(edges[0], edges[1])
    finally:
        wait(others)
    for other in others:
        other.result()


@cache
def _pool(process: int, workers: int) -> ThreadPoolExecutor:
    """Keyed by process, because a fork inherits the pool but not its threads."""
    return ThreadPoolExecutor(workers, thread_name_prefix="lmk")


def eigh(matrices: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """``torch.linalg.eigh`` on any device. mps has none before PyTorch 2.14, so the CPU stands in there."""
    values, vectors = torch.linalg.eigh(matrices.cpu() if matrices.device.type == "mps" else matrices)
    return values.to(matrices.device), vectors.to(matrices.device)


@contextmanager
def full_precision(device: torch.device) -> Iterator[None]:
    """Plain and repeatable float32, whatever the caller has set.

    TF32 or bfloat16 would swamp a Gram matrix's small eigenvalues, and round a picture's 15 bits to 11 or 8.
    """
    with _settings_lock:  # they are the whole process's, so the last thread to leave restores them
        callers = {}
        for setting in _SETTINGS:
            with suppress(RuntimeError):
                callers[setting] = getattr(*setting[:2])
        _callers_settings.append(callers)
        for setting in callers:
            setattr(*setting)
    try:
        with without_autocast(device), without_autocast(_CPU):  # some of a GPU's work is done on the host
            yield
    finally:
        with _settings_lock:
            for (owner, name, _), value in _callers_settings.pop().items():
                setattr(owner, name, value)


@contextmanager
def repeatable_gradients(device: torch.device) -> Iterator[None]:
    """A GPU otherwise sums the gradients of ``gather`` and its like in whatever order its threads arrive."""
    callers = torch.get_deterministic_debug_mode()
    torch.set_deterministic_debug_mode(callers or int(device.type == "cuda"))  # 1 warns where 2 would raise
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(callers)


def fast_products(device: torch.device) -> AbstractContextManager[object]:
    """bfloat16 matrix products where the hardware has them: four times as fast, and as good for gradient descent."""
    if device.type == "cuda":
        native = torch.cuda.get_device_capability(device) >= (8, 0)
    else:
        native = device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.autocast(device.type, torch.bfloat16) if native else nullcontext()


def half_products(device: torch.device) -> AbstractContextManager[object]:
    """float16 matrix products on a GPU's tensor cores, for networks whose weights have only 8 bits anyway."""
    return torch.autocast("cuda", torch.float16, cache_enabled=False) if device.type == "cuda" else nullcontext()


def without_autocast(device: torch.device) -> AbstractContextManager[object]:
    """The kernels take float32 alone, whatever the caller's autocast would make of it."""
    is_on = torch.amp.is_autocast_available(device.type) and torch.is_autocast_enabled(device.type)
    return torch.autocast(device.type, enabled=False) if is_on else nullcontext()
