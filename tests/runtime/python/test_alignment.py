import numpy as np
import pytest
from PIL import Image

from lmk_runtime import LmkError, align

# As InsightFace publishes them.
ARCFACE = [[38.2946, 51.6963], [73.5318, 51.5014], [56.0252, 71.7366], [41.5493, 92.3655], [70.7299, 92.2041]]
TO_IMAGE = np.array([[0.8, -0.6, 220], [0.6, 0.8, 130]])
FIVE = ARCFACE @ TO_IMAGE[:, :2].T + TO_IMAGE[:, 2]


def test_the_crop_is_pillows(portrait):
    crops, transforms, points = align(portrait, [FIVE, FIVE + 9])
    assert (crops.shape, crops.dtype, transforms.shape) == ((2, 3, 112, 112), np.uint8, (2, 2, 3))
    np.testing.assert_allclose(points, [ARCFACE] * 2, atol=1e-3)
    np.testing.assert_allclose(transforms[0], np.linalg.inv([*TO_IMAGE, [0, 0, 1]])[:2], atol=1e-3)
    from_corners = np.c_[TO_IMAGE[:, :2], TO_IMAGE @ [-0.5, -0.5, 1] + 0.5]  # Pillow's integers are at pixels' corners
    expected = Image.fromarray(portrait).transform((112, 112), Image.AFFINE, from_corners.ravel(), Image.BILINEAR)
    np.testing.assert_allclose(crops[0].transpose(1, 2, 0), expected, atol=1)


@pytest.mark.parametrize(
    ("size", "scale", "shift"), [(128, 1, 8), (256, 2, 16), (512, 4, 32), (224, 2, 0), (896, 8, 0), (56, 0.5, 0)]
)
def test_each_size_has_insightfaces_places(portrait, size, scale, shift):
    expected = np.multiply(ARCFACE, scale) + np.array([shift, 0])
    np.testing.assert_allclose(align(portrait, FIVE, size).points[0], expected, atol=1e-2)


def test_an_own_template_ignores_its_missing_places():
    ramp = np.linspace(0, 1, 200, dtype=np.float32).reshape(10, 20)
    crops, _, points = align(ramp, [[4, 3], [7, 3], [0, 0]], 4, template=[[0, 0], [3, 0], [np.nan] * 2])
    np.testing.assert_allclose(crops, ramp[None, None, 3:7, 4:8], atol=1e-5)
    np.testing.assert_allclose(points[0, 2], [-4, -3], atol=1e-5)


def test_a_face_gives_the_template_its_five_points(fast, portrait):
    points = fast.predict(portrait)[0].points
    aligned = align(portrait, points, template=ARCFACE).points
    np.testing.assert_allclose(aligned, align(portrait, points).points, atol=1e-3)
    np.testing.assert_allclose(aligned[0, 36:42].mean(0), ARCFACE[0], atol=3)
    assert align(portrait, points[:0], 150, template="dlib").crops.shape == (0, 3, 150, 150)


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"size": 5000}, "size"),
        ({"points": FIVE.T}, r"\(2, 5\)"),
        ({"points": FIVE[:4]}, "not 4"),
        ({"points": [FIVE, FIVE * np.nan]}, "instance 1"),
        ({"template": "dlib"}, "68"),
        ({"template": "ffhq"}, "ffhq"),
        ({"template": ARCFACE[:3]}, r"\(3, 2\)"),
    ],
)
def test_a_mistake_is_named(portrait, arguments, named):
    with pytest.raises(LmkError, match=named):
        align(portrait, **{"points": FIVE} | arguments)
