"""Pictures with points drawn on them say so in a comment, so that lmk never takes one for an input."""

import io
import os
from pathlib import Path

from PIL import Image

from lmk.io.files import write_atomically

MARK = "Landmarks drawn by lmk"
_NEAR = 256  # bytes from a picture's start, or from a video's end


def save_drawing(picture: Image.Image, path: Path) -> None:
    """As PNG if the suffix says so, and else as JPEG."""
    content = io.BytesIO()  # given a file, Pillow would not notice that a full disk took only part of a JPEG
    if path.suffix.lower() == ".png":
        from PIL.PngImagePlugin import PngInfo

        text = PngInfo()
        text.add_text("Comment", MARK)
        picture.save(content, "PNG", compress_level=3, pnginfo=text)
    else:
        picture.save(content, "JPEG", quality=92, comment=MARK)
    write_atomically(path, content.getvalue())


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
