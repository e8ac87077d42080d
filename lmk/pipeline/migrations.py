"""Model files of formats 1 and 2, as format 3 has them. The core's twin of this is ``loading/older_formats.c``."""

import re
from typing import Any

import torch

from lmk.errors import require
from lmk.registry import BUILT_IN_NAMES
from lmk.renamed_keys import with_current_keys
from lmk.training.run import Tensors, under

Parts = list[tuple[dict[str, Any], Tensors]]

_NAMES = {"judge": "confidence_head", "sites": "sampling_points", "doubt": "uncertainty"}
_CONVOLUTIONS = {"first": "conv1", "second": "conv2", "skip": "downsample.0"}


def from_stored_names(tensors: Tensors) -> Tensors:
    """Of a cascade or its parts, in those formats and in the checkpoints of their releases."""
    renamed = {}
    for key, tensor in tensors.items():
        ours, *theirs = key.partition("head.own.")  # a registered head's names are its author's
        renamed[".".join(_NAMES.get(part, part) for part in ours.split(".")) + "".join(theirs)] = tensor
    return renamed


def from_heatmap_names(tensors: Tensors) -> Tensors:
    """The head and the backbone were loose tensors, in those formats and in checkpoints."""

    def renamed(key: str) -> str:
        key = re.sub(r"\b(weight|bias)_(\d)$", lambda old: f"head.{2 * int(old[2])}.{old[1]}", key)
        if old := re.search(r"\bs(\d)b(\d+)_(first|second|skip)_", key):
            return key.replace(old[0], f"layer{int(old[1]) + 1}.{old[2]}.{_CONVOLUTIONS[old[3]]}.")
        return key.replace("backbone.stem_", "backbone.conv1.")

    return {renamed(key): tensor for key, tensor in tensors.items()}


def with_edge_slopes(tensors: Tensors) -> Tensors:
    """A U-Net's edges may be plain steps in format 3, and it then makes no guesses."""
    count = len(tensors["mean"])
    plain = {"edge_slopes": torch.eye(2).repeat(count - 1, 1, 1), "guessed": torch.tensor(1e-30)}
    plain |= {"usual": torch.zeros(count, 2), "guesses": torch.zeros(2 * count, 2 * count)}
    return {f"reader.{name}": tensor for name, tensor in plain.items()} | tensors


def older_origin(origin: dict[str, Any]) -> dict[str, Any]:
    """A registered model's keys are its author's."""
    if isinstance(init := origin.get("init"), dict):
        origin = origin | {"init": init | {"origin": older_origin(init["origin"])}}
    return with_current_keys(origin) if origin.get("model") in BUILT_IN_NAMES["model"] else origin


def older_parts(document: dict[str, Any], tensors: Tensors) -> Parts:
    structure = document["structure"]
    parts: Parts = []
    if "locator" in structure:
        locator = dict(structure["locator"])
        require(locator.get("kind", "convolutional") == "convolutional", "its locator is of an unknown kind")
        parts.append(({"type": locator.pop("kind", "boosted"), **locator}, under("locator.", tensors)))
    elif structure["whole_image"]:
        parts.append(({"type": "whole_image"}, {}))
    if "pose_search" in structure:
        parts.append(({"type": "pose_search", **structure["pose_search"]}, under("pose_search.", tensors)))
    if "pruner" in structure:
        anchors = {"anchors": structure["anchors"]} if "anchors" in structure else {}
        parts.append(({"type": "pruner", **structure["pruner"], **anchors}, under("pruner.", tensors)))
    if "method" not in structure:
        return parts if "cascade" not in structure else [*parts, _cascade(structure, from_stored_names(tensors))]

    name = structure["method"]["name"]
    description = structure["method"]["description"]
    tensors = under("method.", tensors)
    if name == "lmk.any_pose":  # its `plain` cascade was never what it predicted with
        inner = _cascade if "cascade" in description["inner"] else _deep
        search = {"type": "pose_search", **description["search"]}, under("search.", tensors)
        return [search, inner(description["inner"], under("inner.", tensors))]
    own = {"type": "method", "name": name, "description": description}
    return [*parts, _deep(description, tensors) if name == "lmk.deep" else (own, tensors)]


def _cascade(structure: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    description = {_NAMES.get(key, key): value for key, value in structure["cascade"].items()}
    return {"type": "cascade", **description}, under("cascade.", tensors)


def _deep(description: dict[str, Any], tensors: Tensors) -> tuple[dict[str, Any], Tensors]:
    refiner, no_veto = _cascade(description["refiner"], {})[0], {"least_confidence": torch.zeros(())}
    return {"type": "deep", **description, "refiner": refiner}, from_heatmap_names(tensors) | no_veto
