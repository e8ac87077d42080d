"""The face recipes' own steps. Those that need the 3-D head skip without the data."""

import json
import subprocess
from dataclasses import asdict

import numpy as np
import pytest
import torch
from matplotlib import cbook
from PIL import Image

import lmk
from lmk.geometry import affine, transform
from lmk.pipeline.methods.cascade import CascadeMethod
from lmk.workflows.config.keys import flattened
from lmk_runtime.paths import BUNDLED
from recipes.faces import downloads, terms
from recipes.faces.conversion import Conversion
from recipes.faces.head_model import HeadModel, rotation
from recipes.faces.labels import with_chin_forward
from recipes.faces.profiling import turned, with_open_mouths
from recipes.faces.refitting import refitted
from recipes.faces.training import cascade_in, examples_of, settings_of
from recipes.faces.work import Faces

SIZE, SCALE = 224, 6


@pytest.fixture
def head(data_root):
    return HeadModel(data_root / "face3d/face.npz")


def seen(head, degrees):
    """The mean head's points, with the far jaw on the outline."""
    yaws = torch.tensor(degrees).float().deg2rad()
    shapes = head.mean[head.landmarks] + head.marching(yaws)
    return (shapes @ rotation(-yaws[:, None] * torch.eye(3)[1]).mT)[..., :2] * SCALE + SIZE / 2


def spots(points):
    """A picture with a bright spot on each point."""
    pixels = torch.cartesian_prod(*[torch.arange(SIZE).float()] * 2).flip(1)
    return (-torch.cdist(pixels, points).amin(1).square() / 8).exp().view(1, SIZE, SIZE)


def shades_at(picture, points):
    return picture[0, points[:, 1].round().long(), points[:, 0].round().long()]


def test_the_fit_and_the_core_both_find_the_yaw_up_to_a_profile(head):
    yaws = [-85, -50, 0, 20, 70]
    assert head.fit(seen(head, yaws)).yaws.rad2deg().tolist() == pytest.approx(yaws, abs=1.5)
    assert lmk.head_pose(seen(head, yaws))[:, 0].tolist() == pytest.approx(yaws, abs=6)


def test_a_profile_hides_its_far_side_and_a_frontal_face_nothing(head):
    frontal, right = head.facing(torch.tensor([0, 1.45])) > 0.5
    assert frontal.all() and right[[0, 8, 19, 30, 36, 48]].all() and not right[[13, 25, 42, 45, 54]].any()


def test_the_chin_slides_toward_the_nose_in_profile_and_stays_on_a_frontal_face(head):
    points = seen(head, [-80, 0, 20, 80])
    moves = with_chin_forward(Faces.of("abcd", points), head).points - points
    assert moves[0, 8, 0] < -1 and moves[3, 8, 0] > 1
    assert moves[1:3].abs().max() < 1e-3 and moves[:, [0, *range(16, 68)]].abs().max() < 1e-3


def test_a_turned_face_has_the_points_of_a_turned_head_and_its_pixels_follow_them(head):
    points, marked = seen(head, [25]), [3, 19, 30, 36, 48, 57]
    generator = torch.Generator().manual_seed(0)
    picture, inside, moved = turned(head, spots(points[0, marked]), points, torch.tensor([1.3]), generator)
    wanted = seen(head, [74.5])
    assert ((moved - moved.mean(1)) - (wanted - wanted.mean(1))).norm(dim=2).mean() < 0.4 * SCALE
    assert shades_at(picture, moved[0, marked]).min() > 0.6
    assert shades_at(inside, moved[0, [30]]).abs() < 3  # the nose's tip is on the outline


def test_an_opened_mouth_parts_the_lips_and_leaves_the_eyes(head):
    points, marked = seen(head, [0]), [8, 36, 51, 57]
    picture, moved = with_open_mouths(spots(points[0, marked]), points, torch.Generator().manual_seed(0))
    assert (moved[0, 66] - moved[0, 62]).norm() > SCALE and torch.equal(moved[0, 36:48], points[0, 36:48])
    assert shades_at(picture, moved[0, marked]).min() > 0.6


