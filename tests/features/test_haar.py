import numpy as np
import pytest
import torch

from lmk.backend import using_kernels
from lmk.features.haar import (
    VARIANCE_FLOOR,
    integral_images,
    patch_responses,
    random_features,
)


def test_integral_images_equal_the_tensor_ops_even_where_they_overflow(device):
    grey = torch.randint(200, 256, (2, 230, 301), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
    expected = using_kernels("torch")(integral_images)(grey)
    assert expected.min() < 0 and integral_images(grey.to(device)).cpu().equal(expected)
    a, b, c, d = expected[1, 1, [220, 220, 230, 230], [290, 301, 290, 301]]
    assert d - c - b + a == grey[1, 220:, 290:].long().square().sum()


@pytest.mark.parametrize("kernels", ["", "torch"])
@pytest.mark.parametrize("window", [5, 24, 45])
def test_responses_equal_direct_sums(device, monkeypatch, kernels, window):
    monkeypatch.setenv("LMK_KERNELS", kernels)
    generator = torch.Generator().manual_seed(0)
    patches = torch.randint(0, 256, (19, window, window), generator=generator, dtype=torch.uint8)
    features, pixels = random_features(90, window, generator), patches.double().numpy()
    means = [[pixels[:, y0:y1, x0:x1].mean((1, 2)) for x0, y0, x1, y1 in pair] for pair in features.tolist()]
    expected = np.subtract(*np.swapaxes(means, 0, 1)) / np.sqrt(pixels.var((1, 2)) + VARIANCE_FLOOR)
    assert features.min() >= 0 and features.max() <= window and expected.std(1).min() > 0
    np.testing.assert_allclose(patch_responses(patches.to(device), features.to(device)).cpu(), expected, atol=1e-5)
