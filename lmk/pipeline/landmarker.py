"""The model as users hold it."""

import copy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from lmk.backend import Device, full_precision, kernels_for, resolve_device
from lmk.errors import require
from lmk.io.files import PathLike, write_atomically
from lmk.locate.kinds import named_locator
from lmk.locate.locator import Locator
from lmk.parts.derived import Derived
from lmk.parts.encoding import encode
from lmk.parts.watching import Watched
from lmk.pipeline.compiled import CompiledModel
from lmk.pipeline.inputs import check_batch, check_frames, in_range, make_request, photos, within_batch
from lmk.pipeline.method import ImageBatch, Method, Step
from lmk.pipeline.model_file import read_model
from lmk.pipeline.onnx_graphs import OnnxGraphs, StoredGraphs
from lmk.pipeline.pipeline import UPRIGHT, Pipeline
from lmk.pipeline.search import pad_rows, search_padded
from lmk.regression.mesh import Mesh
from lmk.scheme import Scheme
from lmk_runtime.curves import evenly_spaced
from lmk_runtime.finder import Finder
from lmk_runtime.model import Model
from lmk_runtime.networks.model import NetworkModel
from lmk_runtime.options import THRESHOLD, Search
from lmk_runtime.paths import find_model, model_file
from lmk_runtime.results import Prediction

_GIVEN_BOXES = Locator()
_Finish = Callable[[Prediction[Tensor]], Prediction[Tensor]]


