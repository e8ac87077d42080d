import itertools
import math

import numpy as np
import pytest
import torch
from scipy import ndimage

from lmk.features.constants import NOISE_FLOOR
from lmk.features.hog import hog, hog_reference
from tests.support.samples import WILD, hog_case


def by_loops(crop, frame, point):
    """From angles and magnitudes, which the product never computes."""

    def grey(u, v):
        x, y = frame @ [u, v, 1]
        return ndimage.map_coordinates(crop, [[y], [x]], order=1, mode="nearest")[0]

    cells, eighth = np.zeros((4, 4, 8)), math.pi / 4
    for u, v in itertools.product(*(range(int(centre) - 13, int(centre) + 14) for centre in point)):
        dx, dy = grey(u + 1, v) - grey(u - 1, v), grey(u, v + 1) - grey(u, v - 1)
        sector, past = divmod(math.atan2(dy, dx), eighth)
        across, down = (
            np.maximum(1 - abs(pixel // 2 * 2 + 0.5 - (centre + np.array([-6, -2, 2, 6]))) / 4, 0)
            for pixel, centre in zip((u, v), point, strict=True)
        )
        for direction, angle in (sector, eighth - past), (sector + 1, past):  # the law of sines
            cells[..., int(direction) % 8] += (
                np.outer(down, across) * math.hypot(dx, dy) * math.sin(angle) / math.sin(eighth)
            )
    return np.sqrt(cells / (cells.sum() + NOISE_FLOOR)).ravel()


def test_the_tensor_ops_equal_a_loop_over_pixels():
    crops, index, frames, points = hog_case(1, 30)
    expected = [
        by_loops(crops[i].double().numpy(), f.numpy(), p[0].numpy())
        for i, f, p in zip(index, frames, points, strict=True)
    ]
    np.testing.assert_allclose(hog_reference(crops, index, frames, points)[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize(("landmarks", "spread"), [(1, 20), (3, 4), (40, 50), (5, 150)])
def test_the_fused_kernel_equals_the_tensor_ops(device, landmarks, spread):
    inputs = hog_case(landmarks, spread)
    fused = hog(*(tensor.to(device) for tensor in inputs)).cpu()
    # Compared before the square root, which would blow rounding up where the image is flat.
    torch.testing.assert_close(fused.square(), hog_reference(*inputs).square(), atol=2e-5, rtol=0)


def test_no_coordinate_takes_the_kernel_outside_its_crop(device):
    crops, _, _, _ = hog_case(1, 1)
    crops[1] = 77
    values = torch.tensor([*WILD, 1.0, 20.0])
    picks = torch.randint(len(values), (300, 12), generator=torch.Generator().manual_seed(0))
    frames, points = values[picks[:, :6]].view(-1, 2, 3), values[picks[:, 6:]].view(-1, 3, 2)
    inputs = crops, torch.ones(300, dtype=torch.long), frames, points
    assert hog(*(tensor.to(device) for tensor in inputs)).eq(0).all()
