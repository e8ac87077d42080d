"""Pictures of nothing in particular, from which a model learns what its object is not."""

import numpy as np
import torch
from PIL import Image, ImageDraw, ImageFilter
from torch import Tensor

_LEAVES = 3, 600  # in a picture, evenly spread in their logarithm


def clutter(count: int, side: int, generator: torch.Generator) -> Tensor:
    """``(count, side, side)`` uint8, from nearly blank to crowded.

    They are dead leaves (Lee, Mumford and Huang 2001): shapes of all sizes that cover each other, as in photos.
    """
    random = np.random.default_rng(int(torch.randint(1 << 31, [], generator=generator)))
    return torch.from_numpy(np.stack([_dead_leaves(side, random) for _ in range(count)]))


def _dead_leaves(side: int, random: np.random.Generator) -> np.ndarray:
    count = int(np.exp(random.uniform(*np.log(_LEAVES))))
    radii = side * (0.01 + 0.5 * np.sort(random.random(count))[::-1] ** 4)
    corners = random.choice([3, 4, 12, 12], count)
    angles = 2 * np.pi * (np.arange(12) + 0.7 * random.random([count, 12])) / corners[:, None]
    outlines = np.cos(angles) + 1j * np.sin(angles) * random.uniform(0.1, 1, [count, 1])
    outlines *= (radii * np.exp(2j * np.pi * random.random(count)))[:, None]
    outlines += side * (random.random([count, 2]) @ [1, 1j])[:, None]

    picture = Image.new("L", (side, side), int(random.integers(256)))
    pen = ImageDraw.Draw(picture)
    for outline, used, grey in zip(outlines, corners, random.integers(256, size=count).tolist(), strict=True):
        pen.polygon(outline[:used].view(float).tolist(), grey)
    blurred = np.asarray(picture.filter(ImageFilter.GaussianBlur(random.uniform(0.5, 2))))
    grain = random.random()
    noise = (5 * grain + 70 * grain**16) * random.standard_normal(blurred.shape, np.float32)  # seldom a snowstorm
    return (blurred + noise).clip(0, 255).astype(np.uint8)
