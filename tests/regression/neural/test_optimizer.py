import pytest
import torch

from lmk.backend import using_kernels
from lmk.regression.neural.mixing import cutmix_shares, mixed, mixed_features
from lmk.regression.neural.shampoo import Shampoo, inverse_root_by_iteration


def test_shampoos_first_step_is_the_gradients_polar_factor():
    gradient = torch.randn(3, 40, 6, generator=torch.Generator().manual_seed(0)) * torch.linspace(1, 3, 6)
    weight = torch.ones(3, 40, 6)
    weight.grad = gradient.clone()
    Shampoo([weight], 0.1, 2).step()
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    torch.testing.assert_close(weight, 0.8 - 0.1 * 0.2 * 40**0.5 * left @ right, atol=3e-4, rtol=0)


@pytest.mark.parametrize(("side", "rank"), [(8, 50), (160, 1), (160, 40)])
def test_the_iteration_gives_the_damped_inverse_root(side, rank):
    rows = torch.randn(2, rank, side, generator=torch.Generator().manual_seed(0)) * torch.logspace(-3, 0, side)
    statistics = rows.mT @ rows * side / rows.square().sum((1, 2), keepdim=True)
    values, axes = torch.linalg.eigh(statistics.double())
    expected = (axes * (values + 1e-3).rsqrt()[:, None] @ axes.mT).float()
    torch.testing.assert_close(inverse_root_by_iteration(statistics), expected, atol=0.1, rtol=0)  # of up to 32


def test_shampoo_leaves_a_weight_that_has_no_gradient():
    weight = torch.ones(5, 3)
    weight.grad = torch.zeros(5, 3)
    Shampoo([weight], 0.1, 0).step()
    assert (weight == 1).all()


def test_cutmix_parts_the_shape_along_a_line_in_its_share_of_the_rows():
    generator = torch.Generator().manual_seed(0)
    shape = torch.rand(30, 2, generator=generator) - 0.5
    shares = cutmix_shares(torch.zeros(400, 30), shape, 0.7, generator)
    logits = shares[shares.any(1)].double().logit().T
    plane = torch.cat([shape, torch.ones(30, 1)], 1).double()
    assert 250 < logits.shape[1] < 310 and logits.abs().amin(0).max() < 1e-6
    torch.testing.assert_close(plane @ torch.linalg.lstsq(plane, logits).solution, logits, atol=0.01, rtol=0)


def test_each_landmark_takes_its_own_share_of_the_row_before():
    shares = torch.tensor([[0.0, 1], [0.5, 0]])
    assert mixed(torch.tensor([[[1.0], [2]], [[3], [4]]]), shares).tolist() == [[[1], [4]], [[2], [4]]]
    assert mixed(torch.tensor([0.0, 8]), shares).tolist() == [4, 6]


def test_the_mixing_kernel_equals_the_tensor_ops():
    generator = torch.Generator().manual_seed(0)
    features = (torch.randn(50, 3, 21, generator=generator) ** 5).half()
    rows, starts = torch.randint(50, [2, 200], generator=generator)
    arguments = features, rows, torch.rand(200, 3, generator=generator), torch.randn(120, generator=generator), starts
    with using_kernels("torch"):
        expected = mixed_features(*arguments)
    torch.testing.assert_close(mixed_features(*arguments), expected, atol=1e-4, rtol=1e-5)
