"""Some frames of a video as image files in the user's cache, for labels that name frames by their numbers."""

import hashlib
import os
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path

import numpy as np
from PIL import Image
from platformdirs import user_cache_path

from lmk.errors import require
from lmk.io.files import write_picture
from lmk.io.video.reading import read_frames


def cached_stills(video: Path, numbers: Sequence[int]) -> list[Path]:
    """Frames are counted as ``lmk predict`` counts them. JPEG loses far less than the video's own compression did."""
    files = _files(video, "", numbers, ".jpg")
    missing = {number: file for number, file in zip(numbers, files, strict=True) if not file.is_file()}
    if missing:
        with closing(read_frames(video)) as frames:
            for number, frame in enumerate(frames):
                if number in missing:
                    _save(frame.pixels, missing.pop(number))
                if not missing:
                    break
    cure = "make sure that it is the video which was labelled"
    require(not missing, f"{video}: frame {min(missing, default=0)} is labelled, but the video ends before it; {cure}")
    return files


def cached_pictures(source: Path, part: str, numbers: Sequence[int], pixels: Callable[[int], np.ndarray]) -> list[Path]:
    """For frames that another library reads, from this part of a file."""
    files = _files(source, part, numbers, ".png")
    for number, file in zip(numbers, files, strict=True):
        if not file.is_file():
            _save(pixels(number), file)
    return files


def _files(source: Path, part: str, numbers: Sequence[int], suffix: str) -> list[Path]:
    status = source.stat()
    key = hashlib.sha256(os.fsencode(f"{source.resolve()} {status.st_size} {status.st_mtime_ns} {part}")).hexdigest()
    folder = user_cache_path("lmk") / "frames" / key[:16] / source.stem
    return [folder / f"img{number:04}{suffix}" for number in numbers]


def _save(pixels: np.ndarray, path: Path) -> None:
    grey = all(np.array_equal(pixels[::4, ::4, 0], pixels[::4, ::4, each]) for each in range(1, pixels.shape[2]))
    picture = Image.fromarray(pixels[..., 0] if grey else pixels)
    write_picture(path, picture, quality=97, subsampling=0, compress_level=1)
