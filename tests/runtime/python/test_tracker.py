import gc

import numpy as np
import pytest

import lmk
import lmk_runtime
from lmk_runtime import LmkError, Tracker
from tests.support.samples import ROOT

STORED = ROOT / "tests/pipeline/stored_models"


def test_it_agrees_with_the_tensor_ops(fast, pair, reference):
    options = {"search_every": 3, "min_size": 50}
    ours, theirs = Tracker(fast, **options), lmk.Tracker(reference("face68-fast"), **options)
    alone = pair.copy()
    alone[:, 256:] = 128
    seen = []
    for step, picture in enumerate([alone, alone, pair, pair, pair, alone]):
        found, expected = (each.update(np.roll(picture, 2 * step, 0), time=step / 25) for each in (ours, theirs))
        np.testing.assert_allclose(found.points, expected.points, atol=0.1)
        assert found.ids.dtype == np.int64 and found.ids.tolist() == expected.ids.tolist()
        seen.append(found.ids.tolist())
    assert seen == [[0], [0], [0], [0, 1], [0, 1], [0]]


def test_given_boxes_keep_their_order_and_their_ids(fast, pair):
    (found,), tracker = fast.predict(pair), Tracker(fast, bgr=True, box_format="yxyx")
    boxes = found.boxes[:, [1, 0, 3, 2]]
    first = tracker.update(pair[..., ::-1], boxes)
    np.testing.assert_allclose(first.points, fast.predict(pair, found.boxes)[0].points, atol=1e-3)
    assert [first.ids.tolist(), tracker.update(pair[..., ::-1], boxes[::-1]).ids.tolist()] == [[0, 1], [1, 0]]
    assert tracker.update(pair, []).points.shape == (0, 68, 2)
    assert tracker.update(pair, boxes[:1]).ids.tolist() == [0]
    tracker.reset()
    assert tracker.update(pair, boxes[:1]).ids.tolist() == [0]


def test_without_a_locator_it_needs_one_box_and_then_follows():
    tracker = Tracker(lmk_runtime.load(STORED / "v1-linear.safetensors"))
    gc.collect()
    with pytest.raises(LmkError, match="pass boxes"):
        tracker.update(STORED / "face.png")
    tracker.update(STORED / "face.png", [30, 30, 100, 100])
    assert tracker.update(STORED / "face.png").ids.tolist() == [0]


def test_a_mistake_is_named_and_loses_no_track(fast, pair):
    for model, options in ("face68", {}), (fast, {"smoothing": -1}), (fast, {"search_every": 0}):
        with pytest.raises(LmkError, match=next(iter(options), "takes a model")):
            Tracker(model, **options)
    tracker = Tracker(fast)
    tracker.update(pair, time=5)
    for frame, time, named in ([pair], 6, "one frame"), (pair, 4, "reset"), (pair, np.nan, "seconds"):
        with pytest.raises(LmkError, match=named):
            tracker.update(frame, time=time)
    assert tracker.update(pair, time=5.04).ids.tolist() == [0, 1]
