"""The tracker by itself: a scripted model tells it each frame's points."""

import pickle

import numpy as np
import pytest

import lmk_runtime
from lmk_runtime.finder import Finder
from lmk_runtime.scheme import Scheme

BODY = np.float32([[-20, 0], [0, -3], [0, 3], [20, 0]])
ARENA = np.add.outer(np.arange(200), np.arange(300) // 2).astype(np.uint8) // 2


class Scripted:
    scheme = Scheme(["tail", "left", "right", "head"])

    def finder(self, search):
        return Finder(lambda frame: self.found, None, None)

    def shows(self, *shapes):
        points = np.float32(shapes).reshape(-1, 4, 2)
        centres, each = np.nanmean(points, 1), np.ones(points.shape[:2], np.float32)
        self.found = lmk_runtime.Prediction(
            points, np.c_[centres - 20, centres + 20], each[:, 0], each, points[..., 0] / 1000, each[:, :0]
        )


def at(x, y, heading=1):
    return BODY * heading + [x, y]


def tracked(frames, pictures=None, rate=30, **options):
    model = Scripted()
    tracker, results = lmk_runtime.Tracker(model, **options), []
    for number, shapes in enumerate(frames):
        model.shows(*shapes)
        results.append(tracker.update(ARENA if pictures is None else pictures[number], time=number / rate))
    return results


def ids(*arguments, **options):
    return [each.ids.tolist() for each in tracked(*arguments, **options)]


def test_bodies_whose_boxes_coincide_are_told_apart_by_their_points():
    frames = [[at(100 + step, 50), at(106 - step, 52, -1)][:: (-1) ** step] for step in range(8)]
    for found in tracked(frames, smoothing=0):
        assert found.ids.tolist() == [0, 1] and (found.points[:, 3, 0] > found.points[:, 0, 0]).tolist() == [
            True,
            False,
        ]
        np.testing.assert_allclose(found.visibility, found.points[..., 0] / 1000)


def test_like_bodies_that_cross_keep_their_courses():
    last = tracked([[at(40 + 12 * step, 50), at(160 - 12 * step, 51)] for step in range(10)], smoothing=0)[-1]
    assert last.ids.tolist() == [0, 1] and last.points[:, 1, 0].tolist() == [148, 52]


@pytest.mark.parametrize(
    ("gap", "rate", "kept"),
    [(1, 30, True), (14, 30, True), (17, 30, False), (3, 1, True), (4, 1, False), (70, 150, True)],
)
def test_an_id_lasts_through_half_a_second_or_three_frames(gap, rate, kept):
    both = [at(50, 50), at(200, 100)]
    assert ids([both, *[both[1:]] * gap, both], rate=rate)[-1] == ([0, 1] if kept else [1, 2])


def test_a_newcomer_far_from_a_lost_track_gets_a_new_id():
    assert ids([[at(50, 50), at(200, 100)], [at(200, 100)], [at(200, 100), at(50, 160)]])[-1] == [1, 2]


@pytest.mark.parametrize(
    ("second", "expected"),
    [(ARENA[::-1, ::-1], 1), (255 - ARENA, 1), (ARENA // 3, 0), (ARENA + 70, 0), (np.roll(ARENA, 9, 1), 0)],
    ids=["another view", "another light", "dimmed", "flash", "pan"],
)
def test_a_cut_ends_every_track_and_a_change_of_light_does_not(second, expected):
    assert ids([[at(50, 50)]] * 3, [ARENA, second, second]) == [[0], [expected], [expected]]


def test_a_hand_before_the_lens_is_no_cut():
    assert ids([[at(50, 50)], [], [at(50, 50)]], [ARENA, 255 - ARENA, ARENA]) == [[0], [], [0]]


def test_a_large_move_of_a_point_passes_at_once_and_a_small_one_slowly():
    def moved(step, **options):
        shape = at(50, 50) + np.float32([[0, 0], [0, 0], [0, 0], [0, step]])
        return tracked([[at(50, 50)], [shape]], **options)[1].points[0, 3, 1] - 50

    assert moved(5) > 4.95 and 0 < moved(0.05) < 0.005
    assert moved(0.05, rate=0.1) > 0.049 and moved(0.05, smoothing=0) == pytest.approx(0.05, abs=1e-5)


def test_a_slow_glide_is_smooth_and_not_left_behind():
    truth = np.array([at(50 + 0.15 * step, 50) for step in range(80)])
    noisy = truth + np.random.default_rng(0).normal(0, 0.1, truth.shape)
    shown = np.concatenate([each.points for each in tracked(noisy[:, None])])
    assert np.abs(np.diff(shown, 2, axis=0)).mean() < 0.4 * np.abs(np.diff(noisy, 2, axis=0)).mean()
    assert abs((truth - shown)[20:, :, 0].mean()) < 0.15


def test_a_point_that_leaps_and_stops_stays_there():
    shown = np.concatenate([each.points for each in tracked([[at(50, 50)], *[[at(60, 50)]] * 12])])
    assert np.abs(shown[1:] - at(60, 50)).max() < 0.35  # of an expected error of 1


def test_a_hidden_point_neither_breaks_the_track_nor_stops_the_smoothing():
    hidden = at(50.05, 50)
    hidden[0] = np.nan
    _, without, again = tracked([[at(50, 50)], [hidden], [at(50, 50)]])
    assert np.isnan(without.points[0, 0]).all() and abs(without.points[0, 3, 0] - 70) < 0.005
    assert again.ids.tolist() == [0] and np.isfinite(again.points).all()


def test_a_models_error_reaches_the_caller_and_a_copy_goes_on_alike():
    model = Scripted()
    tracker = lmk_runtime.Tracker(model)
    model.shows(at(50, 50), at(200, 100))
    tracker.update(ARENA)
    del model.found
    with pytest.raises(AttributeError, match="found"):
        tracker.update(ARENA)
    model.shows(at(200, 100), at(50, 160))
    assert [each.update(ARENA).ids.tolist() for each in (pickle.loads(pickle.dumps(tracker)), tracker)] == [[1, 2]] * 2
