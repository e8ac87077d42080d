import copy
import pickle
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from multiprocessing import get_all_start_methods

import numpy as np
import pytest
import torch
from PIL import Image

import lmk
from lmk.pipeline import inputs
from lmk.pipeline.method import ImageBatch
from tests.support.samples import as_batch, assert_near, points_of


def test_a_shifted_image_moves_the_points_to_match(model, new_faces):
    padded = [np.pad(image, ((31, 5), (900, 0), (0, 0)), "edge") for image in new_faces.images]
    shift = torch.tensor([900, 31])
    expected = points_of(model, new_faces.images, new_faces.boxes) + shift
    assert_near(points_of(model, padded, new_faces.boxes + shift.repeat(2)), expected)


@pytest.mark.parametrize("scale", [0.75, 2, 9])
def test_a_rescaled_image_moves_the_points_to_match(model, new_faces, scale):
    resized = [Image.fromarray(image).resize((int(128 * scale),) * 2, Image.BILINEAR) for image in new_faces.images]
    back = (points_of(model, resized, (new_faces.boxes + 0.5) * scale - 0.5) + 0.5) / scale - 0.5
    differences = back - points_of(model, new_faces.images, new_faces.boxes)
    assert differences.norm(dim=2).mean() < 0.15
    assert differences.mean((0, 1)).abs().max() < 0.04  # half a pixel's slip would show here


def test_every_form_of_an_image_gives_the_same_points(model, new_faces, tmp_path):
    image, box = new_faces.images[0], new_faces.boxes[0]
    picture, planes = Image.fromarray(image), torch.from_numpy(image).permute(2, 0, 1).contiguous()
    picture.save(tmp_path / "face.png")
    forms = [
        tmp_path / "face.png",
        str(tmp_path / "face.png"),
        picture,
        picture.convert("RGBA"),
        picture.convert("CMYK"),
    ]
    forms += [planes, planes / 255, image / 255, image.astype(float), image.astype(np.uint16) * 16]
    forms += [image[..., ::-1].copy()[..., ::-1], np.asfortranarray(image), image @ [0.299, 0.587, 0.114]]
    for form in forms:
        assert_near(points_of(model, form, box), points_of(model, image, box))


def test_every_form_of_boxes(model, new_faces):
    images, boxes = new_faces.images[:3], new_faces.boxes[:3]
    expected = points_of(model, images, boxes)
    for form in boxes.numpy(), boxes.tolist(), list(boxes), list(boxes[:, None].double().numpy()), boxes[:, None]:
        assert points_of(model, images, form).equal(expected)
    found = model.predict(images, [boxes[[0, 0]], [], boxes[2]])
    assert [tuple(each.points.shape) for each in found] == [(2, 18, 2), (0, 18, 2), (1, 18, 2)]
    assert_near(torch.cat([each.points for each in found]), expected[[0, 0, 2]])
    assert model.trace(images[0], np.zeros((0, 4)))[0]["r1"].shape == (0, 18, 1, 2)
    assert model.predict([], []) == []


def test_batches_do_not_change_the_answer(model, new_faces, monkeypatch):
    boxes = [box.expand(3, 4) for box in new_faces.boxes]
    expected = points_of(model, new_faces.images, boxes)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    assert points_of(model, new_faces.images, boxes).equal(expected)
    monkeypatch.setenv("LMK_KERNELS", "torch")
    for module in "pipeline", "fitting":
        monkeypatch.setattr(f"lmk.pipeline.{module}.batch_size", lambda device: 5)
    assert_near(points_of(model, new_faces.images, boxes), expected)
    assert_near(model(as_batch(new_faces), new_faces.boxes), expected[::3])
    monkeypatch.setattr(inputs, "_DECODED_BYTES", 1)
    assert_near(points_of(model, new_faces.images, boxes), expected)


@pytest.mark.parametrize(
    ("boxes", "message"),
    [
        (None, "pass boxes"),
        ([[0, 0, 9, 9]], "2 images need"),
        ([[0, 0, 9, 9], [9, 0, 0, 9]], r"box 1 is \(9, 0, 0, 9\)"),
        ([[0, 0, 9, 9], [9, 9, 0, 0]], "box 1"),
        ([[0, 0, 0, 9], [0, 0, 9, 9]], "box 0"),
        ([[0, 0, 9, 9], [0, 0, 9, np.nan]], "box 1"),
        ([[0, 0, 9], [0, 0, 9]], r"\(n, 4\)"),
    ],
)
def test_bad_boxes_are_refused(model, new_faces, boxes, message):
    with pytest.raises(lmk.LmkError, match=message):
        model.predict(new_faces.images[:2], boxes)


def test_flat_tiny_and_missed_images_still_get_an_answer(model, new_faces):
    images = [np.zeros((50, 50), np.uint8), np.ones((1, 1, 3), np.uint8), new_faces.images[0], new_faces.images[0]]
    boxes = [[0, 0, 40, 40], [-5, -5, 5, 5], [500, 500, 600, 600], [-1e6, -1e6, 1e6, 1e6]]
    assert points_of(model, images, boxes).isfinite().all()


