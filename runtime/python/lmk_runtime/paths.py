"""From the names that users type to files."""

import os
from pathlib import Path

from lmk_runtime.errors import require

PathLike = str | os.PathLike[str]

BUNDLED = Path(__file__).parent / "bundled"
MODEL_FILE = "model.safetensors"  # in a run's folder


def as_path(name: PathLike) -> Path:
    """With ``~`` expanded. ``Path.expanduser`` would refuse a name such as ``~draft``."""
    require(isinstance(name, str | os.PathLike), f"expected a path, not {type(name).__name__}")
    return name if isinstance(name, Path) and str(name)[0] != "~" else Path(os.path.expanduser(name))


def model_file(place: PathLike) -> Path:
    """The file itself, or the one that a folder holds."""
    path = as_path(place)
    return path / MODEL_FILE if os.path.isdir(path) else path


def default_model() -> str:
    """A build with ``LMK_MODELS=open`` has no ``face68``."""
    return "face68" if (BUNDLED / "face68.safetensors").is_file() else "face68-open"


def find_model(source: PathLike) -> Path:
    """A model file, the one in a run's folder, or else a bundled one."""
    path = model_file(source)
    if os.path.isfile(path):
        return path
    bundled = {file.stem: file for file in sorted(BUNDLED.glob("*.safetensors"), key=lambda file: file.stem)}
    choices = ", ".join(["a model file", "the folder of a finished run", *bundled])
    require(str(source) in bundled, f"{path}: no such model; give one of: {choices}")
    return bundled[str(source)]
