import sys
from functools import partial
from multiprocessing import get_all_start_methods, get_context
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import lmk
import lmk_runtime
from lmk.cli.main import main
from lmk.io.images import to_tensors
from lmk.morphometry import procrustes_share
from lmk.pipeline.method import ImageBatch
from lmk.pipeline.padding import padding_grey, without_padding
from lmk.workflows.export import export_onnx
from lmk.workflows.train.screening import outliers_of
from tests.support.manual import examples_of, run
from tests.support.samples import ROOT, assert_near
from tests.support.specimens import draw, specimens

QUICK = ["model.patches=[0.4,0.25,0.15]", "model.initial_shapes.at_least=1200", "model.dimensions=24"]


@pytest.fixture(scope="module")
def lined_up():
    return lmk.train(specimens(12, 0), device="cpu", overrides=QUICK)


@pytest.fixture(scope="module")
def free():
    return lmk.train(specimens(12, 0, free=True), device="cpu", overrides=QUICK)


@pytest.fixture(scope="module")
def turned():
    return specimens(6, 1, free=True)


def error(found, points):
    return float((found - torch.as_tensor(points)).norm(dim=-1).mean())


def test_a_model_of_lined_up_specimens_notices_turned_ones_and_searches(lined_up, turned, tmp_path):
    lined_up.save(tmp_path)
    image, model = specimens(1, 2).images[0], lmk.load(tmp_path, "cpu")
    assert_near(torch.from_numpy(lmk_runtime.load(tmp_path).predict(image)[0].points), model.predict(image)[0].points)
    for rotation in "upright", "any":
        assert lmk.evaluate(model, turned, rotation=rotation).image_errors.max() < 1.5


def test_a_lined_up_specimen_may_lie_much_further_off_than_the_training_ones(lined_up):
    data, box = specimens(8, 1), torch.tensor([[11.0, 0, 122, 111]])
    found = [lined_up.method.predict(ImageBatch([image]), lmk.Poses(box)).shapes for image in to_tensors(data.images)]
    assert error(torch.cat(found), data.points) < 0.7


def test_without_the_search_it_gives_the_same_points_or_none(lined_up, turned, tmp_path):
    lined_up.save(tmp_path)
    model, tracker = lmk_runtime.load(tmp_path), lmk_runtime.Tracker(lmk_runtime.load(tmp_path))
    found = model.predict(turned.images)
    assert sum(not len(each.points) for each in found) >= 4
    for image, ours, theirs in zip(turned.images, found, lined_up.predict(turned.images), strict=True):
        assert len(tracker.update(image).ids) == len(ours.points)
        assert_near(torch.from_numpy(ours.points), theirs.points[: len(ours.points)])
    box = [0, 0, 99, 99]
    for call in partial(model.predict, image), partial(model.predict, image, box), partial(lmk_runtime.Tracker, model):
        with pytest.raises(lmk_runtime.UnsupportedError, match="pose search"):
            call(rotation="any")


@pytest.mark.parametrize("options", [[], ["--rotation", "any"]])
def test_the_command_searches_too(lined_up, turned, tmp_path, options):
    lined_up.save(tmp_path)
    Image.fromarray(turned.images[1]).save(photo := tmp_path / "a.png")
    assert main(["predict", str(photo), "--model", str(tmp_path), "--output", str(tmp_path / "a.csv"), *options]) == 0
    assert error(lmk.read_annotations(tmp_path / "a.csv").points, turned.points[1]) < 1.5


