import torch

from lmk.heatmap.unet.network import Ballot, HeatmapUNet
from lmk.pipeline.methods.unet_reader import UNetReader


def choice(shapes, places, shares):
    """Of two candidates for each landmark, by a reader that has learned these shapes, which are in pixels."""
    count = shapes.shape[1]
    reader = UNetReader.learn(HeatmapUNet([4] * 3, [32, 32], 1, count, 0), shapes, torch.ones(shapes.shape[:2]), False)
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
