"""A locator and a method at work in tensor ops: the one way from images to points, whatever their kinds."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lmk.backend import batch_size
from lmk.errors import require
from lmk.locate.kinds import named_locator
from lmk.locate.locator import Locator
from lmk.pipeline.fitting import fit, settled, trace
from lmk.pipeline.inputs import Request, make_request, photos
from lmk.pipeline.method import ImageBatch, Method, Step
from lmk.pipeline.search import Finds, prediction, search_each
from lmk.regression.mesh import Mesh
from lmk.shapes import Poses, ScoredShapes
from lmk_runtime.boxes import NEEDS_BOXES
from lmk_runtime.options import THRESHOLD, Search
from lmk_runtime.results import Prediction

UPRIGHT = Search(None, THRESHOLD, None, None)


class Pipeline(NamedTuple):
    method: Method
    locator: Locator  # of the base class, if the model needs boxes
    mesh: Mesh | None = None  # with one, the method places only its control points

    def with_locator(self, options: Search) -> "Pipeline":
        """With the one that the options name, if they do, in place of its own."""
        if options.locator is None:
            return self
        locator = named_locator(options.locator).to(self.method.mean.device)
        locator.aspect = self.locator.aspect
        return self._replace(locator=locator)

    def search(self, images: Iterable[Tensor], options: Search) -> Iterator[Finds]:
        locator = self.with_locator(options).locator
        if type(locator) is Locator:
            require(next(iter(images), None) is None, NEEDS_BOXES)
        return search_each(self.method, locator, images, options)

    def fit(self, images: ImageBatch, boxes: Tensor, options: Search, scored: bool = True) -> ScoredShapes:
        """One instance in each of ``(N, 4)`` boxes."""
        locator, poses = self._in_boxes(images, boxes, options)
        fits = fit(self.method, images, poses, scored)
        return fits._replace(scores=locator.scores(poses, fits.scores))

    def fit_request(self, request: Request, options: Search) -> Prediction[Tensor]:
        """All its boxes, on the CPU."""
        parts = [self.fit(*batch, options).each(Tensor.cpu) for batch in self._batches(request)]
        nothing = self.method.nothing(0).each(Tensor.cpu)
        return prediction(ScoredShapes.joined(parts or [nothing]), torch.from_numpy(request.boxes))

    def follow(self, image: Tensor, points: Tensor, boxes: Tensor) -> Prediction[Tensor]:
        """From the last frame's points and boxes, to new ones."""
        parts, size = [], batch_size(boxes.device) // self.method.memory_factor
        for some, near in zip(points.split(size), boxes.split(size), strict=True):
            parts.append(self.method.refine(ImageBatch([image] * len(some)), some, near))
        fits = ScoredShapes.joined(parts)
        return prediction(fits, self.method.poses(fits.shapes, Poses(boxes), self.locator.aspect).boxes)

    def trace(self, images: Any, boxes: Any) -> list[dict[str, Step]]:
        if boxes is None:
            found = ((image, next(self.search([image], UPRIGHT)).poses) for image in photos(images))
            return [self._trace(ImageBatch([image] * len(poses.boxes)), poses) for image, poses in found]
        request, nowhere = make_request(images, boxes), Poses(self.method.mean.new_empty(0, 4))
        parts = [self._trace(batch, self._in_boxes(batch, some, UPRIGHT)[1]) for batch, some in self._batches(request)]
        results = [dict[str, Step]() for _ in request.counts]
        for name, nothing in self._trace(ImageBatch([]), nowhere).items():
            both = (
                torch.cat(each).split(request.counts) for each in zip(nothing, *(x[name] for x in parts), strict=True)
            )
            for result, points, kept in zip(results, *both, strict=True):
                result[name] = points, kept
        return results

    def _trace(self, images: ImageBatch, poses: Poses) -> dict[str, Step]:
        steps = trace(self.method, images, poses)
        if self.mesh:
            dense = {name: self.mesh(points)[0] for name, (points, _) in steps.items()}
            steps = {name: (points, points[:, :, None]) for name, points in dense.items()}
        return {name: (points.cpu(), kept.cpu()) for name, (points, kept) in steps.items()}

    def _in_boxes(self, images: ImageBatch, boxes: Tensor, options: Search) -> tuple[Locator, Poses]:
        locator, options = self.locator.attempts(options)[0]
        poses = locator.in_boxes(images, boxes, options) if len(boxes) else Poses(boxes)
        return locator, settled(self.method, locator, images, poses)

    def _batches(self, request: Request) -> Iterator[tuple[ImageBatch, Tensor]]:
        device, boxes = self.method.mean.device, torch.from_numpy(request.boxes)
        for images, rows in request.batches(batch_size(device) // self.method.memory_factor):
            yield ImageBatch(images), boxes[rows].to(device)
