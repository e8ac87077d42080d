"""Following instances through the frames of a video. The tracker itself is the core's, whatever runs the model."""

import math
import threading
from ctypes import byref, c_size_t, c_void_p, create_string_buffer
from typing import Any, Generic, Protocol

import numpy as np

from lmk_runtime import core
from lmk_runtime.boxes import boxes_of_image
from lmk_runtime.errors import require
from lmk_runtime.finder import Answers, Finder
from lmk_runtime.images import is_one_image
from lmk_runtime.model import Model
from lmk_runtime.options import THRESHOLD, Search, check_time, check_tracking
from lmk_runtime.results import Array, Tracked
from lmk_runtime.scheme import Scheme


class Trackable(Protocol):
    scheme: Scheme

    def finder(self, search: Search) -> Model | Finder:
        """It is asked for each frame, since the model may have changed."""


class BaseTracker(Generic[Array]):
    """It starts each frame from the last one's shapes, and keeps an id for each instance.

    Args:
        smoothing: how hard it holds points still. 0 turns that off.
        search_every: frames between searches for new instances. While it has none, or has just lost one, it searches
            every frame.

    The other arguments are those of the model's ``predict``. One tracker serves one video.
    """

    def __init__(
        self,
        model: Trackable,
        *,
        smoothing: float = 1.0,
        search_every: int = 5,
        bgr: bool = False,
        box_format: str = "xyxy",
        min_size: float | None = None,
        threshold: float = THRESHOLD,
        max_count: int | None = None,
        locator: str | None = None,
        rotation: str = "upright",
    ) -> None:
        require(hasattr(model, "finder"), "Tracker takes a model; load('face68') gives one")
        check_tracking(smoothing, search_every)
        self._model, self._bgr, self._box_format = model, bgr, box_format
        self._search = Search(min_size, threshold, max_count, locator, rotation)
        self._options, self._time = core.pack_options(self._search, smoothing, search_every), None
        self._landmarks = model.finder(self._search).fitted_points or len(model.scheme)  # it refuses what it cannot do
        self._start()

    def _start(self) -> None:
        self._handle = c_void_p(core.library().lmk_tracker_of(self._landmarks, self._options))
        if not self._handle:
            raise MemoryError
        core.free_when_unused(self._handle, core.library().lmk_tracker_free)
        self._lock = threading.Lock()  # two threads in one tracker would corrupt the core's memory

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_handle": self.state(), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.restore(state["_handle"])

    def state(self) -> bytes:
        """All that it has learnt from the frames so far. Only this build of lmk can ``restore`` it."""
        with self._lock:
            state = create_string_buffer(core.library().lmk_tracker_save(self._handle, None))
            core.library().lmk_tracker_save(self._handle, state)
        return state.raw

    def restore(self, state: bytes) -> None:
        """Go on where a tracker with the same model and options was."""
        self._start()
        restored = core.library().lmk_tracker_restore(self._handle, state, len(state))
        require(restored, "this tracker was saved by another release of lmk; make a new one")

    def reset(self) -> None:
        """Forget everything, for another video. Ids start from 0 again."""
        with self._lock:
            core.library().lmk_tracker_reset(self._handle)
            self._time = None

    def update(self, frame: Any, boxes: Any = None, *, time: float | None = None) -> Tracked[Array]:
        """The instances in the next frame, oldest first.

        Args:
            boxes: the caller's own detections. The result then has a row for each, in their order, and no other.
            time: of this frame, in seconds. Without it, frames are a thirtieth of a second apart.
        """
        require(is_one_image(frame), "update takes one frame at a time")
        check_time(time, self._time)
        image, count, error = core.view(frame, self._bgr), c_size_t(), core.ErrorBuffer()
        rows = None if boxes is None else boxes_of_image(boxes, self._box_format)
        given = math.nan if time is None else float(time), *((None, 0) if rows is None else (rows.tobytes(), len(rows)))
        library, finder, landmarks = core.library(), self._model.finder(self._search), self._landmarks
        answers = None
        if isinstance(finder, Model):
            asked: tuple[Any, Any] = finder._handle, None
        else:
            answers = Answers(finder, image[1][..., :: -1 if self._bgr and hasattr(frame, "ndim") else 1], landmarks)
            asked = None, byref(answers.for_core())
        with self._lock:
            if status := library.lmk_tracker_update_with(self._handle, *asked, image[0], *given, byref(count), error):
                raise (answers and answers.failure) or core.failure(status, error)
            self._time = time  # type: ignore[assignment]
            if answers:
                found, ids = answers.results(library.lmk_tracker_tracks(self._handle), count.value)
            else:
                assert isinstance(finder, Model)
                out, ids = finder.buffers(count.value), np.empty(count.value, np.int64)
                library.lmk_tracker_results(self._handle, out.results(), core.address(ids))
                found = out.found
        return Tracked(**vars(found), ids=ids).each(self._wrap)

    def _wrap(self, values: np.ndarray) -> Array:
        raise NotImplementedError


class Tracker(BaseTracker[np.ndarray]):
    __doc__ = BaseTracker.__doc__

    def _wrap(self, values: np.ndarray) -> np.ndarray:
        return values
