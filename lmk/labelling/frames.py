"""Taking frames from a video, or from a stack of images, as files that can be labelled."""

import io
import itertools
import json
import math
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from PIL import Image

from lmk.annotations.store.cells import instances_of
from lmk.annotations.store.database import FRAMES
from lmk.errors import LmkError, require
from lmk.io.files import write_atomically
from lmk.io.video import count_frames, is_video, read_frames
from lmk.labelling.project import LabelProject
from lmk_runtime.images import ImageFile, pixel_spacing, to_array

MOST_FRAMES = 5000

_ROUNDING = 1e-4  # of deep pixels, from 0 to 1, in a file of 16 bits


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
        project = self._project
        try:
            source = project.store.locate(name, project.folder)
            taken = _TakenFrames(project, name, pixel_spacing(source))
            for number, is_wanted, pixels in _frames(source, count, taken.numbers()):
                if taken.is_new(number, pixels) and is_wanted:
                    taken.add(number, pixels)
                    status["taken"] += 1
                    if status["taken"].bit_count() == 1:  # the first ones can be labelled meanwhile
                        taken.list_them()
            taken.set_aside_the_rest()
            taken.list_them()
        except LmkError as error:
            status["error"] = str(error)
        except OSError as error:
            status["error"] = f"{error.filename}: cannot move it ({error.strerror}); close it in other programs"
        finally:
            status["running"] = False
            self._busy.release()


class _TakenFrames:
    """The folder of one video's frames. If the video was replaced, the earlier one's frames make way."""

    def __init__(self, project: LabelProject, video: str, spacing: float) -> None:
        self._project, self._spacing, self._added = project, spacing, list[str]()
        # With the video's name in it, since a TPS file's IDs and YOLO's copies keep only the file's name.
        self._start = f"{FRAMES}{video}/{Path(video).stem}_frame"
        with project.store.transaction() as tables:
            ends = {name.removeprefix(self._start): (name, image) for name, image in tables.present().items()}
        self._unchecked = {int(end[:-4]): each for end, each in ends.items() if re.fullmatch(r"[0-9]+\.(png|tif)", end)}
        self._aside = next(
            folder
            for number in itertools.count(1)
            if not (folder := self._path(f"{FRAMES}{video} (earlier {number})")).exists()
        )

    def numbers(self) -> set[int]:
        return set(self._unchecked)

    def is_new(self, number: int, pixels: np.ndarray) -> bool:
        if not (earlier := self._unchecked.pop(number, None)):
            return True
        with suppress(LmkError):
            stored = to_array(self._path(earlier[0]))
            if stored.shape == pixels.shape and np.allclose(stored, pixels, atol=_ROUNDING):
                return False
        self._set_aside(*earlier)
        return True

    def add(self, number: int, pixels: np.ndarray) -> None:
        suffix, content = _encoded(pixels)
        self._added.append(f"{self._start}{number:06}{suffix}")
        write_atomically(self._path(self._added[-1]), content)

    def set_aside_the_rest(self) -> None:
        """Those that lie beyond the video's end."""
        for name, image in self._unchecked.values():
            self._set_aside(name, image)

    def list_them(self) -> None:
        self._project.rescan()
        with self._project.store.transaction(writes=True) as tables:
            present = tables.present()
            for image in (present[name] for name in self._added if name in present and not math.isnan(self._spacing)):
                tables.set_cells(image, {"scale": self._spacing} | json.loads(tables.image(image)["cells"]))
        self._added.clear()

    def _set_aside(self, name: str, image: int) -> None:
        """A frame with points is still a labelled picture, and its labels follow it. Any other is of no more use."""
        path = self._path(name)
        with self._project.store.transaction(writes=True) as tables:
            tables.update(image, replaced=1)
            if instances_of(json.loads(tables.image(image)["cells"])):
                self._aside.mkdir(exist_ok=True)
                path.rename(self._aside / f"earlier_{path.name}")
            else:
                path.unlink(missing_ok=True)

    def _path(self, name: str) -> Path:
        return self._project.store.locate(name, self._project.folder)


def spread(count: int, total: int) -> list[int]:
    """The middle frames of ``count`` equal stretches.

    >>> spread(3, 30), spread(5, 2)
    ([5, 15, 25], [0, 1])
    """
    return sorted({(2 * at + 1) * total // (2 * count) for at in range(count)})


def _frames(path: Path, count: int, earlier: set[int]) -> Iterator[tuple[int, bool, np.ndarray]]:
    """Each one's number, whether it is among the ``count``, and its pixels. The ``earlier`` ones come too.

    They are numbered as ``lmk predict`` numbers them, which seeking could not promise.
    """
    if is_video(path):
        wanted = set(spread(count, count_frames(path)))
        for number, frame in enumerate(read_frames(path)):
            if number in wanted or number in earlier:
                yield number, number in wanted, frame.pixels
    else:
        with ImageFile(path) as file:
            wanted = set(spread(count, file.frames))
            for number in sorted(wanted | earlier.intersection(range(file.frames))):
                yield number, number in wanted, file.read(number)


def _encoded(pixels: np.ndarray) -> tuple[str, bytes]:
    """Without loss. Pillow writes no deep colour."""
    buffer, plain = io.BytesIO(), pixels[..., 0] if pixels.shape[2] == 1 else pixels
    if pixels.dtype == np.uint8:
        Image.fromarray(plain).save(buffer, "PNG", compress_level=1)
        return ".png", buffer.getvalue()
    tifffile.imwrite(buffer, (plain * 65535).round().astype(np.uint16), photometric="rgb" if plain.ndim == 3 else None)
    return ".tif", buffer.getvalue()
