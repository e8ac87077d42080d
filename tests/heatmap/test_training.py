import pytest
import torch

from lmk.heatmap.training import _loss, _neighbours
from lmk.scheme import Curve
from lmk.training.examples import Examples


def test_a_vote_that_misses_along_a_curve_costs_as_much_as_one_half_as_far_off_it():
    line, one = torch.tensor([[[-1.0, 0], [0, 0], [1, 0]]]), torch.zeros(1)
    examples = Examples([], torch.tensor([[0.0, 0, 4, 4]]), line, one, None, one, curves=[Curve("edge", [1], 0, 2)])

    def loss(landmark, miss):
        votes = line.clone()
        votes[0, landmark] += torch.tensor(miss)
        return float(_loss(torch.nn.functional.pad(votes, [1, 1]), line, _neighbours(examples)))

    assert loss(1, [0.8, 0]) == pytest.approx(loss(1, [0, 0.4])) != pytest.approx(loss(1, [0, 0.8]))
    assert loss(0, [0.8, 0]) == pytest.approx(loss(0, [0, 0.8]))
