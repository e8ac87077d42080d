import math

import pytest
import torch

from lmk.augment.image_cache import ImageCache
from lmk.augment.views import Clutter, draw_maps, spliced, warped
from lmk.features.framing import Crop
from lmk.progress import ignore

SIZE = 128
STEPS = torch.arange(SIZE) - (SIZE - 1) / 2
GRID = torch.stack(torch.meshgrid(STEPS, STEPS, indexing="xy"), 2)


def spots(points):
    """A picture with a small bright spot at each of the points, which count from its centre."""
    return ((GRID[:, :, None] - points).square().sum(3) / -4.5).exp().nansum(2)


def brightest_near(picture, point):
    weights = picture.square() * ((GRID - point).norm(dim=2) < 9)
    return (weights[..., None] * GRID).sum((0, 1)) / weights.sum()


def test_the_labels_follow_a_picture_that_is_bent():
    generator, points = torch.Generator().manual_seed(0), torch.tensor([[-25.0, -25], [25, -20], [0, 28]])
    image, box = (spots(points) * 255).byte()[None], torch.tensor([[0.0, 0, SIZE, SIZE]]) - 0.5
    cache = ImageCache(Crop(1, SIZE), [image], box, torch.arange(1), 1, 1e9, ignore)
    maps, moves = draw_maps(8, 0, 0, 0, 0, generator) / SIZE, 5 * torch.randn(8, 3, 2, generator=generator)
    given = cache, torch.zeros(8, dtype=torch.long), maps, SIZE, points.expand(8, 3, 2) / SIZE
    views, moved = warped(*given, 0, generator, moves)
    assert (moved - points - moves).norm(dim=2).mean() < 0.3 * moves.norm(dim=2).mean()
    for view, own in zip(views, moved, strict=True):
        assert max((brightest_near(view, point) - point).norm() for point in own) < 0.5


def test_a_spliced_view_shows_each_landmark_once_where_its_label_is():
    generator, angles = torch.Generator().manual_seed(0), torch.arange(6) * math.tau / 6
    ring = torch.stack([angles.cos(), angles.sin()], 1)
    own, theirs = (radius * ring.repeat(12, 1, 1) for radius in (35, 55))
    own[:, 0] = math.nan
    views, points = spliced(torch.stack([*map(spots, own)]), own, torch.stack([*map(spots, theirs)]), theirs, generator)
    radii = points.norm(dim=2).round()
    assert (radii == 35).any(1).all() and (radii == 55).any(1).all() and 0 < radii.isnan().sum() < 12
    assert (views - torch.stack([*map(spots, points)])).abs().max() < 0.3


def test_views_stay_whole_if_no_line_parts_the_landmarks_alike():
    own, generator = 60 * torch.tensor([[[1.0, 0], [0, 1], [-1, 0], [0, -1]]]), torch.Generator().manual_seed(0)
    views, points = spliced(spots(own[0])[None], own, spots(-own[0])[None] / 2, -own, generator)
    assert views[0].equal(spots(own[0])) and points.equal(own)


@pytest.mark.parametrize("amount", [0, 0.4])
def test_clutter_replaces_some_views_and_only_veils_the_others(amount):
    generator = torch.Generator().manual_seed(0)
    views, alone = torch.rand(16, SIZE, SIZE, generator=generator), torch.arange(16) < 4
    changed = Clutter(SIZE, amount, views.device, generator)(views, alone, generator)
    alike = torch.stack([torch.stack(pair).flatten(1).corrcoef()[0, 1] for pair in zip(views, changed, strict=True)])
    assert alike[alone].abs().max() < 0.1 and alike[~alone].min() > 0.85
    assert changed[~alone].equal(views[~alone]) == (not amount)
