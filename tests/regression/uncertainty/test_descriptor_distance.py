import torch

from lmk.regression.uncertainty.descriptor_distance import DescriptorDistance


def test_it_learns_which_way_to_differ_makes_a_point_hard_and_skips_the_unlabelled():
    generator = torch.Generator().manual_seed(0)
    usual, slopes = torch.rand(2, 128, generator=generator), torch.randn(2, 128, generator=generator)
    gaps = 0.03 * torch.randn(4000, 2, 128, generator=generator)
    errors = 5 * (gaps.square().sum(2) * (gaps * slopes).sum(2).exp()).sqrt()
    errors[::3, 0] = torch.nan
    head = DescriptorDistance(usual, torch.zeros(2))
    head.fit_slopes(head.products(zip((usual + gaps).split(1000), errors.split(1000), strict=True)), 1)
    assert torch.cosine_similarity(head.slopes, slopes).min() > 0.99
    assert ((head.slopes.norm(dim=1) / slopes.norm(dim=1) - 0.9).abs() < 0.1).all()
