"""Damaged model files for fuzzing a loader. Most have the right checksum, so that they reach its later checks.

python -m tests.support.model_mutations SEED COUNT   writes them to standard output, each after its length
"""

import copy
import json
import math
import random
import struct
import sys
from pathlib import Path

import numpy as np
import safetensors

from tests.support.random_models import HEADS, file_of, random_model, with_mesh

_STORED = Path(__file__).parents[1] / "pipeline/stored_models"
_NUMBERS = [0, 1, -1, 2, 3, 4, 5, 8, 9, 15, 17, 32, 127, 128, 129, 255, 2**20, 2**28, 2**31 - 1, 2**31, 2**32, 2**62]
_FLOATS = [0.0, 0.5, -1.0, 1e-40, 1e-9, 1e9, 1e29, -3e38, math.nan, math.inf, -math.inf]
_VALUES = [*_NUMBERS, *_FLOATS, 1e-320, 1e308, None, True, False, "", [], {}, [[]], "\0", "likeness", "F32", *HEADS]
_LOCATORS = None, [3], [2, 3, 2, 4], "convolutional", "convolutional"
_TEXTS = [b"\\", b'"', b"\\u", b"\\ud800", b"\0", b"[" * 200, b"{", b"}", b",", b"-", b"1e999", b"9" * 400, b"\xff"]


def _places(value):
    keys = list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


def _change_json(generator, value):
    container, key = generator.choice(list(_places(value)))
    old, action = container[key], generator.random()
    if action < 0.15:
        del container[key]
    elif action < 0.3 and isinstance(container, list):
        container.insert(key, copy.deepcopy(old))
    elif action < 0.5 and type(old) is int:
        container[key] += generator.choice([-32, -2, -1, 1, 2, 32])
    else:
        container[key] = copy.deepcopy(generator.choice(_VALUES))


def _change_tensor(generator, tensors):
    name = generator.choice(sorted(tensors))
    tensor, action = tensors[name].copy(), generator.randrange(10)
    if action == 0:
        del tensors[name]
    elif action == 1:
        tensors[name] = tensors[generator.choice(sorted(tensors))].copy()
    elif action == 2:
        shape = [max(length + generator.choice([-1, 0, 0, 1]), 0) for length in tensor.shape]
        tensors[name] = np.resize(tensor, generator.choice([shape, shape[1:], [1, *shape], shape[::-1]]))
    elif action == 3:
        tensors[name] = np.zeros(tensor.shape, generator.choice([np.int8, np.int64, np.float32, np.float16]))
    elif tensor.size:
        value = np.array(generator.choice(_FLOATS if tensor.dtype == np.float32 else _NUMBERS))
        tensor.flat[slice(None) if action == 4 else generator.randrange(tensor.size)] = value.astype(tensor.dtype)
        tensors[name] = tensor


def _change_header(generator, content):
    end = 8 + struct.unpack_from("<Q", content)[0]
    header = bytearray(content[8:end])
    if generator.random() < 0.5:
        entries = json.loads(header)
        _change_json(generator, entries)
        header = json.dumps(entries).encode()
    else:
        at = generator.randrange(len(header))
        header[at : generator.choice([at, at + 1, at + 9, None])] = generator.choice([*_TEXTS, generator.randbytes(1)])
    return struct.pack("<Q", len(header)) + header + content[end:]


def _older(generator):
    path = _STORED / generator.choice(["v1-doubt", "v1-likeness", "v1-hybrid", "v2/convolutional"])
    with safetensors.safe_open(f"{path}.safetensors", "numpy") as file:
        document, tensors = json.loads(file.metadata()["lmk"]), {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    del document["checksum"], document["origin"]
    return document | {"origin": {}}, tensors


def mutations(seed, count):
    generator = random.Random(seed)
    for number in range(count):
        if number % 25 == 0:
            kinds = generator.choice(HEADS), generator.choice([1, 2, 3, 5, 9])
            parts = generator.choice([None, "neural", "likeness"]), generator.choice(_LOCATORS)
            original = random_model(generator.randrange(1 << 30), *kinds, *parts, size=32)
            original = with_mesh(*original) if number % 125 == 50 else original
            original = _older(generator) if number % 125 == 100 else original
        document, tensors, kind = copy.deepcopy(original[0]), dict(original[1]), generator.randrange(10)
        for _ in range(generator.choice([1, 1, 1, 3])):
            if kind < 3:
                _change_json(generator, document if kind == 0 else document.get("parts") or document)
            elif kind < 7:
                _change_tensor(generator, tensors)
        content = file_of(document, tensors)
        if kind in (7, 8):
            content = _change_header(generator, content)
        elif kind == 9:
            at = generator.choice([generator.randrange(12), generator.randrange(len(content))])
            content = content[:at] + generator.choice([b"", generator.randbytes(1) + content[at + 1 :]])
        yield content


def with_lengths(files):
    for content in files:
        yield struct.pack("<Q", len(content)) + content


if __name__ == "__main__":
    sys.stdout.buffer.writelines(with_lengths(mutations(*map(int, sys.argv[1:]))))
