import re

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.spatial.transform import Rotation

import lmk
from lmk.annotations.face_schemes import FACE68, face9_from_68
from lmk_runtime import LmkError, align, eye_openness, five_points, head_pose
from tests.support.samples import ROOT

CALLS = [(head_pose, (3,)), (eye_openness, (2,)), (five_points, (5, 2))]
UPPER_LIDS, LOWER_LIDS = [37, 38, 43, 44], [41, 40, 47, 46]
ANGLES = np.random.default_rng(0).uniform(-1, 1, (200, 3)) * [60, 30, 180]


@pytest.fixture
def head():
    """The core's mean head, in centimetres."""
    table = re.search(r"{(.*?)}", (ROOT / "runtime/core/forward/head_shape.c").read_text("utf-8"), re.S)[1]
    return np.array(table.split(","), float).reshape(68, 3) / 100


def seen(heads, angles, distance=np.inf):
    """With the rotation that the manual states."""
    yaw, pitch, roll = np.transpose(angles)
    turned = heads @ Rotation.from_euler("xyz", np.c_[-pitch, -yaw, roll], degrees=True).as_matrix().mT
    return 300 + 9 * turned[..., :2] / (1 + turned[..., 2:] / distance)


def errors(found, angles):
    return np.abs((found - angles + 180) % 360 - 180)


def test_the_mean_head_gives_its_rotation_back_at_any_size(head):
    for scale in 1e-3, 1, 1e4:
        assert errors(head_pose(scale * seen(head, ANGLES)), ANGLES).max() < 0.02


def test_the_signs(head):
    frontal, right, up, clockwise = points = seen(head, [[0, 0, 0], *20 * np.eye(3)])
    assert right[30, 0] > frontal[30, 0] and up[30, 1] < frontal[30, 1] and clockwise[45, 1] > clockwise[36, 1]
    np.testing.assert_allclose(head_pose(points[1:]), 20 * np.eye(3), atol=0.02)


def test_a_near_camera_needs_no_calibration(head):
    assert errors(head_pose(seen(head, ANGLES, distance=40)), ANGLES).max() < 2


@pytest.mark.parametrize("distance", [np.inf, 50])
def test_people_and_expressions_are_within_five_degrees(data_root, distance):
    with np.load(data_root / "face3d/face.npz") as face:
        mean, identity, expression = (
            face[name][..., face["landmarks"], :] for name in ("mean", "identity", "expression")
        )
    random = np.random.default_rng(1)
    weights = random.random((200, 55)) * (random.random((200, 55)) < 0.1)
    heads = mean - mean[17:].mean(0) + np.tensordot(random.normal(size=(200, 40)), identity, 1)
    heads = (heads + np.tensordot(weights, expression, 1)) * [1, -1, -1]
    worst = errors(head_pose(seen(heads, ANGLES, distance)), ANGLES).max(1)
    assert worst.mean() < 2 and np.quantile(worst, 0.98) < 5


def test_a_photo_rotated_or_mirrored(fast, portrait):
    photos = [portrait, portrait[:, ::-1], Image.fromarray(portrait).rotate(-20, Image.BILINEAR)]
    points = np.stack([found.points[0] for found in fast.predict(photos)])
    upright, mirrored, clockwise = head_pose(points)
    assert np.abs(upright).max() < 12 and np.abs(eye_openness(points) - 0.33).max() < 0.1
    np.testing.assert_allclose([mirrored * [-1, 1, -1], clockwise - [0, 0, 20]], [upright] * 2, atol=4)

    reflection = points[:, FACE68.mirror_order()] * [-1, 1]
    np.testing.assert_allclose(head_pose(reflection) * [-1, 1, -1], head_pose(points), atol=0.01)
    np.testing.assert_allclose(eye_openness(reflection)[:, ::-1], eye_openness(points), atol=1e-4)


def test_openness_is_the_frontal_aspect_ratio_in_any_pose(head):
    head[[43, 44]] = (head[[43, 44]] + head[[47, 46]]) / 2
    gaps = (head[LOWER_LIDS, 1] - head[UPPER_LIDS, 1]).reshape(2, 2).mean(1)
    ratios = gaps / np.linalg.norm(head[39, :2] - head[36, :2])
    np.testing.assert_allclose(eye_openness(seen(head, ANGLES * [0, 0, 1])), [ratios] * 200, atol=1e-3)
    np.testing.assert_allclose(eye_openness(seen(head, ANGLES)), [ratios] * 200, rtol=0.15)


