"""Putting face478 together. It goes on from the finished face68-open, whose locator and terms it keeps."""

import copy
from dataclasses import asdict, replace

import torch
from torch import Tensor

from lmk import Landmarker
from lmk.geometry import bounding_boxes, fit_similarity, invert, transform
from lmk.pipeline.landmarker import parts_of
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.regression.mesh import Mesh
from lmk.scheme import Scheme
from lmk.teachers.face_mesh_points import CONTOURS
from lmk_runtime.results import Prediction
from recipes.faces.mesh_cascade import with_irises
from recipes.faces.mesh_labels import MeshFaces
from recipes.faces.mesh_poses import PosedMeshes
from recipes.faces.mesh_training import train_mesh
from recipes.faces.open_faces import OpenFaces
from recipes.faces.training import cascade_in, cascade_of, run_in, settings_of

NAME = "face478"
_KEPT_STAGES = 3
# Chains of vertices on the image's left, which pictures draw with their twins.
_OVAL = 10, 109, 67, 103, 54, 21, 162, 127, 234, 93, 132, 58, 172, 136, 150, 149, 176, 148, 152
_LOWER_BROW, _NOSE, _IRIS = (46, 53, 52, 65, 55), (4, 45, 220, 115, 48, 64, 98), (469, 470, 471, 472, 469)


def face478(faces: OpenFaces, face68: Landmarker) -> Landmarker:
    labels, work, start = MeshFaces(faces), faces.data.work, with_irises(cascade_in(face68))
    control, examples = Scheme.numbered(len(start.mean)), labels.examples()
    trained = cascade_of(NAME, work, examples, Landmarker(CascadeMethod(start), None, control, {}, None), _KEPT_STAGES)
    cascade = copy.deepcopy(start)
    cascade.stages = cascade_in(trained).stages
    method, locator = CascadeMethod(cascade), copy.deepcopy(parts_of(face68).locator)

    held_out = labels.trusted[labels.held_out]
    boxes = bounding_boxes(held_out.points)
    found = Prediction.joined(Landmarker(method, None, control, {}, None).predict(held_out.images, boxes), torch.cat)
    mesh = _mesh(labels, cascade.mean, found.points)
    errors = (mesh(found.points)[0] - labels.taught["vertices"][labels.held_out, :, :2]).norm(dim=2)
    mesh.error_gains = errors.mean(0) / mesh.densified(found).expected_errors.mean(0)
    origin = (
        face68.origin
        | asdict(settings_of(NAME))
        | {"recipe": NAME, "instances": len(examples.boxes), "locator": face68.origin["locator"]}
    )
    return Landmarker(method, locator, _scheme(labels.taught["order"].tolist()), origin, face68.terms, mesh)


def _mesh(labels: MeshFaces, mean: Tensor, placed: Tensor) -> Mesh:
    """``placed`` are the cascade's points on the held-out faces."""
    taught, data = labels.taught, labels.faces.data

    def make() -> dict[str, object]:
        truth = taught["points"][labels.held_out]
        to_frame = invert(fit_similarity(mean, truth))
        errors = transform(to_frame, placed) - transform(to_frame, truth)
        rows = ~torch.isin(torch.arange(len(taught["points"])), labels.held_out)
        meshes, run = PosedMeshes(data.head, taught["vertices"][rows]), run_in(data.work, "face478-mesh")
        with run.computing():
            mesh = train_mesh(meshes, taught["points"][rows], taught["order"], mean, errors - errors.mean(0), run)
        return {"description": mesh.describe(), "tensors": mesh.state_dict()}

    return Mesh.build(**data.work.kept("face478-mesh", make))


def _scheme(twins: list[int]) -> Scheme:
    """The points are named by their numbers, as MediaPipe's users know them."""
    left = [_OVAL, _LOWER_BROW, _NOSE, _IRIS, *(each.left for name, each in CONTOURS.items() if name != "temple")]
    outlines = dict.fromkeys([*map(tuple, left), *(tuple(twins[vertex] for vertex in each) for each in left)])
    return replace(
        Scheme.numbered(len(twins)),
        mirror_pairs=[(one, other) for one, other in enumerate(twins) if one < other],
        outlines=list(outlines),
        distances={"outer_corners": [[33], [263]], "eye_centres": [[33, 133], [362, 263]]},
    )
