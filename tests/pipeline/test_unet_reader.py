import pytest
import torch

from lmk.heatmap.unet.network import Ballot, HeatmapUNet
from lmk.pipeline.methods.unet_reader import UNetReader


def reader_of(shapes):
    network = HeatmapUNet([4] * 3, [32, 32], 1, shapes.shape[1], 0)
    return UNetReader.learn(network, shapes, torch.ones(shapes.shape[:2]), False)


def choice(shapes, places, shares):
    """Of two candidates for each landmark, by a reader that has learned these shapes, which are in pixels."""
    count, reader = shapes.shape[1], reader_of(shapes)
    places, shares = torch.tensor([places], dtype=torch.float32), torch.tensor([shares])
    kinship = torch.eye(2).expand(1, count, 2, 2)
    ballot = Ballot(places, shares, shares, kinship, shares, torch.ones(1, count), torch.empty(1, 0))
    return reader.choose(ballot)[0].tolist()


def test_two_limbs_do_not_take_one_peak_unless_the_labels_show_that():
    shapes = torch.tensor([[[0.0, 0], [side, 0]] for side in (-40, -20, 20, 40)])
    places, shares = [[[0, 0], [0, 99]], [[0, 0], [20, 0]]], [[1, 1e-6], [0.7, 0.3]]
    assert choice(shapes, places, shares) == [0, 1]
    assert choice(torch.cat([shapes, torch.zeros(1, 2, 2)]), places, shares) == [0, 0]


def test_the_tree_prefers_a_fainter_peak_in_the_usual_place():
    shapes = torch.tensor([[[x, 0.0], [x + 30, 0]] for x in range(8)])
    assert choice(shapes, [[[0, 0], [0, 99]], [[-30, 0], [30, 0]]], [[1, 1e-6], [0.95, 0.05]]) == [0, 1]


@pytest.mark.parametrize("seed", range(4))
def test_the_choice_is_the_best_of_all_shapes(seed):
    generator, count = torch.Generator().manual_seed(seed), 6
    shapes = (torch.randn(50, count, 2, generator=generator) * 15).cumsum(1)[:, torch.randperm(6, generator=generator)]
    reader, places = reader_of(shapes), torch.randn(1, count, 3, 2, generator=generator) * 30
    shares = torch.rand(1, count, 3, generator=generator)
    reader.rivals.zero_()
    ballot = Ballot(places, shares, shares, None, shares, torch.ones(1, count), None)
    every = torch.cartesian_prod(*[torch.arange(3)] * count)
    points, scores = places[0, range(count), every], shares[0, range(count), every].log().sum(1)
    for edge, (child, parent) in enumerate(reader.tree.edges):
        gaps = points[:, child] - points[:, parent] @ reader.edge_slopes[edge] - reader.edge_means[edge]
        scores -= 6 * ((gaps @ reader.edge_whitening[edge]).square().sum(1) / 4).log1p()
    assert reader.tree.depth > 1 and reader.choose(ballot)[0].tolist() == every[scores.argmax()].tolist()


def test_the_tree_knows_limbs_that_swing_against_each_other():
    shapes = torch.tensor([[[x, 0.0], [-x, 50]] for x in range(-60, 61, 10)])
    assert choice(shapes, [[[50, 0], [0, 99]], [[50, 50], [-50, 50]]], [[1, 1e-6], [0.95, 0.05]]) == [0, 1]


def test_a_hidden_point_goes_where_the_others_expect_it():
    reader = reader_of(torch.tensor([[[x, 0.0], [x + 30, 10], [x, 20]] for x in range(-60, 61, 10)]))
    places = torch.tensor([[[40.0, 0], [-500, 500], [40, 20]]])
    torch.testing.assert_close(reader.with_guesses(places, torch.tensor([[1, 0.3, 0.6]])), places)
    guessed = reader.with_guesses(places, torch.tensor([[1, 0, 0.6]]))
    torch.testing.assert_close(guessed[0], torch.tensor([[40.0, 0], [70, 10], [40, 20]]), atol=4, rtol=0)
