import pytest
import torch

from lmk.heatmap.context import Context, train_context
from lmk.heatmap.shape_prior import ShapePrior
from lmk.training.run import Run

LINE = torch.stack([torch.zeros(6), torch.linspace(0, 1, 6)], 1)


def stretched(count):
    """A row of points whose length varies much, and nothing else does."""
    return LINE * (1 + 0.2 * torch.randn(count, 1, 1, generator=torch.Generator().manual_seed(0)))


def test_each_landmark_is_expected_where_conditioning_the_gaussian_on_the_others_puts_it():
    torch.manual_seed(0)
    prior, seen, roots = ShapePrior.learn(torch.randn(30, 4, 2), 30, 1), torch.randn(4, 2, 1), torch.randn(4, 2, 2)
    noise, modes = roots @ roots.mT + 0.2 * torch.eye(2), prior.modes.flatten(0, 1)
    means, covariances = prior._from_the_others(seen, noise)
    joint = modes @ modes.T
    gain = joint[:2, 2:] @ (joint + torch.block_diag(*noise))[2:, 2:].inverse()
    torch.testing.assert_close(means[0], gain @ seen[1:].flatten(0, 1), atol=0.02, rtol=0)
    torch.testing.assert_close(covariances[0], joint[:2, :2] - gain @ joint[2:, :2], atol=0.02, rtol=0)


def test_the_clear_landmarks_choose_among_a_row_of_equal_peaks():
    shapes, truth = stretched(100), 1.3 * LINE
    shapes[::3, 2] = torch.nan
    places = truth[:, None].repeat(1, 4, 1)
    places[5, :, 1] = torch.tensor([0.85, 1.0, 1.15, 1.3])  # the second is the mean shape's
    found, errors = ShapePrior.learn(shapes, 100, 1)(places, torch.zeros(6, 4), places[:, 1])
    assert (found - truth).abs().max() < 0.01 and errors[5] > 10 * errors[:5].max()


def test_a_clear_peak_overrules_the_prior():
    places = LINE[:, None].repeat(1, 2, 1)
    places[3, 0, 0] = 0.3
    found, _ = ShapePrior.learn(stretched(100), 100, 1)(places, torch.tensor([0.0, -16]).expand(6, 2), LINE)
    assert abs(found[3, 0] - 0.3) < 0.01


@pytest.mark.parametrize("count", [1, 2, 24, 200])
def test_landmarks_that_roam_far_and_each_by_itself_keep_their_clear_peaks(count):
    torch.manual_seed(0)
    shapes = 0.3 * torch.randn(400, count, 2)
    prior = ShapePrior.learn(shapes, 400, 0.1)
    for shape in shapes[:10]:
        found, _ = prior(shape[:, None] + 0.002 * torch.randn(count, 64, 2), -3 * torch.rand(count, 64), shape)
        assert (found - shape).abs().max() < 0.004


def test_the_context_tells_the_first_of_like_ribs_by_the_head_above_it():
    generator, tops = torch.Generator().manual_seed(0), torch.arange(40) % 5
    rows = torch.arange(12)[None] - tops[:, None]
    tokens = torch.zeros(40, 12, 12, 8)
    tokens[:, :, 6, :4], tokens[:, :, 6, 4:] = (
        3.0 * (rows == 0)[..., None],
        3.0 * ((rows > 0) & (rows % 3 == 0))[..., None],
    )
    shapes = (torch.stack([tops * 0 + 6, tops + 3], 1)[:, None] + 0.5) / 6 - 1
    shapes[::7] = torch.nan
    context = Context.initial(8, 1, generator, torch.device("cpu"))
    train_context(context, tokens, shapes, torch.arange(40), 120, generator, Run(torch.device("cpu"), 0, 2**30))
    assert context(tokens[:5]).flatten(1).argmax(1).tolist() == [12 * (top + 3) + 6 for top in range(5)]
