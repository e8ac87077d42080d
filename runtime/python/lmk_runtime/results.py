"""What the calls give back: NumPy arrays in lmk-runtime, and tensors on the CPU in lmk."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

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
    depths: Array | None = field(default=None, kw_only=True)  # (n, K) in pixels, away from the camera; or None if 2-D

    def each(self, change: Callable[[Array], Any]) -> Any:
        """A result of the same class, with each field changed. A field that is None stays so."""
        changed = object.__new__(type(self))  # a frozen dataclass's __init__ is slow, and this runs for every image
        vars(changed).update({name: None if own is None else change(own) for name, own in vars(self).items()})
        return changed

    def rows(self, index: Any) -> Any:
        """The instances that a slice, a mask or a list of numbers picks."""
        return self.each(lambda own: own[index])  # type: ignore[index]

    @staticmethod
    def joined(parts: Sequence["Prediction[Array]"], join: Callable[[list[Array]], Array]) -> Any:
        """One result of several, by ``np.concatenate`` or the like. It has the fields that all of them have."""
        fields = {name: [getattr(part, name) for part in parts] for name in vars(parts[0])}
        joined: Any = {name: None if any(x is None for x in each) else join(each) for name, each in fields.items()}
        return type(parts[0])(**joined)


@dataclass(frozen=True, eq=False)
class Tracked(Prediction[Array]):
    ids: Array  # (n,) int64, counted from 0 and never reused


class Aligned(NamedTuple, Generic[Array]):
    crops: Array  # (n, C, size, size): uint8 if the image is, else float32 from 0 to 1
    transforms: Array  # (n, 2, 3), from the image to each crop, as OpenCV's warpAffine takes them
    points: Array  # (n, K, 2), in the crops
