"""Dotted config keys, and the values that overrides give them."""

from collections.abc import Mapping, Sequence
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser


def override_values(overrides: Sequence[str]) -> dict[str, Any]:
    parsed = OverridesParser.create().parse_overrides(list(overrides))
    return {key: value for each in parsed for key, value in flattened({each.key_or_group: each.value()}).items()}


def flattened(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flattened(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """The reverse of ``flattened``."""
    values: dict[str, Any] = {}
    for key, value in flat.items():
        group, (*parents, name) = values, key.split(".")
        for parent in parents:
            group = group.setdefault(parent, {})
        group[name] = value
    return values
