"""Errors on wings, radiographs, trilobites and a mouse: from few labels, and with the specimens lying any way.

LMK_DATA=… python benchmarks/specimens.py CASE… [--model deep] [--validation] [KEY=VALUE …]
"""

import argparse
import math
import os
import time
from pathlib import Path

import torch
from torch.nn import functional

import lmk
from lmk.geometry import affine, compose, invert, transform
from lmk.io.images import image_size, to_tensors

CASES = "wings", "wings-5", "wings-turned", "wings-lined-up", "radiographs", "radiographs-10", "trilobites", "mouse"


def turned(data, seed, fill="border", zoom=1.0, side=960):
    """Each specimen at a random roll and place on a square canvas, and every other one mirrored."""
    generator, images, points = torch.Generator().manual_seed(seed), [], []
    for row, image in enumerate(to_tensors(data.images)):
        roll, x, y, size = (torch.rand(4, 1, generator=generator) * 2 - 1).unbind()
        scale, sides = zoom**size, torch.tensor([[image.shape[2], image.shape[1]]])
        canvas = round(side * max(float(scale), 1))
        pose = affine(
            scale * (roll * math.pi).cos(), canvas / 2 + 80 * torch.stack([x, y], 1), scale * (roll * math.pi).sin()
        )
        pose[:, :, 0] *= (-1) ** row
        pose = compose(pose, affine(torch.ones(1), -sides / 2))
        steps = torch.arange(canvas, dtype=torch.float32)
        places = transform(invert(pose), torch.cartesian_prod(steps, steps).flip(1)[None])
        grid, grey = ((places + 0.5) / sides * 2 - 1).reshape(1, canvas, canvas, 2), image[None].float()
        level = {"border": 0, "black": 0, "white": 255, "median": grey.median()}[fill]
        padding = "border" if fill == "border" else "zeros"
        drawn = functional.grid_sample(grey - level, grid, "bicubic", padding, False)[0] + level
        images.append(drawn.round().clamp(0, 255).to(torch.uint8))
        points.append(transform(pose, data.points[row, None])[0])
    return lmk.Annotations(images, torch.stack(points), scheme=data.scheme)


def splits(case, root, validation):
    """What to train and to test on. With ``validation``, the test images take no part."""
    if case.startswith("wings"):
        wings = lmk.read_annotations(root / "wings/tps-example.tps")
        train, test = wings[:40], wings[40:]
    elif case == "trilobites":
        train, test = (lmk.read_annotations(root / f"trilobites/{name}.tps") for name in ("train", "test"))
    else:
        folders = ("mouse/train", "mouse/test") if case == "mouse" else ("ceph/train", "ceph/test1")
        train, test = (lmk.read_annotations(root / folder / "landmarks.csv") for folder in folders)
        if case != "mouse":
            train, test = (lmk.Annotations(each.images, each.points, pixel_size=0.3) for each in (train, test))
    if validation:
        train, test = train[: len(train) * 3 // 4], train[len(train) * 3 // 4 :]
    count = case.rpartition("-")[2]
    return train[: int(count)] if count.isdigit() else train, test


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--model", default="linear")
    parser.add_argument("--validation", action="store_true", help="test on the last quarter of the training images")
    parser.add_argument("--save", type=Path, help="a folder for the models")
    parser.add_argument("--others", nargs="+", type=Path, help="pictures in which nothing should be found")
    options, overrides = parser.parse_known_args()
    for case in options.cases:
        train, test = splits(case, Path(os.environ["LMK_DATA"]), options.validation)
        train = turned(train, 1) if case == "wings-turned" else train
        wall, cpu = time.perf_counter(), time.process_time()
        model = lmk.train(train, options.model, overrides=overrides)
        promised = model.origin["validation"]
        print(
            f"{case}, {options.model}: trained in {time.perf_counter() - wall:.0f} s ({time.process_time() - cpu:.0f} s"
            f" of CPU); it expects {promised['mean_error']} {promised['unit']}, within {promised['interval']}"
        )
        if "selection" in model.origin:
            print(" ", model.origin["selection"]["reason"])
        if options.save:
            model.save(options.save / f"{case}-{options.model}.safetensors")
        tests, rotation = {"as they are": test}, "any" if case == "wings-lined-up" else "upright"
        if case in ("wings-turned", "wings-lined-up"):
            tests = {f"turned, {fill} around": turned(test, 2, fill) for fill in ("border", "median", "black")}
            tests["turned, half to twice the size"] = turned(test, 2, zoom=2)
        for name, data in tests.items():
            cpu, result = time.process_time(), lmk.evaluate(model, data, rotation=rotation)
            print(
                f"  {name}: mean {result.mean_error:.3f}, median {result.median_error:.3f}, worst "
                f"{result.image_errors.max():.2f} {result.normaliser}, {result.missed} missed; "
                f"{1e3 * (time.process_time() - cpu) / len(data):.0f} ms of CPU an image",
                flush=True,
            )
        if options.others:
            fooled = sum(len(each.points) > 0 for each in model.predict(options.others))
            print(f"  it finds something in {fooled} of {len(options.others)} other pictures")
        if case == "trilobites":  # whose photos differ much in size
            found = torch.cat([each.points for each in model.predict(test.images, threshold=0, max_count=1)])
            sides = torch.tensor([max(image_size(image)) for image in test.images])
            shares = (found - test.points).norm(dim=2) / sides[:, None]
            print(f"  of the image's longer side: mean {shares.mean():.2%}, median {shares.median():.2%}")


if __name__ == "__main__":
    main()
