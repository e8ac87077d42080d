import torch

from lmk.augment.clutter import clutter
from lmk.regression.closed_form.template import fit_template


def test_the_template_and_its_held_out_scores_are_those_of_plain_ridge_regressions():
    generator = torch.Generator().manual_seed(0)
    own, others = torch.rand(6, 5, 2, 128, generator=generator), torch.rand(9, 2, 128, generator=generator)
    own[:, :2, :, :20] += 1
    own[2, 1] = own[3, 4] = 0  # trials that teach nothing
    inputs = torch.cat([own.flatten(0, 1), others]).flatten(1).double()
    targets = torch.tensor([1.0, 1, 0, 0, 0] * 6 + [0] * 9).double()
    ridge = 0.3 * inputs.var(0, correction=0).sum() + 1e-3

    def weights(rows):
        return torch.linalg.solve(inputs[rows].T @ inputs[rows] + ridge * torch.eye(256), targets[rows] @ inputs[rows])

    template, held_out = fit_template(own[:, 0], own[:, 1:], others)
    rows = torch.arange(39)
    expected = torch.stack([inputs[5 * n] @ weights(rows[rows // 5 != n]) for n in range(6)])
    torch.testing.assert_close(template.flatten(), weights(rows).float(), atol=1e-4, rtol=0)
    torch.testing.assert_close(held_out, expected.float(), atol=1e-3, rtol=0)


def test_clutter_is_seeded_and_runs_from_plain_to_crowded():
    pictures, again = (clutter(30, 64, torch.Generator().manual_seed(0)) for _ in range(2))
    edges = (pictures.float().diff(dim=2).abs() > 20).float().mean((1, 2))
    assert pictures.equal(again) and edges.min() < 0.01 and edges.max() > 0.05
