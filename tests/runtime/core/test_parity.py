"""The core against the tensor ops, which define it."""

import numpy as np
import pytest
import torch
from PIL import Image

import lmk
import lmk_runtime
from lmk_runtime import core
from lmk_runtime.model import fit
from tests.support.random_models import file_of, random_model

# Crops that enlarge and shrink, cross the edges, and miss the image. Seven make one whole batch and a part of one.
BOXES = np.float32(
    [
        [55, 35, 120, 105],
        [70, 60, 90, 75],
        [-20, -30, 60, 50],
        [0, 0, 170, 199],
        [100, 150, 200, 230],
        [-300, -300, 500, 500],
        [400, 400, 450, 450],
    ]
)


def assert_same(found, expected, share=1e-3):
    """To within this share of each box's side. Rounding matters most where the picture is nearly flat."""
    boxes = np.asarray(expected.boxes)
    sides = np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1))[:, None]
    assert found.points.shape == expected.points.shape
    assert (np.abs(found.points - np.asarray(expected.points)) <= share * sides[..., None]).all()
    assert (np.abs(found.boxes - boxes) <= share * sides).all()
    np.testing.assert_allclose(found.scores, expected.scores, atol=2e-3)
    np.testing.assert_allclose(found.expected_errors, expected.expected_errors, rtol=0.04)
    np.testing.assert_allclose(found.visibility, expected.visibility, atol=5e-3)


@pytest.mark.parametrize(
    ("head", "landmarks", "confidence"),
    [
        ("linear", 5, None),
        ("linear", 2, "likeness"),
        ("projected", 1, "neural"),
        ("projected", 19, "likeness"),
        ("interpolated", 9, "neural"),
        ("interpolated", 601, "likeness"),
        ("neural", 2, None),
        ("neural", 7, "likeness"),
        ("neural", 33, "neural"),
    ],
)
def test_every_kind_of_head(both, photo, head, landmarks, confidence):
    ours, reference = both(file_of(*random_model(landmarks, head, landmarks, confidence)))
    (found,), (expected,) = ours.predict(photo, BOXES), reference.predict(photo, BOXES)
    assert_same(found, expected)
    np.testing.assert_allclose(found.points[0], expected.points[0], atol=0.005, rtol=0)  # on the face
    assert np.isnan(found.expected_errors).all() == (confidence is None)

    shapes = (found.points - BOXES[:, None, :2]) / np.sqrt((BOXES[:, 2:] - BOXES[:, :2]).prod(1))[:, None, None]
    assert np.abs(shapes[0] - shapes[3]).max() > 0.003, "the points must depend on the picture"
    for row in 0, 5:
        np.testing.assert_array_equal(ours.predict(photo, BOXES[row])[0].points[0], found.points[row])


def test_landmarks_that_lie_far_apart_beside_their_patches(both, photo):
    document, tensors = random_model(0, "projected", 12, size=256)
    document["parts"][0]["stages"][1]["patch"] = 0.015
    ours, reference = both(file_of(document, tensors))
    assert_same(ours.predict(photo, BOXES[:1])[0], reference.predict(photo, BOXES[:1])[0])


def test_the_largest_codes_on_the_largest_inputs_do_not_overflow(both, photo):
    document, tensors = random_model(0, "neural", 200)
    for name, value in {"local.scale": 0, "local.bias": 0.02, "wide.codes": -128}.items():
        tensors[f"cascade.stages.0.head.{name}"][:] = value
    tensors["cascade.stages.0.head.wide.scale"] *= -1
    assert len(tensors["cascade.stages.0.head.wide.codes"]) > 1000
    ours, reference = both(file_of(document, tensors))
    assert_same(ours.predict(photo, BOXES[:1])[0], reference.predict(photo, BOXES[:1])[0])


@pytest.mark.parametrize("name", ["face68-fast", "face68"])
def test_every_instruction_set_gives_the_same_bits_at_any_scale(photo, name, monkeypatch):
    """As the library is shipped. The scales cross every step at which a kernel changes its way."""
    sides = np.geomspace(10, 450, 60, dtype=np.float32)[:, None]
    boxes, library = np.float32([90, 70, 90, 70]) + sides * np.float32([-0.5, -0.5, 0.5, 0.5]), core.library()
    load, large = library.lmk_model_load, np.repeat(np.repeat(photo, 2, 0), 2, 1)
    best = lmk_runtime.load(name)
    (expected,) = best.predict(large, 2 * boxes)
    for cpu in range(1, {"avx512-vnni": 3, "avx2": 2}.get(library.lmk_model_cpu(best._handle).decode(), 1)):
        monkeypatch.setattr(library, "lmk_model_load", lambda *given, cpu=cpu: load(*given[:2], cpu, *given[3:]))
        np.testing.assert_array_equal(lmk_runtime.load(name).predict(large, 2 * boxes)[0].points, expected.points)


