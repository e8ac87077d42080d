"""Photos in which every instance is boxed, or that hold none. All their other windows are negatives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from lmk.augment.image_cache import ImageCache
from lmk.augment.photometric import Photometric
from lmk.augment.transfers import upload
from lmk.geometry import affine, box_to_image, boxes_around, compose, invert, transform
from lmk.io.images import ImageLike, to_tensors
from lmk.locate.convolutional.scenes import CACHE_SHARE, MOST_OVERLAP, SOURCE, ZOOMS, Scenes, SceneSampler
from lmk.locate.neighbours import overlaps_with
from lmk.training.examples import Examples
from lmk.training.run import Run

_TILE = 0.55  # of a photo's longer side. A scene then has about the scale at which that photo is scanned
_LEAST_TILE = 256  # pixels, in a photo that has them
_TILES, _FROM_TILES = 12_000, 0.75  # at most; and their share of the backgrounds


@dataclass(frozen=True)
class Backgrounds:
    images: Sequence[ImageLike]
    sizes: Tensor  # (N, 2): width and height
    boxes: Sequence[Tensor]  # each (n, 4), around the instances in a photo
    weights: Tensor  # (N,): how often each is drawn

    def tiles(self, extent: float, count: int, generator: torch.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """``count`` squares, each ``extent`` box sides wide.

        Returns:
            Each one's photo, in rising order; its box; and the ``(count, M, 4)`` instances there, in its box units.
        """
        marks = (torch.arange(count) + 0.5) / count * self.weights.sum()
        photos = torch.searchsorted(self.weights.cumsum(0), marks).clamp(max=len(self.weights) - 1)
        sizes, uniform = self.sizes[photos].float(), torch.rand(count, 3, generator=generator)
        sides = (_TILE * sizes.amax(1) * (uniform[:, 2] - 0.5).exp()).clamp(min=_LEAST_TILE).minimum(sizes.amin(1))
        boxes = boxes_around((sizes - sides[:, None]) * uniform[:, :2] + sides[:, None] / 2, sides / extent)
        padded = pad_sequence([torch.cat([each, torch.zeros(1, 4)]) for each in self.boxes], batch_first=True)
        corners = transform(invert(box_to_image(boxes)), padded[photos].view(count, -1, 2))
        return photos, boxes, corners.reshape(count, -1, 4)


class TileSampler(SceneSampler):
    """It takes most backgrounds from tiles of other photos. Their scenes' rows count down from -1."""

    def __init__(
        self, others: Backgrounds, examples: Examples, rows: Tensor, photometric: Photometric, run: Run, room: float
    ) -> None:
        super().__init__(examples, rows, photometric, run, room)
        count, room = min(_TILES, 4 * len(others.images)), min(CACHE_SHARE * run.memory, room)
        photos, boxes, self._in_tiles = others.tiles(SOURCE.extent, count, run.generator())
        images, boxes = to_tensors(others.images[row] for row in photos.tolist()), upload(boxes, run.device)
        self._tiles = ImageCache(SOURCE, images, boxes, torch.arange(count), 1, room, run.observer)

    def holds_nothing(self, scenes: Scenes, index: Tensor, poses: Tensor) -> Tensor:
        safe, frames = super().holds_nothing(scenes, index, poses), compose(scenes.frames[index], poses)
        tiles = -1 - scenes.rows[index]
        safe[tiles >= 0] = overlaps_with(self._in_tiles[tiles[tiles >= 0]], frames[tiles >= 0]) < MOST_OVERLAP / 2
        return safe

    def _without_instances(
        self, count: int, photometric: Photometric, generator: torch.Generator
    ) -> tuple[Tensor, ...]:
        tiles = self._of_tiles(int(_FROM_TILES * count), photometric, generator)
        own = super()._without_instances(count - len(tiles[0]), photometric, generator)
        return tuple(map(torch.cat, zip(tiles, own, strict=True)))

    def _of_tiles(self, count: int, photometric: Photometric, generator: torch.Generator) -> tuple[Tensor, ...]:
        """Most are about upright, as the things that are taken for instances usually are."""
        tiles = torch.randint(len(self._in_tiles), [count], generator=generator)
        uniform = torch.rand(count, 5, generator=generator)
        zoom, angle = 1.1 * ZOOMS[0] * (1 / ZOOMS[0]) ** uniform[:, 0], math.pi * (2 * uniform[:, 1] - 1) ** 3
        shift = (2 * uniform[:, 2:4] - 1) * ((1.1 - zoom) * SOURCE.extent / 2)[:, None]
        frames = affine(zoom * angle.cos(), shift, zoom * angle.sin())
        frames[uniform[:, 4] < 0.5, :, 0] *= -1
        shapes = self._examples.mean.expand(count, -1, -1)
        pictures = self._rendered(self._tiles, tiles, frames, shapes, photometric, generator)
        return pictures, -1 - tiles, frames
