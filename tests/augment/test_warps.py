import torch

from lmk.augment.warps import warp
from lmk.backend import using_kernels
from lmk.features.constants import WHITE


def test_the_kernel_equals_the_tensor_ops_and_a_plain_lattice_copies(device):
    generator = torch.Generator().manual_seed(0)
    crops = torch.randint(0, WHITE, (3, 48, 48), generator=generator, dtype=torch.int16).to(device)
    steps = torch.linspace(0, 47, 16)
    plain = torch.stack(torch.meshgrid(steps, steps, indexing="xy"))
    lattice = torch.stack([plain, 1.5 * plain - 9 + torch.randn(2, 16, 16, generator=generator)]).to(device)
    index = torch.tensor([2, 0], device=device)
    found = warp(crops, index, lattice, 48)
    # The kernel's places are in fixed point, which puts the last pixel 1 / 8,192 short of its centre.
    torch.testing.assert_close(found, using_kernels("torch")(warp)(crops, index, lattice, 48), atol=2e-4, rtol=0)
    torch.testing.assert_close(found[0], crops[2] / WHITE, atol=2e-4, rtol=0)
