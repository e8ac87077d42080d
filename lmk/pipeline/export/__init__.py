"""A model's tensor call as ONNX."""

import json

from lmk.errors import require
from lmk.locate.centres.locator import CentreLocator
from lmk.pipeline.export.cascade import cascade_graph, is_built_in
from lmk.pipeline.export.graph import Graph, Value
from lmk.pipeline.export.tracing import search_graph, traced_graph
from lmk.pipeline.landmarker import Landmarker, parts_of
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.pipeline.methods.unet import UNetMethod
from lmk_runtime.curves import evenly_spaced


def onnx_file(model: Landmarker) -> bytes:
    """Of a model on the CPU."""
    method, locator, mesh = parts_of(model)
    cure = "train model=fast, model=unet, or model=linear with model.any_pose=false"
    whole = isinstance(method, UNetMethod)
    require(
        whole or locator.takes_boxes, f"this model searches for each specimen's pose, which ONNX cannot hold; {cure}"
    )
    require(method.exportable, f"only a cascade or a U-Net can be exported; {cure}")

    if isinstance(locator, CentreLocator):
        graph = search_graph(method, locator)
    elif type(method) is CascadeMethod and is_built_in(method.cascade):
        graph = cascade_graph(method.cascade, mesh)
    else:
        require(not model.has_depths, "a mesh can be exported only with a cascade of lmk's own stages")
        graph = traced_graph(method)

    def spaced(points: Value) -> Value:
        shapes = evenly_spaced(points.reshape(-1, len(model.scheme), 2), model.scheme.curves, points.graph)
        return shapes.apply("Reshape", points.apply("Shape"), allowzero=1)

    if model.scheme.curves:
        Graph("curves_").append_to(graph, "points", spaced)
    graph.metadata_props.add(key="names", value=json.dumps(model.scheme.names))
    graph.metadata_props.add(key="terms", value=model.terms or "")
    return graph.SerializeToString()
