import runpy
import subprocess
import zipfile

import numpy as np
import pytest
import torch
from matplotlib import cbook
from PIL import Image

import lmk
from lmk.teachers import face_mesh_points, mediapipe_files
from recipes.faces.mesh_teacher import MeshTeacher
from tests.support.samples import ROOT


@pytest.fixture(scope="module")
def teacher():
    pytest.importorskip("ai_edge_litert", reason="needs the mediapipe extra")
    if not mediapipe_files.cached_wheel().is_file():
        pytest.skip("needs MediaPipe's wheel, which data.teacher=mediapipe downloads")
    return MeshTeacher()


@pytest.fixture(scope="module")
def portrait():
    return Image.open(ROOT / "docs/pictures/portrait.jpg").convert("RGB")


def error(points, reference):
    return float((points - reference).norm(dim=1).mean() / (reference[45] - reference[36]).norm())


def test_its_points_agree_with_a_model_that_people_labelled_for(teacher, portrait):
    (points,), (box,), _ = teacher(portrait)
    assert error(points, lmk.load("face68", "cpu").predict(portrait, box)[0].points[0]) < 0.06


def test_small_and_large_faces_of_a_large_photo_are_each_labelled_once(teacher, portrait):
    (alone,), _, _ = teacher(portrait)
    photo, places = Image.new("RGB", (2400, 1600), "grey"), [(0, 0, 2), (1800, 900, 0.5)]
    for x, y, scale in places:
        photo.paste(portrait.resize([round(side * scale) for side in portrait.size]), (x, y))
    points, boxes, _ = teacher(photo)
    for face, (x, y, scale) in zip(points[boxes[:, 0].argsort()], places, strict=True):
        assert error(face, (alone + 0.5) * scale - 0.5 + torch.tensor([x, y])) < 0.025


def test_a_blank_photo_has_no_face(teacher):
    points, boxes, left_out = teacher(Image.new("RGB", (900, 20)))
    assert (points.shape, boxes.shape, left_out) == ((0, 68, 2), (0, 4), 0)


def test_the_table_is_what_its_script_derives(teacher, data_root):
    derive = runpy.run_path(str(ROOT / "scripts/derive_face_mesh_points.py"))["derive"]
    positions, shares = derive(data_root / "face3d/face.npz")
    assert shares == pytest.approx(face_mesh_points.JAW_SHARES)
    assert positions == {name: pytest.approx(each, abs=0.11) for name, each in face_mesh_points.POSITIONS.items()}


@pytest.mark.parametrize("roll", [0, 2])
def test_the_jaw_follows_the_outline_from_a_hidden_temple_and_ignores_the_nose(roll):
    """The face is the unit circle, so the jaw's points are known in closed form."""
    vertices, temple = np.exp(2j * np.pi * np.arange(468) / 468), face_mesh_points.CONTOURS["temple"]
    vertices[list(temple.left)], vertices[list(temple.right)] = -1, 0.4
    vertices[[33, 263, 152, 4]] = -0.3, 0.7, 1j, 1.4 + 0.8j
    jaw = face_mesh_points.to_face68(vertices * np.exp(1j * roll), np.zeros(468))[:17] / np.exp(1j * roll)
    right = np.exp(0.5j * np.pi * np.array(face_mesh_points.JAW_SHARES))
    np.testing.assert_allclose(jaw, [*-right.conj(), *right[-2::-1]], atol=0.005)


def test_other_wheels_are_refused(tmp_path):
    wheel = tmp_path / "mediapipe.whl"
    for names, fault in ([], "not a wheel that holds"), (mediapipe_files._SHA256, "not those of MediaPipe 0.10.21"):
        with zipfile.ZipFile(wheel, "w") as archive:
            for name in names:
                archive.writestr(f"mediapipe/modules/{name}", b"other weights")
        with pytest.raises(lmk.LmkError, match=fault):
            mediapipe_files.read_networks(wheel)


def test_a_failed_download_names_its_cause_and_the_way_round(tmp_path, monkeypatch):
    monkeypatch.setattr(torch.hub, "get_dir", lambda: tmp_path)
    monkeypatch.setattr(
        subprocess, "run", lambda each, **_: subprocess.CompletedProcess(each, 1, b"", b"a\nno route\n")
    )
    with pytest.raises(lmk.LmkError, match=r"\(no route\); run `pip download mediapipe==0.10.21.*data.teacher"):
        mediapipe_files.read_networks(None)
    assert not list(tmp_path.iterdir())


def test_the_irises_lie_in_the_eyes_and_agree_with_their_mirror_image(teacher):
    portrait = Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    box = teacher(portrait)[1][0].tolist()
    (plain, _), (fine, presence) = teacher.views(portrait, box), MeshTeacher(irises=True).views(portrait, box)
    assert fine.shape == (2, 478, 3) and presence > 0
    assert np.linalg.norm(fine[0, :468] - plain[0], axis=1).mean() < 4  # the eyes' outer corners are 115 pixels apart
    assert np.abs(fine[0, [468, 473], :2] - fine[1, [473, 468], :2]).max() < 1.5
    assert np.abs(fine[0, [468, 473], :2] - plain[0, [[33, 133], [263, 362]], :2].mean(1)).max() < 4
