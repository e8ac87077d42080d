"""Find landmarks with a trained lmk model, on a CPU, with only NumPy and Pillow."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lmk_runtime.errors import LmkError, UnsupportedError

if TYPE_CHECKING:
    from lmk_runtime.alignment import align
    from lmk_runtime.expressions import BLENDSHAPES, blendshapes
    from lmk_runtime.faces import eye_openness, five_points, head_pose
    from lmk_runtime.measuring import measure
    from lmk_runtime.meshes import face_triangles, write_obj
    from lmk_runtime.model import Model, load
    from lmk_runtime.results import Prediction
    from lmk_runtime.scheme import Scheme
    from lmk_runtime.tracker import Tracker
    from lmk_runtime.tracklets import join_tracks

__version__ = "0.1.0"

__all__ = [
    "BLENDSHAPES",
    "LmkError",
    "Model",
    "Prediction",
    "Scheme",
    "Tracker",
    "UnsupportedError",
    "align",
    "blendshapes",
    "eye_openness",
    "face_triangles",
    "five_points",
    "head_pose",
    "join_tracks",
    "load",
    "measure",
    "write_obj",
]

# Imported at first use, because lmk takes its errors from here, and `lmk --help` should not wait for NumPy.
_MODULES = {
    "Model": "model",
    "Prediction": "results",
    "Scheme": "scheme",
    "Tracker": "tracker",
    "BLENDSHAPES": "expressions",
    "align": "alignment",
    "blendshapes": "expressions",
    "eye_openness": "faces",
    "face_triangles": "meshes",
    "five_points": "faces",
    "head_pose": "faces",
    "join_tracks": "tracklets",
    "load": "model",
    "measure": "measuring",
    "write_obj": "meshes",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
