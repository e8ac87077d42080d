"""Blend shapes, the triangles and OBJ files."""

import ctypes

import av
import numpy as np
import pytest

import lmk
import lmk_runtime
from lmk_runtime import BLENDSHAPES, LmkError, blendshapes, core, face_triangles, write_obj


@pytest.fixture(scope="module")
def model():
    return lmk_runtime.load("face478")


@pytest.fixture(scope="module")
def face(model, portrait):
    (found,) = model.predict(portrait)
    return found.points[0], found.depths[0]


def named(points, depths):
    return dict(zip(BLENDSHAPES, blendshapes(points, depths).T, strict=True))


def test_the_names_are_arkits_in_every_interface():
    name = ctypes.CFUNCTYPE(ctypes.c_char_p, ctypes.c_int32)(("lmk_blendshape_name", core.library()))
    assert [name(index) for index in range(-1, 53)] == [None, *map(str.encode, lmk.BLENDSHAPES), None]
    assert BLENDSHAPES[:3] == ("browDownLeft", "browDownRight", "browInnerUp")
    assert [BLENDSHAPES[at] for at in (8, 24, 31, 43, 51)] == [
        *("eyeBlinkLeft", "jawOpen", "mouthFunnel", "mouthSmileLeft", "tongueOut")
    ]


def test_a_face_at_rest_is_near_0(face):
    values = blendshapes(*face)
    assert values.shape == (52,) and values.min() == 0 and values.mean() < 0.06
    assert all(named(*face)[name] < 0.2 for name in ("eyeBlinkLeft", "eyeBlinkRight", "jawOpen", "mouthSmileLeft"))


def test_left_is_the_faces_own(model, portrait, face):
    """The upper lid is painted over the eye on the image's right."""
    (left, _), (right, _), (_, top), (_, bottom) = face[0][[362, 263, 386, 374]].round().astype(int)
    winking, columns = portrait.copy(), slice(left - 2, right + 2)
    winking[top - 6 : bottom, columns] = portrait[bottom + 22, columns]
    winking[bottom - 1 : bottom + 1, columns] //= 3
    (found,) = model.predict(winking)
    values = named(found.points[0], found.depths[0])
    assert values["eyeBlinkLeft"] > 0.4 and values["eyeBlinkLeft"] > values["eyeBlinkRight"] + 0.25


def test_place_size_and_roll_do_not_matter_and_a_mirror_swaps_the_sides(model, face):
    points, depths = face
    points = points + np.random.default_rng(0).normal(0, 1.5, points.shape)  # so that the sides differ
    values, turn = named(points, depths), np.array([[-0.6, 0.8], [-0.8, -0.6]])
    np.testing.assert_allclose(blendshapes(7 * points @ turn + 900, 7 * depths - 50), [*values.values()], atol=1e-3)
    order = model.scheme.mirror_order()
    mirrored = named(points[order] * [-1, 1], depths[order])
    sides = [name.removesuffix("Left") for name in BLENDSHAPES if name.endswith("Left")]
    assert max(abs(values[f"{side}Left"] - values[f"{side}Right"]) for side in sides) > 0.05
    for side in sides:
        assert mirrored[f"{side}Left"] == pytest.approx(values[f"{side}Right"], abs=1e-4)


def test_batches_tensors_and_missing_points(face):
    points, depths = (np.stack([each] * 4) for each in face)
    points[1, 159], depths[2, 152], points[3], depths[3] = np.nan, np.inf, 5, 0
    values = lmk.blendshapes(points, depths).numpy()
    assert (values[0] == blendshapes(*face)).all() and np.isnan(values[1:]).all()
    assert blendshapes(points[:0], depths[:0]).shape == blendshapes([], []).shape == (0, 52)


@pytest.mark.parametrize(
    ("points", "depths", "cause"),
    [
        (np.zeros((1, 68, 2)), None, "predict with face478"),
        (np.zeros((1, 468, 2)), np.zeros((1, 468)), r"not \(1, 468, 2\)"),
        (np.zeros((2, 478, 2)), np.zeros((1, 478)), r"\(2, 478\) for these points"),
    ],
)
def test_other_shapes_are_refused(points, depths, cause, tmp_path):
    for call in blendshapes, lambda *given: write_obj(*given, tmp_path / "face.obj"):
        with pytest.raises(LmkError, match=cause):
            call(points, depths)
    assert not list(tmp_path.iterdir())


def test_the_triangles_are_one_surface_with_four_rims():
    triangles = face_triangles()
    edges = {(one, other) for a, b, c in triangles.tolist() for one, other in ((a, b), (b, c), (c, a))}
    assert len(edges) == 3 * len(triangles), "neighbours run round the same way"
    assert len(np.unique(triangles)) - len(set(map(frozenset, edges))) + len(triangles) == 2 - 4  # Euler's formula
    rims = {one for one, other in edges if (other, one) not in edges}
    assert rims > {10, 152, 33, 159, 263, 386, 13, 14}


def test_an_obj_file_holds_upright_faces_that_look_at_the_viewer(face, tmp_path):
    points, depths = np.stack([face[0], face[0] + 500]), np.stack([face[1]] * 2)
    write_obj(points, depths, file := tmp_path / "faces.obj")
    rows = [line.split() for line in file.read_text("utf-8").splitlines()]
    vertices, corners = (np.array([row[1:] for row in rows if row[0] == kind], float) for kind in "vf")
    np.testing.assert_allclose(vertices.reshape(2, 478, 3) * [1, -1, -1], np.dstack([points, depths]), atol=1e-3)
    assert vertices[10, 1] > vertices[152, 1] and vertices[4, 2] > vertices[234, 2]
    a, b, c = vertices[corners.astype(int) - 1].transpose(1, 0, 2)
    assert corners[852:].min() == 479 and (np.cross(b - a, c - a)[:, 2] > 0).mean() > 0.9

    points[1, 0] = np.nan
    with pytest.raises(LmkError, match="face_2 has a missing point"):
        write_obj(points, depths, file)
    assert len(file.read_text("utf-8").splitlines()) == len(rows)
    with pytest.raises(LmkError, match="cannot write it"):
        write_obj(*face, tmp_path / "absent/face.obj")


def clip_values(model, file):
    tracker = lmk_runtime.Tracker(model)
    with av.open(file) as clip:
        found = [tracker.update(frame.to_ndarray(format="rgb24"), time=frame.time) for frame in clip.decode(video=0)]
    return named(*(np.stack([getattr(each, name)[0] for each in found]) for name in ("points", "depths")))


def test_blinks_and_the_jaw_follow_real_clips(model, data_root):
    """The frames are model-labelled, from their pictures."""
    man, woman = (clip_values(model, data_root / f"video/{name}.mpg") for name in ("bbaf2n", "lbbc2a"))
    for eye in "eyeBlinkLeft", "eyeBlinkRight":
        assert man[eye][43:46].max() > 0.5 and man[eye][:40].max() < 0.3 and np.median(woman[eye]) < 0.2
    assert woman["jawOpen"][44] > 0.15 and woman["jawOpen"][54:].max() < 0.08
    for clip in man, woman:
        assert np.mean([values[64:] for values in clip.values()]) < 0.04
