"""The one real face that every install has: the portrait among matplotlib's samples."""

from functools import cache

import numpy as np
import torch
from matplotlib import cbook
from PIL import Image
from torch import Tensor

_FACE = 166.0, 117.0, 362.0, 313.0  # its box in the portrait
_AROUND = 365  # pixels of the portrait across a cut


def face_images(count: int, side: int = 256) -> tuple[Tensor, Tensor]:
    """``(count, 3, side, side)`` cuts around the face, each a little different, and its ``(count, 4)`` boxes."""
    rng, face, images, boxes = np.random.default_rng(0), np.reshape(_FACE, (2, 2)), [], []
    for _ in range(count):
        width = _AROUND * rng.uniform(0.9, 1.1)
        corner = face.mean(0) - width / 2 + rng.uniform(-20, 20, 2)
        window = *corner, *corner + width
        images.append(_portrait().transform((side, side), Image.Transform.EXTENT, window, Image.Resampling.BILINEAR))
        boxes.append(((face - corner) * (side / width)).ravel())
    return _as_batch(images), torch.tensor(np.array(boxes), dtype=torch.float32)


def video_frame() -> Tensor:
    """``(1, 3, 480, 640)``, with the portrait in its middle."""
    frame = Image.new("RGB", (640, 480), "grey")
    frame.paste(_portrait().resize((410, 480)), (115, 0))
    return _as_batch([frame])


@cache
def _portrait() -> Image.Image:
    with Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)) as portrait:
        return portrait.convert("RGB")


def _as_batch(images: list[Image.Image]) -> Tensor:
    return torch.from_numpy(np.stack([np.asarray(image) for image in images])).permute(0, 3, 1, 2)