class Landmarker(Watched):
    """A trained model, as ``lmk.train`` and ``lmk.load`` return it.

    Attributes:
        scheme: its landmarks.
        origin: how it was trained.
        terms: what its training data's licence allows, if that is known.
    """

    method: Method
    locator: Locator | None
    mesh: Mesh | None
    _stored: StoredGraphs | None = None

    def __init__(
        self,
        method: Method,
        locator: Locator | None,
        scheme: Scheme,
        origin: dict[str, Any],
        terms: str | None,
        mesh: Mesh | None = None,
    ) -> None:
        super().__init__(method=method, locator=locator, mesh=mesh)
        self.scheme, self.origin, self.terms = scheme, origin, terms
        self.eval()

    @property
    def device(self) -> torch.device:
        return self._own("method").mean.device

    @property
    def has_locator(self) -> bool:
        """Whether it finds instances by itself, and so needs no boxes."""
        return self._own("locator") is not None

    @property
    def has_depths(self) -> bool:
        """Whether its results have depths."""
        return self._own("mesh") is not None

    @property
    def whole_image(self) -> bool:
        """Whether it was trained without boxes."""
        return self.has_locator and self._own("locator").whole_image

    @property
    def individuals(self) -> tuple[str, ...]:
        """The names of the animals that it tells apart, for the columns of a result's ``identities``."""
        return self._own("method").individuals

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
    ) -> list[Prediction[Tensor]]:
        """Find the landmarks in each box, or in all that the locator finds. Returns a ``Prediction`` for each image.

        Args:
            images: one or a list, of any sizes: paths, PIL images, NumPy ``(H, W[, C])``, ``(C, H, W)`` tensors.
            boxes: for one image, ``(4,)`` or ``(n, 4)``. For N, N arrays of ``(n, 4)``, or one ``(N, 4)``.
            bgr: whether arrays and tensors have blue first, as OpenCV's do.
            box_format: ``xyxy``, ``xywh``, ``cxcywh`` or ``yxyx``. Results are always x0, y0, x1, y1.
            min_size: without boxes, the least side to look for: by default 32 pixels in a photo of 640 to 1,600.
            threshold: without boxes, the least score to keep.
            max_count: without boxes, the most instances of an image, best first.
            locator: ``yunet`` finds faces with kornia's detector, in place of the model's own. So does the name of a
                registered ``lmk.Locator``.
            rotation: ``any`` finds instances at any roll, such as on their side or upside down, and takes longer.
                A model that was trained on whole images then also finds them anywhere, mirrored, and at other sizes.
        """
        if (boxes is not None or locator is None) and (compiled := self._twin(rotation)):
            found: list[Any] = compiled.predict(
                images,
                boxes,
                bgr=bgr,
                box_format=box_format,
                min_size=min_size,
                threshold=threshold,
                max_count=max_count,
                rotation=rotation,
            )
            return [each.each(torch.from_numpy) for each in found]
        options = Search(min_size, threshold, max_count, locator, rotation)
        return self._found(images, boxes, options, self._finished, bgr, box_format)

    def _found(
        self, images: Any, boxes: Any, options: Search, finish: _Finish, bgr: bool = False, box_format: str = "xyxy"
    ) -> list[Prediction[Tensor]]:
        with self._computing() as parts:
            if boxes is None:
                return [finish(each.found) for each in parts.search(photos(images, bgr), options)]
            request = make_request(images, boxes, bgr, box_format)
            fits = finish(parts.fit_request(request, options))
        return [fits.rows(slice(*ends)) for ends in pairwise(accumulate(request.counts, initial=0))]

    def trace(self, images: Any, boxes: Any = None) -> list[dict[str, Tensor]]:
        """For each image, ``{stage: (n, K, C, 2)}`` in running order: what each stage kept.

        A cascade's stages are ``start``, ``r1``, ``r2``, …, with C = 1. Pruning's are ``s1``, ``s2``, ``s3``, with each
        landmark's candidates best first, and then NaN. A hybrid has both.
        """
        return [{name: kept for name, (_, kept) in steps.items()} for steps in run_stages(self, images, boxes)]

    def forward(self, images: Tensor, boxes: Tensor, image_index: Tensor | None = None) -> Tensor:
        """The tensor call: all on the model's device, with no round trip to the host.

        It refuses wrong shapes, never values. A NaN box, or an index outside the batch, gives NaN points.

        Args:
            images: ``(B, 1|3, H, W)``, uint8, or floats from 0 to 1 or to 255.
            boxes: ``(N, 4)``.
            image_index: ``(N,)``, each box's image. Without it, N = B.
        Returns:
            ``(N, K, 2)``.
        """
        check_batch(images, boxes, image_index, self.device)
        images, boxes = in_range(images), boxes.float()
        if image_index is None:
            index = torch.arange(len(boxes), device=self.device)
        else:
            boxes, index = within_batch(images, boxes, image_index)
        if boxes.device.type == "cpu" and (compiled := self.in_core()):
            return compiled.fit(ImageBatch(images, index), boxes).shapes
        with self._computing(may_wait=False) as parts:
            shapes = parts.fit(ImageBatch(images, index), boxes, UPRIGHT, scored=False).shapes
            return parts.mesh(shapes)[0] if parts.mesh else evenly_spaced(shapes, self.scheme.curves, torch)

    def detect(
        self,
        images: Tensor,
        *,
        max_count: int = 8,
        min_size: float | None = None,
        threshold: float = THRESHOLD,
        rotation: str = "upright",
    ) -> Prediction[Tensor]:
        """The tensor call without boxes: from frames to points, all on the model's device.

        Each frame gets ``max_count`` rows, best first, and NaN in those that hold no instance. The options and the
        instances are those of ``predict``, except in a CUDA graph of your own: that keeps only the best proposals.

        Args:
            images: ``(B, 1|3, H, W)``, uint8, or floats from 0 to 1 or to 255.
        Returns:
            One ``Prediction``, whose points are ``(B, max_count, K, 2)``.
        """
        check_frames(images, self.device)
        require(max_count is not None, "max_count=None: give a whole number from 1 up, or use model.predict")
        require(self.has_locator, "this model has no locator; give it boxes, as in model(images, boxes)")
        options = Search(min_size, threshold, max_count, None, rotation)
        with self._computing(may_wait=False) as parts:
            if len(images) and images.dtype == torch.uint8 and self.in_core():  # predict would stretch floats
                return pad_rows(
                    (each.rows(None) for each in self.predict(list(images), **vars(options))), parts.method, max_count
                )
            return self._finished(search_padded(parts.method, parts.locator, in_range(images), options))

    def save(self, path: PathLike) -> None:
        """Write the model file, atomically. In a folder, it is named ``model.safetensors``."""
        locator, method = self._own("locator"), self._own("method")
        parts = OnnxGraphs.of(method, locator), locator, method, self._own("mesh")
        write_atomically(model_file(path), encode(parts, self.scheme, self.origin, self.terms))

    def finder(self, search: Search) -> Model | Finder:
        """What answers a tracker that has these options."""
        if search.locator is None and (compiled := self._twin(search.rotation)):
            return compiled.finder(search)

        def predict(frame: np.ndarray, boxes: np.ndarray | None = None) -> Prediction[np.ndarray]:
            return as_arrays(self._found(frame, boxes, search, self._spaced)[0])

        def search_all(frames: list[np.ndarray]) -> list[Prediction[np.ndarray]]:
            return list(map(as_arrays, self._found(frames, None, search, self._spaced)))

        def follow(frame: np.ndarray, points: np.ndarray, boxes: np.ndarray) -> Prediction[np.ndarray]:
            with self._computing() as parts:
                found = parts.follow(*photos(frame), *(torch.from_numpy(x).to(self.device) for x in (points, boxes)))
                return as_arrays(self._spaced(found))

        locator = named_locator(search.locator) if search.locator else self._own("locator")
        follows = (locator or _GIVEN_BOXES).follows
        finder = Finder(predict if locator else None, predict, follow if follows else None, search_all=search_all)
        if not (mesh := self._own("mesh")):
            return finder

        def densify(found: Prediction[np.ndarray]) -> Prediction[np.ndarray]:
            with self._computing():
                return as_arrays(self._finished(found.each(torch.from_numpy)))

        return replace(finder, fitted_points=len(mesh.mean), densify=densify)

    def in_core(self) -> CompiledModel | None:
        """Its twin in the compiled core, if it is on the CPU and the core runs all of it."""
        if self._modules.asked:
            self._check(False, self.device)
        return _compiled(self) if kernels_for(_device(self)) == "core" else None

    def _twin(self, rotation: str) -> CompiledModel | NetworkModel | None:
        """What runs it on a CPU in place of tensor ops: the core, or else the graphs of the file that it came from."""
        compiled = self.in_core()
        if compiled or not self._stored or kernels_for(_device(self)) != "core":
            return compiled
        traced = _traced(self)
        return traced if traced and (traced.has_locator or rotation == "upright") else None

    def _finished(self, found: Prediction[Tensor]) -> Prediction[Tensor]:
        return mesh.densified(found) if (mesh := _pipeline(self).mesh) else self._spaced(found)

    def _spaced(self, found: Prediction[Tensor]) -> Prediction[Tensor]:
        points = evenly_spaced(found.points.flatten(0, -3), self.scheme.curves, torch)
        return replace(found, points=points.view_as(found.points))

    def _forget(self) -> None:
        super()._forget()
        if locator := self._own("locator"):
            locator.serve(self._own("method").mean)

    @contextmanager
    def _computing(self, may_wait: bool = True) -> Iterator[Pipeline]:
        if self._modules.asked:
            self._check(may_wait, self.device)
        with torch.no_grad(), full_precision(self.device):
            yield _pipeline(self)


