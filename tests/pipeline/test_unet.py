import copy
import csv
import math
import pickle
import shutil
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch

import lmk
import lmk_runtime
from lmk.cli.main import main
from lmk.metrics import match_instances
from lmk.workflows.export import export_onnx
from tests.support.animals import NAMES, QUICK_CENTRES, QUICK_UNET, SCHEME, animals, arena, courtship
from tests.support.manual import examples_of, run
from tests.support.samples import ROOT, fields_of
from tests.support.simulated_device import DEVICE
from tests.support.simulated_graphs import SimulatedGraphs
from tests.support.specimens import specimens
from tests.support.video_files import encode

FACE = "tests/pipeline/stored_models/face.png"


@pytest.fixture(scope="module")
def model():
    return lmk.train(animals(24, 0), "unet", device="cpu", overrides=QUICK_UNET)


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    model.save(path := tmp_path_factory.mktemp("unet") / "model.safetensors")
    return path


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "pair.mp4"
    encode(path, [image[..., None].repeat(3, 2) for image, _ in courtship()], "libx264", crf="10")
    return path


def assert_same(found, expected, tolerance=0.02):
    for own, field in zip(fields_of(found), fields_of(expected), strict=False):  # a tracker's has ids too
        np.testing.assert_allclose(own, field, atol=tolerance)


def test_a_device_searches_a_batch_in_one_graph_and_finds_what_the_cpu_does(model, monkeypatch):
    monkeypatch.setenv("LMK_KERNELS", "torch")
    images, moved = [*animals(3, 1).images[::2], arena([], [])[0], *animals(2, 2, each=1).images], copy.deepcopy(model)
    batches = images[:3], images[:3], images[3:]
    with SimulatedGraphs() as gpu:
        moved.to(DEVICE)
        found = [each for batch in batches for each in moved.predict(batch)]
    assert gpu.replays == 2 and [len(each.points) for each in found] == [2] * 6 + [0, 1, 1]
    for each, expected in zip(found, model.predict([*images[:3], *images]), strict=True):
        assert_same(each, expected)


def test_it_finds_each_animal_and_tells_its_name_and_which_points_are_hidden(model):
    data, right = animals(10, 1), []
    result = lmk.evaluate(model, data, normaliser="pixels")
    assert (result.missed, result.false_finds) == (0, 0) and result.mean_error < 1
    assert model.individuals == NAMES
    for image, truth in zip(data.images[::2], data.points.split(2), strict=True):
        (found,) = model.predict(image)
        partners = match_instances(truth, found.points, None)
        assert found.identities[partners].argmax(1).tolist() == [0, 1]
        right.append((found.visibility[partners] > 0.5) == truth[..., 0].isfinite())
    assert torch.cat(right).float().mean() > 0.95


def test_a_picture_with_no_animal_gets_no_instance(model):
    generator = np.random.default_rng(0)
    flat = [np.full((112, 144), grey, np.uint8) for grey in (0, 30, 255)]
    pictures = [*flat, generator.integers(256, size=(112, 144), dtype=np.uint8), ROOT / FACE]
    assert [len(each.points) for each in model.predict(pictures)] == [0] * 5


def test_a_box_says_only_where_to_look(model):
    data = animals(6, 2)
    found = torch.cat([each.points for each in model.predict(data.images, data.boxes + 3)])
    assert (found - data.points).norm(dim=2).nanmean() < 1


def test_the_runtime_and_the_file_give_what_pytorch_does(model, saved, monkeypatch):
    monkeypatch.setenv("LMK_KERNELS", "torch")
    data, empty = animals(3, 3), np.full((40, 300), 30, np.uint8)
    for other in lmk.load(saved, "cpu"), pickle.loads(pickle.dumps(lmk_runtime.load(saved))):
        assert other.individuals == NAMES
        for arguments in ([*data.images[::2], empty],), (data.images, data.boxes), (empty, np.zeros((0, 4))):
            for pair in zip(other.predict(*arguments), model.predict(*arguments), strict=True):
                assert_same(*pair)
        assert [len(other.predict(image, max_count=1)[0].points) for image in (data.images[0], empty)] == [1, 0]


def test_a_loaded_model_tracks_exactly_as_the_runtime_does_until_a_weight_changes(saved):
    model, images = copy.deepcopy(lmk.load(saved, "cpu")).eval(), [image for image, _ in courtship()[:12]]
    ours, theirs = lmk.Tracker(model), lmk_runtime.Tracker(lmk_runtime.load(saved))
    for image in images:
        assert_same(ours.update(image), theirs.update(image), 0)
    (before,) = model.predict(images[0])
    model.method.reader.error_scales.data *= 1000
    assert (model.predict(images[0])[0].expected_errors > 2 * before.expected_errors).any()