def test_a_conversion_learns_another_convention_at_any_pose():
    generator = torch.Generator().manual_seed(0)
    theirs = torch.randn(68, 2, generator=generator) + 0.05 * torch.randn(400, 68, 2, generator=generator)
    ours = (theirs + theirs.roll(1, 1)) / 2
    convert, pose = (
        Conversion.fitted(theirs[1:], ours[1:], 1e-4),
        affine(torch.tensor([30.0]), torch.ones(1, 2), torch.tensor([9.0])),
    )
    torch.testing.assert_close(convert(transform(pose, theirs[:1])), transform(pose, ours[:1]), atol=0.05, rtol=0)


def test_the_head_is_fetched_from_a_repository_and_converted(tmp_path, monkeypatch):
    folder = tmp_path / "owner/kit/FaceXModel"
    folder.mkdir(parents=True)
    for name, z in ("generic_neutral_mesh", 0), ("identity000", 1), ("jawOpen", 2), ("PupilDilate_L", 3):
        (folder / f"{name}.obj").write_text(f"v 0 0 {z}\nv 1 0 0\nv 1 1 0\nv 0 1 0\nvt 0 0\nf 1/1 2/1 3/1 4/1\n")
    (folder / "vertex_indices.json").write_text(json.dumps({"idx_to_landmark_verts": [2, 0]}))
    for command in "init", "add .", "-c user.name=a -c user.email=a@example.org commit -m kit":
        subprocess.run(["git", "-C", folder.parent, *command.split()], check=True, capture_output=True)
    monkeypatch.setattr(downloads, "GITHUB", tmp_path.as_uri())
    downloads.convert_head(downloads._fetch("owner/kit", "FaceXModel", tmp_path / "got"), tmp_path / "face.npz")
    with np.load(tmp_path / "face.npz") as face:
        assert face["triangles"].tolist() == [[0, 1, 2], [0, 2, 3]] and face["landmarks"].tolist() == [2, 0]
        assert face["identity"][:, 0, 2].tolist() == [1] and face["expression"][:, 0, 2].tolist() == [2]


def test_a_refit_learns_a_lopsided_convention_that_depends_on_the_shape(tmp_path):
    model, portrait = lmk.load("face68-open", "cpu"), Image.open(cbook.get_sample_data("grace_hopper.jpg", False))
    widths = torch.linspace(400, 620, 24).round().int().tolist()
    photos = [tmp_path / f"{width}.png" for width in widths]
    for photo, width in zip(photos, widths, strict=True):
        portrait.convert("L").resize((width // 2, 300)).save(photo, compress_level=0)
    boxes = torch.cat([each.boxes for each in model.predict(photos, max_count=1)])

    def placed(cascade):
        found = lmk.Landmarker(CascadeMethod(cascade), None, model.scheme, {}, None).predict(photos, boxes)
        return torch.cat([each.points for each in found])

    before = placed(cascade := cascade_in(model))
    labels = before.clone()
    labels[:, 8, 0] += torch.linspace(0, 6, len(photos))  # the wider the face, the further right its chin
    faces = Faces.of(photos, labels)
    after = placed(refitted(cascade, examples_of(faces, faces[torch.arange(0)], boxes)))
    assert (after - labels)[:, 8].norm(dim=1).mean() < 0.7  # the best constant move leaves 1.5
    assert (after - before)[:, 9:].norm(dim=2).mean() < 0.15


@pytest.mark.parametrize("name", ["face68", "face68-fast", "face68-open", "face478"])
def test_the_bundled_models_are_of_their_recipes(name):
    is_open = name in ("face68-open", "face478")
    recipe, model = asdict(settings_of(name)), lmk.load(name, "cpu")
    del recipe["locator"]  # it has an entry of its own
    assert flattened(model.origin).items() >= flattened(recipe).items()
    assert model.terms == (terms.OPEN if is_open else terms.RESEARCH)
    assert " ".join(model.terms.split()) in " ".join((BUNDLED / "TERMS.txt").read_text("utf-8").split())
