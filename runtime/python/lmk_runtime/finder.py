"""How a model that the core does not run answers the core's tracker, as ``runtime/core/tracking/tracker.h`` asks."""

import ctypes
from collections.abc import Callable
from ctypes import c_bool, c_int32, c_size_t, c_void_p
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from lmk_runtime import core
from lmk_runtime.results import Prediction

Found = Prediction[np.ndarray]
_Answer = ctypes.CFUNCTYPE(c_bool, c_void_p, c_int32, c_void_p, c_size_t)


@dataclass(frozen=True)
class Finder:
    """Each function takes an RGB or grey frame first. A model that cannot search, or cannot follow, has None there."""

    search: Callable[[np.ndarray], Found] | None
    fit: Callable[[np.ndarray, np.ndarray], Found]  # in boxes
    follow: Callable[[np.ndarray, np.ndarray, np.ndarray], Found] | None  # from points and their boxes, to new ones
    # If those give only a mesh's control points: how many, and what makes the mesh of them after smoothing.
    fitted_points: int | None = None
    densify: Callable[[Found], Found] | None = None
    search_all: Callable[[list[np.ndarray]], list[Found]] | None = None  # of several frames at once


class _CoreFinder(ctypes.Structure):
    _fields_ = ("answer", _Answer), ("context", c_void_p), ("searches", c_bool), ("follows", c_bool)


class Answers:
    """Of one frame. Each instance is tagged with its row among them, so any field can pass through the tracker."""

    def __init__(self, finder: Finder, frame: np.ndarray, landmarks: int) -> None:
        self._finder, self._frame, self._landmarks, self._given = finder, frame, landmarks, list[Found]()
        self.failure: BaseException | None = None

    def for_core(self) -> ctypes.Structure:
        return _CoreFinder(_Answer(self._answer), None, bool(self._finder.search), bool(self._finder.follow))

    def results(self, tracks: int, count: int) -> tuple[Found, np.ndarray]:
        """The first instances of the core's list, and their ids."""
        rows = self._instances(tracks, count)
        answers = self._given or [core.Buffers(0, self._landmarks).found]
        found = Prediction.joined(answers, np.concatenate).rows(rows["tag"])
        found = replace(found, points=rows["shown"].copy(), boxes=rows["box"].copy())
        return self._finder.densify(found) if self._finder.densify else found, rows["id"].copy()

    def _answer(self, context: object, question: int, instances: int, count: int) -> bool:
        try:
            rows, (search, fit, follow, *_) = self._instances(instances, count), vars(self._finder).values()
            arguments = [(), (rows["box"].copy(),), (rows["shown"].copy(), rows["box"].copy())][question]
            found = (search, fit, follow)[question](self._frame, *arguments)
            rows, first = self._instances(instances, len(found.points)), sum(len(each.points) for each in self._given)
            rows["measured"], rows["box"], rows["score"] = found.points, found.boxes, found.scores
            rows["errors"], rows["tag"] = found.expected_errors, np.arange(first, first + len(rows))
            self._given.append(found)
        except BaseException as error:  # it cannot pass through the core
            self.failure = error
        return self.failure is None

    def _instances(self, instances: int, count: int) -> np.ndarray:
        layout = _layout(self._landmarks)
        if not count:
            return np.empty(0, layout)
        if not (start := core.library().lmk_instances(instances, count)):
            raise MemoryError
        return np.frombuffer(memoryview((ctypes.c_char * (count * layout.itemsize)).from_address(start)), layout)


@cache
def _layout(landmarks: int) -> np.dtype:
    """An Instance of ``runtime/core/forward/instances.h``."""
    head = ("id", "i8"), ("box", "f4", 4), ("search", "f4", 2), ("score", "f4"), ("tag", "i4"), ("motion", "f4", 4)
    points = [(name, "f4", (landmarks, 2)) for name in ("measured", "shown")]
    estimates = [(name, "f4", (landmarks,)) for name in ("errors", "visibility")]
    return np.dtype([*head, *points, *estimates, ("steps", "f4", (landmarks, 2))])