@Derived
def _device(model: Landmarker) -> torch.device:
    return model.device


@Derived
def _compiled(model: Landmarker) -> CompiledModel | None:
    return CompiledModel.of(model._own("method"), model._own("locator"), model.scheme.curves, model._own("mesh"))


@Derived
def _traced(model: Landmarker) -> NetworkModel | None:
    return model._stored.model(model._own("method"), model._own("locator")) if model._stored else None


@Derived
def _pipeline(model: Landmarker) -> Pipeline:
    """After ``half()`` or ``double()``, a copy of those weights as lmk computes."""
    parts: Any = nn.ModuleList([model._own("method"), model._own("locator") or _GIVEN_BOXES, model._own("mesh")])
    differs = any(each.is_floating_point() and each.dtype != torch.float32 for each in parts.state_dict().values())
    return Pipeline(*(copy.deepcopy(parts).float() if differs else parts))


def as_arrays(found: Prediction[Tensor]) -> Prediction[np.ndarray]:
    return found.each(lambda field: field.cpu().numpy())


def run_stages(model: Landmarker, images: Any, boxes: Any = None) -> list[dict[str, Step]]:
    """For each image, on the CPU: the points of a model that ended at each stage, and what that stage kept."""
    with model._computing() as parts:
        return parts.trace(images, boxes)


def parts_of(model: Landmarker) -> Pipeline:
    """Its parts in float32, for code that only reads them."""
    with model._computing() as parts:
        return parts


def load(source: PathLike, device: Device = None) -> Landmarker:
    """Open a model file, a run's folder, or else a bundled model. ``device=None`` takes CUDA if there is one."""
    target, contents = resolve_device(device), read_model(path := find_model(source))
    model = Landmarker(*contents)
    model._stored = StoredGraphs.of(path, contents.method, contents.locator)
    return model.to(target).sealed()
