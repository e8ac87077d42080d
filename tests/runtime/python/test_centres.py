import numpy as np

from lmk_runtime.networks.centres import Scales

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
