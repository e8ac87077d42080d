"""What ``lmk predict`` runs a model in: the compiled core, which starts at once, or else PyTorch."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

import lmk_runtime
from lmk.errors import require
from lmk.scheme import Scheme
from lmk_runtime.errors import UnsupportedError
from lmk_runtime.options import Search
from lmk_runtime.results import Prediction, Tracked

# A job of this many bytes takes long enough on a CPU to repay the seconds that PyTorch and CUDA need to start.
_WORTH_A_GPU = 2 * 10**9
_WINDOWS = Path(os.environ.get("SYSTEMROOT", "C:/Windows"))
_NVIDIA_DRIVERS = Path("/dev/nvidiactl"), Path("/usr/lib/wsl/lib/libcuda.so"), _WINDOWS / "System32/nvcuda.dll"

Follow = Callable[[np.ndarray, float], Tracked[np.ndarray]]  # takes a video's next frame, and its time


@dataclass(frozen=True)
class Predictor:
    """A model with its options, on NumPy arrays."""

    scheme: Scheme
    searches: bool  # whether a locator finds the boxes
    find: Callable[[np.ndarray], Prediction[np.ndarray]]  # which threads may share
    new_tracker: Callable[[], Follow]
    colour: bool = True  # whether it reads more than grey


def open_predictor(
    source: str, device: str | None, search: Search, smoothing: float, *, extended: bool, files: Sequence[Path]
) -> Predictor:
    """The core runs it, unless the model, an option or the device takes PyTorch.

    Args:
        extended: whether the user imported packages that register parts of models.
        files: the job's, whose size tells whether a GPU is worth starting.
    """
    if device is None and _gpu_may_pay(files):
        from lmk.backend import resolve_device

        device = resolve_device(None).type
    wants_pytorch = extended or search.locator or os.environ.get("LMK_KERNELS")
    if device in (None, "cpu") and not wants_pytorch:
        with suppress(UnsupportedError):
            return _in_the_core(source, search, smoothing)
    return _in_pytorch(source, device, search, smoothing)


def as_arrays(found: Any) -> Any:
    """A ``Prediction`` or ``Tracked`` of tensors, as one of arrays."""
    kind = Tracked if hasattr(found, "ids") else Prediction
    return kind(*(getattr(found, field.name).numpy() for field in fields(kind)))


def _gpu_may_pay(files: Sequence[Path]) -> bool:
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not any(map(os.path.exists, _NVIDIA_DRIVERS)):
        return False
    return sum(os.path.getsize(file) for file in files if os.path.isfile(file)) >= _WORTH_A_GPU


def _in_the_core(source: str, search: Search, smoothing: float) -> Predictor:
    model, options = lmk_runtime.load(source), asdict(search)
    _require_no_boxes(model.has_locator or model.whole_image)
    if model.whole_image and search.rotation == "any":
        raise UnsupportedError("the pose search needs PyTorch")

    def new_tracker() -> Follow:
        tracker = lmk_runtime.Tracker(model, smoothing=smoothing, **options)
        return lambda frame, time: tracker.update(frame, time=time)

    def find(image: np.ndarray) -> Prediction[np.ndarray]:
        return model.predict(image, **options)[0]

    return Predictor(model.scheme, model.has_locator, find, new_tracker, colour=False)


def _in_pytorch(source: str, device: str | None, search: Search, smoothing: float) -> Predictor:
    from lmk.pipeline.landmarker import load
    from lmk.pipeline.tracker import Tracker

    model, options, turn = load(source, device), asdict(search), threading.Lock()
    searches = model.locator is not None or search.locator is not None
    _require_no_boxes(searches or model.whole_image)
    searches |= model.whole_image and model.with_pose_search(search.rotation) is not None

    def find(image: np.ndarray) -> Prediction[np.ndarray]:
        with turn:  # PyTorch spreads one call over the cores by itself
            return as_arrays(model.predict(image, **options)[0])

    def new_tracker() -> Follow:
        tracker = Tracker(model, smoothing=smoothing, **options)
        return lambda frame, time: as_arrays(tracker.update(frame, time=time))

    if search.locator:  # if it cannot be loaded, say so once, and not for every file
        find(np.zeros((64, 64, 3), np.uint8))
    return Predictor(model.scheme, searches, find, new_tracker)


def _require_no_boxes(does_without: bool) -> None:
    require(does_without, "this model needs boxes; for faces add --locator yunet, or train it with model.locates=true")
