"""The model as users of lmk-runtime hold it."""

import json
from collections.abc import Callable, Iterator, Sequence
from ctypes import byref, c_size_t, c_void_p
from typing import TYPE_CHECKING, Any

import numpy as np

from lmk_runtime import core
from lmk_runtime.boxes import NEEDS_BOXES, boxes_by_image, boxes_of_image, boxes_of_images
from lmk_runtime.core import Buffers, ErrorBuffer, View
from lmk_runtime.errors import LmkError, UnsupportedError, damaged, require
from lmk_runtime.images import is_one_image, is_same_image
from lmk_runtime.options import THRESHOLD, Search, is_any_rotation
from lmk_runtime.paths import PathLike, find_model
from lmk_runtime.results import Prediction
from lmk_runtime.scheme import Scheme
from lmk_runtime.shortcut import fit_one

if TYPE_CHECKING:
    from lmk_runtime.networks.model import NetworkModel

Found = Prediction[np.ndarray]

# It calls work(start, stop) on parts that cover range(count), perhaps in several threads.
Splitter = Callable[[Callable[[int, int], object], int], None]

_DECODED_BYTES = 256 << 20  # of images held at once
_USUAL_COUNT = 256  # instances in an image; one with more is searched twice
_HEADER_START = 8  # in a safetensors file


class Model:
    """A trained model in the compiled core, as ``lmk_runtime.load`` returns it. Threads may share one.

    Args:
        content: a model file's bytes.
        name: what errors call it.

    Attributes:
        scheme: its landmarks.
        origin: how it was trained.
        terms: what its training data's licence allows, if that is known.
        has_depths: whether its results have depths.
        has_locator: whether it finds instances by itself.
        whole_image: whether it was trained without boxes, and so needs none.
        lacks_search: whether it has a pose search, which only the package lmk runs. It then finds nothing where a
            specimen is not lined up, and refuses ``rotation="any"``.
    """

    individuals: tuple[str, ...] = ()
    split: Splitter | None = None  # how a subclass shares a batch among threads

    def __init__(self, content: bytes, name: str = "the model") -> None:
        require(isinstance(content, bytes), "Model takes a model file's bytes; lmk_runtime.load takes its name")
        self._content, self._name = content, name
        self._library = library = core.library()
        self._handle, error = c_void_p(), ErrorBuffer()
        if status := library.lmk_model_load(content, len(content), 0, byref(self._handle), error):
            raise core.failure(status, error, name)
        core.free_when_unused(self._handle, library.lmk_model_free)
        self._landmarks: int = library.lmk_model_landmarks(self._handle)
        self.fitted_points: int = library.lmk_model_fitted_points(self._handle)  # those that a tracker follows
        self.has_depths = bool(library.lmk_model_has_depths(self._handle))
        self.has_locator = bool(library.lmk_model_has_locator(self._handle))
        self.whole_image = bool(library.lmk_model_whole_image(self._handle))
        self.lacks_search = bool(library.lmk_model_lacks_search(self._handle))
        try:
            document = json.loads(library.lmk_model_metadata(self._handle))
            self.scheme = Scheme(**document["scheme"])
            self.origin: dict[str, Any] = dict(document["origin"])
            self.terms: str | None = document["terms"]
        except (LmkError, ValueError, LookupError, TypeError, RecursionError) as fault:
            raise damaged(name, f"it lacks {fault}" if isinstance(fault, KeyError) else fault) from fault

    def __reduce__(self) -> tuple[type["Model"], tuple[bytes, str]]:
        return type(self), (self._content, self._name)

    def __repr__(self) -> str:
        cpu = self._library.lmk_model_cpu(self._handle).decode()
        return f"<Model of {self._landmarks} landmarks from {self._name!r}, on {cpu}>"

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
        """Find the landmarks in each box, or in all that the locator finds. Returns a ``Prediction`` for each image.

        Args:
            images: one or a list, of any sizes: paths, PIL images, NumPy ``(H, W[, C])`` in RGB order.
            boxes: for one image, ``(4,)`` or ``(n, 4)``. For N, N arrays of ``(n, 4)``, or one ``(N, 4)``.
            bgr: whether arrays have blue first, as OpenCV's do.
            box_format: ``xyxy``, ``xywh``, ``cxcywh`` or ``yxyx``. Results are always x0, y0, x1, y1.
            min_size: without boxes, the least side to look for: by default 32 pixels in a photo of 640 to 1,600.
            threshold: without boxes, the least score to keep.
            max_count: without boxes, the most instances of an image, best first.
            locator: only the package lmk has other locators than the model's own.
            rotation: ``any`` finds instances at any roll, such as on their side or upside down, and takes longer.
        """
        any_rotation = is_any_rotation(rotation)
        if not any_rotation and box_format == "xyxy":
            predict = self._library.lmk_predict
            if found := fit_one(predict, self._handle, self._landmarks, self.has_depths, images, boxes, bgr):
                return [found]
        single = is_one_image(images)
        if boxes is None:
            self.finder(search := Search(min_size, threshold, max_count, locator, rotation))
            options = core.pack_options(search)
            return [find(self, view, options) for view in views([images] if single else images, bgr)]
        if any_rotation:
            images = [images] if single else list(images)
            parts = boxes_by_image(boxes, None if single else len(images), box_format)
            return [fit_any_rotation(self, *pair) for pair in zip(views(images, bgr), parts, strict=True)]
        if single:
            rows = boxes_of_image(boxes, box_format)
            return [fit(self, [core.view(images, bgr)], bytes(4 * len(rows)), rows, split=self.split)]
        images = list(images)
        return fit_each(self, views(images, bgr), *boxes_of_images(boxes, len(images), box_format), self.split)

    def buffers(self, count: int) -> Buffers:
        return Buffers(count, self._landmarks, self.has_depths)

    def finder(self, search: Search) -> "Model":
        """What answers a tracker that has these options."""
        if search.locator is not None:
            raise UnsupportedError(f"locator={search.locator!r} needs PyTorch; use the package lmk, or leave it out")
        if self.lacks_search and search.rotation == "any":
            raise UnsupportedError("with any rotation, this model's pose search needs PyTorch; use the package lmk")
        return self


