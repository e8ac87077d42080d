import math

import torch

from lmk.features.constants import FEATURES, PATCH
from lmk.geometry import affine, compose, transform
from lmk.locate.poses.stages import OUTPUTS, Freedom, ImagePyramid, PoseStage

CPU = torch.device("cpu")


def test_poses_that_share_a_frame_get_what_each_gets_alone():
    generator = torch.Generator().manual_seed(0)
    image = ImagePyramid.of(torch.rand(1, 200, 200, generator=generator), 60, CPU)
    points, weight = (
        torch.rand(3, 2, generator=generator) - 0.5,
        torch.randn(3 * FEATURES, OUTPUTS, generator=generator),
    )
    stage = PoseStage(0.5, points, weight / 10, torch.zeros(OUTPUTS))
    frames = affine(torch.tensor([60.0, -30]), torch.tensor([[90.0, 80], [110, 100]]), torch.tensor([10.0, 110]))
    shifts = torch.randint(-5, 5, [2, 4, 2], generator=generator) * 2 * 0.5 / PATCH  # whole blocks keep the lattice
    alone = stage(image, compose(frames.repeat_interleave(4, 0), affine(torch.ones(8), shifts.flatten(0, 1))))
    together = stage(image, frames, shifts)
    assert alone.logits.std() > 0.02
    torch.testing.assert_close(together.logits, alone.logits, atol=1e-3, rtol=0)
    torch.testing.assert_close(together.frames, alone.frames, atol=0.1, rtol=0)


def test_the_grid_tries_every_turn_at_every_place():
    freedom = Freedom(0.3, math.pi, (130, 130), (0.52, 0.52), mirrored=True, symmetric=False)
    ((frames, shifts),) = freedom.grid(200, 320, CPU)
    places, counts = transform(frames, shifts).flatten(0, 1).round(decimals=2).unique(dim=0, return_counts=True)
    expected = torch.cartesian_prod((torch.arange(16) + 0.5) * 20, (torch.arange(10) + 0.5) * 20)
    torch.testing.assert_close(places, expected, atol=0.01, rtol=0)
    assert (counts == 24).all() and len(frames[..., :2].unique(dim=0)) == 24
