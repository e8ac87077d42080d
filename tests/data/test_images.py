import numpy as np
import pytest
import torch
from PIL import Image

from lmk import LmkError
from lmk.data.images import image_size, to_tensor

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 9, 3), dtype=np.uint8)


@pytest.mark.parametrize("suffix", ["png", "tiff"])
def test_exif_rotation_is_applied(tmp_path, suffix):
    exif, path = Image.Exif(), tmp_path / f"turned.{suffix}"
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PIXELS)).save(path, exif=exif)
    assert np.array_equal(to_tensor(path).permute(1, 2, 0), PIXELS)
    assert image_size(path) == (6, 9)


def test_16_bit_grey_is_not_clipped(tmp_path):
    Image.fromarray(np.array([[0, 1000, 4000]], np.uint16)).save(tmp_path / "deep.png")
    assert to_tensor(tmp_path / "deep.png").tolist() == [[[0, 0.25, 1]]]


def test_a_read_only_array_is_not_copied():
    frozen = np.asarray(Image.fromarray(PIXELS))
    assert to_tensor(frozen).data_ptr() == frozen.ctypes.data


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ("nowhere.png", "nowhere.png: no such"),
        (__file__, "cannot read it as an image"),
        (PIXELS.transpose(2, 0, 1), r"\(H, W, C\)"),
        (torch.from_numpy(PIXELS), r"\(C, H, W\)"),
        (np.zeros((0, 4)), r"\(0, 4\)"),
        (np.full((2, 2), np.nan), "NaN"),
        (None, "not NoneType"),
    ],
)
def test_what_is_no_image_is_refused(image, message):
    with pytest.raises(LmkError, match=message):
        to_tensor(image)
