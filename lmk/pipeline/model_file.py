"""The model file: safetensors with JSON metadata, as ``docs/reference/model-file.md`` specifies."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import torch
from torch import Tensor

from lmk.errors import LmkError, require
from lmk.locate.kinds import LOCATORS
from lmk.locate.locator import Locator
from lmk.locate.whole_image import WholeImage
from lmk.parts.encoding import FORMAT_VERSION, KEY, checksum, stored_dtype
from lmk.parts.part import REGISTERED, Part
from lmk.pipeline.method import Method
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.pipeline.methods.chain import Chain
from lmk.pipeline.methods.deep import DeepMethod
from lmk.pipeline.methods.pruning import PruningMethod
from lmk.pipeline.methods.unet import UNetMethod
from lmk.pipeline.migrations import older_origin, older_parts
from lmk.pipeline.onnx_graphs import OnnxGraphs
from lmk.registry import Unregistered, registered
from lmk.regression.mesh import Mesh
from lmk.scheme import Scheme
from lmk.training.run import Tensors, under
from lmk_runtime.errors import damaged
from lmk_runtime.paths import MODEL_FILE

_KINDS: list[type[Part]] = [*LOCATORS, CascadeMethod, DeepMethod, Mesh, PruningMethod, UNetMethod]
_TYPES = {kind.part_type: kind for kind in _KINDS}


class Contents(NamedTuple):
    method: Method
    locator: Locator | None
    scheme: Scheme
    origin: dict[str, Any]
    terms: str | None
    mesh: Mesh | None


def read_model(path: Path) -> Contents:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            require(KEY in metadata, f"{path}: a safetensors file, but not an lmk model; give a run's {MODEL_FILE}")
            document = json.loads(metadata[KEY])
            version = document["format_version"]
            require(
                not version > FORMAT_VERSION,
                f"{path}: its format is version {version}, and this lmk reads up to {FORMAT_VERSION}; upgrade lmk",
            )
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118 - it is no dict
    except OSError as error:
        raise LmkError(f"{path}: cannot read it ({error})") from error
    except (safetensors.SafetensorError, ValueError, LookupError, TypeError, RecursionError) as error:
        raise _damaged(path, error) from error
    try:
        return _build(document, tensors)
    except Unregistered as error:
        raise LmkError(f"{path}: {error}") from error
    except (LmkError, ValueError, LookupError, TypeError, RuntimeError, ArithmeticError, AttributeError) as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> LmkError:
    return damaged(path, f"it lacks {error}" if isinstance(error, KeyError) else str(error).partition("\n")[0])


def _build(document: dict[str, Any], tensors: dict[str, Tensor]) -> Contents:
    require((version := document["format_version"]) in range(1, FORMAT_VERSION + 1), "its format version is unknown")
    require(document["checksum"] == checksum(tensors), "its weights do not match their checksum")
    origin = dict(document["origin"])
    if version < FORMAT_VERSION:
        entries, origin = older_parts(document, tensors), older_origin(origin)
    else:
        entries = [(entry, under(f"{entry['type']}.", tensors)) for entry in document["parts"]]
        entries = [each for each in entries if each[0]["type"] != OnnxGraphs.part_type]
    parts = [(_build_part(*entry), entry[0]) for entry in entries]
    mesh = last if isinstance(last := parts[-1][0], Mesh) else None
    *before, (method, _) = parts[:-1] if mesh else parts
    require(isinstance(method, Method), "its last part is no method")
    assert isinstance(method, Method)
    locator: Locator | None = None
    for part, entry in reversed(before):  # locators, in the order that they are tried, and then a chain of methods
        if isinstance(part, Method) and locator is None:
            method = Chain(part, method, torch.tensor(entry["anchors"]))
        elif isinstance(part, WholeImage):
            locator = WholeImage(locator)
        elif isinstance(part, Locator) and locator is None:
            locator = part
        else:
            raise LmkError("its parts are out of order")
    scheme = Scheme(**document["scheme"])
    require(method.mean.shape == (len(mesh.mean if mesh else scheme), 2), "its mean shape does not match its scheme")
    require(not mesh or (len(mesh.neighbours), scheme.curves) == (len(scheme), ()), "its mesh is of another scheme")
    if locator:
        locator.serve(method.mean)
    return Contents(method, locator, scheme, origin, document["terms"], mesh)


def _build_part(entry: dict[str, Any], tensors: Tensors) -> Part:
    if (name := entry["type"]) in REGISTERED:
        return registered(REGISTERED[name], entry["name"]).build(entry["description"], tensors)
    if name not in _TYPES:
        raise Unregistered(f"it has a part of the type {str(name)[:40]!r}, which this lmk does not know; upgrade lmk")
    typed = all(each.dtype == stored_dtype(f"{name}.{key}", each) for key, each in tensors.items())
    require(typed, "a tensor is of the wrong type")
    return _TYPES[name].build({key: value for key, value in entry.items() if key != "type"}, tensors)
