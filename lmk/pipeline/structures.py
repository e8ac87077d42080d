"""Each method as plain data beside its tensors, and back. What is read is checked, since the kernels trust it."""

from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor

from lmk.boosting.detectors import Detectors
from lmk.errors import require
from lmk.features.constants import FEATURES
from lmk.features.framing import Crop
from lmk.pruning.descriptors import Hog, PyramidLbp
from lmk.pruning.pruner import MAX_CANDIDATES, MAX_SPAN, Fusion, Proposer, Pruner, StructureClassifier
from lmk.pruning.tree import Tree
from lmk.regression.cascade import Cascade, Descriptor, Stage
from lmk.regression.heads import LinearHead, ProjectedHead

Method = Cascade | Pruner
Tensors = dict[str, Tensor]

_HEADS = {"linear": LinearHead, "projected": ProjectedHead}
_INTEGERS = (".features", ".origins")


def describe(method: Method) -> tuple[dict[str, Any], Tensors]:
    """The structure, under the method's name, and the tensors, whose names begin with it."""
    if isinstance(method, Cascade):
        name, structure = "cascade", _describe_cascade(method)
    else:
        name, structure = "pruner", _describe_pruner(method)
    tensors = {
        key: tensor.to("cpu", _dtype(key)).contiguous() for key, tensor in method.state_dict(prefix=f"{name}.").items()
    }
    return {name: {"crop": asdict(method.crop), **structure}}, tensors


def build(structure: dict[str, Any], tensors: Tensors, landmarks: int) -> Method:
    require(all(tensor.dtype == _dtype(key) for key, tensor in tensors.items()), "a tensor is of the wrong type")
    name = "pruner" if "pruner" in structure else "cascade"
    tensors, crop = _under(f"{name}.", tensors), Crop(**structure[name]["crop"])
    require(tensors["mean"].shape == (landmarks, 2), "its mean shape does not match its scheme")
    return (_build_pruner if name == "pruner" else _build_cascade)(structure[name], tensors, crop)


def _dtype(key: str) -> torch.dtype:
    return torch.long if key.endswith(_INTEGERS) else torch.float32


def _under(prefix: str, tensors: Tensors) -> Tensors:
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}


def _describe_cascade(cascade: Cascade) -> dict[str, Any]:
    names = {kind: name for name, kind in _HEADS.items()}
    stages = [{"descriptor": "hog", **asdict(stage.descriptor), "head": names[type(stage.head)]} for stage in cascade]
    return {"aligns": cascade.aligns, "stages": stages}


def _build_cascade(structure: dict[str, Any], tensors: Tensors, crop: Crop) -> Cascade:
    offsets, stages = torch.zeros_like(tensors["mean"])[None], []
    for number, entry in enumerate(structure["stages"]):
        require(entry["descriptor"] == "hog" and entry["head"] in _HEADS, "a stage is of an unknown kind")
        head = _HEADS[entry["head"]](**_under(f"stages.{number}.head.", tensors))
        moves = head(offsets.new_zeros(1, offsets.shape[1], FEATURES), offsets)
        require(moves.shape == offsets.shape, "a stage's weights do not match its scheme")
        stages.append(Stage(Descriptor(entry["patch"], entry["level"]), head))
    require(stages, "it has no stages")
    return Cascade(tensors["mean"], crop, bool(structure["aligns"]), stages)


def _describe_pruner(pruner: Pruner) -> dict[str, Any]:
    proposer = pruner.proposer
    classifiers = [
        {
            "descriptor": "hog" if isinstance(each.descriptor, Hog) else "lbp",
            **asdict(each.descriptor),
            "edges": each.tree.edges,
            "carry": each.carry,
            "radius": each.radius,
        }
        for each in pruner
    ]
    return {
        "window": proposer.detectors.window,
        "levels": proposer.detectors.levels,
        "span": proposer.span,
        "keep": proposer.keep,
        "classifiers": classifiers,
        "fusions": list(map(asdict, pruner.fusions)),
    }


def _build_pruner(structure: dict[str, Any], tensors: Tensors, crop: Crop) -> Pruner:
    detectors = Detectors(structure["window"], structure["levels"], **_under("proposer.detectors.", tensors))
    detectors.check()
    mean, origins, span, keep = tensors["mean"], tensors["proposer.origins"], structure["span"], structure["keep"]
    whole = isinstance(span, int) and isinstance(keep, int)
    require(
        whole and span in range(16, MAX_SPAN + 1, 16) and 1 <= keep <= MAX_CANDIDATES, "S1's sizes are out of range"
    )
    require(origins.shape == mean.shape and len(detectors.features) == len(mean), "S1 does not match its scheme")
    first = detectors.window // 2
    last = crop.size + 1 - span - detectors.window + first
    require(((origins >= first) & (origins <= last)).all(), "S1's windows leave the crop")

    classifiers = []
    for number, entry in enumerate(structure["classifiers"]):
        require(entry["descriptor"] in ("hog", "lbp") and entry["radius"] >= 0, "a stage is of an unknown kind")
        descriptor = Hog(tuple(entry["patches"])) if entry["descriptor"] == "hog" else PyramidLbp()
        tree = Tree(tuple((child, parent) for child, parent in entry["edges"]))
        each = StructureClassifier(
            descriptor, tree, float(entry["carry"]), entry["radius"], **_under(f"classifiers.{number}.", tensors)
        )
        shapes = [mean.shape, (len(mean), descriptor.size), (len(mean) - 1, 4)]
        matches = [tensor.shape for tensor in each.buffers()] == shapes and len(tree.edges) == len(mean) - 1
        require(matches, "a stage's weights do not match its scheme")
        classifiers.append(each)
    fusions = [Fusion(**entry) for entry in structure["fusions"]]
    require(len(fusions) == len(classifiers) + 1, "a stage has no fusion")
    return Pruner(mean, crop, Proposer(detectors, origins, span, keep), classifiers, fusions)
