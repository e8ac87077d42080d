"""face478's recipe. The steps that need the 3-D head skip without the data."""

import pytest
import torch
from matplotlib import cbook

import lmk
from lmk.pipeline.landmarker import parts_of
from lmk.pipeline.methods.cascade import CascadeMethod
from recipes.faces import mesh_poses, mesh_training
from recipes.faces.head_model import HeadModel
from recipes.faces.mesh_cascade import with_irises
from recipes.faces.mesh_labels import LIDS, control_points
from recipes.faces.mesh_poses import PosedMeshes
from recipes.faces.training import cascade_in, run_in
from recipes.faces.work import Work

PORTRAIT = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)


def test_the_start_with_irises_does_what_face68_open_does():
    model = lmk.load("face68-open", "cpu")
    start = lmk.Landmarker(CascadeMethod(with_irises(cascade_in(model))), None, lmk.Scheme.numbered(70), {}, None)
    (expected,), (found,) = (each.predict(PORTRAIT, [160, 130, 360, 330]) for each in (model, start))
    assert (found.points[:, :68] - expected.points).norm(dim=2).mean() < 0.5
    assert (found.points[:, 68:] - expected.points[:, LIDS].mean(2)).abs().max() < 3
    torch.testing.assert_close(found.visibility[:, :68], expected.visibility, atol=0.15, rtol=0)
    assert found.scores > 0.9


@pytest.fixture
def meshes(data_root, monkeypatch):
    """The portrait's, a little stretched."""
    monkeypatch.setattr(mesh_poses, "_STEP", 10)
    (found,) = lmk.load("face478", "cpu").predict(PORTRAIT)
    stretches = 1 + 0.03 * torch.randn(20, 1, 3, generator=torch.Generator().manual_seed(0))
    vertices = torch.cat([found.points, found.depths[..., None]], 2) * stretches
    return PosedMeshes(HeadModel(data_root / "face3d/face.npz"), vertices)


def test_a_turned_mesh_has_that_yaw_and_hides_its_far_cheek(meshes):
    yaws = torch.tensor([-1.2, 0, 1.2])
    vertices, control = meshes.turned(yaws, torch.zeros(3), torch.Generator().manual_seed(0))
    assert lmk.head_pose(control[:, :68])[:, 0].tolist() == pytest.approx(yaws.rad2deg().tolist(), abs=8)
    assert (meshes.in_sight(vertices)[:, [205, 4, 425]] > 0).tolist() == [[0, 1, 1], [1, 1, 1], [1, 1, 0]]


def test_a_trained_mesh_gives_a_turned_head_its_depths(meshes, monkeypatch, tmp_path):
    for name, value in {"_CHUNKS": 5, "_CHUNK": 300, "_BATCH": 64, "_WIDTH": 64, "_COMPONENTS": 16}.items():
        monkeypatch.setattr(mesh_training, name, value)
    model, run = lmk.load("face478", "cpu"), run_in(Work(tmp_path), "mesh")
    given = control_points(meshes.vertices), torch.tensor(model.scheme.mirror_order()), parts_of(model).method.mean
    with run.computing():
        mesh = mesh_training.train_mesh(meshes, *given, torch.zeros(1, 70, 2), run)
    vertices, control = meshes.turned(torch.tensor([-1.0, 0.7]), torch.zeros(2), torch.Generator().manual_seed(1))
    for each in mesh, parts_of(model).mesh:
        points, depths, _ = each(control)
        assert (points - vertices[..., :2]).norm(dim=2).mean() < 0.3  # centimetres
        assert (depths - vertices[..., 2] + vertices[..., 2].mean(1, keepdim=True)).abs().mean() < 0.7
