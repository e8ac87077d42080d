"""Drawn specimens in any pose."""

import math

import numpy as np
from PIL import Image, ImageDraw

import lmk
from tests.support.samples import QUICK

QUICK_DEEP = [*QUICK, "model.heatmap={resolution:32,views:40,samples:200,width:48,steps:300,batch_size:128,lr:0.01}"]
QUICK_DEEP += ["model.dimensions=16"]
SHAPE = np.array([[-0.5, 0.05], [-0.15, -0.25], [0.5, -0.12], [0.3, 0.27], [-0.05, 0.05]])  # no symmetry
_SHARPER = 3


def draw(poses, rng, size=(112, 112), spot=True, background=200):
    """A picture with a specimen at each (x, y, size, radians, mirrored), and their points. The last is a spot."""
    picture = Image.new("L", (size[0] * _SHARPER, size[1] * _SHARPER), background)
    pen, shapes = ImageDraw.Draw(picture), []
    for x, y, scale, roll, mirrored in poses:
        own = (SHAPE + rng.normal(0, 0.02, SHAPE.shape)) * [1, -1 if mirrored else 1]
        places = own @ [1, 1j] * scale * np.exp(1j * roll) + complex(x, y)
        shapes.append(np.stack([places.real, places.imag], 1))
        *corners, centre = map(tuple, (shapes[-1] + 0.5) * _SHARPER - 0.5)
        pen.polygon(corners, fill=120, outline=30, width=round(scale / 12))
        pen.line([corners[1], corners[3]], fill=60, width=round(scale / 12))
        if spot:
            pen.circle(centre, scale * _SHARPER / 16, fill=250)
        else:
            shapes[-1][-1] = np.nan
    pixels = np.asarray(picture.reduce(_SHARPER)) + rng.normal(0, 2, size[::-1])
    return pixels.clip(0, 255).astype(np.uint8), np.stack(shapes)


def specimens(count, seed, free=False, hidden_every=0):
    rng, images, points = np.random.default_rng(seed), [], []
    for number in range(count):
        x, y = 56 + rng.uniform(-1, 1, 2) * (16 if free else 3)
        pose = x, y, rng.uniform(58, 66), rng.uniform(-1, 1) * (math.pi if free else 0.1), free and number % 2
        image, shapes = draw([pose], rng, spot=not (hidden_every and number % hidden_every == 0))
        images.append(image)
        points.append(shapes[0])
    return lmk.Annotations(images, np.stack(points))