def test_the_manuals_example(lined_up, turned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("runs/wings").mkdir(parents=True)
    lined_up.save("runs/wings")
    Image.fromarray(turned.images[0]).save("slide.jpg", quality=95)
    assert error(run(*examples_of(ROOT / "docs/how-to/train-on-specimens.md"))["found"].points, turned.points[0]) < 1.5


def test_specimens_that_lie_any_way_give_a_model_that_searches(free, turned, tmp_path):
    free.save(tmp_path)
    model = lmk.load(tmp_path, "cpu")
    found = model.predict(turned.images)
    points = torch.cat([each.points for each in found])
    assert (points - turned.points).norm(dim=2).mean(1).max() < 1.5 and all(each.scores > 0.5 for each in found)
    assert 0.3 < model.origin["validation"]["mean_error"] / error(points, turned.points) < 3
    image, box = torch.from_numpy(turned.images[0])[None, None], torch.tensor([[0.0, 0, 111, 111]])
    assert_near(model(image, box), points[:1])
    assert_near(model.trace(turned.images[0])[0]["r3"][:, :, 0], points[:1], 0.2)
    assert model(image, box * torch.nan).isnan().all()
    with pytest.raises(lmk.LmkError, match="needs PyTorch"):
        lmk_runtime.load(tmp_path)


def test_it_finds_several_specimens_of_half_to_twice_the_size(lined_up):
    poses = [(40, 40, 34, 2, True), (150, 70, 115, -1, False), (50, 115, 60, 4, True)]
    image, points = draw(poses, np.random.default_rng(0), (224, 160))
    (found,) = lined_up.predict(image, rotation="any")
    gaps = (found.points[:, None] - torch.from_numpy(points)).norm(dim=3).mean(2)
    assert gaps.shape == (3, 3) and (gaps.amin(0) < torch.tensor([34, 115, 60]) / 30).all()
    assert lmk.evaluate(lined_up, lmk.Annotations([image] * 3, points), rotation="any").image_errors.max() < 4


def test_several_specimens_in_a_training_photo_are_no_negatives_of_each_other():
    rng = np.random.default_rng(0)
    scenes = [draw([(45, 50, 60, 0, False), (135, 45 + n, 60, 0.1, False)], rng, (180, 100)) for n in range(6)]
    images, points = [image for image, _ in scenes for _ in "ab"], np.concatenate([each for _, each in scenes])
    model = lmk.train(lmk.Annotations(images[:10], points[:10]), device="cpu", overrides=QUICK)
    (found,) = model.predict(images[10])
    assert error(found.points[found.boxes[:, 0].argsort()], points[10:]) < 1.5


@pytest.mark.parametrize("fixture", ["lined_up", "free"])
def test_a_picture_of_something_else_gives_nothing(request, fixture, new_faces):
    model, blank = request.getfixturevalue(fixture), np.full((40, 90), 200, np.uint8)
    for found in model.predict([blank, np.zeros((1, 1), np.uint8), *new_faces.images[:2]]):
        assert found.points.shape == (0, len(model.scheme), 2)
    assert model.predict(blank, threshold=0, max_count=1)[0].scores < 0.5
    assert model.detect(torch.from_numpy(blank)[None, None]).points.isnan().all()
    data = specimens(2, 5)
    data.images[1] = blank
    result = lmk.evaluate(model, data)
    assert (result.missed, result.false_finds, result.failure_rate) == (1, 0, 0.5) and result.mean_error < 1.5


@pytest.mark.parametrize("fixture", ["lined_up", "free"])
def test_a_grainy_picture_from_another_camera_keeps_its_specimen(request, fixture):
    data, rng = specimens(4, 6), np.random.default_rng(0)
    images = [(0.5 * each + 60 + rng.normal(0, 0.15 * each.std(), each.shape)).astype(np.uint8) for each in data.images]
    result = lmk.evaluate(request.getfixturevalue(fixture), lmk.Annotations(images, data.points))
    assert (result.missed, result.false_finds) == (0, 0) and result.mean_error < 2


@pytest.mark.skipif("fork" not in get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")
def test_a_forked_model_searches(free, turned, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    free.predict(turned.images[0])
    child = get_context("fork").Process(
        target=lambda: sys.exit(len(free.predict(turned.images[0])[0].points)), daemon=True
    )
    child.start()
    child.join(120)
    child.kill()
    assert child.exitcode == 1


def test_a_tracker_keeps_a_lone_specimens_id_through_jumps(free, turned):
    tracker = lmk.Tracker(free)
    for image, points in zip(turned.images[:3], turned.points, strict=False):
        found = tracker.update(image)
        assert found.ids.tolist() == [0] and error(found.points, points) < 1.5


def test_export_and_fine_tuning_refuse_a_model_that_always_searches(free, turned, tmp_path):
    with pytest.raises(lmk.LmkError, match="ONNX cannot hold"):
        export_onnx(free, tmp_path / "model.onnx")
    with pytest.raises(lmk.LmkError, match="searches for each specimen's pose"):
        lmk.train(turned, init=free)
    assert not list(tmp_path.iterdir())


def test_left_and_right_specimens_are_no_outliers_and_no_variation():
    data = specimens(16, 0, free=True)
    one_hand = torch.stack([each * torch.tensor([1, (-1) ** row]) for row, each in enumerate(data.points)])
    assert outliers_of(data) == [] and [each.row for each in outliers_of(data[[0, 1, *range(2, 16, 2)]])] == [1]
    shares = [procrustes_share(each.round(), each, each) for each in (data.points, one_hand)]
    assert shares[0] == pytest.approx(shares[1], rel=0.01)


def test_any_pose_can_be_refused_and_needs_whole_images(faces, turned):
    quick = ["model.patches=[0.4]", "model.initial_shapes.at_least=0"]
    assert lmk.train(turned, device="cpu", overrides=[*quick, "model.any_pose=false"]).in_core()
    with pytest.raises(lmk.LmkError, match="labels without boxes"):
        lmk.train(faces, device="cpu", overrides=[*quick, "model.any_pose=true"])


def test_an_editors_padding_is_painted_over_and_a_like_grey_within_is_kept():
    picture = torch.full([1, 60, 60], 0.6)
    picture[:, :10] = picture[:, 30:36, 30:36] = 0
    assert padding_grey(picture) == 0 and padding_grey(torch.rand(1, 60, 60)) is None
    painted = without_padding(picture, 0)
    assert (painted[:, :30] == 0.6).all() and painted[:, 30:].equal(picture[:, 30:])
