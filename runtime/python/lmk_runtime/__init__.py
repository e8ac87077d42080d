"""Find landmarks with a trained lmk model, on a CPU, with only NumPy and Pillow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lmk_runtime.errors import LmkError, UnsupportedError

if TYPE_CHECKING:
    from lmk_runtime.alignment import align
    from lmk_runtime.faces import eye_openness, five_points, head_pose
    from lmk_runtime.measuring import measure
    from lmk_runtime.model import Model, load
    from lmk_runtime.results import Prediction
    from lmk_runtime.scheme import Scheme
    from lmk_runtime.tracker import Tracker
    from lmk_runtime.tracklets import join_tracks

__version__ = "0.1.0"

__all__ = [
    "LmkError",
    "Model",
    "Prediction",
    "Scheme",
    "Tracker",
    "UnsupportedError",
    "align",
    "eye_openness",
    "five_points",
    "head_pose",
    "join_tracks",
    "load",
    "measure",
]

# Imported at first use, because lmk takes its errors from here, and `lmk --help` should not wait for NumPy.
_MODULES = {
    "Model": "model",
    "Prediction": "results",
    "Scheme": "scheme",
    "Tracker": "tracker",
    "align": "alignment",
    "eye_openness": "faces",
    "five_points": "faces",
    "head_pose": "faces",
    "join_tracks": "tracklets",
    "load": "model",
    "measure": "measuring",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
