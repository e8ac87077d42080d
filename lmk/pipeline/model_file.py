"""The model file: safetensors with JSON metadata, as ``docs/reference/model-file.md`` specifies."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
from torch import Tensor

from lmk.aliases import from_stored_names
from lmk.errors import LmkError, require
from lmk.io.files import write_atomically
from lmk.locate.boosted.locator import BoostedLocator
from lmk.locate.convolutional.locator import ConvolutionalLocator
from lmk.locate.locator import Locator
from lmk.locate.poses.search import PoseSearch
from lmk.pipeline.encoding import FORMAT_VERSION, KEY, REGISTERED, checksum, encode, stored_dtype
from lmk.pipeline.method import Method
from lmk.pipeline.methods.any_pose import AnyPoseMethod
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.pipeline.methods.deep import DeepMethod
from lmk.pipeline.methods.hybrid import HybridMethod
from lmk.pipeline.methods.pruning import PruningMethod
from lmk.registry import Unregistered, name_of, registered
from lmk.scheme import Scheme
from lmk.training.run import Tensors, under
from lmk_runtime.errors import damaged
from lmk_runtime.paths import MODEL_FILE

_BUILT_IN: dict[str, type[Method]] = {"anchors": HybridMethod, "pruner": PruningMethod, "cascade": CascadeMethod}
# Stored as users' kinds are, which is how the runtime knows that they need PyTorch.
_NAMED: dict[type[Method], str] = {DeepMethod: "lmk.deep", AnyPoseMethod: "lmk.any_pose"}
_POSES = "pose_search"


class Contents(NamedTuple):
    method: Method
    locator: Locator | None
    scheme: Scheme
    whole_image: bool
    origin: dict[str, Any]
    terms: str | None
    pose_search: PoseSearch | None = None


def write_model(path: Path, contents: Contents) -> None:
    method = contents.method
    structure, tensors = method.describe(), method.state_dict()
    if type(method) not in _BUILT_IN.values():
        name = _NAMED.get(type(method)) or name_of("model", type(method))
        structure = {REGISTERED: {"name": name, "description": structure}}
        tensors = method.state_dict(prefix=f"{REGISTERED}.")
    tensors = {key: tensor for key, tensor in tensors.items() if key not in structure}  # a hybrid's anchors
    if contents.pose_search is not None:
        structure[_POSES] = contents.pose_search.describe()
        tensors |= contents.pose_search.state_dict(prefix=f"{_POSES}.")
    write_atomically(path, encode(structure, tensors, *contents[1:-1]))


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
    scheme, structure = Scheme(**document["scheme"]), document["structure"]
    if entry := structure.get(REGISTERED):
        ours = next((kind for kind, name in _NAMED.items() if name == entry["name"]), None)
        kind = ours or registered("model", entry["name"])
        method = kind.build(entry["description"], under(f"{REGISTERED}.", tensors))
    else:
        tensors = from_stored_names(tensors)
        typed = all(each.dtype == stored_dtype(key, each) for key, each in tensors.items())
        require(typed, "a tensor is of the wrong type")
        kind = next((kind for key, kind in _BUILT_IN.items() if key in structure), CascadeMethod)
        method = kind.build(structure, tensors)
    require(method.mean.shape == (len(scheme), 2), "its mean shape does not match its scheme")
    locator = _build_locator(structure["locator"], under("locator.", tensors)) if "locator" in structure else None
    require(locator is None or locator.format_version <= version, "its locator is newer than its format")
    poses = PoseSearch.build(structure[_POSES], under(f"{_POSES}.", tensors)) if _POSES in structure else None
    fitting = poses is None or (
        isinstance(method, CascadeMethod | DeepMethod) and poses.shape.shape == method.mean.shape
    )
    require(fitting, "its pose search does not match its landmarks")
    whole_image, origin = bool(structure["whole_image"]), dict(document["origin"])
    return Contents(method, locator, scheme, whole_image, origin, document["terms"], poses)


def _build_locator(description: dict[str, Any], tensors: Tensors) -> Locator:
    if "kind" not in description:
        return BoostedLocator.build(description, tensors)
    require(description["kind"] == "convolutional", "its locator is of an unknown kind")
    return ConvolutionalLocator.build(description, tensors)
