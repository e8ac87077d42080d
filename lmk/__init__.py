"""Find landmarks on faces, and on anything else that someone has labelled."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lmk.errors import LmkError
from lmk.registry import register

if TYPE_CHECKING:
    from lmk.annotations.annotations import Annotations
    from lmk.annotations.reading import read_annotations
    from lmk.annotations.writing import write_annotations
    from lmk.datasets.sets import DataSet
    from lmk.locate.locator import Locator
    from lmk.metrics import Evaluation
    from lmk.pipeline.alignment import align
    from lmk.pipeline.faces import eye_openness, five_points, head_pose
    from lmk.pipeline.landmarker import Landmarker, Prediction, load
    from lmk.pipeline.method import Method
    from lmk.pipeline.tracker import Tracker
    from lmk.scheme import Scheme
    from lmk.shapes import Poses, ScoredShapes
    from lmk.workflows.evaluate.scoring import evaluate
    from lmk.workflows.train.training import train
    from lmk_runtime.measuring import measure
    from lmk_runtime.tracklets import join_tracks

__version__ = "0.1.0"

__all__ = [
    "Annotations",
    "DataSet",
    "Evaluation",
    "Landmarker",
    "LmkError",
    "Locator",
    "Method",
    "Poses",
    "Prediction",
    "Scheme",
    "ScoredShapes",
    "Tracker",
    "align",
    "evaluate",
    "eye_openness",
    "five_points",
    "head_pose",
    "join_tracks",
    "load",
    "measure",
    "read_annotations",
    "register",
    "train",
    "write_annotations",
]

# Imported at first use, so that predicting never pays for Hydra or matplotlib, nor `lmk --help` for torch.
_HOMES = {
    "Annotations": "lmk.annotations.annotations",
    "DataSet": "lmk.datasets.sets",
    "Evaluation": "lmk.metrics",
    "Landmarker": "lmk.pipeline.landmarker",
    "Locator": "lmk.locate.locator",
    "Method": "lmk.pipeline.method",
    "Poses": "lmk.shapes",
    "Prediction": "lmk.pipeline.landmarker",
    "Scheme": "lmk.scheme",
    "ScoredShapes": "lmk.shapes",
    "Tracker": "lmk.pipeline.tracker",
    "align": "lmk.pipeline.alignment",
    "evaluate": "lmk.workflows.evaluate.scoring",
    "eye_openness": "lmk.pipeline.faces",
    "five_points": "lmk.pipeline.faces",
    "head_pose": "lmk.pipeline.faces",
    "join_tracks": "lmk_runtime.tracklets",
    "load": "lmk.pipeline.landmarker",
    "measure": "lmk_runtime.measuring",
    "read_annotations": "lmk.annotations.reading",
    "train": "lmk.workflows.train.training",
    "write_annotations": "lmk.annotations.writing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lmk' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
