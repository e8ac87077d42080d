"""Rendering augmented samples, for every trainer: a geometric transform of a cached crop, then a photometric one."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from lmk.augment.image_cache import ImageCache
from lmk.augment.photometric import Photometric, PhotometricChanges
from lmk.augment.transfers import upload
from lmk.augment.warps import warp
from lmk.backend import batch_size
from lmk.features.constants import LATTICE, WHITE


@dataclass(frozen=True)
class Renderer:
    """A sample is ``size`` pixels and ``extent`` box sides wide, with grey values from 0 to 1."""

    cache: ImageCache
    extent: float
    size: int
    photometric: Photometric

    def render(self, rows: Tensor, geometry: Tensor, points: Tensor, generator: torch.Generator) -> Tensor:
        """``(n, size, size)``: a sample of each of these instances.

        Args:
            geometry: as for ``resample``.
            points: ``(n, K, 2)``, the landmarks in the samples' pixels, best on the CPU. Occluders are centred on them.
        """
        return self.apply(rows, geometry, self.draw(points, generator))

    def draw(self, points: Tensor, generator: torch.Generator) -> PhotometricChanges:
        """The random half of ``render``, which touches no pixel."""
        return PhotometricChanges.draw(points, self.size, self.size / self.extent, self.photometric, generator)

    def apply(self, rows: Tensor, geometry: Tensor, changes: PhotometricChanges, plain: Tensor | None = None) -> Tensor:
        """Its other half. ``plain`` is ``(n,)``, true for the samples that get no photometric augmentation."""
        samples = self.resample(rows, geometry)
        if plain is None:
            return changes(samples)
        augmented = changes(samples.clone())
        return torch.where(upload(plain, samples.device)[:, None, None], samples, augmented)

    def resample(self, rows: Tensor, geometry: Tensor) -> Tensor:
        """The geometric transform alone.

        Args:
            geometry: ``(n, 2, 3)`` affine maps from each sample's box units to its instance's. For a deformation, it
                is instead ``(n, 256, 2)``: where a 16×16 grid over the sample's pixels falls, in those units.
        """
        (crops, index), source = self.cache.take(rows), self.cache.crop
        if geometry.shape[1:] != (2, 3):
            lattice = source.to_pixels(geometry).mT.reshape(len(rows), 2, LATTICE, LATTICE)
            return warp(crops, index, upload(lattice, crops.device), self.size)
        # affine_grid's coordinates run from -1 to 1 across both pictures.
        scales = torch.tensor([self.extent, self.extent, 2]) / source.extent
        maps, at_once = upload(geometry, crops.device) * upload(scales, crops.device), batch_size(crops.device) // 4
        samples = torch.empty(len(rows), self.size, self.size, dtype=torch.float32, device=crops.device)
        for some in (slice(start, start + at_once) for start in range(0, len(rows), at_once)):  # a grid is large
            sources = crops[index[some], None].float() / WHITE
            grid = functional.affine_grid(maps[some], [len(sources), 1, self.size, self.size], align_corners=False)
            samples[some] = functional.grid_sample(sources, grid, padding_mode="border", align_corners=False)[:, 0]
        return samples
