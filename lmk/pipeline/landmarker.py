"""The model as users hold it."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from lmk.aliases import from_stored_names
from lmk.backend import Device, batch_size, kernels_for, resolve_device, without_autocast
from lmk.errors import LmkError, require
from lmk.io.files import PathLike
from lmk.locate.locator import Locator
from lmk.locate.poses.search import PoseSearch
from lmk.pipeline.compiled import CompiledModel
from lmk.pipeline.derived import Derived, forget_derived
from lmk.pipeline.fitting import fit_boxes
from lmk.pipeline.inputs import Request, check_batch, check_frames, listed, make_request, warn_of_range, within_batch
from lmk.pipeline.method import ImageBatch, Method
from lmk.pipeline.methods.any_pose import AnyPoseMethod
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.pipeline.model_file import Contents, read_model, write_model
from lmk.pipeline.search import pad_rows, search_each, search_padded
from lmk.scheme import Scheme
from lmk_runtime.options import THRESHOLD, Search, is_any_rotation
from lmk_runtime.paths import find_model, model_file
from lmk_runtime.results import Prediction


class Landmarker(nn.Module):
    """A trained model, as ``lmk.train`` and ``lmk.load`` return it.

    Attributes:
        scheme: its landmarks.
        whole_image: whether it was trained without boxes, and so needs none.
        origin: how it was trained.
        terms: what its training data's licence allows, if that is known.
    """

    def __init__(
        self,
        method: Method,
        locator: Locator | None,
        scheme: Scheme,
        whole_image: bool,
        origin: dict[str, Any],
        terms: str | None,
        pose_search: PoseSearch | None = None,
    ) -> None:
        super().__init__()
        self.method = method
        self.locator = locator
        self.pose_search = pose_search
        self.scheme = scheme
        self.whole_image = whole_image
        self.origin = origin
        self.terms = terms
        self.register_load_state_dict_pre_hook(_rename_released_keys)
        self.register_state_dict_pre_hook(_forget_derived)
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.method.mean.device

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
            locator: ``yunet`` finds faces with kornia's detector, in place of the model's own.
            rotation: ``any`` finds instances at any roll, such as on their side or upside down, and takes longer.
                A model that was trained on whole images then also finds them anywhere, mirrored, and at other sizes.
        """
        if self.whole_image and locator is None and (posed := self.with_pose_search(rotation)):
            if boxes is None:
                return posed._find(listed(images, bgr), Search(min_size, threshold, max_count, None, rotation))
            return posed._fit(make_request(images, boxes, True, bgr, box_format), AnyPoseMethod.predict)
        if (boxes is not None or locator is None) and (compiled := self.in_core()):
            limits: dict[str, Any] = {"min_size": min_size, "threshold": threshold, "max_count": max_count}
            found = compiled.predict(images, boxes, bgr=bgr, box_format=box_format, rotation=rotation, **limits)
            return [Prediction(*map(torch.from_numpy, vars(each).values())) for each in found]
        if boxes is None and self.searches(options := Search(min_size, threshold, max_count, locator, rotation)):
            return self._search(listed(images, bgr), options)
        work = _fit_any_rotation if is_any_rotation(rotation) else type(self.method).predict
        return self._fit(make_request(images, boxes, self.whole_image, bgr, box_format), work)

    def trace(self, images: Any, boxes: Any = None) -> list[dict[str, Tensor]]:
        """For each image, ``{stage: (n, K, C, 2)}`` in running order: what each stage kept.

        A cascade's stages are ``start``, ``r1``, ``r2``, …, with C = 1. Pruning's are ``s1``, ``s2``, ``s3``, with each
        landmark's candidates best first, and then NaN. A hybrid has both.
        """
        if boxes is None and self.locator is not None:
            images = listed(images).images
            boxes = [found.boxes for found in self.predict(images)]
        request = make_request(images, boxes, self.whole_image)
        stages = {name: kept.split(request.counts) for name, (_, kept) in self._stages(request).items()}
        return [dict(zip(stages, parts, strict=True)) for parts in zip(*stages.values(), strict=True)]

    @torch.no_grad()
    def forward(self, images: Tensor, boxes: Tensor, image_index: Tensor | None = None) -> Tensor:
        """The tensor call: all on the model's device, with no round trip to the host.

        It refuses wrong shapes, never values. A NaN box, or an index outside the batch, gives NaN points. On the CPU,
        it warns of a float image that seems to run to 255.

        Args:
            images: ``(B, 1|3, H, W)``, uint8 or floats from 0 to 1.
            boxes: ``(N, 4)``.
            image_index: ``(N,)``, each box's image. Without it, N = B.
        Returns:
            ``(N, K, 2)``.
        """
        check_batch(images, boxes, image_index, self.device)
        warn_of_range(images)
        images, boxes = images if images.dtype == torch.uint8 else images.float(), boxes.float()
        if image_index is None:
            index = torch.arange(len(boxes), device=self.device)
        else:
            boxes, index = within_batch(images, boxes, image_index)
        if compiled := self.in_core():
            return compiled.fit(ImageBatch(images, index), boxes).shapes
        points, method = boxes.new_empty(len(boxes), len(self.scheme), 2), self.in_float32().method
        size = batch_size(self.device) // method.memory_factor
        with without_autocast(self.device):
            for start in range(0, len(boxes), size):
                rows = slice(start, start + size)
                points[rows] = method.predict(ImageBatch(images, index[rows]), boxes[rows], scored=False).shapes
        return points

    @torch.no_grad()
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

        Each frame gets ``max_count`` rows, best first, and NaN in those that hold no instance. So that the host never
        waits, a GPU does the same work for every frame, and that work grows with ``max_count``. The other options are
        those of ``predict``.

        Args:
            images: ``(B, 1|3, H, W)``, uint8 or floats from 0 to 1.
        Returns:
            One ``Prediction``, whose points are ``(B, max_count, K, 2)``.
        """
        check_frames(images, self.device)
        warn_of_range(images)
        require(max_count is not None, "max_count=None: give a whole number from 1 up, or use model.predict")
        options, model = Search(min_size, threshold, max_count, None, rotation), self.in_float32()
        if model.locator is None:
            raise LmkError("this model has no locator; give it boxes, as in model(images, boxes)")
        if images.dtype == torch.uint8 and self.in_core():  # predict would stretch floats to their full range
            limits: dict[str, Any] = {"min_size": min_size, "threshold": threshold, "max_count": max_count}
            found = self.predict(list(images), rotation=rotation, **limits)
            parts = (Prediction(*(field[None] for field in vars(each).values())) for each in found)
            return pad_rows(parts, model.method.mean, max_count)
        with without_autocast(self.device):
            frames = images if images.dtype == torch.uint8 else images.float()
            return search_padded(model.method, model.locator, frames, options)

    def save(self, path: PathLike) -> None:
        """Write the model file, atomically. In a folder, it is named ``model.safetensors``."""
        write_model(model_file(path), Contents(*(getattr(self, name) for name in Contents._fields)))

    def named_buffers(self, *arguments: Any, **options: Any) -> Iterator[tuple[str, Tensor]]:
        forget_derived(self)
        return super().named_buffers(*arguments, **options)

    def in_float32(self) -> "Landmarker":
        """Itself or, after ``half()`` or ``double()``, a copy of those weights in float32, as lmk computes."""
        return _float32_copy(self) or self

    def in_core(self) -> CompiledModel | None:
        """Its twin in the compiled core, if it is on the CPU and the core runs all of it."""
        return _compiled(self) if kernels_for(self.device) == "core" else None

    def with_pose_search(self, rotation: str) -> "Landmarker | None":
        """A model that shares its weights and searches for each specimen's pose, if this one would."""
        always = isinstance(self.method, AnyPoseMethod)
        if not (always or (is_any_rotation(rotation) and self.pose_search)):
            return None
        model: Any = self.in_float32()
        search, inner = (model.method.search, model.method.inner) if always else (model.pose_search, model.method)
        return Landmarker(AnyPoseMethod(search, inner, None, rotation), None, self.scheme, True, {}, None)

    def searches(self, options: Search) -> bool:
        """Whether, with no boxes, a locator finds them."""
        return self.locator is not None or options.locator is not None

    @torch.no_grad()
    def _search(self, images: Iterable[Tensor], options: Search) -> list[Prediction[Tensor]]:
        model = self.in_float32()
        with without_autocast(self.device):
            return list(search_each(model.method, model.locator, images, options))

    @torch.no_grad()
    def _find(self, images: Iterable[Tensor], options: Search) -> list[Prediction[Tensor]]:
        assert isinstance(self.method, AnyPoseMethod)
        with without_autocast(self.device):
            found = [self.method.find(image, options) for image in images]
        return [Prediction(*(each.cpu() for each in (points, boxes, *rest))) for boxes, (points, *rest) in found]

    def _fit(self, request: Request, work: Callable[..., Iterable[Tensor]]) -> list[Prediction[Tensor]]:
        points, scores, errors = self._run(request, work, [(len(self.scheme), 2), (), (len(self.scheme),)])
        fields = (field.split(request.counts) for field in (points, torch.from_numpy(request.boxes), scores, errors))
        return [Prediction(*each) for each in zip(*fields, strict=True)]

    def _stages(self, request: Request) -> dict[str, tuple[Tensor, Tensor]]:
        def flat_trace(method: Method, images: ImageBatch, boxes: Tensor) -> list[Tensor]:
            return [part for pair in method.trace(images, boxes) for part in pair]

        stages, landmarks = self.method.candidates_by_stage(), len(self.scheme)
        shapes = [shape for kept in stages.values() for shape in ((landmarks, 2), (landmarks, kept, 2))]
        parts = self._run(request, flat_trace, shapes)
        return dict(zip(stages, zip(parts[::2], parts[1::2], strict=True), strict=True))

    @torch.no_grad()
    def _run(
        self,
        request: Request,
        work: Callable[[Method, ImageBatch, Tensor], Iterable[Tensor]],
        shapes: Sequence[tuple[int, ...]],
    ) -> list[Tensor]:
        """What ``work`` makes of each box, with these shapes, on the CPU."""
        boxes = torch.from_numpy(request.boxes)
        results = [boxes.new_empty(len(boxes), *shape) for shape in shapes]
        method, size = self.in_float32().method, batch_size(self.device) // self.method.memory_factor
        with without_autocast(self.device):
            for images, rows in request.batches(size):
                parts = work(method, ImageBatch(images), boxes[rows].to(self.device))
                for result, part in zip(results, parts, strict=True):
                    result[rows] = part.cpu()
        return results


