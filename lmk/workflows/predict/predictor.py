"""What ``lmk predict`` runs a model in: the compiled core or ONNX Runtime, which start at once, or else PyTorch."""

import os
import threading
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np

import lmk_runtime
from lmk.errors import require
from lmk.scheme import Scheme
from lmk_runtime.errors import UnsupportedError
from lmk_runtime.finder import Finder, Found
from lmk_runtime.model import Model
from lmk_runtime.networks.model import NetworkModel
from lmk_runtime.options import Search


class Predictor:
    """A model with its options, on NumPy arrays. Threads may share it.

    The core runs it, unless the model, an option or the device takes PyTorch. A GPU is used only when asked for.

    Args:
        extended: whether the user imported packages that register parts of models.
    """

    def __init__(self, source: str, device: str | None, search: Search, smoothing: float, *, extended: bool) -> None:
        self._source, self._device, self.search, self.smoothing = source, device or "cpu", search, smoothing
        self._turn = threading.Lock()
        self._core: Model | NetworkModel | None = None
        if self._device == "cpu" and not (extended or os.environ.get("LMK_KERNELS")):
            with suppress(UnsupportedError):
                (core := lmk_runtime.load(source)).finder(search)  # which refuses what it cannot do
                self._core = core
        model = self._core or self._in_pytorch
        cure = "for faces add --locator yunet, or train it with model.locates=true"
        require(model.has_locator or model.whole_image or search.locator, f"this model needs boxes; {cure}")
        self.scheme: Scheme = model.scheme
        self.individuals, self.origin, self.has_depths = model.individuals, model.origin, model.has_depths
        self.searches, self.colour = self._abilities()
        self.find_all = None if self._device == "cpu" else self._find_in_pytorch  # where batches are quicker
        if search.locator:  # if it cannot be loaded, say so once, and not for every file
            self.find(np.zeros((64, 64, 3), np.uint8))

    def find(self, image: np.ndarray) -> Found:
        """Where the core lacks the model's pose search and finds nothing, PyTorch searches."""
        if self._core:
            (found,) = self._core.predict(image, **vars(self.search))
            if len(found.points) or not self._core.lacks_search:
                return found
        return self._find_in_pytorch([image])[0]

    def finder(self, search: Search) -> Model | Finder:
        if (core := self._core) and core.lacks_search:
            return Finder(self.find, lambda *given: core.predict(*given)[0], None)
        return (core or self._in_pytorch).finder(search)

    def _abilities(self) -> tuple[bool, bool]:
        """Whether a locator finds the boxes, and whether any part reads more than grey."""
        if self._core:
            return self._core.has_locator, False
        from lmk.pipeline.landmarker import parts_of

        method, locator, _ = parts_of(self._in_pytorch).with_locator(self.search)
        own_boxes = not locator.whole_image or not locator.attempts(self.search)[0][0].takes_boxes
        return own_boxes, method.colour or locator.colour

    @cached_property
    def _in_pytorch(self) -> Any:
        from lmk.pipeline.landmarker import load

        return load(self._source, self._device)

    def _find_in_pytorch(self, images: list[np.ndarray]) -> list[Found]:
        with self._turn:  # PyTorch spreads one call over the cores by itself
            from lmk.pipeline.landmarker import as_arrays

            return list(map(as_arrays, self._in_pytorch.predict(images, **vars(self.search))))
