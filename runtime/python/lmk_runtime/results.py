"""What the calls give back: NumPy arrays in lmk-runtime, and tensors on the CPU in lmk."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

Array = TypeVar("Array")


@dataclass(frozen=True, eq=False)
class Prediction(Generic[Array]):
    """The n instances of one image, in float32."""

    points: Array  # (n, K, 2)
    boxes: Array  # (n, 4) as x0, y0, x1, y1
    scores: Array  # (n,) from 0 to 1: is the object there? NaN where the model has no such estimate
    expected_errors: Array  # (n, K) in pixels; likewise
    visibility: Array  # (n, K) from 0 to 1: can this point be seen? Likewise
    identities: Array  # (n, I): the probability of being each of the model's individuals. Most models have none


@dataclass(frozen=True, eq=False)
class Tracked(Prediction[Array]):
    ids: Array  # (n,) int64, counted from 0 and never reused


class Aligned(NamedTuple, Generic[Array]):
    crops: Array  # (n, C, size, size): uint8 if the image is, else float32 from 0 to 1
    transforms: Array  # (n, 2, 3), from the image to each crop, as OpenCV's warpAffine takes them
    points: Array  # (n, K, 2), in the crops
