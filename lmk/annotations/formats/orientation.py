"""Between an image file's pixels as they are stored, and as a viewer shows them after its EXIF rotation."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from lmk_runtime.images import ImageFile
from lmk_runtime.images.arrays import ORIENTATIONS


@dataclass(frozen=True)
class Orientation:
    swaps: bool
    reverses: tuple[int, int]
    size: tuple[int, int]  # height and width, as shown

    @classmethod
    def of(cls, image: Path) -> "Orientation":
        with ImageFile(image) as file:
            return cls.of_file(file)

    @classmethod
    def of_file(cls, file: ImageFile) -> "Orientation":
        swaps, across, down = ORIENTATIONS.get(file.orientation(), ORIENTATIONS[1])
        return cls(swaps, (across, down), file.size())

    @property
    def turns(self) -> bool:
        return self.swaps or any(self.reverses)

    def shown(self, points: np.ndarray) -> np.ndarray:
        return self._reversed(points[..., ::-1] if self.swaps else points)

    def stored(self, points: np.ndarray) -> np.ndarray:
        points = self._reversed(points)
        return points[..., ::-1] if self.swaps else points

    @staticmethod
    def boxes(boxes: np.ndarray, move: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return np.sort(move(boxes.reshape(-1, 2, 2)), 1).reshape(boxes.shape)

    def _reversed(self, points: np.ndarray) -> np.ndarray:
        return np.where(self.reverses, np.array(self.size[::-1], np.float32) - 1 - points, points)
