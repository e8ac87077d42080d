"""What the steps of a recipe hand on, and the folder that keeps it, so that a stopped build goes on where it was."""

import io
import time
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from lmk.io.files import write_atomically


@dataclass(frozen=True)
class Faces:
    images: list[str]
    points: Tensor  # (N, 68, 2)
    known: Tensor  # (N, 68): false for a point that lay outside its photo
    weights: Tensor  # (N,): how often each is drawn

    @classmethod
    def of(cls, images: Sequence[Any], points: Tensor, known: Tensor | None = None) -> "Faces":
        known = torch.ones(points.shape[:2], dtype=torch.bool) if known is None else known
        return cls(list(map(str, images)), points.float(), known, torch.ones(len(points)))

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: Tensor) -> "Faces":
        rows = torch.arange(len(self))[rows]
        images = [self.images[row] for row in rows.tolist()]
        return Faces(images, self.points[rows], self.known[rows], self.weights[rows])

    def __add__(self, other: "Faces") -> "Faces":
        pairs = (self.points, other.points), (self.known, other.known), (self.weights, other.weights)
        return Faces(self.images + other.images, *map(torch.cat, pairs))

    def all_known(self) -> "Faces":
        return Faces(self.images, self.points, torch.ones_like(self.known), self.weights)

    def share(self, total: float, weights: Tensor | None = None) -> "Faces":
        """With weights that sum to this."""
        weights = self.weights if weights is None else weights
        return Faces(self.images, self.points, self.known, weights * total / weights.sum())


@dataclass(frozen=True)
class Work:
    folder: Path

    def kept(self, name: str, make: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        file = self.folder / f"{name}.pt"
        if not file.is_file():
            began, content = time.process_time(), io.BytesIO()
            torch.save(make(), content)
            write_atomically(file, content.getvalue())
            print(f"{name}: {time.process_time() - began:.0f} s of CPU time", flush=True)
        return torch.load(file)

    def faces(self, name: str, make: Callable[[], Faces]) -> Faces:
        return Faces(**self.kept(name, lambda: vars(make())))

    def subfolder(self, name: str) -> Path:
        (self.folder / name).mkdir(parents=True, exist_ok=True)
        return self.folder / name


def generator_for(name: str) -> torch.Generator:
    """Each step has its own, so that none depends on which others were kept."""
    return torch.Generator().manual_seed(zlib.crc32(name.encode()))


def is_held_out(name: str, one_in: int) -> bool:
    return zlib.crc32(name.encode()) % one_in == 0
