"""What ``lmk predict`` runs a model in: the compiled core or ONNX Runtime, which start at once, or else PyTorch."""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

import lmk_runtime
from lmk.errors import require
from lmk.scheme import Scheme
from lmk.workflows.predict.batches import FindAll, VideoTracker
from lmk_runtime.errors import UnsupportedError
from lmk_runtime.finder import Finder
from lmk_runtime.model import Model
from lmk_runtime.networks.model import NetworkModel
from lmk_runtime.options import Search
from lmk_runtime.results import Prediction


@dataclass(frozen=True)
class Predictor:
    """A model with its options, on NumPy arrays."""

    scheme: Scheme
    searches: bool  # whether a locator finds the boxes
    find: Callable[[np.ndarray], Prediction[np.ndarray]]  # which threads may share
    new_tracker: Callable[[], VideoTracker]
    colour: bool = True  # whether any part of it reads more than grey
    individuals: Sequence[str] = ()  # that it tells apart
    origin: dict[str, Any] = field(default_factory=dict)
    find_all: FindAll | None = None  # where batches are quicker
    has_depths: bool = False


def open_predictor(source: str, device: str | None, search: Search, smoothing: float, *, extended: bool) -> Predictor:
    """The core runs it, unless the model, an option or the device takes PyTorch. A GPU is used only when asked for.

    Args:
        extended: whether the user imported packages that register parts of models.
    """
    slow = _InPyTorch(source, device or "cpu", search)
    model: Any = slow
    if device in (None, "cpu") and not (extended or os.environ.get("LMK_KERNELS")):
        with suppress(UnsupportedError):
            model = _InCore(lmk_runtime.load(source), search, slow)
    finds, searches, colour = model.abilities()
    require(finds, "this model needs boxes; for faces add --locator yunet, or train it with model.locates=true")
    if search.locator:  # if it cannot be loaded, say so once, and not for every file
        model.find(np.zeros((64, 64, 3), np.uint8))
    new_tracker = partial(VideoTracker, model, smoothing=smoothing, **vars(search))
    find_all = None if device in (None, "cpu") else slow.find_all
    facts = colour, model.individuals, model.origin
    return Predictor(model.scheme, searches, model.find, new_tracker, *facts, find_all, model.has_depths)


class _InPyTorch:
    """It is loaded at first use."""

    def __init__(self, source: str, device: str, search: Search) -> None:
        self._source, self._device, self._search, self._turn = source, device, search, threading.Lock()

    @cached_property
    def _model(self) -> Any:
        from lmk.pipeline.landmarker import load

        return load(self._source, self._device)

    @property
    def scheme(self) -> Scheme:
        return self._model.scheme

    @property
    def individuals(self) -> Sequence[str]:
        return self._model.individuals

    @property
    def origin(self) -> dict[str, Any]:
        return self._model.origin

    @property
    def has_depths(self) -> bool:
        return self._model.has_depths

    def abilities(self) -> tuple[bool, bool, bool]:
        """Whether it finds instances, whether their boxes are its own, and whether it reads colour."""
        from lmk.pipeline.landmarker import parts_of

        method, locator = parts_of(self._model).with_locator(self._search)
        own_boxes = not locator.whole_image or not locator.attempts(self._search)[0][0].takes_boxes
        return bool(self._model.has_locator or self._search.locator), own_boxes, method.colour or locator.colour

    def find(self, image: np.ndarray) -> Prediction[np.ndarray]:
        return self.find_all([image])[0]

    def find_all(self, images: list[np.ndarray]) -> list[Prediction[np.ndarray]]:
        with self._turn:  # PyTorch spreads one call over the cores by itself
            from lmk.pipeline.landmarker import as_arrays

            return list(map(as_arrays, self._model.predict(images, **vars(self._search))))

    def finder(self, search: Search) -> Model | Finder:
        return self._model.finder(search)


class _InCore:
    """Where the core lacks the model's pose search and finds nothing, PyTorch searches."""

    def __init__(self, model: Model | NetworkModel, search: Search, slow: _InPyTorch) -> None:
        model.finder(search)  # which refuses what it cannot do
        self.individuals, self.origin, self.has_depths = model.individuals, model.origin, model.has_depths
        self.scheme, self._model, self._search, self._slow = model.scheme, model, search, slow

    def abilities(self) -> tuple[bool, bool, bool]:
        return self._model.has_locator or self._model.whole_image, self._model.has_locator, False

    def find(self, image: np.ndarray) -> Prediction[np.ndarray]:
        (found,) = self._model.predict(image, **vars(self._search))
        return self._slow.find(image) if self._model.lacks_search and not len(found.points) else found

    def finder(self, search: Search) -> Model | Finder:
        model = self._model
        return (
            Finder(self.find, lambda *given: model.predict(*given)[0], None)
            if model.lacks_search
            else model.finder(search)
        )
