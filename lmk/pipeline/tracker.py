"""Following instances through the frames of a video."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lmk.backend import without_autocast
from lmk.errors import require
from lmk.geometry import box_centre, box_iou, box_side, match_boxes, nms
from lmk.io.images import is_one_image
from lmk.pipeline.compiled import ResumableTracker
from lmk.pipeline.fitting import fit_boxes, in_batches
from lmk.pipeline.inputs import listed, make_request
from lmk.pipeline.landmarker import Landmarker
from lmk.pipeline.methods.any_pose import AnyPoseMethod
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.pipeline.search import SAME_INSTANCE, search
from lmk.pipeline.smoothing import smooth
from lmk.regression.cascade import ScoredShapes
from lmk_runtime.options import THRESHOLD, Search, check_time, check_tracking
from lmk_runtime.results import Tracked

_FRAME_RATE = 30  # where the caller gives no times
_APART = 0.06  # box sides, between two fits that disagree
_SURE = 0.9
_SAME_TRACK = 0.2  # the overlap of a caller's box with the last frame's
_USUAL_ERROR = 0.02  # box sides, for a model that expects none


class _Tracks(NamedTuple):
    ids: Tensor  # -1 for a new one
    boxes: Tensor
    measured: Tensor  # the model's own points
    shown: Tensor  # smoothed; the next frame starts from these
    scores: Tensor
    errors: Tensor

    @classmethod
    def new(cls, boxes: Tensor, result: ScoredShapes) -> "_Tracks":
        ids = torch.full([len(boxes)], -1, device=boxes.device)
        return cls(ids, boxes, result.shapes, result.shapes, result.scores, result.errors)

    def of(self, rows: Tensor | slice) -> "_Tracks":
        return _Tracks(*(field[rows] for field in self))


def _renumbered(found: _Tracks, before: _Tracks) -> _Tracks:
    """With the ids of the last frame's instances, oldest first. A lone one keeps its id however far it has moved."""
    least = 0 if len(found.ids) == len(before.ids) == 1 else _SAME_TRACK / 4
    partners = match_boxes(found.boxes, before.boxes, least).to(found.ids.device)
    rows, found = partners >= 0, found._replace(shown=found.shown.clone())
    found.ids[rows], found.shown[rows] = before.ids[partners[rows]], before.shown[partners[rows]]
    return found.of(found.ids.masked_fill(~rows, torch.iinfo(torch.long).max).argsort(stable=True))


