import numpy as np
import pytest

from lmk_runtime.networks.centres import SIDE, Scales

BODY = np.array([[-0.5, 0], [0.5, 0]])


def test_an_animal_beside_another_stays_and_a_second_fit_or_a_part_goes():
    finds = {
        "best": (0, 0, 100),
        "beside": (0, 30, 100),
        "again": (12, 0, 100),
        "wing": (-40, -20, 45),
        "far": (300, 0, 45),
    }
    centres, sizes = np.hsplit(np.array([*finds.values()], float), [2])
    boxes = np.hstack([centres - sizes / 2, centres + sizes / 2])
    fits = (centres[:, None] + sizes[:, None] * BODY, boxes, np.arange(5))
    for trained, gone in ([100], ["again", "wing"]), ([50, 100], ["again"]):
        repeats = Scales(trained, [500, 500], 1, 2, False).repeats(*fits)
        assert [name for name, each in zip(finds, repeats, strict=True) if each] == gone


@pytest.mark.parametrize("side", [200, 384, 1024, 3000])
def test_every_size_is_scanned_from_a_cropped_frames_to_a_resized_ones(side):
    scanned = np.array([step * SIDE for step, _, _ in Scales([96], [1024, 1024], 1, 2, False).pictures(side, side)])
    sizes = np.linspace(96, 96 * side / 1024)
    assert np.abs(np.log2(sizes[:, None] / scanned)).min(1).max() <= 0.5


def test_a_trained_size_raises_a_score_and_an_unknown_one_lowers_it():
    scores = Scales([100], [500, 500], 1, 2, False).tempered(np.full(5, 0.9), np.array([20, 50, 75, 135, 500]))
    assert scores[2] == scores[3] > 0.95 and 0.5 < scores[1] < 0.85 and 0.3 < scores[0] == scores[4] < 0.5