def _fit_any_rotation(method: Method, images: ImageBatch, boxes: Tensor) -> Iterable[Tensor]:
    parts = [fit_boxes(method, image, box, "any") for image, box in zip(images.images, boxes.split(1), strict=True)]
    return map(torch.cat, zip(*parts, strict=True))


@Derived
def _compiled(model: Landmarker) -> CompiledModel | None:
    if type(model.method) is not CascadeMethod or model.device.type != "cpu":
        return None
    return CompiledModel.of(model.method.describe(), model.method.state_dict(), model.locator, model.whole_image)


@Derived
def _float32_copy(model: Landmarker) -> Landmarker | None:
    tensors = (tensor for part in model.children() for tensor in part.state_dict().values())
    converted = any(tensor.is_floating_point() and tensor.dtype != torch.float32 for tensor in tensors)
    return copy.deepcopy(model).float() if converted else None


def _forget_derived(model: Landmarker, *_: object) -> None:
    forget_derived(model)


def _rename_released_keys(model: Landmarker, state: dict[str, Tensor], prefix: str, *_: object) -> None:
    """In the first release's ``state_dict``, parts had their stored names, and a lone cascade or pruner had none."""
    start, wanted = f"{prefix}method.", model.method.state_dict()
    given = [key for key in state if key.startswith(start) and key.removeprefix(start) not in wanted]
    for name, key in from_stored_names({key.removeprefix(start): key for key in given}).items():
        if match := wanted.keys() & {name, f"cascade.{name}", f"pruner.{name}"}:
            state[start + match.pop()] = state.pop(key)


def run_stages(model: Landmarker, images: Any, boxes: Any) -> dict[str, tuple[Tensor, Tensor]]:
    """For reports: over all boxes, the ``(N, K, 2)`` points of a model that ended at each stage, and what that kept."""
    return model._stages(make_request(images, boxes, model.whole_image))


def load(source: PathLike, device: Device = None) -> Landmarker:
    """Open a model file, a run's folder, or else a bundled model. ``device=None`` takes CUDA if there is one."""
    target = resolve_device(device)
    return Landmarker(*read_model(find_model(source))).to(target)
