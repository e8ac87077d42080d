"""The model as users hold it."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from lmk.backend import Device, batch_size, resolve_device, without_autocast
from lmk.errors import require
from lmk.features.crops import cut, cut_each
from lmk.files import PathLike, as_path
from lmk.geometry import box_to_image, transform
from lmk.pipeline.inputs import Request, check_batch, make_request
from lmk.pipeline.model_file import MODEL_FILE, Contents, read_model, write_model
from lmk.pipeline.structures import Method
from lmk.pruning.pruner import Pruner
from lmk.scheme import Scheme


@dataclass(frozen=True, eq=False)
class Prediction:
    """The n instances of one image, as float32 tensors on the CPU."""

    points: Tensor  # (n, K, 2)
    boxes: Tensor  # (n, 4)
    scores: Tensor  # (n,) from 0 to 1: is the object there? NaN where the model has no such estimate
    expected_errors: Tensor  # (n, K) in pixels; likewise


class Landmarker(nn.Module):
    """A trained model, as ``lmk.train`` and ``lmk.load`` return it.

    Attributes:
        scheme: its landmarks.
        whole_image: whether it was trained without boxes, and so needs none.
        origin: how it was trained.
        terms: what its training data's licence allows, if that is known.
    """

    def __init__(
        self, method: Method, scheme: Scheme, whole_image: bool, origin: dict[str, Any], terms: str | None
    ) -> None:
        super().__init__()
        self.method = method
        self.scheme = scheme
        self.whole_image = whole_image
        self.origin = origin
        self.terms = terms
        self.eval()

    @property
    def device(self) -> torch.device:
        return self.method.mean.device

    def predict(self, images: Any, boxes: Any = None) -> list[Prediction]:
        """Find the landmarks in each box, and return one ``Prediction`` for each image.

        Args:
            images: one or a list, of any sizes: paths, PIL images, NumPy ``(H, W[, C])`` in RGB, ``(C, H, W)`` tensors.
            boxes: as x0, y0, x1, y1. For one image, ``(4,)`` or ``(n, 4)``. For N, N arrays of ``(n, 4)``, or one
                ``(N, 4)``. A model trained on whole images needs none.
        """
        request = make_request(images, boxes, self.whole_image)
        (points,) = self._run(request, lambda crops: [self.method(crops)], [(len(self.scheme), 2)])
        scores, errors = (points.new_full(points.shape[:rank], torch.nan) for rank in (1, 2))
        fields = (field.split(request.counts) for field in (points, request.boxes, scores, errors))
        return [Prediction(*parts) for parts in zip(*fields, strict=True)]

    def trace(self, images: Any, boxes: Any = None) -> list[dict[str, Tensor]]:
        """For each image, ``{stage: (n, K, C, 2)}`` in running order: what each stage kept.

        A cascade's stages are ``start``, ``r1``, ``r2``, …, with C = 1. Pruning's are ``s1``, ``s2``, ``s3``, with each
        landmark's candidates best first, and then NaN.
        """
        request = make_request(images, boxes, self.whole_image)
        stages = {name: kept.split(request.counts) for name, (_, kept) in self._stages(request).items()}
        return [dict(zip(stages, parts, strict=True)) for parts in zip(*stages.values(), strict=True)]

    @torch.no_grad()
    def forward(self, images: Tensor, boxes: Tensor, image_index: Tensor | None = None) -> Tensor:
        """The tensor call: all on the model's device, with no round trip to the host.

        It checks shapes, never values. A NaN box, or an index outside the batch, gives NaN points.

        Args:
            images: ``(B, 1|3, H, W)``, uint8 or floats from 0 to 1.
            boxes: ``(N, 4)``.
            image_index: ``(N,)``, each box's image. Without it, N = B.
        Returns:
            ``(N, K, 2)``.
        """
        check_batch(images, boxes, image_index, self.device)
        images, boxes = images if images.dtype == torch.uint8 else images.float(), boxes.float()
        if image_index is None:
            index = torch.arange(len(boxes), device=self.device)
        else:
            index = image_index.long().clamp(0, max(len(images) - 1, 0))
            boxes = boxes.masked_fill((index != image_index)[:, None], torch.nan)
        points, crop = boxes.new_empty(len(boxes), len(self.scheme), 2), self.method.crop
        with without_autocast(self.device):
            for start in range(0, len(boxes), self._at_once):
                rows = slice(start, start + self._at_once)
                crops = cut(images, index[rows], crop.windows(boxes[rows]), crop.size)
                points[rows] = transform(box_to_image(boxes[rows]), self.method(crops))
        return points

    def save(self, path: PathLike) -> None:
        """Write the model file, atomically. In a folder, it is named ``model.safetensors``."""
        write_model(_model_file(path), Contents(self.method, self.scheme, self.whole_image, self.origin, self.terms))

    @property
    def _at_once(self) -> int:
        return batch_size(self.device) // (4 if isinstance(self.method, Pruner) else 1)  # its scans are large

    def _stages(self, request: Request) -> dict[str, tuple[Tensor, Tensor]]:
        def flat_trace(crops: Tensor) -> list[Tensor]:
            return [part for pair in self.method.trace(crops) for part in pair]

        names, landmarks = self.method.stage_names, len(self.scheme)
        parts = self._run(request, flat_trace, [(landmarks, 2), (landmarks, self.method.kept, 2)] * len(names))
        return dict(zip(names, zip(parts[::2], parts[1::2], strict=True), strict=True))

    @torch.no_grad()
    def _run(
        self, request: Request, work: Callable[[Tensor], list[Tensor]], shapes: list[tuple[int, ...]]
    ) -> list[Tensor]:
        """What ``work`` makes of each box's crop in box units, with these shapes, in pixels on the CPU."""
        results, crop = [request.boxes.new_empty(len(request.boxes), *shape) for shape in shapes], self.method.crop
        with without_autocast(self.device):
            for images, rows in request.batches(self._at_once):
                boxes = request.boxes[rows].to(self.device)
                to_image = box_to_image(boxes)
                for result, part in zip(results, work(cut_each(images, crop.windows(boxes), crop.size)), strict=True):
                    result[rows] = transform(to_image, part.flatten(1, -2)).reshape(part.shape).cpu()
        return results


def run_stages(model: Landmarker, images: Any, boxes: Any) -> dict[str, tuple[Tensor, Tensor]]:
    """For reports: over all boxes, the ``(N, K, 2)`` points of a model that ended at each stage, and what that kept."""
    return model._stages(make_request(images, boxes, model.whole_image))


def load(source: PathLike, device: Device = None) -> Landmarker:
    """Open a model file, or the one in a run's folder. ``device=None`` takes CUDA if there is one."""
    target, path = resolve_device(device), _model_file(source)
    require(path.is_file(), f"{path}: no such model; give a model file, or the folder of a finished run")
    return Landmarker(*read_model(path)).to(target)


def _model_file(place: PathLike) -> Path:
    path = as_path(place)
    return path / MODEL_FILE if path.is_dir() else path
