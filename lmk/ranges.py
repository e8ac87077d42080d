"""The range of a setting, which stands beside its type. Reading a config checks them all."""

from dataclasses import fields, is_dataclass
from typing import Annotated, Any, NamedTuple

from lmk.errors import require_within


class Within(NamedTuple):
    """Of a number, or of each in a list of one or more."""

    least: float
    most: float


Share = Annotated[float, Within(0, 1)]


def require_ranges(settings: Any, prefix: str) -> None:
    for field in fields(settings):
        key, value = prefix + field.name, getattr(settings, field.name)
        if is_dataclass(value):
            require_ranges(value, f"{key}.")
        for mark in getattr(field.type, "__metadata__", ()):
            if isinstance(mark, Within):
                require_within(key, value, *mark)