class Tracker:
    """It starts each frame from the last one's shapes, and keeps an id for each instance.

    Args:
        smoothing: how hard it holds points still. 0 turns that off.
        search_every: frames between searches for new instances. With none in sight, it searches every frame.

    The other arguments are those of ``Landmarker.predict``. One tracker serves one video.
    """

    def __init__(
        self,
        model: Landmarker,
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
        require(isinstance(model, Landmarker), "Tracker takes a model; lmk.load('face68') gives one")
        check_tracking(smoothing, search_every)
        self._model, self._smoothing, self._search_every = model, smoothing, search_every
        self._bgr, self._box_format = bgr, box_format
        self._options = Search(min_size, threshold, max_count, locator, rotation)
        self.reset()

    def reset(self) -> None:
        """Forget everything, for another video. Ids start from 0 again."""
        landmarks = len(self._model.scheme)
        nothing = (np.zeros((0, *shape), np.float32) for shape in ((landmarks, 2), (4,), (), (landmarks,)))
        self._last: Tracked[np.ndarray] = Tracked(*nothing, np.zeros(0, np.int64))  # type: ignore[call-arg]
        self._core: ResumableTracker | None = None
        self._time: float | None = None
        self._frames = self._ids = 0

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_core": None}

    def update(self, frame: Any, boxes: Any = None, *, time: float | None = None) -> Tracked[Tensor]:
        """The instances in the next frame, oldest first.

        Args:
            boxes: the caller's own detections. The result then has a row for each, in their order, and no other.
            time: of this frame, in seconds. Without it, frames are a thirtieth of a second apart.
        """
        self._core = self._in_core()
        found = self._core.update(frame, boxes, time=time) if self._core else self._next_frame(frame, boxes, time)
        self._last, self._time, self._frames = found, time, self._frames + 1
        self._ids = max(self._ids, max(found.ids.tolist(), default=-1) + 1)
        return Tracked(*[torch.from_numpy(field.copy()) for field in vars(found).values()])

    def _in_core(self) -> ResumableTracker | None:
        """The twin of ``_next_frame``. If the model has changed or moved, a new one goes on from the last frame."""
        compiled = None if self._options.locator or self._posed() else self._model.in_core()
        if compiled is None or (self._core and self._core.runs(compiled)):
            return self._core if compiled else None
        pace: dict[str, Any] = {"smoothing": self._smoothing, "search_every": self._search_every}
        tracker = ResumableTracker(compiled, bgr=self._bgr, box_format=self._box_format, **pace, **vars(self._options))
        tracker.resume(self._last, self._time, self._frames, self._ids)
        return tracker

    def _posed(self) -> Landmarker | None:
        model, options = self._model, self._options
        return model.with_pose_search(options.rotation) if model.whole_image and not options.locator else None

    @torch.no_grad()
    def _next_frame(self, frame: Any, boxes: Any, time: float | None) -> Tracked[np.ndarray]:
        require(is_one_image(frame), "update takes one frame at a time")
        check_time(time, self._time)
        elapsed = 1.0 if time is None or self._time is None else (time - self._time) * _FRAME_RATE
        model, (image,) = self._model, listed(frame, self._bgr)
        points, *estimates, ids = (torch.from_numpy(field).to(model.device) for field in vars(self._last).values())
        before = _Tracks(ids, estimates[0], points, points, *estimates[1:])
        searches = model.searches(self._options)
        with without_autocast(model.device):
            if boxes is None and (posed := self._posed()) and isinstance(posed.method, AnyPoseMethod):
                tracks = _renumbered(_Tracks.new(*posed.method.find(image, self._options)), before)
            elif boxes is not None or not (searches or (self._frames and not model.whole_image)):
                given = make_request(image, boxes, model.whole_image, box_format=self._box_format).boxes
                tracks = self._at_boxes(image, before, torch.from_numpy(given).to(model.device))
            else:
                tracks = self._followed(image, before)
                tracks = tracks.of(self._healthy(tracks, image))
                due = len(tracks.ids) < max(len(before.ids), 1) or self._frames % self._search_every == 0
                if searches and due:
                    tracks = self._with_new(image, before, tracks)
            tracks = self._finished(tracks, elapsed)
        fields = tracks.shown, tracks.boxes, tracks.scores, tracks.errors, tracks.ids
        return Tracked(*(field.cpu().numpy() for field in fields))

    def _followed(self, image: Tensor, tracks: _Tracks) -> _Tracks:
        method, shown = self._model.in_float32().method, tracks.shown
        result = in_batches(
            method, image, len(shown), lambda images, rows: method.refine(images, shown[rows], tracks.boxes[rows])
        )
        aspect = self._model.locator.aspect if self._model.locator else 1.0
        boxes = method.boxes_for(result.shapes, tracks.boxes, aspect)
        return _Tracks(tracks.ids, boxes, result.shapes, tracks.shown, result.scores, result.errors)

    def _healthy(self, tracks: _Tracks, image: Tensor) -> Tensor:
        """The rows that are still there, in the frame, and not on top of an older one."""
        x, y = box_centre(tracks.boxes).unbind(1)
        inside = (x > -1) & (y > -1) & (x < image.shape[2]) & (y < image.shape[1]) & (box_side(tracks.boxes) > 1)
        rows = (inside & ~(tracks.scores < self._options.threshold)).nonzero()[:, 0]
        return rows[nms(tracks.boxes[rows], -tracks.ids[rows].float(), 1.5 * SAME_INSTANCE)]

    def _with_new(self, image: Tensor, before: _Tracks, tracks: _Tracks) -> _Tracks:
        """A find where a track was lost in this very frame takes its id."""
        model = self._model.in_float32()
        found = _Tracks.new(*search(model.method, model.locator, image, self._options))
        found = found.of(~(box_iou(found.boxes, tracks.boxes) > SAME_INSTANCE).any(1))
        lost = before.of(~torch.isin(before.ids, tracks.ids))
        partners = match_boxes(found.boxes, lost.boxes, _SAME_TRACK).to(found.ids.device)
        found.ids[partners >= 0] = lost.ids[partners[partners >= 0]]
        both = _Tracks(*map(torch.cat, zip(tracks, found, strict=True)))
        order = both.ids.masked_fill(both.ids < 0, self._ids).argsort(stable=True)
        return both.of(order[: self._options.max_count])

    def _at_boxes(self, image: Tensor, before: _Tracks, boxes: Tensor) -> _Tracks:
        """A detector's boxes shake, so a known instance starts from its last shape if the model vouches for that."""
        tracks = _Tracks.new(boxes, fit_boxes(self._model.in_float32().method, image, boxes, self._options.rotation))
        partners = match_boxes(boxes, before.boxes, _SAME_TRACK).to(boxes.device)
        rows = (partners >= 0).nonzero()[:, 0]
        known = before.of(partners[rows])
        tracks = tracks._replace(shown=tracks.shown.clone())
        tracks.ids[rows], tracks.shown[rows] = known.ids, known.shown
        follows = isinstance(self._model.method, CascadeMethod) or not self._model.whole_image
        if follows and not known.scores.isnan().any():
            followed = self._followed(image, known)
            apart = (followed.measured - tracks.measured[rows]).norm(dim=2).mean(1) / box_side(followed.boxes)
            agrees = (followed.scores >= _SURE) & (apart < _APART)
            for name in "measured", "scores", "errors":
                getattr(tracks, name)[rows[agrees]] = getattr(followed, name)[agrees]
        return tracks

    def _finished(self, tracks: _Tracks, elapsed: float) -> _Tracks:
        """With ids for the new ones, and the shown points moved towards the measured ones."""
        ids, new = tracks.ids.clone(), tracks.ids < 0
        ids[new] = torch.arange(self._ids, self._ids + int(new.sum()), device=ids.device)
        before, after = (
            self._model.in_float32().method.poses(each, tracks.boxes) for each in (tracks.shown, tracks.measured)
        )
        errors = torch.where(tracks.errors.isnan(), _USUAL_ERROR * box_side(tracks.boxes)[:, None], tracks.errors)
        shown = smooth(tracks.shown, tracks.measured, (before, after), errors, self._smoothing, elapsed)
        return tracks._replace(ids=ids, shown=shown)
