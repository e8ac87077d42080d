"""Taking frames from a video, or from a stack of images, as files that can be labelled."""

import io
import math
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from lmk.annotations.store.database import FRAMES
from lmk.errors import LmkError, require
from lmk.io.files import write_atomically
from lmk.io.video import is_video, read_frames
from lmk.labelling.project import LabelProject
from lmk_runtime.images import ImageFile, pixel_spacing

MOST_FRAMES = 5000


class FrameTaker:
    """One file at a time, in a thread, since decoding a long video takes minutes."""

    def __init__(self, project: LabelProject) -> None:
        self._project, self._busy = project, threading.Lock()
        self.status: dict[str, Any] | None = None

    def start(self, name: Any, count: Any) -> threading.Thread:
        contents = self._project.rescan()
        require(name in contents.videos or name in contents.images, f"{name}: no such video in the folder")
        require(type(count) is int and 1 <= count <= MOST_FRAMES, f"take from 1 to {MOST_FRAMES:,} frames")
        require(self._busy.acquire(blocking=False), "frames are still being taken; wait until that has ended")
        self.status = {"name": name, "taken": 0, "running": True, "error": None}
        thread = threading.Thread(target=self._take, args=(name, count, self.status), daemon=True)
        thread.start()
        return thread

    def _take(self, name: str, count: int, status: dict[str, Any]) -> None:
        store, folder = self._project.store, self._project.folder
        try:
            source = store.locate(name, folder)
            spacing = pixel_spacing(source)
            for number, pixels in (_video_frames if is_video(source) else _stack_frames)(source, count):
                suffix, content = _encoded(pixels)
                # With the video's name in it, since a TPS file's IDs and YOLO's copies keep only the file's name.
                frame = f"{FRAMES}{name}/{source.stem}_frame{number:06}{suffix}"
                if not (path := store.locate(frame, folder)).exists():
                    write_atomically(path, content)
                    if not math.isnan(spacing):
                        with store.transaction(writes=True) as tables:
                            tables.set_cells(tables.add_image(frame), {"scale": spacing})
                    status["taken"] += 1
                    if status["taken"].bit_count() == 1:  # the first ones can be labelled meanwhile
                        self._project.rescan()
            self._project.rescan()
        except LmkError as error:
            status["error"] = str(error)
        finally:
            status["running"] = False
            self._busy.release()


def spread(count: int, total: int) -> list[int]:
    """The middle frames of ``count`` equal stretches.

    >>> spread(3, 30), spread(5, 2)
    ([5, 15, 25], [0, 1])
    """
    return sorted({(2 * at + 1) * total // (2 * count) for at in range(count)})


def _video_frames(path: Path, count: int) -> Iterator[tuple[int, np.ndarray]]:
    """Numbered as ``lmk predict`` numbers them, which seeking could not promise."""
    wanted: set[int] = set()
    for number, frame in enumerate(read_frames(path)):
        if number == 0:
            wanted = set(spread(count, frame.total or sum(1 for _ in read_frames(path))))
        if number in wanted:
            yield number, frame.pixels


def _stack_frames(path: Path, count: int) -> Iterator[tuple[int, np.ndarray]]:
    with ImageFile(path) as file:
        for number in spread(count, file.frames):
            yield number, file.read(number)


def _encoded(pixels: np.ndarray) -> tuple[str, bytes]:
    """Without loss. Pillow writes no deep colour."""
    buffer, plain = io.BytesIO(), pixels[..., 0] if pixels.shape[2] == 1 else pixels
    if pixels.dtype == np.uint8:
        Image.fromarray(plain).save(buffer, "PNG", compress_level=1)
        return ".png", buffer.getvalue()
    tifffile.imwrite(buffer, (plain * 65535).round().astype(np.uint16), photometric="rgb" if plain.ndim == 3 else None)
    return ".tif", buffer.getvalue()
