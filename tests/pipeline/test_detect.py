"""From a batch of frames to points, on the model's device."""

import copy
import gc
import weakref

import pytest
import torch

import lmk
from lmk.pipeline import search_graphs
from lmk.workflows.benchmark.portrait import face_images
from tests.support.manual import examples_of, run
from tests.support.samples import ROOT, assert_near, collage, fields_of
from tests.support.simulated_device import DEVICE, SimulatedDevice
from tests.support.simulated_graphs import SimulatedGraphs


@pytest.fixture(scope="module")
def bundled():
    return lmk.load("face68-fast", "cpu")


@pytest.fixture(scope="module")
def frames():
    """With two faces, none, and one that lies on its side."""
    first, second = face_images(2, 96)[0]
    blank = torch.zeros_like(first)
    pairs = (first, second), (blank, blank), (blank, first.rot90(1, [1, 2]))
    return torch.stack([torch.cat(pair, 2) for pair in pairs])


def assert_padded(padded, each_frame, pixels):
    """Scores near 1 may tie, so instances are compared from the left."""
    for number, expected in enumerate(each_frame):
        count, boxes = len(expected.boxes), padded.boxes[number]
        for rows, field in zip(fields_of(padded), fields_of(expected), strict=True):
            ours, theirs = rows[number][boxes[:count, 0].argsort()], field[expected.boxes[:, 0].argsort()]
            torch.testing.assert_close(ours, theirs, atol=pixels, rtol=0, equal_nan=True)
            assert rows[number, count:].isnan().all()


def detected_in_a_callers_graph(model, frames, **options):
    """It is captured on blank frames."""
    moved = copy.deepcopy(model)
    with SimulatedGraphs():
        moved, there, graph = moved.to(DEVICE), (frames * 0).to(DEVICE), torch.cuda.CUDAGraph()
        moved.detect(there, **options)
        graph.capture_begin()
        found = moved.detect(there, **options)
        graph.capture_end()
        there.copy_(frames)
        graph.replay()
        return found.each(torch.Tensor.cpu)


@pytest.mark.parametrize("floats", [False, True])
def test_it_gives_what_predict_does_in_rows_of_one_length(bundled, frames, floats, device):
    expected = bundled.predict(list(frames), min_size=32, rotation="any")
    given = (frames / 255 if floats else frames).to(device)
    found = copy.deepcopy(bundled).to(device).detect(given, max_count=3, min_size=32, rotation="any")
    assert [len(each.boxes) for each in expected] == [2, 0, 1] and found.points.shape == (3, 3, 68, 2)
    assert all(field.device == given.device for field in fields_of(found))
    assert_padded(found.each(torch.Tensor.cpu), expected, 0.2)


def test_it_drops_no_instance_of_a_frame_that_fills_a_graphs_room(bundled, monkeypatch):
    monkeypatch.setenv("LMK_KERNELS", "torch")
    crowd = torch.cat([torch.cat(list(row), 2) for row in face_images(12, 64)[0].split(4)], 1)[None]
    lone = torch.zeros_like(crowd)
    lone[..., :64, :64] = crowd[..., :64, :64]
    batches, moved, replays = [lone, lone, lone.flip(3), crowd], copy.deepcopy(bundled), []
    with SimulatedGraphs() as gpu:
        moved, found = moved.to(DEVICE), []
        for batch in batches:
            found.append(moved.detect(batch.to(DEVICE), max_count=12, min_size=24).each(torch.Tensor.cpu))
            replays.append(gpu.replays)
    assert replays == [0, 1, 2, 3] and len(bundled.predict(crowd[0], min_size=24)[0].boxes) == 12
    for each, batch in zip(found, batches, strict=True):
        assert_padded(each, bundled.predict(batch[0], max_count=12, min_size=24), 0.3)

    locator = weakref.ref(moved.locator)
    del moved
    assert gc.collect() >= 0 and locator() is None


def test_a_graphs_room_grows_until_the_frames_fit_and_few_sizes_are_kept():
    def search(frames, room):
        room.full.logical_or_(frames[:, 0] >= room.most)
        return frames.clamp(max=room.most)

    graphs = search_graphs.SearchGraphs()
    with SimulatedGraphs():

        def replayed(*values):
            result = graphs.replayed(search, "", torch.tensor([values]).to(DEVICE))
            return result if result is None else int(result[0, 0])

        assert [replayed(each) for each in (3, 3, 9, 9, 9, 2)] == [None, 3, None, None, 9, 2]
        assert [replayed(1, 1), replayed(9), replayed(1, 1, 1), replayed(1, 1)] == [None, 9, None, None]


