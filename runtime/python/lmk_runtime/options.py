"""The options of ``predict`` and of a tracker, with their limits."""

import math
from dataclasses import dataclass
from numbers import Integral, Real

from lmk_runtime.errors import LmkError, require

THRESHOLD = 0.5
LEAST_SIZE = 12  # pixels
ROTATIONS = "upright", "any"  # in the order of lmk_rotation


@dataclass(frozen=True)
class Search:
    """The options that apply without boxes."""

    min_size: float | None
    threshold: float
    max_count: int | None
    locator: str | None
    rotation: str = "upright"

    def __post_init__(self) -> None:
        size, count = self.min_size, self.max_count
        sized = size is None or (isinstance(size, Real) and LEAST_SIZE <= float(size) < math.inf)
        require(sized, f"min_size={size!r}: give {LEAST_SIZE} pixels or more")
        shared = isinstance(self.threshold, Real) and 0 <= float(self.threshold) <= 1
        require(shared, f"threshold={self.threshold!r}: give a number from 0 to 1")
        counted = count is None or (isinstance(count, Integral) and int(count) >= 1)
        require(counted, f"max_count={count!r}: give a whole number from 1 up")
        named = self.locator is None or isinstance(self.locator, str)
        require(named, f"locator={self.locator!r}: give a name such as 'yunet', or none for the model's own")
        is_any_rotation(self.rotation)


def is_any_rotation(rotation: str) -> bool:
    if not (isinstance(rotation, str) and rotation in ROTATIONS):
        raise LmkError(f"{rotation=}: give 'upright' or 'any'")
    return rotation == "any"


def check_tracking(smoothing: float, search_every: int) -> None:
    require(isinstance(smoothing, Real) and 0 <= smoothing <= 100, f"{smoothing=}: give from 0 to 100")
    require(isinstance(search_every, Integral) and search_every >= 1, f"{search_every=}: give 1 or more")


def check_time(time: float | None, last: float | None) -> None:
    """Of a frame, after that of the ``last`` one."""
    if time is not None:
        require(isinstance(time, Real) and math.isfinite(time), f"{time=}: give seconds")
        forward = last is None or time >= last
        require(forward, f"{time=} is before the last frame's, {last}; call reset() after a jump back")
