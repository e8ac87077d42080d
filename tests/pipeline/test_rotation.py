"""``rotation="any"``, with a boosted locator, in the core and in tensor ops."""

import numpy as np
import pytest
import torch

import lmk
from lmk.geometry import bounding_boxes, box_iou
from tests.support.samples import collage, rolled


@pytest.fixture(scope="module")
def pair(new_faces):
    return collage(new_faces, [(0, 20, 70, 1), (1, 140, 75, 0.9)], (270, 270))[:2]


def errors(found, truth):
    assert len(found.points) == len(truth)
    return (found.points[:, None] - truth).norm(dim=3).mean(2).amin(0)


@pytest.mark.parametrize("fixture", ["neural_model", "hybrid_model"])
@pytest.mark.parametrize("degrees", [90, 195, -100])
def test_instances_are_found_whichever_way_up(request, fixture, pair, degrees):
    model, (image, points) = request.getfixturevalue(fixture), rolled(*pair, degrees)
    assert errors(model.predict(image, rotation="any")[0], points).max() < 1.3


def test_the_core_and_the_tensor_ops_agree_with_and_without_boxes(neural_model, pair, monkeypatch):
    def answers():
        (found,) = neural_model.predict(image, rotation="any")
        boxes = found.boxes[box_iou(bounding_boxes(points), found.boxes).argmax(1)]
        given = neural_model.predict([image, image], [boxes, boxes[:0]], rotation="any")
        assert given[0].boxes.equal(boxes) and not len(given[1].points)
        tracked = lmk.Tracker(neural_model, rotation="any").update(image, boxes)
        assert errors(given[0], points).max() < 1.3
        return boxes, found.points[found.boxes[:, 1].argsort()], given[0].points, tracked.points

    image, points = rolled(*pair, 115)
    assert errors(neural_model.predict(image, bounding_boxes(points))[0], points).min() > 5
    boxes, *found = answers()
    monkeypatch.setenv("LMK_KERNELS", "torch")
    others, *expected = answers()
    assert box_iou(boxes, others).diagonal().min() > 0.9  # rounding may decide between two like proposals
    torch.testing.assert_close(found, expected, atol=0.3, rtol=0)


def test_a_tracker_finds_an_instance_upside_down_and_follows_a_full_turn(neural_model, pair):
    tracker, ids = lmk.Tracker(neural_model, rotation="any"), set()
    for degrees in range(180, 541, 6):
        image, points = rolled(*pair, degrees)
        found = tracker.update(image)
        assert errors(found, points).max() < 2
        ids |= set(found.ids.tolist())
    assert ids == {0, 1}


@pytest.mark.parametrize("rotation", ["all", 90, True, np.zeros(2)])
def test_a_wrong_rotation_is_named(neural_model, hybrid_model, pair, rotation):
    for model in neural_model, hybrid_model:
        for boxes in None, np.float32([0, 0, 50, 50]):
            with pytest.raises(lmk.LmkError, match=r"rotation=.*'upright' or 'any'"):
                model.predict(pair[0], boxes, rotation=rotation)
