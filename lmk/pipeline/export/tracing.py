"""The graphs that PyTorch's exporter makes: of a U-Net, and of a model with parts that were registered."""

import math
from typing import cast

import onnx
import torch
from torch import Tensor, nn

from lmk.features.crops import grey_of, resampled
from lmk.features.framing import Crop
from lmk.features.unet import SIDE_STEP
from lmk.locate.centres.locator import CentreLocator
from lmk.pipeline.inputs import within_batch
from lmk.pipeline.method import ImageBatch, Method
from lmk.pipeline.methods.unet import UNetMethod
from lmk.pipeline.onnx_graphs import traced
from lmk.shapes import Poses
from lmk_runtime.networks.centres import LEAST_SCORE, SIDE, WINDOW
from lmk_runtime.options import THRESHOLD

_OUTPUTS = "points", "scores", "expected_errors", "visibility"
_MOST_PROPOSALS = 256


class _ExportedImages(ImageBatch):
    """With no loop or branch on a size, so that one graph serves them all."""

    def crops(self, crop: Crop, boxes: Tensor) -> Tensor:
        assert isinstance(self.images, Tensor) and self.index is not None
        return resampled(_grey(self.images), self.index, crop.windows(boxes), crop.size)


class _TensorCall(nn.Module):
    def __init__(self, method: Method) -> None:
        super().__init__()
        self.method = method

    def forward(self, images: Tensor, boxes: Tensor, image_index: Tensor) -> tuple[Tensor, ...]:
        boxes, index = within_batch(images, boxes, image_index)
        fits = self.method.predict(_ExportedImages(images, index), Poses(boxes), scored=False)
        return fits[: len(_OUTPUTS) if isinstance(self.method, UNetMethod) else 1]


class _WholeSearch(nn.Module):
    """The centre locator and the method. It fits a fixed number of proposals, and gives NaN for those that fail."""

    def __init__(self, method: Method, locator: CentreLocator) -> None:
        super().__init__()
        self.method, self.locator = method, locator

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        scales, first, peaks = self.locator.scales, torch.zeros(1, dtype=torch.long), []
        grey = _grey(images)
        for size in scales.sizes:
            sides = [
                (side * SIDE // math.floor(size) // SIDE_STEP + WINDOW // SIDE_STEP) * SIDE_STEP
                for side in grey.shape[1:]
            ]
            windows = torch.tensor([[-0.5, -0.5, size / SIDE]])
            pictures = resampled(grey, first, windows, cast(int, torch.sym_max(*sides)))[:, : sides[0], : sides[1]]
            peaks.append(self.locator(pictures, windows, torch.zeros(1)))
        maps, opinions = (torch.cat(each, 1)[0] for each in zip(*peaks, strict=True))
        opinions, rows = opinions.topk(count := min(2 * scales.most + 1, _MOST_PROPOSALS))
        poses = self.locator.as_poses(maps[rows], opinions)
        fits = self.method.predict(_ExportedImages(images, first.expand(count)), poses)
        scores, order = (
            self.locator.scores(poses, fits.scores) * (opinions >= opinions[0].clamp(max=LEAST_SCORE))
        ).topk(count)
        fits, ranks = fits.each(lambda field: field[order])._replace(scores=scores), torch.arange(count)
        gone = (
            (scores < THRESHOLD)
            | scales.repeats(fits.shapes, poses.boxes[order], ranks)
            | (ranks >= (scales.kept(None) or count))
        )
        return tuple(field.masked_fill(gone.view(-1, *[1] * (field.ndim - 1)), torch.nan)[None] for field in fits[:4])


def traced_graph(method: Method) -> onnx.ModelProto:
    inputs = {"images": torch.zeros(2, 3, 40, 50, dtype=torch.uint8), "boxes": torch.tensor([[5.0, 5, 30, 30]] * 5)}
    inputs["image_index"] = torch.zeros(5, dtype=torch.long)
    sizes = dict(enumerate(["batch", "channels", "height", "width"])), {0: "instances"}, {0: "instances"}
    return traced(_TensorCall(method), inputs, _OUTPUTS if isinstance(method, UNetMethod) else _OUTPUTS[:1], sizes)


def search_graph(method: Method, locator: CentreLocator) -> onnx.ModelProto:
    images, sizes = torch.zeros(1, 3, 400, 500, dtype=torch.uint8), {1: "channels", 2: "height", 3: "width"}
    return traced(_WholeSearch(method, locator), {"images": images}, _OUTPUTS, [sizes])


def _grey(images: Tensor) -> Tensor:
    return grey_of(images.index_select(1, torch.arange(3).clamp(max=images.shape[1] - 1)))
