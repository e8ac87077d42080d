"""The bundled mesh, on matplotlib's public-domain portrait and on real faces."""

import csv

import numpy as np
import pytest
import torch
from matplotlib import cbook
from PIL import Image

import lmk
import lmk_runtime
from lmk.cli.main import main
from lmk.teachers.face_mesh_points import to_face68
from lmk_runtime.faces import face68_of_478
from lmk_runtime.paths import BUNDLED

FILE = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
PORTRAIT = Image.open(FILE).copy()  # the eyes' outer corners are 115 pixels apart


@pytest.fixture(scope="module")
def model():
    return lmk.load("face478", "cpu")


@pytest.fixture(scope="module")
def found(model):
    return model.predict(PORTRAIT)[0]


def test_it_is_small_and_has_the_terms_and_the_locator_of_face68_open(model):
    other = lmk.load("face68-open", "cpu")
    assert (BUNDLED / "face478.safetensors").stat().st_size < 5e6 and model.terms == other.terms
    torch.testing.assert_close(
        lmk.load("face478", "cpu").locator.state_dict(), other.locator.state_dict(), atol=0, rtol=0
    )


def test_the_points_are_in_mediapipes_order_and_the_nose_is_nearest(found):
    (x, y), depths = found.points[0].T, found.depths[0]
    assert x[[234, 33, 468, 133, 1, 362, 473, 263, 454]].diff().min() > 0
    assert y[[10, 159, 145, 1, 0, 17, 152]].diff().min() > 0
    assert x[471] < x[468] < x[469] and y[470] < y[468] < y[472]
    assert depths.argmin() in (1, 4) and 80 < depths[[234, 454]].mean() - depths[4] < 170 and abs(depths.mean()) < 1e-3


def test_a_mirror_image_and_a_rolled_enlarged_one_give_the_same_mesh(model, found):
    (mirrored,), order = model.predict(PORTRAIT.transpose(Image.Transpose.FLIP_LEFT_RIGHT)), model.scheme.mirror_order()
    back = mirrored.points[:, order] * torch.tensor([-1, 1]) + torch.tensor([511, 0])
    (large,) = model.predict(PORTRAIT.resize((1024, 1200)).rotate(90, expand=True), rotation="any")
    assert (found.points - back).norm(dim=2).mean() < 3.5
    assert max((found.depths - each).abs().mean() for each in (mirrored.depths[:, order], large.depths / 2)) < 3


def test_the_measures_and_the_crops_are_those_of_68_points(found):
    (sparse,), dense = lmk.load("face68-open", "cpu").predict(PORTRAIT), found
    for measure, most in (lmk.head_pose, 4), (lmk.eye_openness, 0.08), (lmk.five_points, 4):
        torch.testing.assert_close(measure(dense.points), measure(sparse.points), atol=most, rtol=0)
    for template in "arcface", "dlib", [[40, 50], [70, 50], [55, 70], [40, 90], [70, 90]]:
        ours, theirs = (lmk.align(PORTRAIT, each.points, template=template) for each in (dense, sparse))
        np.testing.assert_allclose(face68_of_478(ours.points.numpy())[:, 27:], theirs.points[:, 27:], atol=3)


def test_the_cores_68_points_are_the_teachers(found):
    (x, y), depths = found.points[0].T.numpy(), found.depths[0].numpy()
    gaps = abs(face68_of_478(found.points[0].numpy()) @ [1, 1j] - to_face68(x + 1j * y, depths))
    assert gaps[17:].max() < 1 and gaps[:17].mean() < 8  # the teacher spaces the jaw's anew, along the outline


def test_a_covered_eye_is_hidden_and_doubted(model, found):
    covered, (x, y) = np.array(PORTRAIT), found.points[0, 468].int().tolist()
    covered[y - 30 : y + 30, x - 40 : x + 32] = 120
    (behind,) = model.predict(covered, found.boxes)
    assert found.visibility.mean() > 0.8 and (behind.visibility[0, [468, 473, 13]] > 0.5).tolist() == [
        False,
        True,
        True,
    ]
    assert behind.expected_errors[0, 468] > 1.3 * found.expected_errors[0, 468]
    assert lmk.eye_openness(behind.points, behind.visibility)[0].isnan().tolist() == [True, False]


def test_the_command_measures_and_draws_it(found, tmp_path):
    options = "--model", "face478", "--measure", "--output", tmp_path / "faces.csv", "--draw", tmp_path / "drawn"
    assert main(["predict", *map(str, (FILE, *options))]) == 0
    (row,) = csv.DictReader((tmp_path / "faces.csv").read_text().splitlines())
    expected = lmk.head_pose(found.points)[0, 0], found.depths[0, 4], found.points[0, 468, 0]
    assert [float(row[name]) for name in ("yaw", "4_depth", "468_x")] == pytest.approx(
        list(map(float, expected)), abs=1
    )
    assert len(list((tmp_path / "drawn").glob("*.jpg"))) == 1


def test_a_turned_heads_far_side_is_deeper_and_hidden(data_root):
    with (data_root / "aflw2000/landmarks.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if abs(float(row["yaw"])) > 50]
    results = lmk_runtime.load("face478").predict([data_root / "aflw2000" / row["image"] for row in rows], max_count=1)
    right = []
    for row, each in zip(rows, results, strict=True):
        near, far = [205, 425][:: 1 if float(row["yaw"]) < 0 else -1]  # the cheeks
        right += [
            z[far] > z[near] and seen[far] < 0.5 < seen[near]
            for z, seen in zip(each.depths, each.visibility, strict=True)
        ]
    assert sum(right) > 0.7 * len(rows)
