"""Pictures with points drawn on them say so in a comment, so that lmk never takes one for an input."""

import os
from pathlib import Path

from PIL import Image

from lmk.io.files import write_picture

MARK = "Landmarks drawn by lmk"
_NEAR = 256  # bytes from a picture's start, or from a video's end


def save_drawing(picture: Image.Image, path: Path) -> None:
    from PIL.PngImagePlugin import PngInfo  # most jobs draw nothing

    text = PngInfo()
    text.add_text("Comment", MARK)
    write_picture(path, picture, quality=92, comment=MARK, compress_level=3, pnginfo=text)


def is_drawing(path: Path) -> bool:
    if not os.path.isfile(path):  # a named pipe would never answer
        return False
    try:
        with path.open("rb", buffering=0) as file:
            if path.suffix.lower() == ".mp4":
                file.seek(-_NEAR, os.SEEK_END)
            return MARK.encode() in file.read(_NEAR)
    except OSError:
        return False
