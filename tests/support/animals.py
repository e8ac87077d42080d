"""Drawn animals in an arena: a body, a bright head, and two legs that swing. The female has a spot."""

import math

import numpy as np
from PIL import Image, ImageDraw

import lmk
from lmk.annotations.formats.records import Details

SCHEME = lmk.Scheme(["head", "tail", "legL", "legR"], mirror_pairs=[(2, 3)])
NAMES = "female", "male"
QUICK_CENTRES = ["model.centres={widths:[16,16,32],steps:800,batch_size:12,augmentation:{overlaid:0.6,clutter:0}}"]
QUICK_UNET = [*QUICK_CENTRES, "model={widths:[16,24,32],steps:700,resolution:100,folds:4,splicing:0.2}"]


def arena(poses, swings, size=(112, 144)):
    """An image, and the ``(n, 4, 2)`` points of the animals at these x, y and headings. A NaN swing hides a leg."""
    picture, points = Image.new("L", (4 * size[1], 4 * size[0]), 30), []
    pen = ImageDraw.Draw(picture)
    for number, ((x, y, heading), swing) in enumerate(zip(poses, swings, strict=True)):
        local = np.array([14, -14, swing[0] - 9j, swing[1] + 9j, 0, -6])
        head, tail, *legs, centre, spot = (complex(x, y) + local * np.exp(1j * heading) + 0.5 + 0.5j) * 4
        for start, end, width, grey in [(tail, head, 28, 140), *((centre, leg, 8, 180) for leg in legs)]:
            if np.isfinite(end):
                pen.line([start.real, start.imag, end.real, end.imag], grey, width)
        for place, radius, grey in [(head, 16, 250), (spot, 11, 0)][: 2 - number % 2]:
            pen.circle((place.real, place.imag), radius, grey)
        points.append([[each.real / 4 - 0.5, each.imag / 4 - 0.5] for each in (head, tail, *legs)])
    return np.asarray(picture.reduce(4)), np.array(points, np.float32).reshape(-1, 4, 2)


def animals(count, seed, each=2):
    """So many images. Every fourth animal lacks its left leg."""
    generator, images, points = np.random.default_rng(seed), [], []
    for _ in range(count):
        poses = [
            (generator.uniform(22, 50) + 72 * n, generator.uniform(22, 90), generator.uniform(0, math.tau))
            for n in range(each)
        ]
        swings = generator.uniform(-6, 6, (each, 2))
        swings[generator.random(each) < 0.25, 0] = np.nan
        image, own = arena(poses, swings)
        images += [image] * each
        points += list(own)
    points = np.array(points)
    centres = points[:, :2].mean(1)
    data = lmk.Annotations(images, points, np.hstack([centres - 14, centres + 14]) if each > 1 else None, scheme=SCHEME)
    data.details = [Details(individual=name) for name in NAMES[:each]] * count
    return data


def courtship(frames=40):
    """Two pass each other, touching. Then both vanish for longer than a tracker waits, and come back swapped."""
    scenes = []
    for frame in range(frames):
        poses = [(32 + 2 * frame, 50, 0), (112 - 2 * frame, 65, math.pi)]
        scenes.append(arena(poses, [(math.sin(frame), 2)] * 2))
    return [*scenes, *[arena([], [])] * 20, *scenes[:8]]