def load(source: PathLike) -> "Model | NetworkModel":
    """Open a model file, a run's folder, or else a bundled model, such as ``face68`` or ``face478``."""
    path = find_model(source)
    try:
        with path.open("rb", buffering=0) as file:
            content = file.read(_HEADER_START + 1)
            if content.endswith(b"{"):  # anything else, such as a long video, is refused without being read
                file.seek(0)
                content = file.readall()
    except OSError as error:
        raise LmkError(f"{path}: cannot read it ({error.strerror})") from error
    try:
        return Model(content, str(path))
    except UnsupportedError:
        from lmk_runtime.networks.model import NetworkModel, contents

        if not contents(content)[1]:
            raise
    return NetworkModel(content, str(path))


def views(images: Any, bgr: bool) -> Iterator[View]:
    """Decode lazily, and only once for the instances of a group photo."""
    last: Any = object()
    for image in images:
        if not is_same_image(image, last):
            last, view = image, core.view(image, bgr)
        yield view


def find(model: Model, image: View, options: bytes, capacity: int = _USUAL_COUNT) -> Found:
    """With no boxes: all that the locator finds, or else the whole image."""
    if not model.has_locator:
        require(model.whole_image, NEEDS_BOXES)
        capacity = 1
    out, count, error = model.buffers(capacity), c_size_t(), ErrorBuffer()
    detect = model._library.lmk_detect
    if status := detect(model._handle, image[0], options, out.results(), capacity, byref(count), error):
        raise core.failure(status, error)
    if count.value > capacity:
        return find(model, image, options, count.value)
    return out.found.each(lambda field: field[: count.value].copy())


def fit(
    model: Model,
    images: Sequence[View],
    index: bytes | None,
    boxes: np.ndarray,
    starts: np.ndarray | None = None,
    split: Splitter | None = None,
) -> Found:
    """The core's ``lmk_predict``. It checks no box: one that is empty or not finite gives NaN.

    Args:
        index: N of int32, each box's image. Without it, box i lies in image i.
        boxes: ``(N, 4)`` of float32.
        starts: ``(N, K, 2)`` of float32, from whose place, size and roll each fit begins.
    """
    count, table = len(boxes), b"".join([image[0] for image in images])
    out = model.buffers(count)
    if index is None:
        index = np.arange(count, dtype=np.int32).tobytes()

    def work(start: int, stop: int) -> None:
        error = ErrorBuffer()
        if status := model._library.lmk_predict(
            model._handle,
            table,
            len(images),
            index[4 * start : 4 * stop],
            boxes[start:stop].tobytes(),
            None if starts is None else starts[start:stop].tobytes(),
            stop - start,
            out.results(start),
            error,
        ):
            raise core.failure(status, error)

    if split and count > 1:
        split(work, count)
    elif count:
        work(0, count)
    return out.found


def fit_any_rotation(model: Model, image: View, boxes: np.ndarray) -> Found:
    """The core's ``lmk_predict_any_rotation``, of ``(N, 4)`` float32 boxes."""
    out, error, predict = model.buffers(len(boxes)), ErrorBuffer(), model._library.lmk_predict_any_rotation
    if status := predict(model._handle, image[0], boxes.tobytes(), len(boxes), out.results(), error):
        raise core.failure(status, error)
    return out.found


def fit_each(
    model: Model, images: Iterator[View], counts: list[int], boxes: np.ndarray, split: Splitter | None = None
) -> list[Found]:
    """A result for each image, which has ``counts`` of the ``(N, 4)`` boxes."""
    results: list[Found] = []
    done = 0
    for batch in _batches(images):
        shares = counts[len(results) : len(results) + len(batch)]
        index = np.arange(len(batch), dtype=np.int32).repeat(shares)
        found = fit(model, batch, index.tobytes(), boxes[done : done + len(index)], split=split)
        done, start = done + len(index), 0
        results += [found.rows(slice(start, start := start + count)) for count in shares]
    return results


def _batches(images: Iterator[View]) -> Iterator[list[View]]:
    batch: list[View] = []
    held = 0
    for image in images:
        held += 0 if batch and image is batch[-1] else image[1].nbytes
        batch.append(image)
        if held > _DECODED_BYTES:
            yield batch
            batch, held = [], 0
    yield batch
