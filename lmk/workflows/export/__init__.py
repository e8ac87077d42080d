"""The job behind ``lmk export``: a model's tensor call as ONNX."""

import json
from importlib.util import find_spec
from pathlib import Path

from lmk.errors import require, warn
from lmk.io.files import write_atomically
from lmk.pipeline.landmarker import Landmarker
from lmk.pipeline.methods.any_pose import AnyPoseMethod
from lmk.pipeline.methods.cascade import CascadeMethod


def export_onnx(model: Landmarker, path: Path) -> None:
    """Of a model on the CPU."""
    require(path.suffix.lower() == ".onnx", f"{path}: give a name that ends in .onnx")
    method = model.in_float32().method
    if isinstance(method, AnyPoseMethod) and (method := method.screening()).exportable:
        warn("ONNX cannot hold the pose search, so the graph is a cascade without it, which is less accurate")
    beyond = "prunes" if method.prunes or isinstance(method, CascadeMethod) else "has heat maps"
    require(
        method.exportable, f"only a cascade can be exported, and this model {beyond}; train model=fast or model=linear"
    )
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
