"""Draw pressed leaves to practise labelling on, each with seven landmarks and a scale bar of 10 mm.

python docs/tutorials/draw_leaves.py FOLDER [--count 200] [--truth FILE.csv]
"""

import argparse
import csv
from itertools import pairwise
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

NAMES = "base", "lower left tip", "upper left tip", "apex", "upper right tip", "lower right tip", "stalk end"
WIDTH, HEIGHT = 960, 720
SCALE_BAR = (60, 670), (180, 670)

_OVERSAMPLING = 2


def draw_leaf(seed: int) -> tuple[Image.Image, np.ndarray]:
    """The picture, and its (7, 2) landmarks. Positions are complex numbers until the end."""
    random = np.random.default_rng(seed)
    angles = np.radians(random.normal([-172, -133, -90, -47, -8], 4.5))
    tips = np.array([0.66, 0.92, 1.08, 0.92, 0.66]) * random.normal(1, 0.07, 5) * np.exp(1j * angles)
    stalk = random.uniform(0.35, 0.55) * np.exp(1j * np.radians(random.normal(90, 12)))
    sinuses = (tips[:-1] + tips[1:]) * random.uniform(0.24, 0.33, 4)
    corners = [0.03j, *np.column_stack([tips[:-1], sinuses]).ravel(), tips[-1], 0.03j]
    blade = np.concatenate(
        [_arc(start, end, random.uniform(0.08, 0.16), teeth=0.008) for start, end in pairwise(corners)]
    )

    pose = random.uniform(270, 350) * np.exp(1j * np.radians(random.normal(0, 11)))
    origin = complex(random.normal(WIDTH / 2, 35), random.normal(HEIGHT * 0.62, 14))

    def on_sheet(positions: np.ndarray) -> list[tuple[float, float]]:
        return [
            (each.real, each.imag) for each in (origin + pose * positions + 0.5 + 0.5j) * _OVERSAMPLING - 0.5 - 0.5j
        ]

    colour = np.array([70, 115, 50]) + random.uniform(-0.2, 1) * np.array([105, 15, 0])
    sheet = Image.new("RGB", (WIDTH * _OVERSAMPLING, HEIGHT * _OVERSAMPLING), (232, 226, 208))
    pen, vein = ImageDraw.Draw(sheet), tuple(int(value) for value in colour * 0.6 + 85)
    pen.polygon(on_sheet(blade), tuple(int(value) for value in colour))
    for tip in tips:
        rib = _arc(0, 0.97 * tip, random.normal(0, 0.03))
        pen.line(on_sheet(rib), vein, 6, "curve")
        for start in rib[12:34:5]:
            for side in 1, -1:
                twig = (tip - start) * 0.27 * np.exp(side * 0.65j)
                pen.line(on_sheet(_arc(start, start + twig, 0.08 * side)), vein, 3)
    pen.line(on_sheet(_arc(0, stalk, random.normal(0, 0.12))), (110, 80, 45), 11, "curve")
    for _ in range(random.poisson(3)):  # bites and stains
        (centre,) = on_sheet(np.array([random.choice(blade) * random.uniform(0.4, 0.9)]))
        pen.circle(centre, random.uniform(8, 30), (232, 226, 208) if random.random() < 0.5 else (105, 75, 40))

    picture = sheet.reduce(_OVERSAMPLING)
    ImageDraw.Draw(picture).line(SCALE_BAR, "black", 5)
    ImageDraw.Draw(picture).text((120, 650), "10 mm", "black", anchor="mm", font_size=20)
    points = origin + pose * np.array([0, *tips, stalk])
    return _photographed(picture, random), np.column_stack([points.real, points.imag])


def _arc(start: complex, end: complex, bulge: float, teeth: float = 0) -> np.ndarray:
    along = np.linspace(0, 1, 41)
    aside = (bulge + teeth / abs(end - start) * (np.arange(41) % 4)) * np.sin(np.pi * along)
    return start + (end - start) * (along - 1j * aside)


def _photographed(picture: Image.Image, random: np.random.Generator) -> Image.Image:
    """With uneven light, blur and noise."""
    light = Image.fromarray(random.uniform(0.85, 1.05, (4, 5)).astype(np.float32)).resize(picture.size)
    pixels = np.asarray(picture.filter(ImageFilter.GaussianBlur(random.uniform(0.4, 1.2))), np.float32)
    pixels = pixels * np.asarray(light)[..., None] + 2 * random.standard_normal((HEIGHT, WIDTH, 1), np.float32)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--truth", type=Path, help="also write where the landmarks truly are")
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    rows = [["image", *(f"{name}_{axis}" for name in NAMES for axis in "xy")]]
    for number in range(1, options.count + 1):
        picture, points = draw_leaf(number)
        picture.save(path := options.folder / f"leaf{number:03}.jpg", quality=90)
        rows.append([path.resolve(), *points.round(2).ravel()])
    if options.truth:
        with options.truth.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)


if __name__ == "__main__":
    main()
