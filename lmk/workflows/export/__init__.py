"""The job behind ``lmk export``."""

from pathlib import Path

from lmk.errors import require
from lmk.io.files import write_atomically
from lmk.pipeline.export import onnx_file
from lmk.pipeline.landmarker import Landmarker


def export_onnx(model: Landmarker, path: Path) -> None:
    require(path.suffix.lower() == ".onnx", f"{path}: give a name that ends in .onnx")
    write_atomically(path, onnx_file(model))
