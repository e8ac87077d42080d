"""A U-Net model as users of lmk-runtime hold it."""

import json
from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from lmk_runtime import core
from lmk_runtime.boxes import boxes_by_image, whole_image_box
from lmk_runtime.curves import evenly_spaced
from lmk_runtime.errors import UnsupportedError, damaged, require
from lmk_runtime.finder import Finder
from lmk_runtime.images import is_one_image
from lmk_runtime.model import Found, views
from lmk_runtime.networks.centres import SAME_PLACE, SIDE, WINDOW, Scales, with_odds
from lmk_runtime.networks.pictures import cut, turned
from lmk_runtime.options import THRESHOLD, Search
from lmk_runtime.results import Prediction
from lmk_runtime.scheme import Scheme

PART = "onnx"
_AT_ONCE = 16  # instances
_SUREST = 1e-6
_SIDES = range(16, 4097, 16)
_LEAP = 0.2  # sizes
_PERSISTENCE = 2  # a factor on the odds of an instance that was just there
_NEARBY = 2 * SIDE  # the side of the picture around an instance that has not leapt


class NetworkModel:
    """It has the attributes and the ``predict`` of a ``Model``. Threads may share one, and each call uses one core.

    Attributes:
        individuals: the names of the animals that it tells apart, for the columns of a result's ``identities``.
    """

    lacks_search = has_depths = False

    def __init__(self, content: bytes, name: str = "the model") -> None:
        self._content, self._name = content, name
        try:
            import onnxruntime
        except ImportError as error:
            raise UnsupportedError(f'{name}: it needs ONNX Runtime; run: pip install "lmk-runtime[onnx]"') from error
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4  # layers this small gain little from threads
        try:
            document, graphs = contents(content)
            parts = {part["type"]: part for part in document["parts"]}
            self.scheme, self.terms = Scheme(**document["scheme"]), document["terms"]
            self.origin: dict[str, Any] = dict(document["origin"])
            self.individuals: tuple[str, ...] = tuple(parts["unet"]["individuals"])
            self._scales = Scales(**parts["centres"]["scales"]) if "centres" in parts else None
            self.has_locator, self._extent = self._scales is not None, float(parts[PART]["extent"])
            self.whole_image = self._scales is None or self._scales.whole_image
            self._graphs = {
                key: onnxruntime.InferenceSession(graphs[key], options, ["CPUExecutionProvider"])
                for key in ["method", *["locator"] * self.has_locator]
            }
            self._side: int = self._graphs["method"].get_inputs()[0].shape[1]
            self._crop: int = parts[PART]["size"]
            require(self._side in _SIDES and self._crop in _SIDES, "its crops' size is out of range")
        except Exception as fault:  # ONNX Runtime's errors have no common base
            raise damaged(name, f"it lacks {fault}" if isinstance(fault, KeyError) else str(fault)[:200]) from fault

    def __reduce__(self) -> tuple[type["NetworkModel"], tuple[bytes, str]]:
        return type(self), (self._content, self._name)

    def __repr__(self) -> str:
        return f"<Model of {len(self.scheme)} landmarks from {self._name!r}, in ONNX Runtime>"

    def predict(
        self,
        images: Any,
        boxes: Any = None,
        *,
        bgr: bool = False,
        box_format: str = "xyxy",
        min_size: float | None = None,
        threshold: float = THRESHOLD,
        max_count: int | None = None,
        locator: str | None = None,
        rotation: str = "upright",
    ) -> list[Found]:
        """As ``Model.predict``."""
        self.finder(search := Search(min_size, threshold, max_count, locator, rotation))
        images = [images] if (single := is_one_image(images)) else list(images)
        if boxes is None:
            return [self._search(image, search) for image in views(images, bgr)]
        parts = boxes_by_image(boxes, None if single else len(images), box_format)
        return [self._in_boxes(*pair) for pair in zip(views(images, bgr), parts, strict=True)]

    def finder(self, search: Search) -> Finder:
        """What answers a tracker that has these options."""
        if search.locator is not None or (search.rotation == "any" and not self.has_locator):
            option = f"locator={search.locator!r}" if search.locator else "rotation='any'"
            raise UnsupportedError(f"with this model, {option} needs PyTorch; use the package lmk, or leave it out")
        followed: list[np.ndarray] = []  # a finder serves one frame, whose search need not fit these again

        def follow(frame: np.ndarray, points: np.ndarray, boxes: np.ndarray) -> Found:
            found = self._follow(core.view_pixels(frame), boxes)
            followed.append(found.boxes[found.scores >= search.threshold])
            return found

        return Finder(
            lambda frame: self._search(core.view_pixels(frame), search, *followed),
            lambda frame, boxes: self._in_boxes(core.view_pixels(frame), boxes),
            follow if self._scales and self._scales.most > 1 else None,
        )

    def _search(self, image: core.View, search: Search, known: np.ndarray | None = None) -> Found:
        height, width = image[1].shape[:2]
        if self._scales is None:
            found = self._in_boxes(image, whole_image_box(height, width))
            return found.rows(found.scores >= search.threshold)
        pictures = self._scales.pictures(height, width)
        peaks = [self._peaks(image, np.array([[-0.5, -0.5, step]]), down, across, 0) for step, down, across in pictures]
        poses, scores = (np.concatenate(each, 1)[0] for each in zip(*peaks, strict=True))
        order = np.argsort(-scores, kind="stable")
        rows = list(compress(order, self._scales.worth_fitting(scores[order], search.max_count)))
        if known is not None:
            gaps = np.linalg.norm(poses[rows, None, :, 2] - _centres(known), axis=2) / _sides(known)
            rows = list(compress(rows, ~(gaps < SAME_PLACE).any(1)))
        found = self._fit(image, poses[rows], scores[rows])
        order = np.argsort(-found.scores, kind="stable")
        order = order[((found.scores >= search.threshold) & (_sides(found.boxes) >= (search.min_size or 0)))[order]]
        order = order[~self._scales.repeats(found.points[order], found.boxes[order], np.arange(len(order)))]
        return found.rows(order[: self._scales.kept(search.max_count)])

    def _in_boxes(self, image: core.View, boxes: np.ndarray) -> Found:
        centres, sides = _centres(boxes), _sides(boxes)
        if self._scales is None or not len(boxes):
            found = self._fit(image, np.dstack([sides[:, None, None] * np.eye(2, dtype=np.float32), centres]), None)
        else:
            found = self._near(image, centres, sides * self._scales.box_share, WINDOW)
        return replace(found, boxes=boxes)

    def _follow(self, image: core.View, boxes: np.ndarray) -> Found:
        """It scans only around the last places. After any leap all fail, so that the tracker searches anew."""
        assert self._scales is not None
        centres, sides, sizes = _centres(boxes), _sides(boxes), np.array(self._scales.sizes)
        nearest = sizes[np.abs(np.log(sides[:, None] / sizes)).argmin(1)]  # its own errors of size must not add up
        found = self._near(image, centres, nearest, _NEARBY)
        leaps = np.hypot(*(_centres(found.boxes) - centres).T) > _LEAP * sides
        scores = with_odds(found.scores, _PERSISTENCE)
        return replace(found, boxes=found.boxes * (np.nan if leaps.any() else 1), scores=scores)

    def _near(self, image: core.View, centres: np.ndarray, sizes: np.ndarray, side: int) -> Found:
        """The instance nearest to each place, in the better of its directions."""
        steps, count = sizes[:, None] / SIDE, len(centres)
        poses, scores = self._peaks(image, np.hstack([centres - steps * (side / 2), steps]), side, side, 1)
        (doubted,) = scores[:, 1].nonzero()
        found = self._fit(
            image, np.concatenate([poses[:, 0], poses[doubted, 1]]), np.append(scores[:, 0], scores[doubted, 1])
        )
        if not len(doubted):
            return found
        rows, better = np.arange(count), found.scores[count:] > found.scores[doubted]
        rows[doubted[better]] = count + better.nonzero()[0]
        return found.rows(rows)

    def _peaks(self, image: core.View, windows: np.ndarray, height: int, width: int, focus: float) -> list[np.ndarray]:
        given = {"windows": windows.astype(np.float32), "focus": np.array([focus], np.float32)}
        return self._graphs["locator"].run(None, given | {"pictures": cut(image, windows, height, width)})

    def _fit(self, image: core.View, poses: np.ndarray, opinions: np.ndarray | None) -> Found:
        """From ``(n, 2, 3)`` poses, and the locator's scores for them."""
        if not len(poses):
            return replace(
                core.Buffers(0, len(self.scheme)).found, identities=np.empty((0, len(self.individuals)), np.float32)
            )
        centres, sides, parts = poses[:, :, 2], np.hypot(poses[:, 0, :1], poses[:, 1, :1]), []
        windows = np.hstack([centres - sides * (self._extent / 2), sides * (self._extent / self._crop)])
        for some in (slice(start, start + _AT_ONCE) for start in range(0, len(poses), _AT_ONCE)):
            crops = cut(image, windows[some], self._crop, self._crop)
            pictures = turned(crops, poses[some, :, :2] / sides[some, None], self._side)
            parts.append(self._graphs["method"].run(None, {"pictures": pictures, "poses": poses[some]}))
        points, scores, *rest = parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        if self._scales and opinions is not None:  # the mean of their logits
            own, theirs = (np.minimum(each, 1 - _SUREST) + _SUREST / 2 for each in (scores, opinions))
            scores = self._scales.tempered(1 / (1 + np.sqrt((1 / own - 1) * (1 / theirs - 1))), sides[:, 0])
        points = evenly_spaced(points, self.scheme.curves, np)
        return Prediction(points, np.hstack([centres - sides / 2, centres + sides / 2]), scores, *rest)


def contents(content: bytes) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The metadata and the graphs of a model file that the core has found sound, but cannot run."""
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    spans = {key: header[name]["data_offsets"] for key in ("method", "locator") if (name := f"{PART}.{key}") in header}
    graphs = {key: content[start + first : start + last] for key, (first, last) in spans.items()}
    return json.loads(header["__metadata__"]["lmk"]), graphs


def _centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[:, :2] + boxes[:, 2:]) / 2


def _sides(boxes: np.ndarray) -> np.ndarray:
    return np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1))