def test_the_locators_networks_meet_few_shapes_on_a_device(bundled, monkeypatch):
    shapes, convolve, network = set(), torch.nn.functional.conv2d, copy.deepcopy(bundled.locator.proposal)
    pictures = [torch.rand(3, height, 136 - height) * 9000 for height in range(72, 104, 8)]
    expected = list(map(network, pictures))
    monkeypatch.setattr("torch.nn.functional.conv2d", lambda x, *a, **k: shapes.add(x.shape) or convolve(x, *a, **k))
    with SimulatedDevice():
        found = [network.to(DEVICE)(each.to(DEVICE)).cpu() for each in pictures]
    torch.testing.assert_close(found, expected, atol=0.02, rtol=0)
    assert len(shapes) == len(network.layers)


def test_a_convolutional_locator_never_touches_the_host_in_a_callers_graph(bundled, frames, monkeypatch):
    monkeypatch.setattr("lmk.pipeline.search._SPARE_PROPOSALS", 0)
    monkeypatch.setattr("lmk.pipeline.search.MOST_FRAMES", 2)
    found = detected_in_a_callers_graph(bundled, frames, max_count=2, min_size=32)
    assert_padded(found, bundled.predict(list(frames), min_size=32), 0.2)


def test_nor_does_a_hybrid(hybrid_model, new_faces):
    picture = torch.tensor(collage(new_faces, [(0, 0, 0, 1), (1, 130, 0, 1)], (128, 260))[0]).permute(2, 0, 1)
    expected = hybrid_model.predict([picture, picture * 0], min_size=50)
    assert [len(each.boxes) for each in expected] == [2, 0]
    found = detected_in_a_callers_graph(hybrid_model, torch.stack([picture, picture * 0]), max_count=2, min_size=50)
    assert_padded(found, expected, 0.5)  # the locator's activations may round the other way


def test_predict_searches_runs_of_frames_together_on_a_device(bundled, frames, monkeypatch):
    batches, propose, moved = [], type(bundled.locator).propose, copy.deepcopy(bundled)
    monkeypatch.setattr(type(moved.locator), "propose", lambda *call: batches.append(len(call[1])) or propose(*call))
    images = [*frames[:2], frames[0, :, :, :96]]
    with SimulatedDevice():
        found = moved.to(DEVICE).predict(images, min_size=32)
    assert batches == [2, 1] and [len(each.boxes) for each in found] == [2, 0, 1]
    for each, expected in zip(found, bundled.predict(images, min_size=32), strict=True):
        assert_near(*(one.points[one.boxes[:, 0].argsort()] for one in (each, expected)), 0.2)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_no_frames_give_no_rows(bundled, dtype):
    assert bundled.detect(torch.zeros(0, 3, 40, 40, dtype=dtype), max_count=2).points.shape == (0, 2, 68, 2)


@pytest.mark.parametrize(
    ("images", "options", "message"),
    [
        (torch.zeros(3, 40, 40), {}, r"images are \(B, 1\|3, H, W\)"),
        ("photo.jpg", {}, "must be a tensor"),
        (torch.zeros(1, 3, 40, 40), {"max_count": None}, "max_count=None"),
        (torch.zeros(1, 3, 40, 40), {"max_count": 0}, "max_count=0"),
    ],
)
def test_bad_arguments_are_named(bundled, images, options, message):
    with pytest.raises(lmk.LmkError, match=message):
        bundled.detect(images, **options)


def test_it_needs_a_locator(model):
    with pytest.raises(lmk.LmkError, match="no locator"):
        model.detect(torch.zeros(1, 3, 40, 40))


def test_the_manuals_example():
    names = run(*examples_of(ROOT / "docs/method/cuda.md"))
    assert names["found"].points.shape == (4, 2, 68, 2) and names["points"].isnan().all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_it_replays_as_a_cuda_graph(bundled, frames):
    model, given, graph = copy.deepcopy(bundled).cuda(), frames.flip(0).cuda(), torch.cuda.CUDAGraph()
    model.detect(given, max_count=2, min_size=32)
    with torch.cuda.graph(graph):
        found = model.detect(given, max_count=2, min_size=32)
    given.copy_(frames)
    graph.replay()
    found = found.each(torch.Tensor.cpu)
    assert_padded(found, bundled.predict(list(frames), min_size=32), 0.2)
