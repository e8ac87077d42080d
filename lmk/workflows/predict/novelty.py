"""Noticing images that are unlike those that a model learned from."""

from typing import Any

import numpy as np

from lmk.annotations.formats.instances import Instances
from lmk.errors import counted
from lmk.morphometry import known_mean, radii

_NAMED = 3


def relative_errors(points: np.ndarray, expected_errors: np.ndarray) -> np.ndarray:
    """``(n,)``: each instance's mean expected error, in its own sizes. NaN where it has no size."""
    sizes = radii(points)
    return known_mean(expected_errors) / np.where(sizes > 0, sizes, np.nan)


class Novelty:
    """It counts the images on which the model is far less sure than on its own, or lacks the specimen that all had."""

    def __init__(self, origin: dict[str, Any]) -> None:
        self._familiar, self._seen, self._unlike, self._names = origin.get("familiar"), 0, 0, dict[str, None]()

    def add(self, instances: Instances) -> None:
        if not self._familiar or instances.size is None or instances.expected_errors is None:
            return
        errors = relative_errors(instances.points, instances.expected_errors)
        self._seen += 1
        if (errors > self._familiar["most_error"]).any() if len(errors) else self._familiar["whole_images"]:
            self._unlike += 1
            self._names |= {str(instances.image): None} if len(self._names) <= _NAMED else {}

    def notes(self) -> list[str]:
        names = ", ".join([*self._names][:_NAMED] + ["…"] * (len(self._names) > _NAMED))
        return [
            f"Unlike the training images: {self._unlike} of {counted(self._seen, 'image')} ({names}). The error that "
            "the training promised does not hold there; look at them with --draw, and label some to train on"
        ] * bool(self._unlike)