def test_every_layout_of_an_image_gives_the_same_bits(photo):
    model = lmk_runtime.load("face68-fast")

    def points(pixels, bgr=False):
        return fit(model, [core.view_pixels(pixels, bgr)], bytes(4 * len(BOXES)), BOXES).points

    for pixels in photo, photo / np.float32(255):
        layouts = [
            points(np.ascontiguousarray(pixels[..., ::-1]), bgr=True),
            points(pixels[..., ::-1], bgr=True),
            points(np.dstack([pixels[..., :1], pixels])[..., 1:]),
            points(np.dstack([pixels[..., ::-1], pixels[..., :1]])[..., :3], bgr=True),
            points(np.ascontiguousarray(pixels.transpose(2, 0, 1)).transpose(1, 2, 0)),
            points(np.ascontiguousarray(pixels[::-1, ::-1])[::-1, ::-1]),
            points(np.asfortranarray(pixels)),
        ]
        np.testing.assert_array_equal(layouts, [points(pixels)] * len(layouts))
        green = points(np.ascontiguousarray(pixels[..., 1:2]))
        np.testing.assert_array_equal(points(pixels[..., 1:2]), green)
        np.testing.assert_allclose(points(pixels[..., [1, 1, 1]])[0], green[0], atol=0.01)
    np.testing.assert_allclose(points(photo / np.float32(255))[0], points(photo)[0], atol=0.01)


def test_alpha_is_laid_on_white_as_the_image_reader_lays_it(photo):
    model, (height, width) = lmk_runtime.load("face68-fast"), photo.shape[:2]
    rgba = np.dstack([photo, np.tile(np.linspace(-450, 750, width).clip(0, 255).astype(np.uint8), (height, 1))])
    rgba[rgba[..., 3] == 0] = 0
    expected, ignored = (model.predict(each, BOXES[0])[0].points for each in (rgba, rgba[..., :3]))
    assert np.abs(ignored - expected).mean() > 0.2
    for pixels, colour in (rgba, 3), (rgba[..., [2, 1, 0, 3]], 4), (rgba / np.float32(255), 3):
        image = core.pack_image(core.address(pixels), width, height, pixels.dtype != np.uint8, colour, *pixels.strides)
        assert np.abs(fit(model, [(image, pixels)], bytes(4), BOXES[:1]).points - expected).mean() < 0.03


@pytest.mark.parametrize("levels", [[20], [8, 12], [3, 4, 5, 6, 7, 8]])  # enough that no two scores tie
def test_a_search_with_any_number_of_levels(both, photo, levels):
    document, tensors = random_model(len(levels), "projected", 5, None, levels, size=32)
    tensors["boosted.detectors.thresholds"] -= len(levels) / 4
    ours, reference = both(file_of(document, tensors))
    # At a step of 2, a grey picture is cut without rounding, which random learners would enlarge without bound.
    smallest = 2 * document["parts"][0]["side"]
    (found,), (expected,) = (model.predict(photo[:150, 20:, 1], min_size=smallest) for model in (ours, reference))
    assert len(expected.boxes) > 5
    assert_same(found, expected, 1e-3)


@pytest.mark.parametrize(("landmarks", "rotation"), [(5, "upright"), (5, "any"), (2, "any")])
def test_a_search_with_a_convolutional_locator(both, photo, landmarks, rotation):
    ours, reference = both(file_of(*random_model(2, "projected", landmarks, "neural", "convolutional", size=32)))
    options = {"min_size": 60, "threshold": 0.005, "rotation": rotation}
    (found,), (expected,) = (model.predict(photo[:150, 20:], **options) for model in (ours, reference))
    assert len(found.boxes) == len(expected.boxes) > 3
    order = np.abs(found.boxes - expected.boxes[:, None].numpy()).sum(2).argmin(1)  # scores that nearly tie may swap
    assert_same(found.rows(order), expected, 5e-3)


@pytest.mark.parametrize(("landmarks", "confidence", "locator"), [(2, "neural", None), (5, None, [6, 6])])
def test_tracking_with_and_without_boxes(both, photo, landmarks, confidence, locator):
    ours, reference = both(file_of(*random_model(0, "projected", landmarks, confidence, locator, size=32)))
    options = {"smoothing": 3, "search_every": 3, "threshold": 0.1, "max_count": 6, "min_size": 30}
    trackers = lmk_runtime.Tracker(ours, **options), lmk.Tracker(reference, **options)
    given = [BOXES[[0, 1, 2]], BOXES[[4, 2, 0, 6]] + 2, None, None, BOXES[[2, 0]], None, BOXES[:0], None]
    ids = set()
    for number, boxes in enumerate(given):
        found, expected = (each.update(np.roll(photo, number, 1), boxes, time=number / 12) for each in trackers)
        assert found.ids.tolist() == expected.ids.tolist()
        assert_same(found, expected, 1e-3)
        ids |= set(found.ids.tolist())
    assert len(ids) >= 5


@pytest.mark.parametrize(("template", "size"), [("arcface", 112), ("dlib", 17)])
def test_alignment(photo, template, size, monkeypatch):
    monkeypatch.setenv("LMK_KERNELS", "torch")
    points = lmk_runtime.load("face68-fast").predict(photo, BOXES[[0, 2]])[0].points
    found, expected = (each.align(photo, points, size, template=template) for each in (lmk_runtime, lmk))
    np.testing.assert_allclose(found.transforms, expected.transforms, atol=1e-3)
    np.testing.assert_allclose(found.crops, expected.crops, atol=1)


@pytest.mark.parametrize("name", ["face68-fast", "face68"])
def test_the_bundled_models_on_real_faces(both, data_root, name):
    data = lmk.read_annotations(data_root / "300w" / "lfpw" / "testset")[::12]
    images = [np.asarray(Image.open(image)) for image in data.images]
    found, expected = (model.predict(images, data.boxes.numpy()) for model in both(name))
    points = torch.cat([each.points for each in expected])
    apart = np.linalg.norm(np.concatenate([each.points for each in found]) - points.numpy(), axis=2)
    assert np.median(apart) < 0.005 and (apart.max(1) < 0.05).mean() > 0.8 and apart.max() < 1
