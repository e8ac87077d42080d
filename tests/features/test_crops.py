import itertools

import numpy as np
import pytest
import torch
from scipy import ndimage

from lmk.features.constants import WHITE
from lmk.features.crops import cut, cut_reference, halve_reference, pyramid
from tests.support.samples import WILD, crop_case

IMAGE = torch.rand(1, 1, 96, 96, generator=torch.Generator().manual_seed(0))
FIRST = torch.tensor([0])


def test_shrinking_equals_average_pooling():
    crop = cut_reference(IMAGE, FIRST, torch.tensor([[-0.5, -0.5, 3]]), 32)
    torch.testing.assert_close(crop / WHITE, torch.nn.functional.avg_pool2d(IMAGE[0], 3), atol=1e-4, rtol=0)


def test_enlarging_equals_bilinear_interpolation():
    crop = cut_reference(IMAGE, FIRST, torch.tensor([[-4.2, 85.1, 0.6]]), 32)
    rows, columns = (np.mgrid[:32, :32] + 0.5) * 0.6
    expected = ndimage.map_coordinates(IMAGE[0, 0].numpy(), [rows + 85.1, columns - 4.2], order=1, mode="nearest")
    np.testing.assert_allclose(crop[0] / WHITE, expected, atol=1e-4)


def test_halving_equals_a_binomial_filter(device):
    crops = (IMAGE[0] * WHITE).to(torch.int16)
    kernel = np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 64
    expected = ndimage.correlate(crops[0].double().numpy(), kernel, mode="nearest")[1::2, 1::2]
    np.testing.assert_allclose(halve_reference(crops)[0], expected, atol=0.5)
    assert pyramid(crops.to(device), 3)[2].cpu().equal(halve_reference(halve_reference(crops)))


@pytest.mark.parametrize("layout", ["planar", "interleaved", "strided"])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("channels", [1, 3])
def test_the_fused_kernel_equals_the_tensor_ops(device, channels, dtype, layout):
    *inputs, size = crop_case(channels, dtype, layout)
    fused = cut(*(tensor.to(device) for tensor in inputs), size).cpu()
    errors = (fused - cut_reference(*inputs, size)).float()
    assert errors.abs().max() <= 4 and errors.mean().abs() < 0.2  # in 128ths of a grey level


@pytest.mark.parametrize("step", [0.3, 1.37, 2.6, 7.7, 40])
def test_an_even_grey_stays_exactly_even(step):
    images = torch.tensor([0, 77, 255], dtype=torch.uint8).view(3, 1, 1, 1).expand(3, 3, 99, 99)
    crops = cut(images, torch.arange(3), torch.tensor([[-3.3, 1.7, step]] * 3), 32)
    assert (crops == 128 * images[:, 0, :1, :1].long()).all()


def test_no_window_takes_the_kernel_outside_the_image(device):
    windows = torch.tensor(list(itertools.product([*WILD, -3.0], repeat=3)), device=device)
    surround = torch.full((3, 1, 5, 7), 255, dtype=torch.uint8, device=device)
    surround[1] = 0
    assert not cut(surround, torch.ones(len(windows), dtype=torch.long, device=device), windows, 32).any()