def test_the_runtime_notices_damage(saved, tmp_path):
    content = bytearray(saved.read_bytes())
    content[-1000] ^= 1
    (tmp_path / "model.safetensors").write_bytes(content)
    with pytest.raises(lmk.LmkError, match="checksum"):
        lmk_runtime.load(tmp_path)


def test_one_graph_goes_from_the_image_to_the_points(model, tmp_path):
    export_onnx(model, tmp_path / "model.onnx")
    image = animals(1, 4).images[0]
    points, scores, _, visibility = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(
        None, {"images": image[None, None]}
    )
    (expected,), there = model.predict(image), np.isfinite(scores)
    assert there.sum() == 2
    order = match_instances(expected.points, torch.tensor(points[there]), None)
    seen = expected.visibility.numpy() > 0.5
    np.testing.assert_allclose(points[there][order][seen], expected.points[seen], atol=0.3)
    np.testing.assert_allclose(visibility[there][order], expected.visibility, atol=0.1)


def test_a_leap_past_a_neighbour_swaps_no_ids(saved):
    tracker, swings = lmk_runtime.Tracker(lmk_runtime.load(saved), search_every=100), [(0, 0)] * 2
    scenes = [arena([(x, 50, 0), (40, 66, math.pi)], swings) for x in (40, 56, 72)]
    order = match_instances(torch.tensor(scenes[0][1]), torch.tensor(tracker.update(scenes[0][0]).points), None)
    for image, truth in scenes:
        found = tracker.update(image)
        assert found.ids.tolist() == [0, 1]
        np.testing.assert_allclose(found.points[order.numpy(), 0], truth[:, 0], atol=6)


@pytest.mark.parametrize("package", [lmk, lmk_runtime])
def test_animals_that_touch_or_vanish_keep_their_ids(saved, package):
    tracker, scenes = package.Tracker(package.load(saved)), courtship()
    frames = [tracker.update(image) for image, _ in scenes]
    assert [each.ids[:2].tolist() for each in frames[:40]] == [[0, 1]] * 40 and frames[-1].ids.min() > 1
    assert sum(len(each.ids) > 2 for each in frames) <= 2  # so small a network may briefly see a third between them
    for found, (_, truth) in zip(lmk.join_tracks(frames, 2), scenes, strict=True):
        assert found.ids.tolist() == list(range(len(truth)))
        np.testing.assert_allclose(found.points[:, 0], truth[:, 0], atol=6)  # the heads are 15 or more apart


def test_the_command_names_the_tracks_without_importing_torch(saved, video, tmp_path):
    arguments = ["predict", video, "--model", saved, "--individuals", 2, "--output", tmp_path / "tracks.csv"]
    program = (
        f"import sys, lmk.cli.main as m; assert not m.main({[*map(str, arguments)]}); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
    with (tmp_path / "tracks.csv").open() as file:
        rows, scenes = list(csv.DictReader(file)), courtship()
    assert len(rows) == 96 and {(row["id"], row["individual"]) for row in rows} == {("0", "female"), ("1", "male")}
    assert max(abs(float(row["head_x"]) - scenes[int(row["frame"])][1][int(row["id"]), 0, 0]) for row in rows) < 3


@pytest.mark.parametrize("options", [["t.slp"], ["t.h5"], ["t.csv", "--format", "deeplabcut"]])
def test_the_command_writes_the_labs_formats(saved, video, tmp_path, options):
    load, output = pytest.importorskip("movement.io.load_poses"), tmp_path / options[0]
    arguments = [video, "--model", saved, "--individuals", 2, "--draw", tmp_path, "--output", output, *options[1:]]
    assert not main(["predict", *map(str, arguments)])
    poses = (load.from_sleap_file if output.suffix == ".slp" else load.from_dlc_file)(output)
    assert poses.position.shape == (68, 2, 4, 2) and poses.confidence[:40].median() > 0.8
    assert list(poses[poses.position.dims[3]].values) == list(NAMES) and (tmp_path / "pair.mp4").stat().st_size


def test_a_specimen_that_fills_its_image_needs_no_locator(tmp_path):
    options = [*QUICK_UNET, "model.resolution=64", "model.steps=250"]
    model, data = lmk.train(specimens(15, 0, hidden_every=3), "unet", device="cpu", overrides=options), specimens(6, 1)
    assert model.locator.part_type == "whole_image" and lmk.evaluate(model, data, normaliser="pixels").mean_error < 2
    assert not len(model.predict(ROOT / FACE)[0].points)
    model.save(tmp_path)
    (expected,) = model.predict(image := np.asarray(data.images[0]).squeeze())
    assert_same(lmk_runtime.load(tmp_path).predict(image)[0], expected)
    export_onnx(model, tmp_path / "model.onnx")
    given = {"images": image[None, None], "boxes": expected.boxes.numpy(), "image_index": np.zeros(1, np.int64)}
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, given)[0], expected.points, atol=0.05
    )


