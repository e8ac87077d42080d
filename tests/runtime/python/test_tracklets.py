import numpy as np
import pytest

import lmk_runtime
from lmk_runtime.results import Tracked

SHAPE = np.array([[0, 0], [20, 0], [10, 5]], np.float32)


def video(*tracklets, frames=100):
    """A tracklet is its first frame, its end, a function from the frame to x, and perhaps its looks."""
    results = []
    for frame in range(frames):
        ids = [number for number, each in enumerate(tracklets) if each[0] <= frame < each[1]]
        points = np.array([SHAPE + np.array([tracklets[each][2](frame), 0]) for each in ids]).reshape(-1, 3, 2)
        looks = np.array([tracklets[each][3] for each in ids]) if len(tracklets[0]) > 3 else None
        rest = np.zeros((len(ids), 4)), np.ones(len(ids)), points[..., 0] * 0
        results.append(Tracked(points, *rest, visibility=points[..., 0] * 0, identities=looks, ids=np.array(ids, int)))
    return results


def places(joined, track):
    return {frame: each.points[each.ids == track][0, 0, 0] for frame, each in enumerate(joined) if track in each.ids}


def test_broken_tracks_are_joined_and_a_false_one_is_left_out():
    left, right, speck = (lambda t: t), (lambda t: 300 - t), (lambda t: 700)
    parts = (0, 3, speck), (1, 40, left), (2, 40, right), (41, 43, speck), (45, 100, right), (47, 70, left)
    joined = lmk_runtime.join_tracks(video(*parts, (68, 100, left)), 2)
    tracks = sorted((places(joined, track) for track in range(2)), key=lambda each: each[10])
    assert tracks[0] == {frame: left(frame) for frame in [*range(1, 40), *range(47, 100)]}
    assert tracks[1] == {frame: right(frame) for frame in [*range(2, 40), *range(45, 100)]}


def test_looks_tell_who_is_who_after_a_long_absence():
    here, there, female, male = (lambda t: 0), (lambda t: 100), (0.9, 0.1), (0.2, 0.8)
    joined = lmk_runtime.join_tracks(
        video((0, 25, here, male), (0, 25, there, female), (75, 100, here, female), (75, 100, there, male)), 2
    )
    assert [places(joined, 0)[frame] for frame in (0, 99)] == [100, 0]
    assert [places(joined, 1)[frame] for frame in (0, 99)] == [0, 100]


def test_spare_tracks_stay_empty():
    joined = lmk_runtime.join_tracks(video((0, 50, lambda t: t), (52, 100, lambda t: t)), 3)
    assert len(places(joined, 0)) == 98


@pytest.mark.parametrize("count", [0, 1.5, None, 10**9])
def test_a_wrong_count_is_refused(count):
    with pytest.raises(lmk_runtime.LmkError, match="whole number"):
        lmk_runtime.join_tracks([], count)
