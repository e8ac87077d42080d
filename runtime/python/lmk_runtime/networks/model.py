"""A U-Net model as users of lmk-runtime hold it."""

import ctypes
import json
import zlib
from typing import Any

import numpy as np

from lmk_runtime import core
from lmk_runtime.boxes import boxes_of_image, boxes_of_images
from lmk_runtime.curves import evenly_spaced
from lmk_runtime.errors import LmkError, UnsupportedError, damaged, require
from lmk_runtime.finder import Finder
from lmk_runtime.images import is_one_image
from lmk_runtime.model import Found, views
from lmk_runtime.networks.centres import SIDE, WINDOW, Scales, repeats
from lmk_runtime.options import THRESHOLD, Search
from lmk_runtime.results import Prediction
from lmk_runtime.scheme import Scheme

PART = "onnx"
_AT_ONCE = 16  # instances
_SUREST = 1e-6


class NetworkModel:
    """It has the attributes and the ``predict`` of a ``Model``. Threads may share one, and each call uses one core.

    Attributes:
        individuals: the names of the animals that it tells apart, for the columns of a result's ``identities``.
    """

    lacks_search = False

    def __init__(self, content: bytes, name: str = "the model") -> None:
        self._content, self._name = content, name
        try:
            import onnxruntime
        except ImportError as error:
            raise UnsupportedError(f'{name}: it needs ONNX Runtime; run: pip install "lmk-runtime[onnx]"') from error
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4  # layers this small gain little from threads
        try:
            document, tensors = _contents(content)
            parts = {part["type"]: part for part in document["parts"]}
            self.scheme, self.terms = Scheme(**document["scheme"]), document["terms"]
            self.origin: dict[str, Any] = dict(document["origin"])
            self.individuals: tuple[str, ...] = tuple(parts["unet"]["individuals"])
            self._scales = Scales(**parts["centres"]["scales"]) if "centres" in parts else None
            self.has_locator, self._extent = self._scales is not None, float(parts[PART]["extent"])
            self.whole_image = self._scales is None or self._scales.whole_image
            self._graphs = {
                key: onnxruntime.InferenceSession(bytes(tensors[f"{PART}.{key}"]), options, ["CPUExecutionProvider"])
                for key in ["method", *["locator"] * self.has_locator]
            }
            self._side: int = self._graphs["method"].get_inputs()[0].shape[1]
            require(self._side in range(32, 4097, 32), "its crops' size is out of range")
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
        if single:
            parts = [boxes_of_image(boxes, box_format)]
        else:
            counts, rows = boxes_of_images(boxes, len(images), box_format)
            parts = np.split(rows, np.cumsum(counts))[:-1]
        return [self._in_boxes(*pair) for pair in zip(views(images, bgr), parts, strict=True)]

    def finder(self, search: Search) -> Finder:
        """What answers a tracker that has these options."""
        if search.locator is not None or (search.rotation == "any" and not self.has_locator):
            option = f"locator={search.locator!r}" if search.locator else "rotation='any'"
            raise UnsupportedError(f"with this model, {option} needs PyTorch; use the package lmk, or leave it out")
        return Finder(
            lambda frame: self._search(core.view_pixels(frame), search),
            lambda frame, boxes: self._in_boxes(core.view_pixels(frame), boxes),
            None,
        )

    def _search(self, image: core.View, search: Search) -> Found:
        height, width = image[1].shape[:2]
        if self._scales is None:
            found = self._in_boxes(image, np.array([[0, 0, width, height]], np.float32) - 0.5)
            return _rows(found, found.scores >= search.threshold)
        peaks = [
            self._peaks(image, (-0.5, -0.5, step), down, across, 0)
            for step, down, across in self._scales.pictures(height, width)
        ]
        poses, scores = map(np.concatenate, zip(*peaks, strict=True))
        rows = self._scales.proposals(scores.tolist(), search.max_count)
        found = self._fit(image, poses[rows], scores[rows])
        order = np.argsort(-found.scores, kind="stable")
        order = order[
            (found.scores >= search.threshold)[order] & (_sides(found.boxes) >= (search.min_size or 0))[order]
        ]
        order = order[~repeats(found.points[order], found.boxes[order], np.arange(len(order)))]
        return _rows(found, order[: self._scales.kept(search.max_count)])

    def _in_boxes(self, image: core.View, boxes: np.ndarray) -> Found:
        centres, sides = (boxes[:, :2] + boxes[:, 2:]) / 2, _sides(boxes)
        if self._scales is None or not len(boxes):
            found = self._fit(image, np.dstack([sides[:, None, None] * np.eye(2, dtype=np.float32), centres]), None)
        else:
            steps = sides * self._scales.box_share / SIDE
            windows = np.column_stack([centres - steps[:, None] * WINDOW / 2, steps])
            poses, scores = map(
                np.stack, zip(*(self._peaks(image, each, WINDOW, WINDOW, 1) for each in windows), strict=True)
            )
            found = self._fit(image, poses[:, :2].reshape(-1, 2, 3), scores[:, :1].repeat(2))
            found = _rows(
                found, 2 * np.arange(len(boxes)) + (found.scores.reshape(-1, 2) * (scores[:, :2] > 0)).argmax(1)
            )
        return Prediction(**vars(found) | {"boxes": boxes})

    def _peaks(self, image: core.View, window: Any, height: int, width: int, focus: float) -> list[np.ndarray]:
        windows = np.array([window], np.float32)
        given = {"pictures": _crops(image, windows, height, width), "windows": windows}
        return [each[0] for each in self._graphs["locator"].run(None, given | {"focus": np.array([focus], np.float32)})]

    def _fit(self, image: core.View, poses: np.ndarray, opinions: np.ndarray | None) -> Found:
        """From ``(n, 2, 3)`` poses, and the locator's scores for them."""
        centres, sides, parts = poses[:, :, 2], np.hypot(poses[:, 0, :1], poses[:, 1, :1]), []
        windows = np.hstack([centres - sides * (self._extent / 2), sides * (self._extent / self._side)])
        for start in range(0, len(poses), _AT_ONCE):
            some = slice(start, start + _AT_ONCE)
            crops = _crops(image, windows[some], self._side, self._side)
            parts.append(self._graphs["method"].run(None, {"crops": crops, "poses": poses[some]}))
        count = len(self.scheme)
        nothing = [
            np.empty((0, *shape), np.float32)
            for shape in ((count, 2), (), (count,), (count,), (len(self.individuals),))
        ]
        points, scores, *rest = map(np.concatenate, zip(nothing, *parts, strict=True))
        if opinions is not None:  # the mean of their logits
            both = np.stack([scores, opinions]).clip(_SUREST, 1 - _SUREST)
            scores = 1 / (1 + np.sqrt(((1 - both) / both).prod(0)))
        points = evenly_spaced(points, self.scheme.curves, np)
        return Prediction(points, np.hstack([centres - sides / 2, centres + sides / 2]), scores, *rest)


