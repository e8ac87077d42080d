"""How fast a bundled model predicts, from images that are already on its device."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import torch

from lmk.pipeline.landmarker import load
from lmk.workflows.benchmark.machine import measured
from lmk.workflows.benchmark.portrait import face_images, video_frame

BATCH_SIZES = 1, 4, 16, 64, 256, 1024, 4096
FRAME_BATCH_SIZES = 1, 8, 64
_DISTINCT = 64  # images. Each face of a larger batch still reads a copy of its own
_LONGEST_CALL = 8  # seconds. A batch that would take longer is left out


def time_model(name: str, device: torch.device) -> Iterator[dict[str, Any]]:
    """The tensor call on 256 × 256 images with one box each, and then ``detect`` on 640 × 480 frames."""
    model, frame = load(name, device), video_frame().to(device)
    images, boxes = (each.to(device) for each in face_images(_DISTINCT))

    def from_boxes(count: int) -> Callable[[], object]:
        rows = torch.arange(count, device=device) % _DISTINCT
        return partial(model, images[rows], boxes[rows])

    def from_frames(count: int) -> Callable[[], object]:
        return partial(model.detect, frame.expand(count, -1, -1, -1).clone(), max_count=1)

    for task, prepare, sizes in ("boxes", from_boxes, BATCH_SIZES), ("frames", from_frames, FRAME_BATCH_SIZES):
        yield from ({"model": name, "from": task} | row for row in _time_batches(prepare, sizes, device))


def _time_batches(
    prepare: Callable[[int], Callable[[], object]], sizes: Sequence[int], device: torch.device
) -> Iterator[dict[str, Any]]:
    rate = torch.inf
    for size in sizes:
        if size / rate > _LONGEST_CALL:
            yield {"batch": size, "skipped": f"a call would take over {_LONGEST_CALL} s"}
            continue
        try:
            cost = measured(prepare(size), device)
        except (torch.OutOfMemoryError, MemoryError):
            yield {"batch": size, "skipped": "out of memory"}
        else:
            rate = size / cost.seconds
            yield {"batch": size, "faces_per_second": rate} | cost._asdict()
