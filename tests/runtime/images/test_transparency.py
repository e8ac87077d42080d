"""What is transparent shows white, in every form. Pillow's compositing gives the answers."""

import imagecodecs
import numpy as np
import pytest
import tifffile
import torch
from PIL import Image

from lmk.io.images import to_tensor
from lmk_runtime.images import to_array
from tests.support.image_files import noise, uninstall

RGBA = noise(channels=4)
RGBA[0, :2], RGBA[1, :9, 3] = [[0, 0, 0, 255], [255] * 4], 0
PICTURE = Image.fromarray(RGBA)


def on_white(picture):
    return np.asarray(Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA")))[..., :3]


def assert_on_white(pixels, picture=PICTURE, tolerance=1):
    levels = pixels.astype(float) * (1 if pixels.dtype == np.uint8 else 255)
    np.testing.assert_allclose(np.broadcast_to(levels, (20, 35, 3)), on_white(picture), atol=tolerance)


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        *((name, "RGBA", {}) for name in ("a.png", "a.tif", "a.webp", "a.avif", "a.tga", "a.jp2")),
        *((name, "LA", {}) for name in ("a.png", "a.tif")),
        *((name, "P", {"transparency": 3}) for name in ("a.png", "a.gif")),
        ("a.png", "P", {"transparency": bytes(range(256))}),
        ("a.png", "L", {"transparency": 255}),
        ("a.png", "RGB", {"transparency": (0, 0, 0)}),
    ],
)
def test_files_and_their_pil_images(tmp_path, name, mode, options):
    (PICTURE.convert("RGB").quantize() if mode == "P" else PICTURE.convert(mode)).save(tmp_path / name, **options)
    with Image.open(tmp_path / name) as opened:
        assert opened.has_transparency_data
        opened.load()
        assert_on_white(to_array(tmp_path / name), opened)
        assert_on_white(to_array(opened), opened)


@pytest.mark.parametrize(("dtype", "white"), [(np.uint8, 255), (np.uint16, 65535), (np.float32, 1), (np.float64, 255)])
def test_arrays_and_tensors(dtype, white):
    array = (RGBA * (white / 255)).astype(dtype)
    assert_on_white(to_array(array))
    assert_on_white(to_tensor(torch.from_numpy(array).permute(2, 0, 1)).permute(1, 2, 0).numpy())


def test_16_bits(tmp_path):
    deep = RGBA.astype(np.uint16) * 257
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(deep))
    tifffile.imwrite(tmp_path / "a.tif", deep, photometric="rgb", extrasamples=["unassalpha"])
    assert_on_white(to_array(tmp_path / "a.png"))
    assert_on_white(to_array(tmp_path / "a.tif"))
    Image.fromarray(np.array([[1000, 2000, 5000, 7]], np.uint16)).save(tmp_path / "b.png", transparency=7)
    assert to_array(tmp_path / "b.png").ravel().tolist() == [0, 0.25, 1, 1]


@pytest.mark.parametrize("absent", [[], ["tifffile"]])
def test_a_tiff_says_what_its_fourth_channel_is(tmp_path, monkeypatch, absent):
    premultiplied = np.frombuffer(PICTURE.convert("RGBa").tobytes(), np.uint8).reshape(RGBA.shape)
    tifffile.imwrite(tmp_path / "a.tif", premultiplied, photometric="rgb", extrasamples=["assocalpha"])
    tifffile.imwrite(tmp_path / "b.tif", RGBA, photometric="rgb", extrasamples=["unspecified"])
    uninstall(monkeypatch, *absent)
    assert_on_white(to_array(tmp_path / "a.tif"), tolerance=2)
    assert np.array_equal(to_array(tmp_path / "b.tif"), RGBA[..., :3])


def test_zeros_are_padding_in_an_array_and_transparency_in_a_picture():
    clear = RGBA * np.array([1, 1, 1, 0], np.uint8)
    assert np.array_equal(to_array(clear), RGBA[..., :3]) and to_array(Image.fromarray(clear)).min() == 255
