"""Find landmarks on faces, and on anything else that someone has labelled."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from lmk.errors import LmkError as LmkError
from lmk.registry import register as register

if TYPE_CHECKING:
    from lmk.annotations.annotations import Annotations as Annotations
    from lmk.annotations.reading import read_annotations as read_annotations
    from lmk.annotations.writing import write_annotations as write_annotations
    from lmk.datasets.sets import DataSet as DataSet
    from lmk.locate.locator import Locator as Locator
    from lmk.metrics import Evaluation as Evaluation
    from lmk.pipeline.alignment import align as align
    from lmk.pipeline.faces import blendshapes as blendshapes
    from lmk.pipeline.faces import eye_openness as eye_openness
    from lmk.pipeline.faces import five_points as five_points
    from lmk.pipeline.faces import head_pose as head_pose
    from lmk.pipeline.landmarker import Landmarker as Landmarker
    from lmk.pipeline.landmarker import Prediction as Prediction
    from lmk.pipeline.landmarker import load as load
    from lmk.pipeline.method import Method as Method
    from lmk.pipeline.tracker import Tracker as Tracker
    from lmk.scheme import Scheme as Scheme
    from lmk.shapes import Poses as Poses
    from lmk.shapes import ScoredShapes as ScoredShapes
    from lmk.workflows.evaluate.scoring import evaluate as evaluate
    from lmk.workflows.train.training import train as train
    from lmk_runtime.expressions import BLENDSHAPES as BLENDSHAPES
    from lmk_runtime.measuring import measure as measure
    from lmk_runtime.meshes import face_triangles as face_triangles
    from lmk_runtime.meshes import write_obj as write_obj
    from lmk_runtime.tracklets import join_tracks as join_tracks

__version__ = "0.1.0"

# Imported at first use, so that predicting never pays for Hydra or matplotlib, nor `lmk --help` for torch.
_HOMES = {
    "Annotations": "lmk.annotations.annotations",
    "BLENDSHAPES": "lmk_runtime.expressions",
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
    "blendshapes": "lmk.pipeline.faces",
    "evaluate": "lmk.workflows.evaluate.scoring",
    "eye_openness": "lmk.pipeline.faces",
    "face_triangles": "lmk_runtime.meshes",
    "five_points": "lmk.pipeline.faces",
    "head_pose": "lmk.pipeline.faces",
    "join_tracks": "lmk_runtime.tracklets",
    "load": "lmk.pipeline.landmarker",
    "measure": "lmk_runtime.measuring",
    "read_annotations": "lmk.annotations.reading",
    "train": "lmk.workflows.train.training",
    "write_annotations": "lmk.annotations.writing",
    "write_obj": "lmk_runtime.meshes",
}
__all__ = sorted([*_HOMES, "LmkError", "register"])


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lmk' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
