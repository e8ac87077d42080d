import math

import pytest
import torch

import lmk
from lmk.augment.face_coverings import draw_face_coverings
from lmk.augment.painting import Fill, RoundedBox, paint
from lmk.augment.photometric import Photometric, photometric_augment
from lmk.backend import using_kernels


@pytest.mark.parametrize(("roundness", "area"), [(0, 39 * 19), (1, 20 * 19 + math.pi * 9.5**2)])
def test_a_box_covers_its_area_about_its_centre(roundness, area, device):
    box = RoundedBox(torch.tensor([30 + 33j]), torch.tensor([16 + 12j]), torch.tensor([10.0]), Fill(1), roundness)
    picture = paint(torch.zeros(1, 64, 64, device=device), box.packed()[None], torch.zeros(64, 64, device=device))[0]
    assert float(picture.sum()) == pytest.approx(area, rel=0.005)
    assert (picture > 0.5).nonzero().float().mean(0).tolist() == pytest.approx([33, 30], abs=0.01)
    assert picture[33 + 9, 30 + 12] == 1 and picture[33 - 9, 30 + 12] == 0


def test_the_kernel_equals_the_tensor_ops(face):
    generator = torch.Generator().manual_seed(0)
    pictures, texture = torch.rand(60, 53, 53, generator=generator), torch.rand(53, 53, generator=generator) - 0.5
    boxes = draw_face_coverings(face * 40 + 53 * torch.rand(60, 1, 2, generator=generator), generator)
    expected = using_kernels("torch")(paint)(pictures, boxes, texture)
    assert (expected != pictures).float().mean() > 0.05
    torch.testing.assert_close(paint(pictures, boxes, texture), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("turn", [[[1.0, 0], [0, 1]], [[0.0, 1], [1, 0]]])
def test_coverings_hide_the_mouth_or_the_eyes_of_a_face_at_any_angle(face, turn):
    points = (face @ torch.tensor(turn) * 40 + 32).expand(200, -1, -1)
    pictures = torch.full([200, 64, 64], 0.5)
    pictures = photometric_augment(
        pictures, points, 40, Photometric(0, 0, 0, 0, 0, 1), torch.Generator().manual_seed(0)
    )
    x, y = points[0].round().long().T
    hidden = (pictures[:, y, x] - 0.5).abs() > 1e-4
    mouth, eyes = hidden[:, 48:].all(1), hidden[:, 36:48].all(1)
    assert 0.25 < (mouth & ~eyes).float().mean() < 0.5 and 0.15 < (eyes & ~mouth).float().mean() < 0.4


def test_shadows_darken_their_share_of_the_pictures():
    pictures, points = torch.full([300, 32, 32], 0.8), torch.full([300, 3, 2], 16.0)
    shaded = photometric_augment(pictures, points, 20, Photometric(0, 0, 0, 0, 0.3), torch.Generator().manual_seed(0))
    assert shaded.max() < 0.801 and shaded.min() > 0.19
    assert float((shaded.amin((1, 2)) < 0.79).float().mean()) == pytest.approx(0.3, abs=0.07)


def test_face_coverings_refuse_other_landmarks():
    with pytest.raises(lmk.LmkError, match="68 points, not 3"):
        photometric_augment(
            torch.zeros(1, 8, 8), torch.zeros(1, 3, 2), 8, Photometric(0, 0, 0, 0, 0, 0.5), torch.Generator()
        )
