"""Rendering augmented samples, for every trainer: a geometric transform of a cached crop, then a photometric one."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lmk.augment.image_cache import ImageCache
from lmk.augment.photometric import Photometric, PhotometricChanges
from lmk.augment.transfers import upload
from lmk.augment.warps import warp
from lmk.features.constants import LATTICE
from lmk.features.framing import Crop
from lmk.geometry import transform


@dataclass(frozen=True)
class Renderer:
    """A sample shows what the ``crop`` does, with grey values from 0 to 1."""

    cache: ImageCache
    crop: Crop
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
        return PhotometricChanges.draw(
            points, self.crop.size, self.crop.size / self.crop.extent, self.photometric, generator
        )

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
                is instead ``(n, 256, 2)``: where the crop's ``lattice`` falls, in those units.
        """
        (crops, index), source = self.cache.take(rows), self.cache.crop
        places = transform(geometry, self.crop.lattice()[None]) if geometry.shape[1:] == (2, 3) else geometry
        lattice = source.to_pixels(places).mT.reshape(len(rows), 2, LATTICE, LATTICE)
        return warp(crops, index, upload(lattice, crops.device), self.crop.size)
