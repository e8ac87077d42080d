import numpy as np
import pytest
import torch

import lmk
from tests.support.samples import collage


def noisy(image, seed):
    return (image + np.random.default_rng(seed).normal(0, 6, image.shape)).clip(0, 255).astype(np.uint8)


def test_ids_follow_instances_as_they_come_and_go(neural_model, new_faces):
    tracker, seen = lmk.Tracker(neural_model, search_every=3), []
    for step in range(12):
        image, points, _ = collage(new_faces, [(0, 5 + 3 * step, 9, 1)][: step < 8] + [(1, 260, 90, 1)][: step >= 2])
        found = tracker.update(image)
        seen.append(found.ids.tolist())
        assert (found.points - points[: len(found.ids)]).norm(dim=2).median() < 1.2
    assert seen == [[0]] * 3 + [[0, 1]] * 5 + [[1]] * 4
    assert tracker.update(np.zeros_like(image)).points.shape == (0, 18, 2)
    assert tracker.update(image).ids.tolist() == [1]
    tracker.reset()
    assert tracker.update(image).ids.tolist() == [0]


def test_a_leap_keeps_the_id(neural_model, new_faces):
    tracker = lmk.Tracker(neural_model)
    for x in 20, 34, 60:
        image, points, _ = collage(new_faces, [(0, x, 9, 1)])
        found = tracker.update(image)
        assert found.ids.tolist() == [0] and (found.points - points).norm(dim=2).median() < 1.2


def test_smoothing_holds_a_still_instance(neural_model, new_faces):
    """Of several, since each is held in proportion to its own expected error."""

    def jitter(image, smoothing):
        tracker = lmk.Tracker(neural_model, smoothing=smoothing)
        points = torch.cat([tracker.update(noisy(image, seed)).points for seed in range(20)])
        return points.diff(dim=0).norm(dim=2).mean()

    none, usual, strong = (sum(jitter(image, each) for image in new_faces.images[:6]) for each in (0, 1, 4))
    assert strong < none / 8 and strong < usual < 0.8 * none


def test_a_long_track_does_not_drift(neural_model, new_faces):
    tracker = lmk.Tracker(neural_model, smoothing=0)
    first, *_, last = (tracker.update(new_faces.images[1]).points for _ in range(40))
    assert (first - last).norm(dim=2).mean() < 0.3


@pytest.mark.parametrize("fixture", ["model", "pruning_model", "neural_model", "hybrid_model"])
def test_the_callers_boxes_give_a_row_each_in_their_order(request, fixture, new_faces):
    tracker = lmk.Tracker(request.getfixturevalue(fixture))
    image, points, boxes = collage(new_faces, [(0, 5, 9, 1), (1, 260, 90, 1)])
    assert tracker.update(image, boxes, time=0).ids.tolist() == [0, 1]
    found = tracker.update(image, boxes.flip(0) + 2, time=0.04)
    assert found.ids.tolist() == [1, 0] and found.boxes.equal(boxes.flip(0) + 2)
    found = tracker.update(image, time=0.08)  # between detections
    assert found.ids.tolist() == [0, 1] and (found.points - points).norm(dim=2).mean() < 2
    assert tracker.update(image, [], time=0.12).ids.tolist() == []


def test_a_video_goes_on_between_the_core_and_the_tensor_ops(neural_model, new_faces, monkeypatch):
    def tracked(kernels):
        tracker, results = lmk.Tracker(neural_model, search_every=3), []
        for step, name in enumerate(kernels):
            monkeypatch.setenv("LMK_KERNELS", name)
            image, *_ = collage(new_faces, [(0, 5 + step, 9, 1)][: step != 4] + [(1, 260, 90, 1)][: step >= 2])
            results.append(vars(tracker.update(image, time=step / 10)))
        return results

    expected = tracked([""] * 8)
    assert [each["ids"].tolist() for each in expected] == [[0]] * 3 + [[0, 1], [1]] + [[0, 1]] * 3
    torch.testing.assert_close(tracked(["", "torch"] * 4), expected, atol=0.05, rtol=0, equal_nan=True)


def test_mistakes_are_named(model, neural_model, new_faces):
    with pytest.raises(lmk.LmkError, match="pass boxes"):
        lmk.Tracker(model).update(new_faces.images[0])
    with pytest.raises(lmk.LmkError, match="smoothing"):
        lmk.Tracker(model, smoothing=-1)
    tracker = lmk.Tracker(neural_model)
    tracker.update(new_faces.images[0], time=2)
    with pytest.raises(lmk.LmkError, match="reset"):
        tracker.update(new_faces.images[0], time=1)
    with pytest.raises(lmk.LmkError, match="one frame"):
        tracker.update(new_faces.images)