def test_a_cascade_finds_several_animals_that_face_any_way():
    options = [*QUICK_CENTRES, "model.initial_shapes.at_least=600", "model.dimensions=16", "model.ridges=[1]"]
    result = lmk.evaluate(
        lmk.train(animals(16, 0), device="cpu", overrides=options), animals(8, 1), normaliser="pixels"
    )
    assert (result.missed, result.false_finds) == (0, 0) and result.mean_error < 2


@pytest.fixture
def labelled_video(video, tmp_path, monkeypatch):
    """Every third frame of the first forty, in SLEAP's file."""
    sio = pytest.importorskip("sleap_io")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    skeleton, tracks, source = sio.Skeleton([*SCHEME.names]), list(map(sio.Track, NAMES)), sio.Video(str(video))
    frames = [
        sio.LabeledFrame(source, number, [*map(sio.Instance.from_numpy, points, [skeleton] * 2, tracks)])
        for number, (_, points) in list(enumerate(courtship()))[:40:3]
    ]
    sio.save_slp(sio.Labels(frames), str(tmp_path / "labels.slp"))
    return tmp_path / "labels.slp"


def test_evaluation_tracks_through_the_video(model, labelled_video):
    data = lmk.read_annotations(labelled_video)
    result = lmk.evaluate(model, data)
    assert (result.missed, result.id_switches) == (0, 0) and result.oks_map > 0.5
    data.details[-2:] = data.details[:-3:-1]
    assert lmk.evaluate(model, data).summary()["id_switches"] == 2


def test_it_teaches_itself_on_the_other_frames_of_a_video(video, labelled_video, tmp_path, monkeypatch):
    monkeypatch.setattr("lmk.pipeline.onnx_graphs.OnnxGraphs.of", lambda *parts: None)  # slow, and tested above
    options = [f"data.train={labelled_video}", f"data.unlabelled={video}", "model=unet", *QUICK_UNET, "model.steps=250"]
    assert not main(["train", "data=custom", *options, "model.centres.steps=250", f"output={tmp_path / 'run'}"])
    taught, scenes = lmk.read_annotations(tmp_path / "run/model-labelled.json"), courtship()
    assert len(taught) > 30 and all(each.by_model for each in taught.details)
    truth = torch.tensor(np.array([scenes[int(image.stem[3:])][1] for image in taught.images]))
    assert (taught.points[:, None] - truth).norm(dim=3).nanmean(2).amin(1).median() < 1
    assert lmk.load(tmp_path / "run").origin["model_labelled"] > 20


def test_the_tutorial(saved, video, tmp_path, monkeypatch):
    pytest.importorskip("movement")
    monkeypatch.chdir(tmp_path)
    shutil.copytree(saved.parent, "runs/flies")
    shutil.copy(video, "clip.mp4")
    assert not main(["predict", "clip.mp4", "--model", "runs/flies", "--individuals", "2", "--output", "tracks.slp"])
    names = run(*examples_of(ROOT / "docs/tutorials/from-video-to-tracks.md"))
    assert names["apart"][0] == pytest.approx(math.hypot(52, 15), abs=2) and names["frames"][-1].ids.tolist() == [0, 1]


def test_a_lone_point_gets_an_upright_crop_and_one_find(tmp_path):
    def heads(count, seed):
        data = animals(count, seed, each=1)
        return lmk.Annotations(data.images, data.points[:, :1])

    model = lmk.train(
        heads(20, 0), "unet", device="cpu", overrides=[*QUICK_UNET, "model.steps=300", "model.centres.steps=200"]
    )
    model.save(tmp_path)
    data, pair = heads(5, 1), animals(1, 2).images[0]
    for each in model, lmk_runtime.load(tmp_path):
        found = np.concatenate([np.asarray(one.points) for one in each.predict(data.images)])
        np.testing.assert_allclose(found, data.points, atol=1.5)
        assert [len(each.predict(pair, max_count=most)[0].points) for most in (None, 2)] == [1, 2]
