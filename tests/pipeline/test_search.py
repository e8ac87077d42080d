import numpy as np
import pytest
import torch
from PIL import Image

import lmk
from lmk.geometry import box_iou
from tests.support.samples import collage, fields_of


@pytest.fixture(scope="module")
def group(new_faces):
    return collage(new_faces, [(0, 10, 20, 1), (1, 200, 0, 2), (2, 40, 170, 0.6)])


@pytest.mark.parametrize("fixture", ["neural_model", "hybrid_model"])
def test_every_instance_is_found_once_best_first(request, fixture, group):
    model, (image, points, boxes) = request.getfixturevalue(fixture), group
    (found,) = model.predict(image)
    order = box_iou(boxes, found.boxes).argmax(1)
    assert len(found.points) == 3 and box_iou(boxes, found.boxes[order]).diagonal().min() > 0.6
    assert (found.points[order] - points).norm(dim=2).mean() < 1.2
    assert found.scores.equal(found.scores.sort(descending=True).values)
    assert all(field.dtype == torch.float32 for field in fields_of(found))
    torch.testing.assert_close(model.predict(image, found.boxes)[0].points, found.points, atol=0.6, rtol=0)  # no roll
    torch.testing.assert_close(model.trace(image)[0]["r3"][:, :, 0], found.points, atol=0.02, rtol=0)


def test_the_core_finds_what_the_tensor_ops_do(neural_model, group, monkeypatch):
    def from_the_left():
        (found,) = neural_model.predict(group[0])
        return [field[found.boxes[:, 0].argsort()] for field in fields_of(found)]

    found = from_the_left()
    monkeypatch.setenv("LMK_KERNELS", "torch")
    torch.testing.assert_close(found, from_the_left(), atol=0.2, rtol=0, equal_nan=True)  # activations may round apart


def test_the_options_of_a_search(neural_model, group):
    image, _, boxes = group
    everything = neural_model.predict(image)[0]
    assert neural_model.predict(image, max_count=2)[0].boxes.equal(everything.boxes[:2])
    (large,) = neural_model.predict(image, min_size=100)[0].boxes
    assert box_iou(large[None], boxes[1:2]) > 0.6
    assert len(neural_model.predict(image, threshold=0)[0].boxes) >= 3
    swapped = neural_model.predict(np.stack([image[..., ::-1]] * 2), bgr=True)
    torch.testing.assert_close(swapped[1].points, everything.points, atol=0.02, rtol=0)


@pytest.mark.parametrize("shape", [(200, 300, 3), (1, 1), (5, 900), (900, 13, 3)])
def test_a_picture_of_nothing_gives_an_empty_result(neural_model, shape):
    for image in np.zeros(shape, np.uint8), np.random.default_rng(0).integers(0, 256, shape, np.uint8):
        (found,) = neural_model.predict(image)
        assert [tuple(field.shape) for field in fields_of(found)] == [
            (0, 18, 2),
            (0, 4),
            (0,),
            (0, 18),
            (0, 18),
            (0, 0),
        ]


@pytest.mark.parametrize(
    "option",
    [{"min_size": 2}, {"threshold": 50}, {"max_count": 0}, {"max_count": 1.5}, {"locator": "x"}, {"box_format": "x"}],
)
def test_a_bad_option_is_named(neural_model, new_faces, option):
    with pytest.raises(lmk.LmkError, match=next(iter(option))):
        neural_model.predict(new_faces.images[0], new_faces.boxes[0] if "box_format" in option else None, **option)


def test_box_formats_and_bgr(neural_model, new_faces):
    image, box = new_faces.images[0], [30, 28, 96, 100]
    expected = neural_model.predict(image, box)[0]
    for name, values in {"xywh": [30, 28, 66, 72], "cxcywh": [63, 64, 66, 72], "yxyx": [28, 30, 100, 96]}.items():
        found = neural_model.predict(image, values, box_format=name)[0]
        assert found.points.equal(expected.points) and found.boxes.tolist() == [box]
    for form in image[..., ::-1], Image.fromarray(image):  # a PIL image knows its own order
        torch.testing.assert_close(neural_model.predict(form, box, bgr=True)[0].points, expected.points)


def test_scores_tell_an_instance_from_background_and_errors_are_calibrated(neural_model, new_faces):
    there = neural_model.predict(new_faces.images, new_faces.boxes)
    absent = neural_model.predict(new_faces.images, [[0, 0, 30, 30]] * len(new_faces))
    assert min(each.scores for each in there) > 0.5 > max(each.scores for each in absent)
    errors = (torch.cat([each.points for each in there]) - new_faces.points).norm(dim=2)
    assert 0.7 < torch.cat([each.expected_errors for each in there]).mean() / errors.mean() < 1.4


def test_an_instance_that_the_locator_misses_is_a_failure(neural_model, model, new_faces):
    data = new_faces[:4]
    whole = lmk.evaluate(neural_model, data, locate=True)
    data.images[0] = np.zeros_like(data.images[0])
    result = lmk.evaluate(neural_model, data, locate=True)
    assert (result.boxes, result.count, result.missed, result.failure_rate) == ("locator", 4, 1, 0.25)
    assert result.mean_error == pytest.approx(float(whole.image_errors[1:].mean()))
    assert lmk.evaluate(neural_model, lmk.Annotations(data.images, data.points)).boxes == "locator"
    with pytest.raises(lmk.LmkError, match="no locator"):
        lmk.evaluate(model, data, locate=True)


def test_a_hybrid_traces_both_methods_and_survives_a_poor_box(hybrid_model, new_faces, tmp_path):
    hybrid_model.save(tmp_path)
    model, moved = lmk.load(tmp_path, "cpu"), new_faces.boxes + torch.tensor([16, -14] * 2)
    (trace,) = model.trace(new_faces.images[0], moved[0])
    assert list(trace) == ["s1", "s2", "s3", "start", "r1", "r2", "r3"]
    assert trace["s3"][0, :, 0, 0].isfinite().nonzero()[:, 0].equal(model.method.anchors)
    points = model(torch.from_numpy(np.stack(new_faces.images)).permute(0, 3, 1, 2), moved)
    assert (points - new_faces.points).norm(dim=2).mean(1).median() < 1
