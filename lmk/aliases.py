"""Every name that has changed since it was released. Users' configs and files may hold the old one for good."""

from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")

# Modules and buffers, and their names in model files and checkpoints.
TENSOR_NAMES = {"confidence_head": "judge", "sampling_points": "sites", "uncertainty": "doubt"}


def to_stored_names(tensors: Mapping[str, T]) -> dict[str, T]:
    return _renamed(tensors, TENSOR_NAMES)


def from_stored_names(tensors: Mapping[str, T]) -> dict[str, T]:
    return _renamed(tensors, {stored: name for name, stored in TENSOR_NAMES.items()})


def _renamed(tensors: Mapping[str, T], names: Mapping[str, str]) -> dict[str, T]:
    renamed = {}
    for key, tensor in tensors.items():
        ours, *theirs = key.partition("head.own.")  # a registered head's names are its author's
        renamed[".".join(names.get(part, part) for part in ours.split(".")) + "".join(theirs)] = tensor
    return renamed
