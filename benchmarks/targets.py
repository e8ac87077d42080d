"""The figures that lmk aims for on an H100, each beside what this GPU gives. It needs no data.

python benchmarks/targets.py [--device cuda:N]
"""

import argparse
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
import torch
from drawn_flies import fly_frames

from lmk.annotations.annotations import Annotations
from lmk.annotations.face_schemes import FACE68
from lmk.backend import resolve_device
from lmk.datasets import synthetic
from lmk.errors import require
from lmk.geometry import fit_similarity, transform
from lmk.pipeline.landmarker import load, parts_of
from lmk.workflows.benchmark.inference import time_model
from lmk.workflows.benchmark.machine import measured, measured_once
from lmk.workflows.benchmark.report import MODELS
from lmk.workflows.train.training import train

Row = dict[str, Any]

FACES, FACE_SETTINGS = 2012, ["experiment=face68"]  # as many as face68 has from 300-W
_ANCHORS, _DRAWN_ANCHORS = [36, 45, 48, 54, 8], [0, 3, 11, 13, 16]  # the eyes' and the mouth's corners, and the chin
FLY_FRAMES, FLY_SETTINGS = 32, list[str]()
_FOUND = 0.9  # of the flies at least, or the time is that of another job


def from_boxes(inference: list[Row]) -> Iterator[Row]:
    """Of the timings that were already taken."""
    timed = [row for row in inference if row["from"] == "boxes" and "seconds" in row]
    for name, goal in ("face68-fast", 1_000_000), ("face68", 300_000):
        if rates := [row["faces_per_second"] for row in timed if row["model"] == name]:
            yield _row(f"{name}, faces a second", max(rates), at_least=goal)
    for row in timed:
        if row["batch"] == 1:
            yield _row(f"{row['model']}, ms for one face", 1e3 * row["seconds"], at_most=0.3)


def face_training(device: torch.device) -> Iterator[Row]:
    """With face68's settings, on generated faces. Their 68 points are its mean shape, laid over each, with noise."""
    drawn, mean = synthetic.generate(FACES, 1), parts_of(load("face68", "cpu")).method.mean
    points = transform(fit_similarity(mean[_ANCHORS], drawn.points[:, _DRAWN_ANCHORS]), mean[None])
    points = points + torch.randn(points.shape, generator=torch.Generator().manual_seed(0)) / 2
    data = Annotations(drawn.images, points, drawn.boxes, scheme=FACE68)
    seconds = measured_once(partial(train, data, "accurate", device=device, overrides=FACE_SETTINGS), device).seconds
    yield _row("face68, seconds to train", seconds, at_most=300)


def two_flies(device: torch.device) -> Iterator[Row]:
    """It trains ``unet`` on drawn flies, and times ``detect`` on other frames that are on the device."""
    model = train(fly_frames(FLY_FRAMES, 1), "unet", device=device, overrides=FLY_SETTINGS)
    frames = torch.from_numpy(np.array(fly_frames(FLY_FRAMES, 2).images[::2]))[:, None].to(device)
    found = float(model.detect(frames, max_count=2).scores.isfinite().float().mean())
    require(found >= _FOUND, f"its model finds only {found:.0%} of the flies")
    seconds = measured(partial(model.detect, frames, max_count=2), device).seconds
    yield _row("two flies, 1024 × 1024 frames a second", len(frames) / seconds, at_least=5000)


def _row(name: str, value: float, at_least: float | None = None, at_most: float = np.inf) -> Row:
    return {"name": name, "measured": value, "target": at_least or at_most, "met": (at_least or 0) <= value <= at_most}


def measure(device: torch.device) -> Iterator[Row]:
    inference = [row for name in MODELS for row in time_model(name, device)]
    return chain(from_boxes(inference), face_training(device), two_flies(device))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    for row in measure(resolve_device(parser.parse_args().device)):
        print(
            f"{row['name']}: {row['measured']:,.2f}; the target of {row['target']:,} is",
            "met" if row["met"] else "missed",
        )