def test_the_tensor_call_takes_an_index_and_marks_bad_values_with_nan(model, new_faces, device):
    model, images, boxes = copy.deepcopy(model).to(device), as_batch(new_faces).to(device), new_faces.boxes.to(device)
    expected = model(images, boxes)
    chosen = boxes[[3, 3, 0, 0, 0, 0]]
    chosen[5, 0] = torch.nan
    points = model(images.double() / 255, chosen, torch.tensor([3, 3, 0, -1, 12, 0], dtype=torch.int32, device=device))
    assert_near(points[:3], expected[[3, 3, 0]])
    assert points[3:].isnan().all()
    assert model(images[:0], boxes[:0]).shape == (0, 18, 2)
    with torch.autocast(device.type, torch.bfloat16):
        assert model(images, boxes).equal(expected)
    for wrong in (images[0], boxes), (images, boxes[:2]), (images.int(), boxes), (images, boxes, boxes[:, 0]):
        with pytest.raises(lmk.LmkError):
            model(*wrong)


@pytest.mark.parametrize("fixture", ["model", "neural_model"])
def test_plain_tensor_ops_give_the_same_results(request, fixture, new_faces, monkeypatch):
    model, cut = request.getfixturevalue(fixture), ImageBatch(list(as_batch(new_faces)))

    def results():
        found = model.predict(new_faces.images, new_faces.boxes + torch.arange(12)[:, None] * 3)  # some miss
        again = model.method.refine(cut, new_faces.points + 1, new_faces.boxes)
        return [[list(vars(each).values()) for each in found], again]

    fused = results()
    monkeypatch.setenv("LMK_KERNELS", "torch")
    torch.testing.assert_close(results(), fused, atol=0.03, rtol=0.05, equal_nan=True)


@pytest.mark.parametrize("fixture", ["model", "neural_model"])
def test_threads_can_share_a_model(request, fixture, new_faces):
    model = request.getfixturevalue(fixture)
    expected = points_of(model, new_faces.images, new_faces.boxes)
    with ThreadPoolExecutor(4) as pool:
        for points in pool.map(lambda _: points_of(model, new_faces.images, new_faces.boxes), range(12)):
            assert_near(points, expected, 1e-4)


def test_the_core_runs_a_cascade_from_one_copy_even_under_inference_mode(model, new_faces):
    with torch.inference_mode():
        model = copy.deepcopy(model)
        held, compiled = model.state_dict(), model.in_core()
        before = points_of(model, new_faces.images, new_faces.boxes)
        assert compiled is not None and model.in_core() is compiled
        held["method.cascade.stages.2.head.bias"] += 0.1
        assert (points_of(model, new_faces.images, new_faces.boxes) - before).abs().mean() > 1


def test_a_changed_attribute_reaches_the_core(neural_model, new_faces):
    model = copy.deepcopy(neural_model)
    before = points_of(model, new_faces.images, new_faces.boxes)
    model.method.cascade.restarts += 1
    assert not points_of(model, new_faces.images, new_faces.boxes).equal(before)


def test_the_tensor_calls_take_floats_that_run_to_1_or_to_255(neural_model, new_faces):
    images = as_batch(new_faces)
    mixed = images / torch.tensor([1, 255, 250] * 4).view(-1, 1, 1, 1)
    assert_near(neural_model(mixed, new_faces.boxes), neural_model(images, new_faces.boxes), 0.1)
    assert_near(*(neural_model.detect(each[:2], max_count=1).points[:, 0] for each in (mixed, images)), 0.1)


def test_weights_are_checked_only_once_someone_has_asked_for_them(new_faces, monkeypatch):
    def points():
        return points_of(model, new_faces.images[:1], new_faces.boxes[:1])

    with monkeypatch.context() as patch:
        patch.setattr("lmk.parts.watching._snapshot", None)
        model = pickle.loads(pickle.dumps(lmk.load("face68-fast", "cpu").eval().to("cpu")))
        before = points()
        repr(model), model.device, model.trace(new_faces.images[0]), copy.deepcopy(model), points()
    mean = model.method.cascade.mean.numpy()
    assert points().equal(before)
    mean += 0.1
    assert not points().equal(before)
    mean -= 0.1
    assert_near(points(), before)


class Faces(torch.utils.data.Dataset):
    def __init__(self, model, data):
        self.model, self.data = model, data

    def __len__(self):
        return 2

    def __getitem__(self, _):
        torch.set_num_threads(2)  # a forked worker inherits the pool of threads, but not the threads
        return points_of(self.model, self.data.images, self.data.boxes)


@pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork")
@pytest.mark.parametrize("start", [each for each in ("fork", "spawn") if each in get_all_start_methods()])
def test_a_model_works_in_a_data_loaders_workers(neural_model, new_faces, start, request):
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    faces = Faces(neural_model, new_faces)
    expected = faces[0]
    for points in torch.utils.data.DataLoader(faces, None, num_workers=1, multiprocessing_context=start, timeout=200):
        assert points.equal(expected)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("fixture", ["model", "pruning_model", "neural_model"])
def test_the_tensor_call_replays_as_a_cuda_graph(request, fixture, new_faces):
    model = copy.deepcopy(request.getfixturevalue(fixture)).cuda()
    images, boxes = as_batch(new_faces).cuda(), new_faces.boxes.cuda()
    expected, graph = model(images.flip(0), boxes.flip(0)), torch.cuda.CUDAGraph()
    model(images, boxes)
    with torch.cuda.graph(graph):
        points = model(images, boxes)
    images.copy_(images.flip(0))
    boxes.copy_(boxes.flip(0))
    graph.replay()
    assert_near(points, expected)
