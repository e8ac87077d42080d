import math

import numpy as np
import pytest
import torch

from lmk.geometry import affine, is_mirrored, transform, with_mirror
from lmk.locate.poses.procrustes import Superimposition, pose_distances
from lmk.training.examples import Examples
from tests.support.specimens import SHAPE

MOUSE = np.array([[0.5, 0], [0.38, 0.08], [0.38, -0.08], [-0.5, 0]])


def examples(shape, rolls, mirrored=None, noise=0.01, shift=2):
    generator, count = torch.Generator().manual_seed(0), len(rolls)
    frames = affine(50 * rolls.cos(), 100 + shift * torch.randn(count, 2, generator=generator), 50 * rolls.sin())
    frames = frames if mirrored is None else with_mirror(frames, mirrored)
    shapes = torch.tensor(shape).float() + noise * torch.randn(count, *shape.shape, generator=generator)
    boxes = torch.tensor([0.0, 0, 200, 200]).repeat(count, 1)
    return Examples([None] * count, boxes, transform(frames, shapes), torch.arange(count), None, torch.ones(count))


def test_it_recovers_each_specimens_roll_and_handedness():
    rolls, mirrored = torch.linspace(-3, 3, 20), torch.arange(20) % 3 == 1
    poses = Superimposition.of(data := examples(SHAPE, rolls, mirrored, noise=0))
    assert is_mirrored(poses.frames).equal(mirrored) and poses.twins is None and not poses.is_lined_up(data)
    torch.testing.assert_close(transform(poses.frames, poses.mean.expand(20, -1, -1)), data.points, atol=0.01, rtol=0)


def test_a_symmetric_body_that_bends_is_never_taken_for_its_mirror_image():
    poses = Superimposition.of(examples(MOUSE, torch.linspace(-3, 3, 60), noise=0.03))
    assert poses.twins.tolist() == [0, 2, 1, 3] and not is_mirrored(poses.frames).any()
    torch.testing.assert_close(poses.mean[poses.twins] * torch.tensor([-1, 1]), poses.mean, atol=0.03, rtol=0)


@pytest.mark.parametrize(
    ("rolls", "options", "lined_up"),
    [
        (torch.linspace(-0.3, 0.3, 20) + math.pi, {}, True),
        (torch.linspace(-1, 1, 20), {}, False),
        (torch.zeros(20), {"shift": 30}, False),
        (torch.zeros(20), {"mirrored": torch.arange(20) == 7}, False),
        (torch.arange(20).eq(7) * math.pi, {}, False),
    ],
)
def test_the_labels_tell_whether_the_specimens_are_lined_up(rolls, options, lined_up):
    data = examples(SHAPE, rolls, **options)
    assert Superimposition.of(data).is_lined_up(data) == lined_up


def test_landmarks_that_move_apart_are_not_rigid():
    assert [Superimposition.of(examples(SHAPE, torch.zeros(20), noise=n)).is_rigid for n in (0.03, 0.2)] == [
        True,
        False,
    ]


def test_pose_distances_agree_with_moving_the_points():
    generator, shape = torch.Generator().manual_seed(0), torch.tensor(SHAPE).float()
    frames, others = torch.randn(4, 2, 3, generator=generator), affine(torch.tensor([2.0]), torch.ones(1, 2))
    gaps = transform(frames, shape.expand(4, -1, -1)) - transform(others, shape[None])
    torch.testing.assert_close(pose_distances(shape, frames, others)[:, 0], gaps.square().sum(2).mean(1).sqrt() / 2)
