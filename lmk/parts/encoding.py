"""A model as the bytes of a model file, which are also what the compiled core reads."""

import json
import zlib
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from lmk.parts.part import Part
from lmk.scheme import Scheme

FORMAT_VERSION = 3
KEY = "lmk"  # one key alone, since safetensors orders several at random, and equal models should be equal files

_READ_BY_KERNELS = "cascade.", "mesh.", "pruner.", "convolutional.", "boosted.", "pose_search."
_INDICES = "features", "origins", "sampling_points", "nearest", "neighbours"
_INTEGERS = {"codes": torch.int8, **dict.fromkeys(_INDICES, torch.long)}


def encode(
    parts: Iterable[Part | None], scheme: Scheme, origin: dict[str, Any] | None = None, terms: str | None = None
) -> bytes:
    entries = [entry for part in parts if part is not None for entry in part.entries()]
    tensors = {f"{part['type']}.{key}": tensor for part, own in entries for key, tensor in own.items()}
    # Copied, since a file cannot hold tensors that share memory.
    tensors = {key: each.to("cpu", stored_dtype(key, each), copy=True).contiguous() for key, each in tensors.items()}
    document = {"format_version": FORMAT_VERSION, "scheme": asdict(scheme), "parts": [part for part, _ in entries]}
    document |= {"origin": origin or {}, "terms": terms, "checksum": checksum(tensors)}
    return safetensors.torch.save(tensors, {KEY: json.dumps(document)})


def checksum(tensors: dict[str, Tensor]) -> int:
    value = 0
    for name in sorted(tensors):
        value = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().data, value)
    return value


def stored_dtype(key: str, tensor: Tensor) -> torch.dtype:
    """That the format gives a tensor. Those that only PyTorch reads keep theirs."""
    fixed = key.startswith(_READ_BY_KERNELS) and ".head.own." not in key
    return _INTEGERS.get(key.rpartition(".")[2], torch.float32) if fixed else tensor.dtype
