"""A user's own locator and method, which go the way of lmk's own."""

import math

import numpy as np
import pytest
import torch

import lmk
import lmk_runtime
from lmk.geometry import transform

CORNERS = torch.tensor([[-0.3, -0.2], [0.3, -0.2], [0.1, 0.3]])


@lmk.register("locator", "bright")
class Bright(lmk.Locator):
    """The one patch that is not black, rolled and mirrored as it was told."""

    decides = True

    def __init__(self, roll=0.0, mirrored=False):
        super().__init__()
        self.roll, self.mirrored = roll, mirrored

    def describe(self):
        return {"roll": self.roll, "mirrored": self.mirrored}

    def find(self, image, options):
        centre = image[0].nonzero().float().flip(1).mean(0)
        boxes = torch.cat([centre - 20, centre + 20])[None][: int(image.any())]
        ones = torch.ones(len(boxes))
        return lmk.Poses(boxes, ones * self.roll, ones.bool() & self.mirrored, ones * 0.9)


@lmk.register("model", "brightest")
class Brightest(lmk.Method):
    """The three brightest spots from left to right, as the upright crop shows them."""

    def __init__(self, mean):
        super().__init__()
        self.register_buffer("mean", mean)

    def forward(self, crops):
        places = (torch.stack(torch.meshgrid([torch.arange(64.0)] * 2, indexing="xy"), 2) - 31.5) * (1.5 / 64)
        weights = crops[:, None] * ((places - self.mean[:, None, None]).norm(dim=3) < 0.2)
        shapes = (weights[..., None] * places).sum((2, 3)) / weights.sum((2, 3))[..., None]
        ones = torch.ones(len(crops), 3)
        return lmk.ScoredShapes.of(shapes, 0.9 * ones[:, 0], 0.01 * ones, weights.amax((2, 3)).clamp(max=1))


def spots(points):
    gaps = torch.stack(torch.meshgrid([torch.arange(100.0)] * 2, indexing="xy"), 2) - points[:, None, None]
    return (255 * (-gaps.square().sum(3) / 4).exp().sum(0)).byte().numpy()


@pytest.mark.parametrize(("roll", "mirrored"), [(0, False), (2, False), (-1, True)])
def test_they_predict_track_and_are_stored_like_ours(roll, mirrored, tmp_path):
    mean = CORNERS - CORNERS.mean(0)
    cosine, sine, flip = 40 * math.cos(roll), 40 * math.sin(roll), (-1) ** mirrored
    points = transform(torch.tensor([[[cosine, -sine * flip, 52], [sine, cosine * flip, 47]]]), mean[None])
    lmk.Landmarker(Brightest(mean), Bright(roll, mirrored), lmk.Scheme(list("abc")), {}, None).save(tmp_path)
    model, image = lmk.load(tmp_path, "cpu"), spots(points[0])
    for found in model.predict(image)[0], lmk.Tracker(model).update(image):
        torch.testing.assert_close(found.points, points, atol=0.1, rtol=0)
        assert found.scores.tolist() == pytest.approx([0.9]) and (found.visibility > 0.7).all()
        assert found.expected_errors[0].tolist() == pytest.approx([0.4] * 3)
    assert not len(model.predict(np.zeros_like(image))[0].points)
    with pytest.raises(lmk_runtime.UnsupportedError, match="its part 'locator' needs PyTorch"):
        lmk_runtime.load(tmp_path)


def test_a_registered_locator_can_be_named():
    mean = CORNERS - CORNERS.mean(0)
    model, points = lmk.Landmarker(Brightest(mean), None, lmk.Scheme(list("abc")), {}, None), 40 * mean + 50
    torch.testing.assert_close(model.predict(spots(points), locator="bright")[0].points[0], points, atol=0.1, rtol=0)
