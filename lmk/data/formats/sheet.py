"""What writers take: the instances of one image at a time, so that a file of any length can be streamed."""

from dataclasses import dataclass
from typing import Any

from torch import Tensor


@dataclass(frozen=True)
class Sheet:
    image: str  # its path from the written file's folder
    size: tuple[int, int]  # height and width
    points: Tensor  # (n, K, 2)
    boxes: Tensor  # (n, 4)
    scores: Tensor  # (n,)
    expected_errors: Tensor  # (n, K)
    ids: Tensor | None = None  # (n,), in a video
    frame: int | None = None
    time: float | None = None


def rounded(values: Tensor, digits: int = 3) -> Any:
    """As nested lists, without the digits that only come of widening a float32."""
    return values.double().round(decimals=digits).tolist()
