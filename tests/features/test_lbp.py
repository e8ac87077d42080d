import itertools

import numpy as np
import pytest
import torch

from lmk.backend import using_kernels
from lmk.features import lbp
from lmk.features.haar import integral_images

GREY = torch.randint(0, 4, (2, 64, 64), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)


def by_loops(image, x, y):
    def changes(code):
        bits = f"{code:08b}"
        return sum(a != b for a, b in zip(bits, bits[1:] + bits[0], strict=True))

    uniform, counts = [code for code in range(256) if changes(code) <= 2], np.zeros((3, 3, 3, 59))
    for (scale, block), row, column in itertools.product(enumerate(lbp.BLOCKS), range(6), range(6)):
        top, left = y + (row - 4) * block, x + (column - 4) * block
        sums = image[top : top + 3 * block, left : left + 3 * block].reshape(3, block, 3, block).sum((1, 3))
        code = sum(int(sums[1 + dy, 1 + dx] > sums[1, 1]) << bit for bit, (dx, dy) in enumerate(lbp.NEIGHBOURS))
        counts[scale, row // 2, column // 2, uniform.index(code) if code in uniform else 58] += 1
    return counts.ravel() / 108**0.5


def test_histograms_equal_a_loop_over_patterns():
    samples = using_kernels("torch")(lbp.lbp)(integral_images(GREY), torch.tensor([[[30, 27]], [[24, 39]]]))
    expected = by_loops(GREY[0].numpy(), 30, 27), by_loops(GREY[1].numpy(), 24, 39)
    np.testing.assert_allclose(lbp.summed_histograms(samples)[0], sum(expected), atol=1e-6)


def test_the_fused_kernel_equals_the_tensor_ops_at_the_edges_too(device):
    integrals = integral_images(GREY)
    points = torch.randint(-10, 74, (2, 80, 2), generator=torch.Generator().manual_seed(0))
    assert (
        lbp.lbp(integrals.to(device), points.to(device)).cpu().equal(using_kernels("torch")(lbp.lbp)(integrals, points))
    )


@pytest.mark.parametrize("kernels", ["", "torch"])
def test_scores_equal_histograms_times_weights(monkeypatch, kernels):
    monkeypatch.setenv("LMK_KERNELS", kernels)
    generator = torch.Generator().manual_seed(0)
    samples = torch.randint(0, 59, (3, 2, 5, 108), generator=generator, dtype=torch.uint8)
    weights = torch.randn(2, lbp.FEATURES, generator=generator)
    histograms = lbp.summed_histograms(samples.view(1, 30, 108)).view(3, 2, 5, -1)
    torch.testing.assert_close(lbp.histogram_scores(samples, weights), (histograms * weights[:, None]).sum(3))
