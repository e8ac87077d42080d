"""The scheme's measurements that ``lmk predict --measure`` adds to each instance, and the unit that they are in."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from lmk.annotations.formats.instances import Header, Instances
from lmk.annotations.scheme_file import read_scheme
from lmk.errors import require
from lmk.io.files import as_path
from lmk.morphometry import radii
from lmk.scheme import Scheme
from lmk_runtime.measuring import measured


class Measurer:
    """In each image's own unit, or else the training's where the image seems to be taken alike, or else in pixels.

    Args:
        scheme_file: its measurements take the place of the model's.
    """

    def __init__(self, header: Header, origin: dict[str, Any], scheme_file: str | None) -> None:
        known, own = origin.get("measuring", {}), header.scheme
        self._scheme = scheme = own if scheme_file is None else _with_measurements(own, scheme_file)
        gains = known.get("gains", {})
        self._gains = {x: gains[x] for x in gains if own.measurements.get(x) == scheme.measurements.get(x)}
        self._unit, self._setup = header.unit, None if header.unit else known.get("setup")
        self.columns = tuple(measured(scheme, np.zeros((0, len(scheme), 2)), np.zeros((0, len(scheme)))))
        self._assumed = self._unscaled = 0

    def __call__(self, instances: Instances) -> Instances:
        scale, unit = instances.scales[0], self._unit
        if math.isnan(scale) and self._setup and _is_alike(instances, self._setup):
            scale, unit = self._setup["pixel_size"], self._setup["unit"]
            self._assumed += len(instances.points)
        elif math.isnan(scale):
            scale, unit = 1, "px"
            self._unscaled += len(instances.points)
        errors = instances.expected_errors
        assert errors is not None
        values = measured(self._scheme, instances.points.astype(float) * scale, errors * scale, self._gains)
        return replace(instances, measurements=np.stack([*values.values()], 1), unit=unit)

    def notes(self) -> list[str]:
        notes = []
        if self._assumed and self._setup:
            scale = f"{self._setup['pixel_size']:g} {self._setup['unit']} a pixel"
            notes.append(f"Measured {self._assumed} at the training's {scale}, as their images have its size")
        if self._unscaled:
            notes.append(f"Measured {self._unscaled} in pixels, as their images have no scale")
        return [f"{note}; --pixel-size gives another" for note in notes]


def _is_alike(instances: Instances, setup: dict[str, Any]) -> bool:
    """A resized image has another size, and at another magnification its specimen has."""
    (least, most), sizes = setup["radii"], radii(instances.points)
    return list(instances.size or ()) == setup["image_size"] and bool(((least <= sizes) & (sizes <= most)).all())


def _with_measurements(own: Scheme, file: str) -> Scheme:
    """The same names may come in another order. Other names are matched by position."""
    given = read_scheme(as_path(file), own)
    require(len(given) == len(own), f"{file}: it has {len(given)} points, and the model {len(own)}")
    if set(given.names) == set(own.names):
        given = given.select([given.names.index(name) for name in own.names])
    return replace(own, measurements=given.measurements)
