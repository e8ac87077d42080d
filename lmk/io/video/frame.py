"""A decoded frame. Its pixels are converted only when they are asked for."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any

import numpy as np

# Their first plane is the grey picture, in bytes.
_WITH_LUMA = {f"yuv{range_}{chroma}p" for range_ in ("", "j") for chroma in (410, 411, 420, 422, 440, 444)}
_WITH_LUMA |= {"gray", "nv12", "nv21"}


@dataclass(frozen=True)
class Frame:
    picture: Any  # PyAV's VideoFrame, as a player shows it
    time: float  # seconds since the first frame
    rate: Fraction  # the video's usual frames a second
    total: int  # about how many frames the video has, or 0
    reformatter: Any = field(repr=False)  # slow to set up, so a video's frames share one: convert them in one thread

    @property
    def pixels(self) -> np.ndarray:
        """``(H, W, 3)`` uint8 RGB."""
        return np.ascontiguousarray(self.reformatter.reformat(self.picture, format="rgb24", threads=1).to_ndarray())

    @property
    def grey(self) -> np.ndarray:
        """``(H, W, 1)`` uint8. It is the luma as stored, so black may be 16 and white 235: models ignore contrast."""
        has_luma = self.picture.format.name in _WITH_LUMA
        picture = self.picture if has_luma else self.reformatter.reformat(self.picture, format="gray", threads=1)
        return samples(picture.planes[0])[..., None]


def samples(plane: Any) -> np.ndarray:
    """A view of a plane of bytes."""
    return np.ndarray((plane.height, plane.width), np.uint8, plane, strides=(plane.line_size, 1))
