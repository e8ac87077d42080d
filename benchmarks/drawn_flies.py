"""Two drawn flies in a frame of the size that courtship is filmed at."""

import numpy as np
from PIL import Image, ImageDraw

from lmk.annotations.annotations import Annotations

SIDE = 1024
# As complex pixels from the thorax: it, the head and the abdomen; and on one side, an eye, a wing and three legs.
_SPINE, _HALF = [0, 35, -35], np.array([33 + 12j, -48 + 14j, 42 + 26j, 4 + 40j, -30 + 36j])
_LIMBS = np.array([0, 0, 0, *[0, 1, 1, 1, 1] * 2])


def fly_frames(count: int, seed: int) -> Annotations:
    """Each frame has two instances, of 13 points."""
    rng, images, points = np.random.default_rng(seed), [], []
    for _ in range(count):
        pen = ImageDraw.Draw(picture := Image.new("L", (SIDE, SIDE), 20))
        first = complex(*rng.uniform(300, SIDE - 300, 2))
        for thorax in first, first + rng.uniform(100, 200) * np.exp(2j * np.pi * rng.random()):
            shape = np.r_[_SPINE, _HALF, _HALF.conj()] + _LIMBS * (rng.normal(0, 4, (13, 2)) @ [1, 1j])
            fly = thorax + shape * np.exp(2j * np.pi * rng.random())
            for number in *range(3, 13), 2, 1:
                width, grey = (3, 150) if number > 2 else (26 - 8 * (number == 1), 260 - 50 * number)
                pen.line([thorax.real, thorax.imag, fly[number].real, fly[number].imag], grey, width)
            points.append(np.stack([fly.real, fly.imag], 1))
        images += [np.asarray(picture)] * 2
    every = np.array(points, np.float32)
    return Annotations(images, every, np.hstack([every.min(1), every.max(1)]))