def has_graphs(content: bytes) -> bool:
    """Of a model file that the core has found sound, but cannot run."""
    return any(key.startswith(f"{PART}.") for key in _header(content)[0])


def _header(content: bytes) -> tuple[dict[str, Any], int]:
    end = 8 + int.from_bytes(content[:8], "little")
    try:
        return json.loads(content[8:end]), end
    except (ValueError, RecursionError):
        return {}, end


def _contents(content: bytes) -> tuple[dict[str, Any], dict[str, memoryview]]:
    (header, start), checksum = _header(content), 0
    document = json.loads(header.pop("__metadata__")["lmk"])
    tensors = {key: memoryview(content)[start:][slice(*header[key]["data_offsets"])] for key in sorted(header)}
    for each in tensors.values():
        checksum = zlib.crc32(each, checksum)
    require(checksum == document["checksum"], "its weights do not match their checksum")
    return document, tensors


def _crops(image: core.View, windows: np.ndarray, height: int, width: int) -> np.ndarray:
    """The core's area averaging, as in training."""
    crops, library = np.empty((len(windows), height, width), np.int16), core.library()
    sizes = ctypes.c_size_t(len(windows)), width, height, ctypes.c_void_p(core.address(crops))
    index = bytes(8 * len(windows))
    if library.lmk_crop_batch(
        library.lmk_training_cpu(), image[0], index, windows.astype(np.float32).tobytes(), *sizes
    ):
        raise LmkError("out of memory while cutting an image")
    return crops


def _sides(boxes: np.ndarray) -> np.ndarray:
    return np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1))


def _rows(found: Found, rows: np.ndarray) -> Found:
    return Prediction(*(field[rows] for field in vars(found).values()))
