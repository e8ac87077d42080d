"""The job behind ``lmk export``: a model's tensor call as ONNX."""

import json
from importlib.util import find_spec
from pathlib import Path

from lmk.errors import require
from lmk.io.files import write_atomically
from lmk.pipeline.landmarker import Landmarker, parts_of
from lmk.pipeline.methods.cascade import CascadeMethod


def export_onnx(model: Landmarker, path: Path) -> None:
    """Of a model on the CPU."""
    require(path.suffix.lower() == ".onnx", f"{path}: give a name that ends in .onnx")
    method, locator = parts_of(model)
    cure = "train model=fast, or model=linear with model.any_pose=false"
    require(locator.takes_boxes, f"this model searches for each specimen's pose, which ONNX cannot hold; {cure}")
    require(method.exportable, f"only a cascade can be exported, and this model is more than one; {cure}")
    require(find_spec("onnxscript"), 'exporting needs ONNX Script; install it with: pip install "lmk[onnx]"')
    from lmk.workflows.export.cascade import cascade_graph, is_built_in
    from lmk.workflows.export.tracing import traced_graph

    if type(method) is CascadeMethod and is_built_in(method.cascade):
        graph = cascade_graph(method.cascade)
    else:
        graph = traced_graph(method)
    graph.metadata_props.add(key="names", value=json.dumps(model.scheme.names))
    graph.metadata_props.add(key="terms", value=model.terms or "")
    write_atomically(path, graph.SerializeToString())
