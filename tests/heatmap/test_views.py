import torch

from lmk.augment.image_cache import ImageCache
from lmk.augment.renderer import Renderer
from lmk.augment.views import deformed
from lmk.features.crops import pyramid
from lmk.features.framing import MAX_LEVEL, Crop
from lmk.geometry import affine
from lmk.heatmap.hypercolumns import Hypercolumns
from lmk.progress import ignore

CROP = Crop(2.0, 128)
PIXELS = torch.stack(torch.meshgrid(*[torch.arange(128.0)] * 2, indexing="xy"), 2)


def test_a_landmark_stays_on_its_spot_through_the_warp():
    shape, box = torch.tensor([[0.3, -0.2]]), torch.tensor([[31.5, 31.5, 95.5, 95.5]])
    spot, rows = (-(PIXELS - CROP.to_pixels(shape)).square().sum(2) / 8).exp()[None], torch.arange(1)
    frame = affine(torch.tensor([1.1]), torch.tensor([[0.1, 0.05]]), torch.tensor([0.3]))
    frame[..., :2] /= 64
    geometry, moved = deformed(frame, CROP.size, shape[None], 0.015, torch.Generator().manual_seed(0))
    moved = moved[0] / 64
    renderer = Renderer(ImageCache(CROP, [spot], box, rows, 1, 1e9, ignore), CROP, None)
    weights = (renderer.resample(rows, geometry)[0] - 0.15).clamp(min=0)[..., None]
    assert ((PIXELS * weights).sum((0, 1)) / weights.sum() - CROP.to_pixels(moved)).norm() < 0.2
    assert (moved - shape).norm() > 0.1


def test_a_feature_map_is_read_where_its_cells_lie():
    grey, places = PIXELS[None, ..., 0] / 128, torch.tensor([[0.31, 0.0], [-0.5, 0.2]])
    maps = [grey[:, None, ::stride, ::stride] for stride in (4, 8, 16)]
    seen = Hypercolumns(CROP, 0.1, pyramid((grey * 255).short(), 1 + MAX_LEVEL), maps, None)
    for each in seen.at(places)[:3]:
        torch.testing.assert_close(each[:, 0].square() * 128, CROP.to_pixels(places)[:, 0], atol=0.01, rtol=0)
