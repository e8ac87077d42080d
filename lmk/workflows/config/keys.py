"""Dotted config keys: those that lmk's models have, and those that overrides set."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser

from lmk.workflows.train.trainers import BUILT_IN

_DERIVED = "model.thetas", "model.stages", "model.pruner.stages", "model.pruner.folds"  # fields that are no keys


@dataclass(frozen=True)
class SparsitySchedule:
    name: str
    theta: Any  # one number for all stages, or a list with one for each


@dataclass(frozen=True)
class GreedySparsity:
    name: str
    grid: list[float]


@dataclass(frozen=True)
class PruningStages:
    name: str
    stages: int


def method_keys() -> list[str]:
    """Every key that some choice of ``model=``, ``sparsity=`` or ``pruning=`` has."""

    def keys(kind: Any, key: str) -> list[str]:
        if not is_dataclass(kind):
            return [key]
        return [each for field in fields(kind) for each in keys(field.type, f"{key}.{field.name}")]

    models = [kind.settings for kind in BUILT_IN.values()]
    groups = {"model": models, "sparsity": (SparsitySchedule, GreedySparsity), "pruning": (PruningStages,)}
    found = (key for group, kinds in groups.items() for kind in kinds for key in keys(kind, group))
    return [key for key in dict.fromkeys(["model.name", *found]) if key not in _DERIVED]


def override_values(overrides: Sequence[str]) -> dict[str, Any]:
    """What they set, in the order in which each key is last set."""
    values: dict[str, Any] = {}
    for override in OverridesParser.create().parse_overrides(list(overrides)):
        for key, value in flattened({override.key_or_group: override.value()}).items():
            values.pop(key, None)
            values[key] = value
    return values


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
