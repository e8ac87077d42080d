import pytest
import torch

from lmk.augment.clutter import clutter
from lmk.regression.closed_form.template import fit_template
from lmk.regression.uncertainty.descriptor_distance import DescriptorDistance


def test_the_template_and_its_held_out_scores_are_those_of_plain_ridge_regressions():
    generator = torch.Generator().manual_seed(0)
    own, others = torch.rand(6, 10, 2, 128, generator=generator), torch.rand(9, 2, 128, generator=generator)
    own[:, :4, :, :20] += 1
    own[2, 1] = own[3, 4] = 0  # trials that teach nothing
    inputs = torch.cat([own.flatten(0, 1), others]).flatten(1).double()
    targets = torch.tensor(([1.0] * 4 + [0] * 6) * 6 + [0] * 9).double()
    ridge = 2 * inputs.var(0, correction=0).sum() + 1e-3

    def weights(rows):
        return torch.linalg.solve(inputs[rows].T @ inputs[rows] + ridge * torch.eye(256), targets[rows] @ inputs[rows])

    template, held_out = fit_template(own, others)
    rows = torch.arange(69)
    expected = torch.stack([inputs[10 * n] @ weights(rows[rows // 10 != n]) for n in range(6)])
    torch.testing.assert_close(template.flatten(), weights(rows).float(), atol=1e-4, rtol=0)
    torch.testing.assert_close(held_out, expected.float(), atol=1e-3, rtol=0)


def test_clutter_is_seeded_and_runs_from_plain_to_crowded():
    pictures, again = (clutter(30, 64, torch.Generator().manual_seed(0)) for _ in range(2))
    edges = (pictures.float().diff(dim=2).abs() > 20).float().mean((1, 2))
    assert pictures.equal(again) and edges.min() < 0.01 and edges.max() > 0.05


@pytest.mark.parametrize(
    ("odd", "lined_up", "least"),
    [
        ([0.8], False, 0.45),
        ([0.5, 0.8], False, 0.135),
        ([0.1], False, -0.465),
        ([0.8], True, 0.6),
        ([0.1], True, 0.5),  # one is left to the search
        ([0.45] * 5, True, 0.35),
    ],
)
def test_the_limit_lies_below_the_odd_training_fits_and_above_a_blank_image(odd, lined_up, least):
    usual = torch.full((2, 128), 128**-0.5)
    head, pattern = DescriptorDistance(usual, torch.zeros(2)), torch.eye(2, 128)
    head.calibrate(pattern, torch.tensor(odd + [1.0] * (70 - len(odd))), False, lined_up)
    features = usual.expand(3, -1, -1).clone()
    features[:, 0, 0], features[:, 1, 1] = torch.tensor([least - 0.02, least + 0.02, 0]), 0
    features[:2, 1, 2] += usual.sum() - features[:2].sum((1, 2))  # with the usual amount of texture
    features[2] = 0  # a blank image
    assert (head(features, features[..., :2])[:, 0, 1] > 0).tolist() == [False, True, False]