def test_a_hidden_eye_has_no_openness(head):
    points, visibility = seen(head, [[75, 0, 0], [-75, 0, 0], [0, 0, 0], [0, 0, 0]]), np.ones((4, 68))
    visibility[2, 36:42], visibility[3] = 0.2, np.nan
    openness = eye_openness(points, visibility)
    assert np.isnan(openness).tolist() == [[False, True], [True, False], [True, False], [False, False]]
    np.testing.assert_allclose(np.nanmax(openness, 1), openness[3, 0], rtol=0.15)
    with pytest.raises(LmkError, match=r"its shape is \(4, 68\), not \(68,\)"):
        eye_openness(points, visibility[0])


def test_lids_that_meet_slide_or_cross_are_shut_and_move_nothing_else(head):
    before = seen(head, ANGLES)
    for offset in [0, 0, 0], [0.3, 0, 0], [0, 0.2, 0]:
        head[[37, 38]] = head[[41, 40]] + offset
        after = seen(head, ANGLES)
        np.testing.assert_allclose(eye_openness(after), eye_openness(before) * [0, 1], atol=1e-4)
        np.testing.assert_array_equal(head_pose(after), head_pose(before))


@pytest.mark.parametrize("missing", [np.nan, np.inf])
def test_missing_points(head, missing):
    masked, one_lid, one_eye, nothing = points = seen(head, [[20, 10, 5]] * 3 + [[0, 0, 0]])
    whole = eye_openness(masked)
    masked[:17] = masked[48:] = one_lid[37, 0] = one_eye[:42] = one_eye[48:] = nothing[:] = missing
    np.testing.assert_allclose(head_pose(points), [[20, 10, 5]] * 2 + [[np.nan] * 3] * 2, atol=0.02)
    np.testing.assert_allclose(eye_openness(points[:2]), [whole, [np.nan, whole[1]]], atol=1e-3)
    assert np.isnan(eye_openness(points[2:])).tolist() == [[True, False], [True, True]]
    assert np.isfinite(five_points(one_lid)).all(1).tolist() == [False, True, True, True, True]


def test_points_in_one_place_tell_nothing():
    assert np.isnan(head_pose(np.ones((68, 2)))).all() and np.isnan(eye_openness(np.ones((68, 2)))).all()


def test_the_five_points_give_the_crop_that_the_68_give(head, portrait):
    points = seen(head, ANGLES[:3])
    five, nine = five_points(points), face9_from_68(torch.from_numpy(points))
    for each in five, five_points(nine), five_points(five):
        np.testing.assert_allclose(each, nine[:, :5], atol=1e-3)
    np.testing.assert_array_equal(align(portrait, five).crops, align(portrait, points).crops)


@pytest.mark.parametrize(("call", "shape"), CALLS)
def test_every_form_of_points_gives_one_answer(head, call, shape, device):
    points = seen(head, ANGLES[:4])
    expected = call(points)
    assert (expected.shape, expected.dtype) == ((4, *shape), np.float32)
    assert call(points[:0]).shape == call([]).shape == (0, *shape)
    np.testing.assert_array_equal(call(points[1].tolist()), expected[1], strict=True)
    np.testing.assert_array_equal(call(np.asfortranarray(points.reshape(2, 2, 68, 2))), expected.reshape(2, 2, *shape))
    found = getattr(lmk, call.__name__)(torch.tensor(points, device=device, requires_grad=True))
    torch.testing.assert_close(found, torch.tensor(expected, device=device), rtol=0, atol=0)


@pytest.mark.parametrize("call", [call for call, _ in CALLS])
def test_a_wrong_shape_is_named(call):
    for shape in (), (136,), (2, 68), (1, 68, 3), (3, 98, 2), (0, 19, 2):
        with pytest.raises(LmkError, match=f"{call.__name__} .*68.* not {re.escape(str(shape))}"):
            call(np.zeros(shape))
    with pytest.raises(LmkError, match="numbers"):
        call("portrait.jpg")
