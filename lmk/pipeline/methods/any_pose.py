"""A model of lined-up specimens behind a pose search, which together take specimens that lie any way."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from lmk.errors import require
from lmk.features.framing import Crop
from lmk.geometry import bounding_boxes, box_to_image, compose, fit_similarity, invert, scale_of, transform
from lmk.locate.poses.procrustes import fit_frames, is_mirrored
from lmk.locate.poses.search import Poses, PoseSearch
from lmk.pipeline.method import ImageBatch, Method
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.pipeline.methods.deep import DeepMethod
from lmk.pipeline.padding import padding_grey, without_padding
from lmk.pipeline.rectification import rectified, rectified_box
from lmk.regression.cascade import ScoredShapes
from lmk.training.run import Tensors, under
from lmk_runtime.options import Search

_RIVALS, _RIVAL_MARGIN = 3, 3.0  # other poses of one specimen that the model also fits: how many, and within what logit
_SURE = 1.0  # a logit; below it, the search is repeated with every freedom
_AS_GOOD = 0.5  # a further specimen has at least this share of the best one's logit
_APART = 0.3  # sizes: how far from another specimen's landmarks its own lie, on average
_MOST_CORRECTION = 0.5  # of the log size, by a fit that has not gone astray
_MOST_SPECIMENS = 1000


class Fitted(NamedTuple):
    pose: Tensor  # (1, 2, 3), from the inner model's box units to pixels
    padding: float | None  # the grey that was painted over
    found: ScoredShapes  # of one instance

    @property
    def relative_error(self) -> float:
        return float((self.found.errors.nanmean() / scale_of(self.pose)).nan_to_num(torch.inf))


class AnyPoseMethod(Method):
    """A box says only where to search.

    Args:
        inner: it fits specimens that have been redrawn upright.
        plain: a cascade that was trained on the images as they are. It is what can be exported.
        rotation: with ``any``, the search has every freedom. Otherwise it first tries that of the training specimens.
    """

    exportable, memory_factor = False, 64

    def __init__(
        self,
        search: PoseSearch,
        inner: CascadeMethod | DeepMethod,
        plain: CascadeMethod | None = None,
        rotation: str = "upright",
    ) -> None:
        super().__init__()
        require(search.shape.shape == inner.mean.shape, "its pose search does not match its landmarks")
        self.search, self.inner, self.plain, self.rotation = search, inner, plain, rotation

    @property
    def mean(self) -> Tensor:  # type: ignore[override]
        return self.inner.mean

    @property
    def crop(self) -> Crop:
        return self.inner.crop if isinstance(self.inner, DeepMethod) else self.inner.cascade.crop

    def describe(self) -> dict[str, Any]:
        return {name: part.describe() for name, part in self.named_children()}  # type: ignore[operator]

    @classmethod
    def build(cls, description: dict[str, Any], tensors: Tensors) -> Self:
        def part(kind: Any, name: str) -> Any:
            return kind.build(description[name], under(f"{name}.", tensors)) if name in description else None

        kind = CascadeMethod if "cascade" in description["inner"] else DeepMethod
        return cls(part(PoseSearch, "search"), part(kind, "inner"), part(CascadeMethod, "plain"))

    def find(self, image: Tensor, options: Search) -> tuple[Tensor, ScoredShapes]:
        """Every specimen in an image, best first, with boxes around their landmarks. The best one always counts."""
        poses, kept = self._search(image), list[Fitted]()
        placed, sizes = self.search.placed(poses.frames), scale_of(poses.frames)
        left = torch.ones_like(poses.logits, dtype=torch.bool)
        left[1:] = (poses.logits[1:].sigmoid() >= options.threshold) & (poses.logits[1:] >= _AS_GOOD * poses.logits[0])
        left[1:] &= sizes[1:] >= (options.min_size or 0)
        while left.any() and len(kept) < (options.max_count or _MOST_SPECIMENS):
            row = int(left.int().argmax())
            same = _overlap(placed, sizes, row)
            left &= ~same
            kept.append(self._best_fit(image, Poses(poses.frames[same], poses.logits[same]), row == 0))
        found = _joined([each.found for each in kept])
        usual = torch.cat([transform(each.pose, self.mean[None]) for each in kept])
        boxes = bounding_boxes(found.shapes.where(found.shapes.isfinite(), usual))
        return boxes + torch.tensor([-0.5, -0.5, 0.5, 0.5]).to(boxes.device), found

    def predict(self, images: ImageBatch, boxes: Tensor, scored: bool = True) -> ScoredShapes:
        return _joined([self._in_box(image, box).found for image, box in _pairs(images, boxes)])

    def trace(self, images: ImageBatch, boxes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        traces = []
        for image, box in _pairs(images, boxes):
            pose, padding, _ = self._in_box(image, box)
            upright, inner_box, back = self._upright(image, pose, padding)
            steps = self.inner.trace(upright, inner_box)
            traces.append([(transform(back, x), transform(back, y.flatten(1, 2)).reshape(y.shape)) for x, y in steps])
        for stage in zip(*traces, strict=True):
            points, candidates = map(torch.cat, zip(*stage, strict=True))
            yield points, candidates

    def candidates_by_stage(self) -> dict[str, int]:
        return self.inner.candidates_by_stage()

    def screening(self) -> Method:
        return self.plain or self

    def poses(self, points: Tensor, boxes: Tensor, rolls: Tensor | None = None) -> Tensor:
        return self.inner.poses(points, boxes, rolls)

    def _search(self, image: Tensor) -> Poses:
        usual, widest = self.search.freedom, self.search.freedom.widest()
        if self.rotation != "any" and (poses := self.search(image, usual)).logits[0] >= _SURE:
            return poses
        return self.search(image, widest)

    def _in_box(self, image: Tensor, box: Tensor) -> Fitted:
        """The best specimen whose centre lies in the box, or else the best of all. A box that is NaN gives NaN."""
        if not box.isfinite().all():
            nowhere = box.new_full([1, 2, 3], torch.nan)
            return Fitted(nowhere, None, ScoredShapes.unscored(transform(nowhere, self.mean[None])))
        poses = self._search(image)
        inside = ((poses.frames[..., 2] >= box[:2]) & (poses.frames[..., 2] <= box[2:])).all(1)
        same = _overlap(self.search.placed(poses.frames), scale_of(poses.frames), int(inside.int().argmax()))
        return self._best_fit(image, Poses(poses.frames[same], poses.logits[same]), True)

    def _best_fit(self, image: Tensor, rivals: Poses, thorough: bool) -> Fitted:
        """Of the poses at one place, the one whose fit looks best, fitted once more from the pose that it found."""
        unmirrored = ~is_mirrored(rivals.frames) & (rivals.logits > _AS_GOOD * rivals.logits[0].abs())
        if not self.search.freedom.mirrored and unmirrored.any():  # a nearly symmetric specimen fits both ways
            rivals = Poses(rivals.frames[unmirrored], rivals.logits[unmirrored])
        count = int((rivals.logits[: 1 + _RIVALS * thorough] >= rivals.logits[0] - _RIVAL_MARGIN).sum().clamp(min=1))
        to_object = fit_similarity(self.mean, self.search.shape[None])
        poses, logit = [compose(frame, to_object) for frame in rivals.frames[:count].split(1)], rivals.logits[0]
        greys = dict.fromkeys([None, padding_grey(image)])  # or is it the specimen's own background? The fit tells
        fits = [self._fit(image, pose, grey, logit) for pose in poses for grey in greys]
        pose, grey, found = best = min(fits, key=lambda each: each.relative_error)
        points = found.shapes.where(found.shapes.isfinite(), transform(pose, self.mean[None]))
        closer = fit_frames(self.mean, points, is_mirrored(pose))
        sound = (scale_of(closer) / scale_of(pose)).log().abs() < _MOST_CORRECTION
        return self._fit(image, closer, grey, logit) if sound else best

    def _fit(self, image: Tensor, pose: Tensor, padding: float | None, logit: Tensor) -> Fitted:
        upright, box, back = self._upright(image, pose, padding)
        shapes, _, errors = self.inner.predict(upright, box)
        found = ScoredShapes(transform(back, shapes), logit.sigmoid()[None], errors * scale_of(back))
        return Fitted(pose, padding, found)

    def _upright(self, image: Tensor, pose: Tensor, padding: float | None) -> tuple[ImageBatch, Tensor, Tensor]:
        """The specimen redrawn, its box there, and the map back to the image."""
        box = rectified_box(self.crop).to(pose.device)
        picture = rectified(image, pose if pose.isfinite().all() else box_to_image(box), self.crop)
        picture = picture if padding is None else without_padding(picture, padding)
        return ImageBatch([picture]), box, compose(pose, invert(box_to_image(box)))


def _overlap(placed: Tensor, sizes: Tensor, row: int) -> Tensor:
    """Which of the ``(n, K, 2)`` shapes lie on this one, however they are turned."""
    gaps = (placed.mean(1) - placed[row].mean(0)).norm(dim=1)
    nearest = torch.cdist(placed, placed[row].expand_as(placed)).amin(2).mean(1)
    same = (gaps < _APART * sizes.clamp(min=sizes[row])) | (nearest < _APART / 3 * sizes[row])
    same[:row], same[row] = False, True
    return same


def _pairs(images: ImageBatch, boxes: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    rows = range(len(boxes)) if images.index is None else images.index.cpu().tolist()
    return ((images.images[row], box) for row, box in zip(rows, boxes, strict=True))


def _joined(parts: list[ScoredShapes]) -> ScoredShapes:
    return ScoredShapes(*map(torch.cat, zip(*parts, strict=True)))
