import numpy as np
import pytest
import torch
from scipy import ndimage

import lmk

ARCFACE = np.array([[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]])
TURN = np.array([[0.8, -0.6], [0.6, 0.8]])


@pytest.fixture
def image():
    return np.random.default_rng(0).integers(0, 256, (150, 180, 3), np.uint8)


def test_the_transform_is_the_least_squares_one_and_the_crop_follows_it(image):
    points = ARCFACE @ TURN.T * 1.1 + [70, -40] + np.random.default_rng(1).normal(0, 2, (5, 2))
    crops, transforms, inside = lmk.align(image, points)
    rows = [row for x, y in points for row in ([x, -y, 1, 0], [y, x, 0, 1])]
    a, b, x, y = np.linalg.lstsq(np.array(rows), ARCFACE.flatten())[0]
    np.testing.assert_allclose(transforms[0], [[a, -b, x], [b, a, y]], atol=1e-3)
    np.testing.assert_allclose(inside[0], points @ [[a, b], [-b, a]] + [x, y], atol=1e-2)

    back = np.linalg.inv([[a, b, y], [-b, a, x], [0, 0, 1]])  # in rows and columns
    expected = ndimage.affine_transform(
        image[..., 1] * 1.0, back, output_shape=(112, 112), order=1, mode="grid-constant"
    )
    assert crops.shape == (1, 3, 112, 112) and crops.dtype == torch.uint8
    assert np.abs(crops[0, 1].numpy() - expected).max() < 0.6 and (expected == 0).any()


def test_an_own_template_may_ignore_points_and_a_shrunken_crop_does_not_alias(image):
    template = [[4, 4], [np.nan, np.nan], [12, 4]]
    crops, _, inside = lmk.align(image, [[[40, 40], [0, 0], [104, 40]]] * 2, 16, template=template)
    np.testing.assert_allclose(inside[1], [[4, 4], [-1, -1], [12, 4]], atol=1e-4)
    assert crops.float().std() < image.std() / 5
    assert lmk.align(image, np.zeros((0, 68, 2))).crops.shape == (0, 3, 112, 112)


@pytest.mark.parametrize(
    ("points", "options", "message"),
    [
        (np.ones((5, 2)), {}, "different points"),
        (np.ones((7, 2)), {}, "own template"),
        (ARCFACE, {"template": "dlib"}, "68"),
        (ARCFACE, {"template": "x"}, "arcface"),
        (ARCFACE, {"template": [[1, 2]]}, r"\(5, 2\)"),
        (ARCFACE, {"size": 0}, "size"),
    ],
)
def test_mistakes_are_named(image, points, options, message):
    with pytest.raises(lmk.LmkError, match=message):
        lmk.align(image, points, **options)
