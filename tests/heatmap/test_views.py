from types import SimpleNamespace

import torch

from lmk.features.framing import Crop
from lmk.geometry import affine
from lmk.heatmap.hypercolumns import Hypercolumns
from lmk.heatmap.views import augmented

CROP = Crop(2.0, 128)
PIXELS = torch.stack(torch.meshgrid(*[torch.arange(128.0)] * 2, indexing="xy"), 2)


def test_a_landmark_stays_on_its_spot_through_the_warp():
    shape, settings = torch.tensor([[0.3, -0.2]]), SimpleNamespace(elastic_deformation=0.03, gamma=0)
    spot = (30000 * (-(PIXELS - CROP.to_pixels(shape)).square().sum(2) / 8).exp()).short()
    frame = affine(torch.tensor([1.1]), torch.tensor([[0.1, 0.05]]), torch.tensor([0.3]))
    view, moved = augmented(spot, CROP, frame, shape, 1, settings, torch.Generator().manual_seed(0))
    weights = (view - 5000).clamp(min=0)[..., None]
    assert ((PIXELS * weights).sum((0, 1)) / weights.sum() - CROP.to_pixels(moved)).norm() < 0.2
    assert (moved - shape).norm() > 0.1


def test_a_feature_map_is_read_where_its_cells_lie():
    def subsampled(grey):
        return [grey[:, None, ::stride, ::stride] for stride in (4, 8, 16)]

    places = torch.tensor([[0.31, 0.0], [-0.5, 0.2]])
    seen = Hypercolumns.of((PIXELS[..., 0] * 255).short(), CROP, 0.1, subsampled, 128)
    for each in seen.at(places)[:3]:
        torch.testing.assert_close(each[:, 0].square() * 128, CROP.to_pixels(places)[:, 0], atol=0.01, rtol=0)
